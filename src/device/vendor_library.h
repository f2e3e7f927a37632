/* A vendor's library for moving data between its own cards: what a back end offers the vendor engine. */
#ifndef DEVICE_VENDOR_LIBRARY_H
#define DEVICE_VENDOR_LIBRARY_H

#include "base/collective.h"
#include "base/settings.h"
#include "device/device.h"

typedef struct {
    bool sends;
    int peer; /* never the rank itself */
    void *memory;
    size_t bytes; /* never 0 */
} vendor_transfer;

/* A collective with equal blocks, as the public one takes it. Buffers are aligned to their elements, and null
 * where the rank uses none. One that only copies comes as TUTTI_U8. */
typedef struct {
    collective kind;
    tutti_dtype dtype;
    tutti_op op;
    int root;
    size_t count;
    const void *send;
    void *recv;
} vendor_call;

/* A "clique" is the vendor's communicator. All memory is its device's, and so are the streams.
 * The engine hands over only what every rank has been seen to agree on. It calls one function of a clique at
 * a time, from any thread, and queues nothing until `poll` says that the clique is ready. A function that may
 * wait for peers should leave that to a thread and return, since it can't be aborted meanwhile. */
typedef struct vendor_library {
    const char *name;
    size_t id_bytes;

    /* Gives a text that names the version, or says why there is no library. It needs no card. */
    tutti_status (*load)(const struct vendor_library *self, const char **version);

    /* On rank 0. */
    tutti_status (*make_id)(tutti_device *device, void *id);

    /* A clique that it has set must be aborted, even if it fails. */
    tutti_status (*join)(tutti_device *device, const void *id, int rank, int size, void **clique);

    /* Ready: it has joined, and all that it was given is on the stream, or has run. Gives any failure since.
     */
    tutti_status (*poll)(void *clique, bool *ready);

    /* Queues transfers that must all be able to run at once. At most one goes each way for each peer. */
    tutti_status (*transfer)(void *clique, const vendor_transfer *list, size_t count, tutti_stream *stream);

    /* Whether `run` gives exactly Tutti's result, but for the order in which it combines ranks. */
    bool (*offers)(const struct vendor_library *self, collective kind, tutti_dtype dtype, tutti_op op);
    tutti_status (*run)(void *clique, const vendor_call *call, tutti_stream *stream);

    /* Ends whatever is under way, without waiting for peers, and frees the clique. The thread is the engine's
     * own. */
    void (*abort)(void *clique);
} vendor_library;

/* On emulated hosts, each process counts as having a card of its own. */
static inline bool vendor_emulates_cards(void)
{
    return *setting_text(SETTING_EMULATE_HOSTS);
}

#endif
