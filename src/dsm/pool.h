/* Device buffers that are lent in stream order. Freeing a card's memory waits for all of its streams, so
 * buffers that come back are kept, up to a bound for each device. */
#ifndef DSM_POOL_H
#define DSM_POOL_H

#include "dsm/order.h"

/* At most this many buffers, and this fraction of a device's memory, are kept once their work has run. */
enum { POOL_MOST_BUFFERS = 64, POOL_MEMORY_FRACTION = 32 };

typedef struct pool_buffer {
    char *data; /* in the registry, and aligned as by tutti_malloc */
    size_t capacity;
    tutti_device *device;
    fence *returned;
    struct pool_buffer *next;
} pool_buffer;

/* At least `bytes` (above 0), for the work that follows on `stream`. It never makes the stream wait for
 * another, which might be held until this one has moved on. */
tutti_status pool_take(tutti_device *device, size_t bytes, tutti_stream *stream, pool_buffer **taken);

/* The buffer is free after the work on `stream`; at once if that is null. Ignores a null buffer. */
void pool_give(pool_buffer *buffer, tutti_stream *stream);

/* Frees a buffer whose users are unknown, as tutti_free would. */
void pool_drop(pool_buffer *buffer);

/* Applies the bounds to buffers whose work has run since they came back. */
void pool_trim(tutti_device *device);

/* Frees the idle buffers of plug-ins' devices, which nothing but a shared memory could use again. */
void pool_drop_plugins(void);

#endif
