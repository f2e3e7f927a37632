/* Communicators of the ranks that a launcher started, and of those that hold an id. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/settings.h"
#include "comm/assembly.h"
#include "transport/rendezvous.h"

/* A rank of `tutti run`. */
typedef struct {
    candidate self;
    rendezvous_visit visit;
} launched;

static int seat_pid(void *context, int rank)
{
    const launched *l = context;

    return l->visit.arena->header->seats[rank].pid;
}

static tutti_status check_seat(void *context, int rank)
{
    const launched *l = context;

    TRY(candidate_check_seat(l->visit.arena, rank));
    if (rendezvous_visit_orphaned(&l->visit))
        return error_set(TUTTI_ERR_PEER_LOST, "the launcher (pid %d) ended before rank %d joined",
                         l->visit.server_pid, rank);
    return TUTTI_OK;
}

static tutti_status check_seats(void *context)
{
    const launched *l = context;

    for (int rank = 0; rank < l->self.size; rank++)
        TRY(candidate_check_seat(l->visit.arena, rank));
    return check_seat(context, 0);
}

/* The hub has only a Unix socket, which admits none but this user's processes, and so needs no key. */
static tutti_status join_emulated(launched *l, const char *token)
{
    invitation to = {
        .meeting = hash_bytes(l->self.world, token, strlen(token)), .local = true, .early = true};
    assembly way = {.to = &to, .watch = check_seats, .context = l, .launcher = token};

    return assembly_convene(&l->self, &way);
}

/* Opening a card takes seconds, so it follows the start of the visit, from which on a death is noticed. */
static tutti_status join_launched(const char *token, int rank, int size, const tutti_config *config,
                                  tutti_comm **world)
{
    launched l;

    candidate_prepare(&l.self, rank, size, config, world);
    rendezvous_request request = {rank, size, -1, l.self.settings.terms.timeout};
    tutti_status status = rendezvous_visit_begin(token, &request, &l.visit);
    if (status)
        return l.self.refusal.status ? error_restore(&l.self.refusal) : status;
    l.self.world = l.visit.arena->header->seats[rank].worlds++;
    if (l.self.emulated_host >= 0) {
        status = join_emulated(&l, token);
    } else {
        candidate_equip(&l.self, NULL, rank);
        candidate_trace(&l.self, l.visit.arena);
        status = candidate_join(&l.self, (team_meeting){.arena = l.visit.arena,
                                                        .check_absent = check_seat,
                                                        .absent_pid = seat_pid,
                                                        .context = &l});
    }
    rendezvous_visit_end(&l.visit);
    return status;
}

/* Ranks that each went on alone, unawares, would give wrong results in silence. */
static void warn_of_other_launchers(void)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS",
                                        "WORLD_SIZE"};

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1) {
            log_write(LOG_WARN,
                      "%s is %s, but tutti_init joins only ranks that `tutti run` started, so this one is "
                      "alone; use tutti_init_with_allgather or tutti_init_with_id",
                      sizes[i], size);
            return;
        }
    }
}

tutti_status tutti_init(const tutti_config *config, tutti_comm **world)
{
    const char *job = setting_text(SETTING_JOB);
    int rank, size = 1;

    if (*job || *setting_text(SETTING_SIZE))
        TRY(parse_int("TUTTI_SIZE", setting_text(SETTING_SIZE), 1, MAX_RANKS, &size));
    if (!*job && size > 1)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "TUTTI_SIZE is %d, but TUTTI_JOB is not set; start the ranks with `tutti run`",
                         size);
    if (!*job) {
        warn_of_other_launchers();
        return tutti_init_all(1, NULL, config, world);
    }
    TRY(parse_int("TUTTI_RANK", setting_text(SETTING_RANK), 0, size - 1, &rank));
    return join_launched(job, rank, size, config, world);
}

/* A machine that can't listen on TCP can still serve its own ranks. */
tutti_status tutti_id_create(tutti_id *id)
{
    invitation to;
    hub *h;

    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the place for the id is null");
    TRY(invitation_create(&to));
    TRY(hub_open(&to, 0, &h));
    if (!*setting_text(SETTING_EMULATE_HOSTS) && hub_listen(h, &to)) {
        log_write(LOG_WARN, "only ranks of this host can use the new id: %s", tutti_last_error());
        to.addresses.count = 0;
    }
    invitation_to_id(&to, id);
    return TUTTI_OK;
}

tutti_status tutti_init_with_id(int rank, int size, const tutti_id *id, const tutti_config *config,
                                tutti_comm **comm)
{
    candidate self;
    invitation to;

    TRY(candidate_check_place(rank, size));
    if (!id)
        return error_set(TUTTI_ERR_ARGUMENT, "the id is null");
    TRY(invitation_from_id(id, &to));
    candidate_prepare(&self, rank, size, config, comm);
    return assembly_attend(&self, &(assembly){.to = &to});
}
