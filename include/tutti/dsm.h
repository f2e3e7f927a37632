/* Shared memory: allocations that have one address on every rank. */
#ifndef TUTTI_DSM_H
#define TUTTI_DSM_H

#include "comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What holds for every call here:
 * - CPUs use plain loads and stores; devices use views. A rank sees another's writes once both have passed a
 *   tutti_dsm_barrier; collectives order nothing. Races are judged per byte.
 * - Every rank makes the same collective calls in the same order, outside groups. If one rank's call is
 *   refused, or the ranks' arguments differ (TUTTI_ERR_MISMATCH), all ranks fail with that reason and the
 *   shared memory lives on. After a rank's death or a timeout it can only be destroyed. */
typedef struct tutti_dsm tutti_dsm;

typedef enum {
    TUTTI_BLOCKED = 0,      /* one equal part per rank */
    TUTTI_BLOCK_CYCLIC = 1, /* blocks dealt round the ranks */
    TUTTI_ONE_HOME = 2      /* all with one rank */
} tutti_spread;

/* Where an allocation's parts are at home. That can change speed, never results. */
typedef struct {
    size_t size;
    tutti_spread spread;
    size_t block_bytes; /* for TUTTI_BLOCK_CYCLIC, rounded up to whole pages */
    int home_rank;      /* for TUTTI_ONE_HOME */
    int on_device;      /* nonzero: in the ranks' devices' memory; TUTTI_ERR_UNSUPPORTED for a card */
} tutti_dsm_layout;

/* A WRITE view starts undefined and publishes its whole range; READ_WRITE publishes only changed bytes. */
typedef enum { TUTTI_READ = 1, TUTTI_WRITE = 2, TUTTI_READ_WRITE = 3 } tutti_access;

/* Collective. The shared memory may outlive `comm`, and is not failed with it. */
TUTTI_API tutti_status tutti_dsm_create(tutti_comm *comm, tutti_dsm **dsm);

/* Collective. Always frees `dsm` with its allocations, and drops its open views unpublished. Does not wait
 * for a dead rank, but reports it. No other thread may be using `dsm`. Ignores null. */
TUTTI_API tutti_status tutti_dsm_destroy(tutti_dsm *dsm);

/* Collective, with equal sizes and layouts. The memory is zero, starts on a page boundary and is paid for
 * only where it is touched. A null layout means equal blocks in host memory. Zero bytes give null. */
TUTTI_API tutti_status tutti_dsm_alloc(tutti_dsm *dsm, size_t bytes, const tutti_dsm_layout *layout,
                                       void **address);

/* Collective, with the same address, which may be null. Waits for Tutti's queued work that uses the memory,
 * and returns it to the system. Refused while any rank has a view of it open. */
TUTTI_API tutti_status tutti_dsm_free(tutti_dsm *dsm, void *address);

/* Collective. Waits for the views that this rank has closed on streams, then for all ranks. */
TUTTI_API tutti_status tutti_dsm_barrier(tutti_dsm *dsm);

/* Gives `device` a pointer to a range of one allocation, for the work that follows on `stream`, which is that
 * device's. On the CPU that is `address` itself. A rank's open views on one device may overlap only if all
 * are READ. Zero bytes give a null view. */
TUTTI_API tutti_status tutti_dsm_view_open(tutti_dsm *dsm, const void *address, size_t bytes,
                                           tutti_access access, tutti_device *device, tutti_stream *stream,
                                           void **view);

/* Publishes and ends a view, after the work already on `stream`, which must follow the view's opening and
 * every use of it. Ignores a null view. */
TUTTI_API tutti_status tutti_dsm_view_close(tutti_dsm *dsm, void *view, tutti_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
