/* A vendor's clique, and a thread that aborts it.
 *
 * Freeing card memory waits for all kernels, and blocks other threads' driver calls meanwhile. So a kernel
 * that waits for a lost rank can lock the calling thread out; and an abort, which frees memory, can wait for
 * another clique's kernel. Each clique therefore has a thread of its own, which needs the driver for nothing
 * but the abort. */
#ifndef ENGINE_VENDOR_LINK_H
#define ENGINE_VENDOR_LINK_H

#include "device/vendor_library.h"
#include "transport/channel.h"

typedef struct {
    const vendor_library *library;
    channel *channel;
    pthread_mutex_t lock; /* for the clique */
    void *clique;
    saved_error aborted; /* why it is null again */
    pthread_t watcher;
    bool watched;
    bool has_kernel; /* as far as is known; to join is to be busy without one */
    _Atomic uint32_t closing;
    _Atomic double busy_since; /* when the work that has yet to run was queued; 0 for none */
} vendor_link;

tutti_status vendor_link_join(vendor_link *link, tutti_device *device, const void *id);
tutti_status vendor_link_transfer(vendor_link *link, const vendor_transfer *list, size_t count,
                                  tutti_stream *stream);
tutti_status vendor_link_run(vendor_link *link, const vendor_call *call, tutti_stream *stream);

/* Whether all that was queued, on the link and otherwise, has run. */
tutti_status vendor_link_poll(vendor_link *link, tutti_stream *stream, bool *idle);

/* Whether no link of this process has a kernel under way, which loading another would wait for. */
bool vendor_links_idle(void);

/* The first asks for the abort; the second also waits for it. Either may be repeated. */
void vendor_link_drop(vendor_link *link);
void vendor_link_close(vendor_link *link);

#endif
