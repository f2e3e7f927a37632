/* Waiting for other ranks, without ever hanging. A failure that is found here becomes all ranks'. */
#ifndef DSM_WAIT_H
#define DSM_WAIT_H

#include "dsm/node.h"
#include "transport/stall.h"

/* Fails if the shared memory has, or if any rank is known to be gone. */
tutti_status check_health(tutti_dsm *dsm);
tutti_status report_lost(tutti_dsm *dsm, int rank);

/* for (w = wait_start(...); !done && !status;) status = wait_pause(&w, rank); wait_end(&w); */
typedef struct {
    tutti_dsm *dsm;
    const char *what;
    bool polls, borrows; /* the rank's port */
    bool interruptible;  /* at first, if it may poll */
    bool slept;          /* in the latest pause */
    unsigned spins;
    uint32_t bell;
    double inspected;
    stall stall;
} waiting;

/* With `polls` the caller holds no lock but the host's `flushing`. */
waiting wait_start(tutti_dsm *dsm, const char *what, bool polls);

/* `rank` is the one to blame for a stall. */
tutti_status wait_pause(waiting *w, int rank);
void wait_end(waiting *w);

/* Follows any store that a thread of the host may be waiting for. */
void wake_waiters(node_shared *shared);

tutti_status host_lock(tutti_dsm *dsm, host_mutex *m);

static inline void host_unlock(host_mutex *m)
{
    pthread_mutex_unlock(&m->mutex);
}

static inline tutti_status pages_lock(tutti_dsm *dsm)
{
    return host_lock(dsm, &shared_of(dsm)->pages);
}

#endif
