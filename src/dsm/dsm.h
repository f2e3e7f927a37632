/* One rank's part of a shared memory. */
#ifndef DSM_DSM_H
#define DSM_DSM_H

#include <pthread.h>

#include "dsm/extent.h"
#include "tutti/dsm.h"

typedef struct dsm_view dsm_view;
typedef struct closing closing;

struct tutti_dsm {
    tutti_comm *comm;      /* private */
    tutti_device *device;  /* the rank's */
    extent roster;         /* a flag for each rank that has left */
    pthread_mutex_t calls; /* keeps the steps of one collective call together */
    pthread_mutex_t lock;  /* for what follows; never held across a wait */
    extent *allocations;
    dsm_view *views;
    closing *oldest_closing, *latest_closing;
};

/* view.c. The first needs the lock. */
size_t views_count_within(const tutti_dsm *dsm, const extent *allocation);

/* Waits for the views that were closed on streams. If one was not published, the communicator is aborted, so
 * that no rank goes on with stale data. */
tutti_status views_settle(tutti_dsm *dsm);
void views_drop(tutti_dsm *dsm);

#endif
