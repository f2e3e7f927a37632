#include "comm/candidate.h"

#include "base/settings.h"
#include "base/sized.h"
#include "base/trace.h"
#include "device/cpu/reduce.h"
#include "device/device.h"
#include "transport/emulation.h"

static tutti_status read_config(const tutti_config *theirs, comm_settings *settings)
{
    tutti_config config;
    int order;

    TRY(sized_read("tutti_config", theirs, &config, sizeof config));
    if (config.name && *config.name)
        text_copy(settings->terms.name, sizeof settings->terms.name, config.name);
    TRY(settings_check());
    TRY(setting_seconds(SETTING_WARN_AFTER, &settings->terms.warn_after));
    double timeout;
    TRY(setting_seconds(SETTING_TIMEOUT, &timeout));
    if (!(config.timeout_seconds >= 0))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "tutti_config.timeout_seconds is %g; it must be positive, or 0 for the default",
                         config.timeout_seconds);
    settings->terms.timeout = config.timeout_seconds > 0 ? config.timeout_seconds : timeout;
    TRY(setting_size(SETTING_SCRATCH, &settings->scratch_bytes));
    TRY(setting_choice(SETTING_REDUCE_ORDER, &order));
    settings->policy.any_order = order != 0;
    if (config.algorithm && *config.algorithm)
        TRY(selection_parse("tutti_config.algorithm", config.algorithm, &settings->policy));
    else
        TRY(selection_parse("TUTTI_ALGORITHM", setting_text(SETTING_ALGORITHM), &settings->policy));
    TRY(tuning_load(setting_text(SETTING_TUNING), &settings->policy.tables));
    return simd_init();
}

tutti_status candidate_check_place(int rank, int size)
{
    if (size < 1 || size > MAX_RANKS)
        return error_set(TUTTI_ERR_ARGUMENT, "a communicator has from 1 to %d ranks, not %d", MAX_RANKS,
                         size);
    if (rank < 0 || rank >= size)
        return error_set(TUTTI_ERR_ARGUMENT, "rank %d is not from 0 to %d", rank, size - 1);
    return TUTTI_OK;
}

void candidate_prepare(candidate *self, int rank, int size, const tutti_config *config, tutti_comm **comm)
{
    *self = (candidate){.rank = rank, .size = size, .config = config, .comm = comm};
    self->settings = (comm_settings){.terms = {.name = "world",
                                               .warn_after = 30,
                                               .timeout = 600,
                                               .algorithm_name = comm_describe_algorithm},
                                     .seat = rank};
    error_save(&self->refusal, read_config(config, &self->settings));
    error_save(&self->refusal, emulation_host(rank, size, &self->emulated_host));
    if (!comm)
        error_save(&self->refusal, error_set(TUTTI_ERR_ARGUMENT, "the place for the communicator is null"));
    emulation_name_host(self->emulated_host, self->settings.site.name, sizeof self->settings.site.name);
}

void candidate_equip(candidate *self, const char *device, int turn)
{
    tutti_config config;

    if (self->refusal.status || self->settings.device ||
        sized_read("tutti_config", self->config, &config, sizeof config))
        return;
    if (!device)
        device = config.device && *config.device ? config.device : setting_text(SETTING_DEVICE);
    error_save(&self->refusal, device_open_for_rank(device, turn, &self->settings.device));
}

void candidate_trace(candidate *self, arena *a)
{
    if (!self->refusal.status && *setting_text(SETTING_TRACE))
        error_save(&self->refusal, trace_open(setting_text(SETTING_TRACE), &a->header->trace_started));
}

/* The k-th communicator that a rank asks of an arena meets the others' k-th. */
tutti_status candidate_join(candidate *self, team_meeting meeting)
{
    _Atomic uint64_t *agreed = &meeting.arena->header->worlds[self->world % ARENA_WORLDS];

    meeting.rank = self->rank;
    meeting.size = self->size;
    TRY(arena_agree(meeting.arena, agreed, self->world / ARENA_WORLDS + 1, team_bytes(self->size),
                    &meeting.offset));
    meeting.refusal = error_restore(&self->refusal);
    return comm_create(&meeting, &self->settings, self->comm);
}
