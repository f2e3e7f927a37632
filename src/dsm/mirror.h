/* A device's copy of some pages: what a view is on a device that can't reach them. It outlives the view, so
 * that the next one moves only what has changed. */
#ifndef DSM_MIRROR_H
#define DSM_MIRROR_H

#include "dsm/pool.h"
#include "dsm/watch.h"

typedef struct mirror {
    watch watch;
    allocation *allocation;
    tutti_device *device;
    pool_buffer *buffer;
    /* For READ_WRITE: exactly what the device was given, and room for a chunk of what it made of that. */
    char *twin, *chunk;

    /* The shelf's, under the rank's lock. */
    int readers;
    bool taken; /* by a view that writes, or is being opened */
    struct mirror_use *uses;
    struct mirror *next;
} mirror;

tutti_status mirror_create(allocation *a, page_run run, bool twinned, tutti_device *device,
                           tutti_stream *stream, mirror **created);

/* After the work on `stream`, which follows all uses. */
void mirror_destroy(mirror *m, tutti_stream *stream);

/* Where `address` is on the device, aligned as it is, up to the alignment of the device's allocations. */
char *mirror_data(const mirror *m, const char *address);

typedef enum {
    FILL_NOTHING,
    FILL_STALE,
    FILL_ALL,     /* for when work before it on the stream may yet write the pages */
    FILL_IF_FRESH /* does nothing either way, but sets `moved` if there is something to do */
} fill_kind;

/* In the order of `stream`, which is `idle` if nothing is queued on it. */
tutti_status mirror_fill(tutti_dsm *dsm, mirror *m, page_run run, fill_kind kind, tutti_stream *stream,
                         bool idle, bool *moved);

/* Stores the range in the order of `stream`: with a twin only the bytes that differ from it. */
tutti_status mirror_publish(tutti_dsm *dsm, mirror *m, char *address, size_t bytes, tutti_stream *stream);

#endif
