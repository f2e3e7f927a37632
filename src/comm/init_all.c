/* Communicators whose ranks are all in this process. */
#include <stdlib.h>

#include "base/thread.h"
#include "comm/assembly.h"

typedef struct {
    arena *arena;        /* on one host */
    invitation to;       /* on emulated hosts */
    _Atomic int quitter; /* a rank that has failed, or -1 */
} household;

/* Each but the first joins from a thread of its own. */
typedef struct {
    household *all;
    candidate self;
    saved_error failure;
    tutti_comm *comm;
    pthread_t thread;
} local_rank;

static tutti_status check_quitter(void *context)
{
    const household *all = context;

    return all->quitter < 0 ? TUTTI_OK
                            : error_set(TUTTI_ERR_PEER_LOST, "rank %d failed before it joined", all->quitter);
}

static tutti_status check_absent(void *context, int rank)
{
    (void)rank;
    return check_quitter(context);
}

static int absent_pid(void *context, int rank)
{
    (void)context;
    (void)rank;
    return 0;
}

static tutti_status join(local_rank *rank)
{
    household *all = rank->all;

    if (!all->arena)
        return assembly_attend(&rank->self,
                               &(assembly){.to = &all->to, .watch = check_quitter, .context = all});
    candidate_trace(&rank->self, all->arena);
    return candidate_join(&rank->self, (team_meeting){.arena = all->arena,
                                                      .check_absent = check_absent,
                                                      .absent_pid = absent_pid,
                                                      .context = all});
}

static void *join_locally(void *argument)
{
    local_rank *rank = argument;

    error_save(&rank->failure, join(rank));
    if (rank->failure.status)
        atomic_compare_exchange_strong(&rank->all->quitter, &(int){-1}, rank->self.rank);
    return NULL;
}

static tutti_status join_all(local_rank *ranks, int count, household *all)
{
    saved_error failure = {0};
    int started = 1;

    ranks[0].all = all;
    while (started < count && !failure.status) {
        ranks[started].all = all;
        error_save(&failure,
                   thread_start("tutti-join", join_locally, &ranks[started], &ranks[started].thread));
        started += !failure.status;
    }
    if (failure.status)
        all->quitter = 0;
    else
        join_locally(&ranks[0]);
    for (int rank = 1; rank < started; rank++)
        pthread_join(ranks[rank].thread, NULL);
    if (all->quitter >= 0)
        error_save(&failure, error_restore(&ranks[all->quitter].failure));
    for (int rank = 0; rank < count && failure.status; rank++)
        tutti_comm_destroy(ranks[rank].comm);
    return error_restore(&failure);
}

static tutti_status house(local_rank *ranks, int count, household *all)
{
    tutti_status status;
    hub *h;

    if (ranks[0].self.emulated_host < 0) {
        TRY(arena_create(&all->arena));
        status = join_all(ranks, count, all);
        arena_release(all->arena);
    } else {
        TRY(invitation_create(&all->to));
        TRY(hub_open(&all->to, count, &h));
        status = join_all(ranks, count, all);
        hub_close(h, 0);
    }
    return status;
}

tutti_status tutti_init_all(int count, const char *const *devices, const tutti_config *config,
                            tutti_comm **comms)
{
    tutti_status status = TUTTI_OK;
    household all = {.quitter = -1};

    TRY(candidate_check_place(0, count));
    if (!comms)
        return error_set(TUTTI_ERR_ARGUMENT, "the place for the communicator is null");
    local_rank *ranks = calloc((size_t)count, sizeof *ranks);
    if (!ranks)
        return error_no_memory("the ranks");
    for (int rank = 0; rank < count && !status; rank++) {
        candidate *self = &ranks[rank].self;
        candidate_prepare(self, rank, count, config, &ranks[rank].comm);
        candidate_equip(self, devices ? devices[rank] : NULL, rank);
        status = error_restore(&self->refusal);
    }
    if (!status)
        status = house(ranks, count, &all);
    for (int rank = 0; rank < count && !status; rank++)
        comms[rank] = ranks[rank].comm;
    free(ranks);
    return status;
}
