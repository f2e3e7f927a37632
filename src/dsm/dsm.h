/* One rank's part of a shared memory.
 *
 * A host is one coherence node (node.h). Its processes map the same pages, and each has rights to them that
 * work as a TLB does: a fault fills them (fault.h) and any process can shoot them down (warden.h). A page is
 * either at home in the host's memory, or cached there (cache.h) from another host or from a device. Writes
 * to cached pages go home as differences (release.h), and homes log what changed (notice.h).
 * tests/dsm/protocol.pml is a model of all this.
 *
 * Locks are taken in this order: the host's `flushing`, a port's or a mailbox's, a link's, a device home's,
 * the host's `pages`, a rank's. Nothing is sent under the last two. */
#ifndef DSM_DSM_H
#define DSM_DSM_H

#include <pthread.h>

#include "base/trace.h"
#include "comm/comm.h"
#include "tutti/dsm.h"

#define DSM_COUNTER_LIST(X) \
    X(faults)               \
    X(misses)               \
    X(bytes_fetched) X(bytes_written) X(invalidations) X(evictions) X(bytes_to_device) X(bytes_from_device)

typedef struct {
#define X(name) _Atomic uint64_t name;
    DSM_COUNTER_LIST(X)
#undef X
} dsm_counters;

/* A rank's own record of a region, which the ranks of a process share. */
typedef struct allocation {
    struct region *region;
    struct device_home *home; /* null unless some of it is at home on this rank's device */
    struct pinned_chunks *pinned;
    struct allocation *next;
} allocation;

struct tutti_dsm {
    tutti_comm *comm; /* private */
    team *team;
    int rank, size;
    tutti_device *device; /* the rank's */
    struct node *node;
    struct link *link;
    atomic_bool guarded; /* some allocation is or was, so ordering takes more than a fence */
    atomic_bool synced;  /* set by whatever may have ordered another process's writes before this rank */
    atomic_bool closing; /* some view is closed, but may have yet to be published */
    atomic_uint polls;
    dsm_counters counters, traced;
    trace_track track;
    tutti_dsm *next_member; /* the node's */

    pthread_mutex_t calls; /* keeps the steps of one collective call together */
    pthread_mutex_t lock;  /* for what follows; never held across a wait */
    allocation *allocations;
    struct dsm_view *views, *closed_views;
    struct mirror *mirrors;
    size_t device_cache_bytes;
    uint64_t closings;
    uint64_t syncs; /* how often `synced` was found set */
    struct held_key *held_keys;
};

static inline void counter_add(_Atomic uint64_t *counter, size_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

/* counters.c: adds the counters that have moved to the trace, if there is one. */
void counters_trace_changes(tutti_dsm *dsm);

static inline void counters_trace(tutti_dsm *dsm)
{
    if (UNLIKELY(dsm->track.lane))
        counters_trace_changes(dsm);
}

/* A span that began at a reading of span_start ends now. */
static inline double span_start(const tutti_dsm *dsm)
{
    return UNLIKELY(dsm->track.lane) ? clock_now() : 0;
}

static inline void span_end(const tutti_dsm *dsm, const char *name, double start)
{
    if (UNLIKELY(dsm->track.lane))
        trace_span(dsm->track, name, start, clock_now());
}

static inline tutti_status refuse_null(const char *name)
{
    return error_set(TUTTI_ERR_ARGUMENT, "the %s is null", name);
}

static inline tutti_status in_call(const char *wording, tutti_status status)
{
    return UNLIKELY(status) ? error_set(status, "%s: %s", wording, tutti_last_error()) : TUTTI_OK;
}

#endif
