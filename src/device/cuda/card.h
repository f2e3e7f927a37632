/* What the files of the CUDA back end share. */
#ifndef DEVICE_CUDA_CARD_H
#define DEVICE_CUDA_CARD_H

#include <stdlib.h>

#include "device/backend.h"
#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/vendor_library.h"

extern const device_backend cuda_backend;
extern const stream_ops cuda_stream_ops;
extern const vendor_library nccl_library;

typedef struct copy_stream copy_stream;

/* A tutti_device's state. */
typedef struct {
    int handle;
    int architecture; /* 90 for compute capability 9.0 */
    int cache_bytes;
    cu_context context;
    _Atomic uint64_t peers_enabled; /* a bit for each card */
    copy_stream *spare_copy_streams;
} cuda_card;

static inline cuda_card *card_of(const tutti_device *device)
{
    return device->state;
}

static inline cu_stream native_of(const tutti_stream *stream)
{
    return stream ? stream->native : NULL;
}

static inline tutti_status card_status(const tutti_device *device, cu_result result, const char *action)
{
    return driver_status(result, device->info.name, action);
}

/* Returns the array with twice the capacity; or null, leaving both as they were. */
static inline void *grow_array(void *array, size_t *capacity, size_t element_bytes)
{
    size_t doubled = size_max(32, 2 * *capacity);
    void *larger = realloc(array, doubled * element_bytes);

    if (larger)
        *capacity = doubled;
    return larger;
}

/* As cuda_context_push, without describing a failure. */
cu_result card_enter(const tutti_device *device, bool *pushed);

/* Evaluates `call`, which gives a cu_result, in the card's context. `action` completes "can't ...". */
#define CARD_CALL(device, action, call)                           \
    __extension__({                                               \
        bool call_pushed;                                         \
        cu_result call_result = card_enter(device, &call_pushed); \
        if (call_result == DRIVER_OK)                             \
            call_result = (call);                                 \
        cuda_context_pop(call_pushed);                            \
        card_status(device, call_result, action);                 \
    })

/* As CARD_CALL, for giving something back: that fails only in a broken context, where nothing is left to do,
 * and must not replace the text of the error that led to it. */
#define CARD_UNDO(device, call)                            \
    do {                                                   \
        bool undo_pushed;                                  \
        if (card_enter(device, &undo_pushed) == DRIVER_OK) \
            (void)(call);                                  \
        cuda_context_pop(undo_pushed);                     \
    } while (0)

/* memory.c */
tutti_status card_allocate(tutti_device *device, size_t bytes, void **pointer);
void card_release(tutti_device *device, void *pointer, size_t bytes);
tutti_status card_allocate_managed(tutti_device *device, size_t bytes, void **pointer);
tutti_status card_pin(tutti_device *device, void *pointer, size_t bytes);
void card_unpin(tutti_device *device, void *pointer, size_t bytes);
bool card_maps(const tutti_device *device, const void *address);
tutti_status card_identify(copy_end *end, size_t *room);

/* Does the frees and unmappings that were put off, if no stream is held now. Nearly free without any. */
void card_tidy(void);

/* copy.c */
tutti_status card_copy(tutti_device *device, void *to, const void *from, size_t bytes);
tutti_status card_queue_copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes);
tutti_status card_staging_create(tutti_stream *stream);
void card_staging_destroy(tutti_stream *stream);

/* stream.c. Needs the context current. */
cu_result card_await_stream(cu_stream stream);

/* ipc_export.c, ipc_import.c */
void ipc_note_free(cu_address start);
void ipc_tidy(void);

/* ipc_peers.c. Lets the device reach what this process has allocated on card `index`. */
tutti_status ipc_enable_peer(tutti_device *device, int index);

#endif
