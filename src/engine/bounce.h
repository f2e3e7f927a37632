/* Moves a window of a rank's blocks between its own buffers and memory that an engine can reach: a card's
 * buffers for the host engine, and buffers that can't be shared for the device engine. */
#ifndef ENGINE_BOUNCE_H
#define ENGINE_BOUNCE_H

#include "engine/request.h"

typedef struct {
    char *memory;
    size_t bytes;
    tutti_device *pinner; /* for pinned host memory */
    tutti_stream *stream; /* of the rank's device, for the copies */
} bounce;

/* Does nothing if `b` is open. The memory is `home`'s; the CPU's is pinned for `device`. */
tutti_status bounce_open(bounce *b, tutti_device *device, tutti_device *home, size_t bytes);
void bounce_close(bounce *b);

/* The most elements of each block that fit in `bytes`. */
size_t bounce_window(const request *r, int size, size_t bytes);

/* Where a block's window lies in the memory, in elements. */
size_t bounce_offset(const request *r, int size, plan_buffer buffer, int block, size_t window);

/* Up to `most` elements of each block from `start` on. In the memory, blocks are `stride` elements apart, and
 * the span begins `offset` into each. */
typedef struct {
    size_t start, most, stride, offset;
} bounce_span;

/* Queues the copies of the input's span in, or the output's span out. */
tutti_status bounce_queue(const bounce *b, const request *r, const channel *ch, plan_buffer buffer,
                          bounce_span span);

/* Copies the input's window in, or the output's window out, and waits for it. */
tutti_status bounce_move(const bounce *b, const request *r, const channel *ch, plan_buffer buffer,
                         size_t start, size_t window);

#endif
