/* Shared memory: allocations that have one address on every rank. */
#ifndef TUTTI_DSM_H
#define TUTTI_DSM_H

#include "comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What holds for every call here:
 * - CPUs use plain loads and stores; devices use views; system calls need a view on the CPU. A thread sees
 *   another rank's writes once this shared memory's barriers, locks or atomics have ordered them before it;
 *   collectives order nothing. Races are judged per byte.
 * - Any thread may make any call that is not collective.
 * - Every rank makes the same collective calls in the same order, outside groups. If one rank's call is
 *   refused, or the ranks' arguments differ (TUTTI_ERR_MISMATCH), all ranks fail with that reason and the
 *   shared memory lives on. After a rank's death or a timeout it can only be destroyed; a plain access that
 *   can't be served then names the cause on standard error and raises SIGBUS. */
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
    size_t block_bytes; /* for TUTTI_BLOCK_CYCLIC, rounded up to whole pages; 64 KiB by default */
    int home_rank;      /* for TUTTI_ONE_HOME */
    int on_device;      /* nonzero: in the memory of the ranks' devices, which is taken at once */
} tutti_dsm_layout;

/* A WRITE view starts undefined and publishes its whole range; READ_WRITE publishes only changed bytes. */
typedef enum { TUTTI_READ = 1, TUTTI_WRITE = 2, TUTTI_READ_WRITE = 3 } tutti_access;

/* What one rank has done since the shared memory was created. */
typedef struct {
    size_t size;
    uint64_t faults;            /* plain accesses that entered the library */
    uint64_t misses;            /* times that a thread waited for pages from their home */
    uint64_t bytes_fetched;     /* from homes on other hosts or on devices */
    uint64_t bytes_written;     /* to such homes */
    uint64_t invalidations;     /* cached pages that were found to have changed */
    uint64_t evictions;         /* cached pages that made room for others */
    uint64_t bytes_to_device;   /* by opening views */
    uint64_t bytes_from_device; /* by closing them */
} tutti_dsm_counters;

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

/* For languages in which a pointer can outlive its memory. When the allocation that holds `address` is freed,
 * this process keeps its addresses, as private pages of zeros. It must later munmap them, once. */
TUTTI_API tutti_status tutti_dsm_keep_addresses(tutti_dsm *dsm, const void *address);

/* The rank that is home to `address`. Unless it is null, `bytes` gets the length from there to the end of
 * that block. */
TUTTI_API tutti_status tutti_dsm_home(tutti_dsm *dsm, const void *address, int *rank, size_t *bytes);

/* Block `index`, from 0, of those that `rank` is home to in the allocation that holds `address`. Only
 * TUTTI_BLOCK_CYCLIC gives a rank more than one. Past the last, `start` becomes null and `bytes` 0. */
TUTTI_API tutti_status tutti_dsm_part(tutti_dsm *dsm, const void *address, int rank, size_t index,
                                      void **start, size_t *bytes);

/* Collective. Waits for the views that this rank has closed on streams, then for all ranks. */
TUTTI_API tutti_status tutti_dsm_barrier(tutti_dsm *dsm);

/* Every key names a lock, which needs no creating. Threads get it in the order in which they asked, and see
 * what its earlier holders wrote. Only the thread that holds it may unlock it, and may not lock it again.
 * Unlocking first waits for the views that this rank has closed on streams. */
TUTTI_API tutti_status tutti_dsm_lock(tutti_dsm *dsm, uint64_t key);
TUTTI_API tutti_status tutti_dsm_unlock(tutti_dsm *dsm, uint64_t key);

/* Atomics on an aligned word, whose earlier value goes to `before` unless that is null. Each orders accesses
 * as an unlock before it and a lock after it would. The last stores `value` only if it finds `expected`. */
TUTTI_API tutti_status tutti_dsm_fetch_add(tutti_dsm *dsm, uint64_t *address, uint64_t amount,
                                           uint64_t *before);
TUTTI_API tutti_status tutti_dsm_swap(tutti_dsm *dsm, uint64_t *address, uint64_t value, uint64_t *before);
TUTTI_API tutti_status tutti_dsm_compare_swap(tutti_dsm *dsm, uint64_t *address, uint64_t expected,
                                              uint64_t value, uint64_t *before);

/* Copies to or from a range of one allocation, without filling the cache. The other buffer is any kind of
 * memory, and may not overlap it. They are complete on return, and are ordered as plain accesses are. */
TUTTI_API tutti_status tutti_dsm_put(tutti_dsm *dsm, void *to, const void *from, size_t bytes);
TUTTI_API tutti_status tutti_dsm_get(tutti_dsm *dsm, void *to, const void *from, size_t bytes);

/* As a put of to[i] = to[i] op from[i], with `to` aligned to the elements. Accumulates do not race with each
 * other, but the order in which they apply is not fixed. TUTTI_AVG is refused. */
TUTTI_API tutti_status tutti_dsm_accumulate(tutti_dsm *dsm, void *to, const void *from, size_t count,
                                            tutti_dtype dtype, tutti_op op);

/* Starts to bring a range into this host's cache, as far as half of that reaches, and returns. */
TUTTI_API tutti_status tutti_dsm_prefetch(tutti_dsm *dsm, const void *address, size_t bytes);

/* The caller sets counters->size. */
TUTTI_API tutti_status tutti_dsm_count(tutti_dsm *dsm, tutti_dsm_counters *counters);

/* Gives `device` a pointer to a range of one allocation, for the work that follows on `stream`, which is that
 * device's. On the CPU that is `address` itself, kept in memory until the view is closed. A range within one
 * block that is at home on this rank's `device` is not copied; of any other, only the pages that the device
 * lacks. A rank's open views on one device may overlap only if all are READ, and nothing may write through
 * those. Zero bytes give a null view. */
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
