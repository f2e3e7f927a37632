/* Copies that involve a card or its streams.
 *
 * Given pageable memory, the driver's asynchronous copy either reads it at once, ahead of the stream, or
 * makes the caller wait for the stream. So such memory is touched only by callbacks, in stream order, and
 * passes through a pinned buffer. Unlike host functions, callbacks also run after the context has failed, so
 * pins are always released. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/card.h"

#define STAGING_BYTES (4 * MIB)

/* Up to this size, copying at once for an idle stream is quicker than waking the driver's callback thread. */
#define AT_ONCE_BYTES MIB

struct copy_stream {
    cu_stream native;
    copy_stream *next;
};

/* A stream's state. Stream order lets all its copies share one buffer. These are reused and never freed,
 * since freeing pinned memory waits for held streams. */
typedef struct staging {
    pthread_mutex_t lock; /* keeps one copy's steps together on the stream */
    void *buffer;         /* null until it is needed */
    bool used;            /* by its present stream */
    struct staging *next;
} staging;

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    registry_entry *pins[2];
} host_step;

static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static staging *spare_stagings;

static cu_result copy_and_wait(copy_stream *stream, void *to, const void *from, size_t bytes)
{
    cu_result result =
        stream->native ? DRIVER_OK : cuda_driver.stream_create(&stream->native, STREAM_NON_BLOCKING);

    if (!result)
        result = cuda_driver.copy((uintptr_t)to, (uintptr_t)from, bytes, stream->native);
    return result ? result : card_await_stream(stream->native);
}

tutti_status card_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    cuda_card *card = card_of(device);

    pthread_mutex_lock(&spare_lock);
    copy_stream *stream = card->spare_copy_streams;
    if (stream)
        card->spare_copy_streams = stream->next;
    pthread_mutex_unlock(&spare_lock);
    if (!stream)
        stream = calloc(1, sizeof *stream);
    if (!stream)
        return error_no_memory("a stream");
    tutti_status status = CARD_CALL(device, "copy", copy_and_wait(stream, to, from, bytes));
    pthread_mutex_lock(&spare_lock);
    stream->next = card->spare_copy_streams;
    card->spare_copy_streams = stream;
    pthread_mutex_unlock(&spare_lock);
    return status;
}

tutti_status card_staging_create(tutti_stream *stream)
{
    pthread_mutex_lock(&spare_lock);
    staging *stage = spare_stagings;
    if (stage)
        spare_stagings = stage->next;
    pthread_mutex_unlock(&spare_lock);
    if (!stage) {
        stage = calloc(1, sizeof *stage);
        if (!stage)
            return error_no_memory("a stream");
        pthread_mutex_init(&stage->lock, NULL);
    }
    stage->used = false;
    stream->state = stage;
    return TUTTI_OK;
}

static void return_staging(cu_stream stream, cu_result result, void *argument)
{
    staging *stage = argument;

    (void)stream;
    (void)result;
    pthread_mutex_lock(&spare_lock);
    stage->next = spare_stagings;
    spare_stagings = stage;
    pthread_mutex_unlock(&spare_lock);
}

void card_staging_destroy(tutti_stream *stream)
{
    staging *stage = stream->state;

    /* A borrowed stream may still be running copies through the buffer. */
    if (stream->borrowed && stage->used)
        CARD_UNDO(stream->device, cuda_driver.stream_callback(stream->native, return_staging, stage, 0));
    else
        return_staging(NULL, DRIVER_OK, stage);
}

static void run_host_step(cu_stream stream, cu_result result, void *argument)
{
    host_step *step = argument;

    (void)stream;
    if (result == DRIVER_OK && step->bytes)
        memcpy(step->to, step->from, step->bytes);
    registry_unpin(step->pins[0]);
    registry_unpin(step->pins[1]);
    free(step);
}

/* Queues a copy by the CPU, of 0 bytes or more, and pins the two buffers' ranges until it has run. */
static tutti_status queue_host_step(tutti_stream *stream, void *to, const void *from, size_t bytes)
{
    host_step *step = malloc(sizeof *step);

    if (!step)
        return error_no_memory("a queued copy");
    *step = (host_step){to, from, bytes, {registry_pin(to), registry_pin(from)}};
    tutti_status status = card_status(
        stream->device, cuda_driver.stream_callback(stream->native, run_host_step, step, 0), "queue a copy");
    if (status) {
        step->bytes = 0;
        run_host_step(NULL, DRIVER_OK, step);
    }
    return status;
}

static tutti_status queue_card_step(tutti_stream *stream, void *to, const void *from, size_t bytes)
{
    return card_status(stream->device,
                       cuda_driver.copy((uintptr_t)to, (uintptr_t)from, bytes, stream->native),
                       "queue a copy");
}

static tutti_status queue_chunks(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    staging *stage = stream->state;

    if (!stage->buffer)
        TRY(card_status(stream->device,
                        cuda_driver.host_allocate(&stage->buffer, STAGING_BYTES, HOST_ALLOC_PORTABLE),
                        "allocate pinned memory"));
    stage->used = true;
    for (size_t done = 0; done < bytes; done += STAGING_BYTES) {
        size_t chunk = size_min(STAGING_BYTES, bytes - done);
        TRY((from->device ? queue_card_step : queue_host_step)(stream, stage->buffer, from->address + done,
                                                               chunk));
        TRY((to->device ? queue_card_step : queue_host_step)(stream, to->address + done, stage->buffer,
                                                             chunk));
    }
    return TUTTI_OK;
}

static tutti_status queue_staged(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    staging *stage = stream->state;

    pthread_mutex_lock(&stage->lock);
    tutti_status status = queue_chunks(stream, to, from, bytes);
    pthread_mutex_unlock(&stage->lock);
    return status;
}

static bool is_pageable(const copy_end *end)
{
    return !end->device && !end->mapper;
}

/* Whether tutti_free could take the memory from under a copy by the stream's card. */
static bool needs_pin(const tutti_stream *stream, const copy_end *end)
{
    return end->registered && end->device != stream->device && end->origin != stream->device &&
           !is_pageable(end);
}

/* The legacy default stream (null, or the handle 1) may be idle while work that it would wait for is not. */
static bool is_idle(const tutti_stream *stream)
{
    return (uintptr_t)stream->native > 1 && cuda_driver.stream_query(stream->native) == DRIVER_OK;
}

static tutti_status queue_copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    bool on_host = !to->device && !from->device, by_cpu = on_host || is_pageable(to) || is_pageable(from);
    bool pin = needs_pin(stream, to) || needs_pin(stream, from);

    if ((by_cpu || pin) && cuda_stream_capturing(stream->device, stream))
        return error_set(
            TUTTI_ERR_UNSUPPORTED,
            "tutti_memcpy: a stream that is being captured copies only between its card's memory "
            "and card, pinned or managed memory");
    if (by_cpu && bytes <= AT_ONCE_BYTES && is_idle(stream))
        return memory_copy(to->address, to->device, from->address, from->device, bytes);
    if (on_host)
        return queue_host_step(stream, to->address, from->address, bytes);
    TRY(by_cpu ? queue_staged(stream, to, from, bytes)
               : queue_card_step(stream, to->address, from->address, bytes));
    return pin ? queue_host_step(stream, to->address, from->address, 0) : TUTTI_OK;
}

static bool is_foreign(const copy_end *end)
{
    return end->device && end->device->backend != &cuda_backend;
}

tutti_status card_queue_copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    bool pushed;

    /* A callback may call no driver, so the caller copies for another kind of device. */
    if (is_foreign(to) || is_foreign(from)) {
        TRY(stream_drain(stream->device, stream));
        return memory_copy(to->address, to->device, from->address, from->device, bytes);
    }
    TRY(cuda_context_push(stream->device, &pushed));
    tutti_status status = queue_copy(stream, to, from, bytes);
    cuda_context_pop(pushed);
    return status;
}
