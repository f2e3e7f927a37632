/* A product is Tutti's reduction of the input and a buffer full of the factor. So it has the same bits for
 * every type on every device, and needs no kernel of its own. */
#include "workspace.h"

enum { ALIGNMENT = 512, SEEDS = 512 };

/* The factors stay in the cache, and on a card each piece of the product is long enough to pay for a launch.
 */
static size_t factor_capacity(const tutti_stream *stream)
{
    return stream ? (size_t)8 << 20 : (size_t)64 << 10;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t workspace_room(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

ncclResult_t workspace_begin(workspace *w, tutti_device *device, size_t room, tutti_stream *stream)
{
    void *memory;

    if (stream && !w->released)
        TRY(from_tutti(tutti_event_create(device, &w->released)));
    if (stream)
        TRY(from_tutti(tutti_stream_wait_event(stream, w->released)));
    if (room > w->capacity) {
        /* Each free waits for the card, so small needs are met once and for all. */
        size_t capacity =
            (room + factor_capacity(stream) - 1) / factor_capacity(stream) * factor_capacity(stream);
        tutti_free(w->memory);
        w->memory = NULL;
        w->capacity = 0;
        TRY(from_tutti(tutti_malloc(device, capacity, &memory)));
        w->memory = memory;
        w->capacity = capacity;
    }
    w->used = 0;
    return ncclSuccess;
}

char *workspace_claim(workspace *w, size_t bytes)
{
    char *claimed = w->memory + w->used;

    w->used += workspace_room(bytes);
    return claimed;
}

/* Puts one copy of the factor in place. */
static ncclResult_t sow(workspace *w, tutti_device *device, const factor *by, tutti_stream *stream)
{
    const void *source = by->address ? by->address : &by->value;
    void *memory;

    if (stream && !by->address) {
        if (!w->seeds) {
            TRY(from_tutti(tutti_malloc_pinned(device, SEEDS * sizeof *w->seeds, &memory)));
            w->seeds = memory;
        }
        if (w->sown == SEEDS) {
            TRY(from_tutti(tutti_stream_wait(stream)));
            w->sown = 0;
        }
        w->seeds[w->sown] = by->value;
        source = &w->seeds[w->sown++];
    }
    w->filled = 0;
    TRY(from_tutti(tutti_memcpy(w->factors, source, by->bytes, stream)));
    w->filled = by->bytes;
    w->repeated = *by;
    return ncclSuccess;
}

static ncclResult_t repeat(workspace *w, tutti_device *device, const factor *by, size_t bytes,
                           tutti_stream *stream)
{
    const factor *had = &w->repeated;
    void *memory;

    if (!w->factors) {
        TRY(from_tutti(tutti_malloc(device, factor_capacity(stream), &memory)));
        w->factors = memory;
    }
    if (!w->filled || by->address || had->address || by->bytes != had->bytes || by->value != had->value)
        TRY(sow(w, device, by, stream));
    for (; w->filled < bytes; w->filled *= 2)
        TRY(from_tutti(tutti_memcpy(w->factors + w->filled, w->factors, w->filled, stream)));
    return ncclSuccess;
}

static tutti_status multiply(const workspace *w, char *to, const char *from, size_t bytes, tutti_dtype dtype,
                             tutti_stream *stream)
{
    tutti_status status = TUTTI_OK;

    for (size_t done = 0; done < bytes && !status; done += w->filled) {
        const void *inputs[] = {from + done, w->factors};
        size_t count = least(w->filled, bytes - done) / tutti_dtype_size(dtype);
        status = tutti_reduce_local(inputs, 2, to + done, count, dtype, TUTTI_PROD, stream);
    }
    return status;
}

ncclResult_t workspace_take(workspace *w, tutti_device *device, const char **input, size_t bytes,
                            tutti_dtype dtype, const factor *by, tutti_stream *stream)
{
    const char *from = *input;
    char *to = workspace_claim(w, bytes);

    *input = to;
    if (!by->bytes)
        return from_tutti(tutti_memcpy(to, from, bytes, stream));
    TRY(repeat(w, device, by, least(bytes, factor_capacity(stream)), stream));
    tutti_status status = multiply(w, to, from, bytes, dtype, stream);
    if (status != TUTTI_ERR_ARGUMENT)
        return from_tutti(status);
    /* The input is not the device's own memory. */
    TRY(from_tutti(tutti_memcpy(to, from, bytes, stream)));
    return from_tutti(multiply(w, to, to, bytes, dtype, stream));
}

ncclResult_t workspace_end(workspace *w, tutti_stream *stream)
{
    return w->released ? from_tutti(tutti_event_record(w->released, stream)) : ncclSuccess;
}

void workspace_free(workspace *w)
{
    tutti_event_destroy(w->released);
    tutti_free(w->memory);
    tutti_free(w->factors);
    tutti_free(w->seeds);
}
