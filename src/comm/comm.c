#include "comm/comm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "algorithm/custom.h"
#include "base/interrupt.h"
#include "base/settings.h"
#include "comm/call.h"
#include "comm/engines.h"
#include "comm/tuned.h"
#include "transport/liaison.h"
#include "transport/mismatch.h"

void comm_gather_facts(const comm_settings *settings, member_facts *facts)
{
    const tutti_device *device = settings->device;

    *facts = (member_facts){.site = settings->site,
                            .pid = getpid(),
                            .seat = settings->seat,
                            .process = cuda_ipc_identity(),
                            .scratch_bytes = settings->scratch_bytes,
                            .tuning = settings->policy.tables ? settings->policy.tables->digest : 0};
    if (!facts->site.name[0])
        gethostname(facts->site.name, sizeof facts->site.name - 1);
    if (sched_getaffinity(0, sizeof facts->cpus, &facts->cpus))
        memset(&facts->cpus, 0xff, sizeof facts->cpus);
    if (!device)
        return;
    text_copy(facts->device, sizeof facts->device, device->info.name);
    engines_gather_facts(device, facts);
}

/* On the machine of rank `first`, if that is its first rank; else 0. */
static double ranks_per_cpu(const team *t, int first)
{
    const team_member *members = t->shared->members;
    cpu_set_t cpus;
    int ranks = 0;

    CPU_ZERO(&cpus);
    for (int rank = 0; rank < t->size; rank++) {
        if (members[rank].facts.site.machine != members[first].facts.site.machine)
            continue;
        if (rank < first)
            return 0;
        CPU_OR(&cpus, &cpus, &members[rank].facts.cpus);
        ranks++;
    }
    return (double)ranks / CPU_COUNT(&cpus);
}

/* What all ranks must see alike comes from all ranks' facts. */
static void agree(tutti_comm *comm)
{
    comm->facts = (selection_facts){.size = comm->size, .hosts = comm->team->hosts};
    for (int rank = 0; rank < comm->size; rank++) {
        const member_facts *facts = &comm->team->shared->members[rank].facts;
        comm->facts.ranks_per_cpu = fmax(comm->facts.ranks_per_cpu, ranks_per_cpu(comm->team, rank));
        comm->settings.scratch_bytes = size_min(comm->settings.scratch_bytes, facts->scratch_bytes);
    }
    comm->settings.crowded |= comm->facts.ranks_per_cpu > 1;
    comm->team->crowded = comm->settings.crowded;
    comm_agree_on_tuning(comm);
}

static void for_each_route(tutti_comm *comm, void (*visit)(route *r))
{
    for (int i = 0; comm->pairs && i < 2 * comm->size; i++) {
        if (comm->pairs[i])
            visit(comm->pairs[i]);
    }
    if (comm->collectives)
        visit(comm->collectives);
}

static void free_comm(tutti_comm *comm)
{
    if (comm->team)
        liaison_close(comm->team);
    for_each_route(comm, route_close);
    if (comm->team)
        team_leave(comm->team);
    free((void *)comm->pairs);
    free(comm);
}

static tutti_status create(const team_meeting *meeting, const comm_settings *settings, tutti_comm **created)
{
    team_meeting ours = *meeting;
    member_facts facts;
    team *t;
    tutti_comm *comm = calloc(1, sizeof *comm);

    if (comm) {
        *comm = (tutti_comm){.rank = meeting->rank,
                             .size = meeting->size,
                             .settings = *settings,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .pairs = calloc(2 * (size_t)meeting->size, sizeof *comm->pairs)};
    }
    if (!ours.refusal && !(comm && comm->pairs))
        ours.refusal = error_no_memory("a communicator");
    /* Looking for the card's compiler may replace the refusal's text. */
    saved_error refusal = {0};
    error_save(&refusal, ours.refusal);
    if (meeting->roll)
        facts = meeting->roll[meeting->rank];
    else
        comm_gather_facts(settings, &facts);
    team_terms terms = settings->terms;
    if (!ours.refusal)
        error_save(&refusal, ours.refusal = setting_seconds(SETTING_HOST_TIMEOUT, &terms.host_timeout));
    error_restore(&refusal);

    tutti_status status = team_join(&ours, &facts, &terms, &t);
    if (!comm)
        return status ? status : TUTTI_ERR_MEMORY;
    if (!status) {
        comm->team = t;
        agree(comm);
        status = route_open(comm, -1, -1, comm->rank, &comm->collectives);
        if (!status) {
            t->collectives = &comm->collectives->channel;
            status = route_connect(comm->collectives);
        }
        if (status)
            team_fail_own(t, status);
    }
    if (status) {
        free_comm(comm);
        return status;
    }
    *created = comm;
    return TUTTI_OK;
}

/* Other hosts do not wait for this one's meeting. If it fails, they learn that at their first call. */
tutti_status comm_create(const team_meeting *meeting, const comm_settings *settings, tutti_comm **created)
{
    tutti_status status = create(meeting, settings, created);

    if (status && meeting->courier)
        courier_detach(meeting->courier, meeting->id);
    return status;
}

static void compare_last_calls(route *r)
{
    if (r->span && r->channel.agreed < r->channel.call && !r->channel.team->shared->failed)
        liaison_consult(&r->channel);
    if (!r->channel.team->shared->failed)
        mismatch_find(&r->channel);
}

static void await_queued(tutti_comm *comm)
{
    interrupt_watch watch = {0};

    while (comm->queued) {
        interrupt_watch_queued(&watch);
        clock_sleep(clock_now() - watch.since < 10e-3 ? 100e-6 : 10e-3);
    }
    interrupt_watch_end(&watch);
}

tutti_status tutti_comm_destroy(tutti_comm *comm)
{
    saved_error unreported = {0};

    /* A forked child has none of the threads that closing would wait for. */
    if (!comm || comm->team->inherited)
        return TUTTI_OK;
    call_group_forget(comm);
    await_queued(comm);
    for_each_route(comm, route_drain);
    if (!comm->team->failure_seen) {
        for_each_route(comm, compare_last_calls);
        if (team_status(comm->team) == TUTTI_ERR_MISMATCH)
            error_save(&unreported, TUTTI_ERR_MISMATCH);
    }
    free_comm(comm);
    trace_flush();
    return error_restore(&unreported);
}

void tutti_comm_abort(tutti_comm *comm)
{
    char words[128];
    text who = text_start(words, sizeof words);

    if (!comm)
        return;
    /* The thread that this wakes may go straight on to destroy the communicator. */
    comm->queued++;
    /* First, so that a shrink which answers this abort is not ended by it. */
    comm->team->aborts++;
    team_name_rank(comm->team, comm->rank, &who);
    team_fail(comm->team, error_set(TUTTI_ERR_ABORTED, "%s aborted \"%s\"", words, comm->team->terms.name));
    comm->queued--;
}

tutti_status tutti_comm_set_timeout(tutti_comm *comm, double seconds)
{
    if (!comm)
        return error_set(TUTTI_ERR_ARGUMENT, "comm_set_timeout: the communicator is null");
    if (!(seconds > 0))
        return error_set(TUTTI_ERR_ARGUMENT, "the timeout is %g s; it must be positive", seconds);
    comm->team->terms.timeout = seconds;
    return TUTTI_OK;
}

double tutti_comm_timeout(const tutti_comm *comm)
{
    return comm ? comm->team->terms.timeout : 0;
}

tutti_status tutti_comm_query(tutti_comm *comm)
{
    return comm ? team_status(comm->team)
                : error_set(TUTTI_ERR_ARGUMENT, "comm_query: the communicator is null");
}

static bool keeps_card_busy(const route *r)
{
    return r && r->card && card_engine_busy(r->card);
}

int tutti_comm_busy(tutti_comm *comm)
{
    if (!comm || comm->team->inherited)
        return false;
    bool busy = comm->queued || keeps_card_busy(comm->collectives);
    for (int i = 0; i < 2 * comm->size && !busy; i++)
        busy = keeps_card_busy(comm->pairs[i]);
    return busy;
}

int tutti_comm_rank(const tutti_comm *comm)
{
    return comm ? comm->rank : -1;
}

int tutti_comm_size(const tutti_comm *comm)
{
    return comm ? comm->size : -1;
}

tutti_device *tutti_comm_device(const tutti_comm *comm)
{
    return comm ? comm->settings.device : NULL;
}

arena *comm_arena(const tutti_comm *comm)
{
    return comm->team->arena;
}

const char *comm_algorithm_name(int label)
{
    int number = algorithm_with_label((uint32_t)label);

    return number >= 0 ? algorithm_at(number)->name : "unknown";
}

const char *comm_describe_algorithm(int label)
{
    static _Thread_local char words[CUSTOM_NAME_BYTES + 64];
    text out = text_start(words, sizeof words);
    int number = algorithm_with_label((uint32_t)label);

    if (number < 0)
        return "of a name that the reporting rank has not registered";
    text_add(&out, "%s", algorithm_at(number)->name);
    if (number >= algorithm_count)
        text_add(&out, " (plan %03x)", (unsigned)label % (1U << LABEL_PLAN_BITS));
    return words;
}

const char *comm_latest_algorithm(const tutti_comm *comm)
{
    const channel *ch = &comm->collectives->channel;
    fingerprint print;
    uint64_t chain;
    const vendor_engine *vendor = comm->collectives->vendor;

    if (vendor && vendor->joined && vendor->latest_call == comm->collectives->channel.call)
        return vendor->link.library->name;
    channel_read(ch->own, ch->call, &print, &chain);
    return comm_algorithm_name(fingerprint_get(print, FIELD_ALGORITHM));
}
