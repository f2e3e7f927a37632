#include "engine/bounce.h"

#include "device/backend.h"

tutti_status bounce_open(bounce *b, tutti_device *device, tutti_device *home, size_t bytes)
{
    void *memory;

    if (b->memory)
        return TUTTI_OK;
    if (!b->stream)
        TRY(tutti_stream_create(device, &b->stream));
    /* A system may limit what is pinned. */
    if (home == device_cpu() && !tutti_malloc_pinned(device, bytes, &memory))
        b->pinner = device;
    else
        TRY(tutti_malloc(home, bytes, &memory));
    b->memory = memory;
    b->bytes = bytes;
    return TUTTI_OK;
}

void bounce_close(bounce *b)
{
    tutti_stream_destroy(b->stream);
    tutti_free(b->memory);
}

size_t bounce_window(const request *r, int size, size_t bytes)
{
    size_t each =
        bytes / (request_most_blocks(r, size, PLAN_INPUT) + request_most_blocks(r, size, PLAN_OUTPUT));

    return each / CACHE_LINE * CACHE_LINE / dtype_table[r->dtype].bytes;
}

size_t bounce_offset(const request *r, int size, plan_buffer buffer, int block, size_t window)
{
    return ((buffer == PLAN_OUTPUT ? request_most_blocks(r, size, PLAN_INPUT) : 0) + (size_t)block) * window;
}

/* tutti_memcpy keeps pinned memory from being freed by a callback after each copy, which stalls a card's
 * stream for longer than most of these copies take. This memory outlasts its stream anyway. */
static tutti_status queue_copy(const bounce *b, const request *r, plan_buffer buffer, char *ours,
                               char *theirs, size_t bytes)
{
    const copy_end ends[2] = {{.address = ours, .mapper = b->pinner},
                              {.address = theirs, .device = b->pinner}};
    const copy_end *to = &ends[buffer == PLAN_OUTPUT], *from = &ends[buffer == PLAN_INPUT];

    return b->pinner && b->pinner->backend->pin && r->on_device[buffer]
               ? device_stream_ops(b->pinner)->copy(b->stream, to, from, bytes)
               : tutti_memcpy(to->address, from->address, bytes, b->stream);
}

tutti_status bounce_queue(const bounce *b, const request *r, const channel *ch, plan_buffer buffer,
                          bounce_span span)
{
    size_t element = dtype_table[r->dtype].bytes;
    int blocks = request_block_count(r, ch, buffer);

    for (int block = 0; block < blocks; block++) {
        size_t bytes =
            span_within(request_block_length(r, ch, ch->self, buffer, block), span.start, span.most) *
            element;
        if (bytes == 0)
            continue;
        char *theirs = r->buffers[buffer] +
                       (request_block_offset(r, ch, ch->self, buffer, block) + span.start) * element;
        char *ours =
            b->memory + (bounce_offset(r, ch->size, buffer, block, span.stride) + span.offset) * element;
        TRY(queue_copy(b, r, buffer, ours, theirs, bytes));
    }
    return TUTTI_OK;
}

tutti_status bounce_move(const bounce *b, const request *r, const channel *ch, plan_buffer buffer,
                         size_t start, size_t window)
{
    tutti_status status = bounce_queue(b, r, ch, buffer, (bounce_span){start, window, window, 0});
    tutti_status waited = tutti_stream_wait(b->stream);

    return status ? status : waited;
}
