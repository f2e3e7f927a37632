/* What a plug-in provides to add a kind of device; docs/adding-a-device.md is the how-to.
 *
 * A plug-in is a shared library KIND.so that defines tutti_plugin_device, and its devices are "KIND:0" and so
 * on. It is not linked with Tutti, and calls none of its functions.
 * - Tutti calls from any thread, and from several at once, unless a comment says otherwise.
 * - A function that fails returns TUTTI_ERR_MEMORY for lack of memory, TUTTI_ERR_UNSUPPORTED for what the
 *   machine lacks, else TUTTI_ERR_DEVICE; `explain` then gives the words.
 * - Members are only ever added at the end, and are optional then. A Tutti that is older than the plug-in
 *   ignores them. A struct that Tutti passes has only the members that its `size` covers. */
#ifndef TUTTI_DEVICE_PLUGIN_H
#define TUTTI_DEVICE_PLUGIN_H

#include "plan.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a member changes its meaning. Tutti refuses a version that it does not know. */
#define TUTTI_DEVICE_PLUGIN_VERSION 1

/* What is unknown stays zero. Without `memory_bytes`, no view of a shared memory is cached on the device. */
typedef struct {
    size_t size;
    char model[128];
    char version[64];  /* of the driver or SDK */
    char identity[64]; /* a bus address or the like, the same in every process of a host; else the number
                          serves */
    int compute_units;
    uint64_t memory_bytes;
} tutti_plugin_card;

typedef enum {
    TUTTI_COPY_TO_DEVICE = 0,
    TUTTI_COPY_TO_HOST = 1,
    TUTTI_COPY_WITHIN_DEVICE = 2
} tutti_copy_way;

/* It comes as ordinary host memory: `device` is -1, `pinned` 0 and `room` SIZE_MAX. */
typedef struct {
    size_t size;
    int device;  /* whose memory it is */
    int pinned;  /* host memory that streams can copy */
    size_t room; /* from the address to the end of its allocation */
} tutti_plugin_place;

/* The device's own queues. All members are needed. A null `stream` is the default one of the device that
 * `enter` named, and is only waited for, queried and given events. A wait or query reports the failure of
 * earlier work: a stream's at least once, and an event's every time. */
typedef struct {
    size_t size;

    /* `wrap` borrows the program's queue, which `destroy` then leaves alone. `native` gives the SDK's handle,
     * and is called without `enter`. A stream is destroyed only when Tutti's work on it has run. */
    tutti_status (*create)(int device, void **stream);
    tutti_status (*wrap)(int device, void *native, void **stream);
    void *(*native)(void *stream);
    tutti_status (*destroy)(void *stream);

    tutti_status (*wait)(void *stream);
    tutti_status (*query)(void *stream, int *idle);

    /* These two queue work, or return TUTTI_ERR_UNSUPPORTED to leave it to the host. A copy's host memory is
     * pinned, and the event is one of the stream's device. */
    tutti_status (*copy)(void *stream, void *to, const void *from, size_t bytes, tutti_copy_way way);
    tutti_status (*follow)(void *stream, void *event);

    /* Makes an event and records it, once. It is destroyed only when it, and whatever follows it, has run. */
    tutti_status (*event_record)(void *stream, void **event);
    tutti_status (*event_wait)(void *event);
    tutti_status (*event_query)(void *event, int *reached);
    tutti_status (*event_elapsed)(void *start, void *end, double *seconds);
    tutti_status (*event_destroy)(void *event);
} tutti_plugin_streams;

/* This one never grows, since it comes in arrays. */
typedef struct {
    int sends;
    int peer; /* never the rank itself */
    void *memory;
    size_t bytes; /* never 0 */
} tutti_plugin_transfer;

/* As the public collective takes it, but that no buffer is null: a broadcast's two are the same, and a reduce
 * has a spare `recv` off the root. What only copies comes as TUTTI_U8. */
typedef struct {
    size_t size;
    tutti_collective collective;
    tutti_dtype dtype;
    tutti_op op;
    int root;
    size_t count;
    void *send, *recv;
} tutti_plugin_call;

/* The vendor's library for moving data between its own cards. A "clique" is its communicator, with whatever
 * queue that needs. Each clique has a thread, which makes all calls from `join` to `part`, so they may block.
 * Tutti hands over only calls that all ranks agree on, one at a time, on the device's own memory. */
typedef struct {
    size_t size;
    const char *name;
    size_t id_bytes;

    /* Once, without `enter`. Gives a lasting text that names the version. After a failure nothing else is
     * called, so a plug-in that was built without the library needs no other function. */
    tutti_status (*load)(const char **version);

    /* Rank 0 makes the id, without waiting for peers, and all join with it. A clique that `join` has set goes
     * to `part`, even if it fails. */
    tutti_status (*make_id)(void *id);
    tutti_status (*join)(int device, const void *id, int rank, int size, void **clique);

    /* Starts transfers that must all be able to run at once. At most one goes each way for each peer. */
    tutti_status (*transfer)(void *clique, const tutti_plugin_transfer *list, size_t count);

    /* Optional, as a pair. `offers`, called without `enter`, says whether `run` gives exactly Tutti's result,
     * but for the order in which it combines ranks. It is asked about allreduce, reduce,
     * reduce_scatter, broadcast and allgather, perhaps before `load`. */
    int (*offers)(tutti_collective collective, tutti_dtype dtype, tutti_op op);
    tutti_status (*run)(void *clique, const tutti_plugin_call *call);

    /* Whether what was started has run. It does not wait. */
    tutti_status (*poll)(void *clique, int *done);

    /* Optional. From another thread, while `transfer` or `run` is stuck: makes that return. `part` follows
     * only once both have. */
    tutti_status (*interrupt)(void *clique);

    /* Frees the clique. With `unfinished`, it first ends the work under way, without waiting for peers. */
    tutti_status (*part)(void *clique, int unfinished);
} tutti_plugin_vendor;

typedef struct {
    size_t size;
    int version; /* TUTTI_DEVICE_PLUGIN_VERSION */

    /* These five are needed, and all that follows is optional. Once, `count` starts the SDK and `describe` is
     * asked about each device; neither should claim one. */
    tutti_status (*count)(int *devices);
    tutti_status (*describe)(int device, tutti_plugin_card *card);

    /* Addresses are aligned to 64 bytes, allow arithmetic, and are no host memory's nor another device's. */
    tutti_status (*allocate)(int device, size_t bytes, void **pointer);
    tutti_status (*release)(int device, void *pointer);

    /* Complete on return. Its host memory is of any kind, and the ranges do not overlap. */
    tutti_status (*copy)(int device, void *to, const void *from, size_t bytes, tutti_copy_way way);

    /* Why this thread's latest call failed. Tutti copies the text at once. */
    const char *(*explain)(void);

    /* Before a device's first use, until it has succeeded, and without `enter`. It may add to the card. */
    tutti_status (*open)(int device, tutti_plugin_card *card);

    /* A pair, around every call that concerns a device: makes it the thread's current one, and puts back what
     * was current before. */
    tutti_status (*enter)(int device, uintptr_t *previous);
    tutti_status (*leave)(int device, uintptr_t previous);

    /* A pair: host memory, aligned to 64 bytes, that the device's streams can copy. */
    tutti_status (*allocate_pinned)(int device, size_t bytes, void **pointer);
    tutti_status (*release_pinned)(int device, void *pointer);

    /* Recognises memory that the program got from the SDK, and accepts any other address. Any of the
     * plug-in's devices may be current. Without it, programs announce such memory with tutti_memory_adopt. */
    tutti_status (*locate)(const void *address, tutti_plugin_place *place);

    /* Without these, a stream is a thread that calls `copy`. */
    const tutti_plugin_streams *streams;

    /* Without this, data between the devices goes through the host. */
    const tutti_plugin_vendor *vendor;
} tutti_device_plugin;

extern TUTTI_API const tutti_device_plugin tutti_plugin_device;

#ifdef __cplusplus
}
#endif

#endif
