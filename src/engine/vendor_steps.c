/* What a call hands to the vendor's library. It goes in windows over the blocks, as long as the scratch
 * allows; one that neither stages nor combines needs no scratch, and has one window. */
#include "engine/vendor.h"

typedef enum { WINDOW_EXCHANGE, WINDOW_COMBINE, WINDOW_DELIVER, WINDOW_STEPS } window_step;

typedef struct {
    char *memory;
    size_t count;
} span;

/* One window of the running call, and the transfers that are being listed for it. */
typedef struct {
    vendor_engine *engine;
    size_t start, transfers;
} window;

static size_t element_bytes(const vendor_engine *e)
{
    return dtype_table[e->request->dtype].bytes;
}

void vendor_cut_windows(vendor_engine *e)
{
    size_t size = (size_t)e->channel->size, bytes = e->scratch.bytes, line = CACHE_LINE / element_bytes(e);
    size_t staging = !e->any_staged ? 0 : e->way == WAY_SLICES ? bytes / 2 : bytes;

    e->window = staging ? bounce_window(e->request, (int)size, staging) : e->longest;
    if (e->way != WAY_SLICES)
        return;
    size_t slices = e->request->kind == COLLECTIVE_REDUCE_SCATTER ? 1 : size;
    e->window = size_min(e->window, (bytes - staging) / size / CACHE_LINE * line * slices);
    e->slice = round_up(divide_up(size_min(e->window, e->longest), slices), line);
    e->slots = e->scratch.memory + staging;
}

size_t vendor_call_steps(const vendor_engine *e)
{
    return divide_up(e->longest, e->window) * WINDOW_STEPS;
}

static bool has_buffer(const vendor_engine *e, int member, plan_buffer buffer)
{
    return block_count(request_shape(e->request, buffer), member, e->channel->size, e->request->root) > 0;
}

/* The window of this member's block for, or from, `peer`. */
static span block_span(const window *w, plan_buffer buffer, int peer)
{
    const vendor_engine *e = w->engine;
    const request *r = e->request;
    const channel *ch = e->channel;
    int block = blocks_per_rank(request_shape(r, buffer)) ? peer : 0;
    size_t count = span_within(request_block_length(r, ch, ch->self, buffer, block), w->start, e->window);

    if (count == 0)
        return (span){0};
    if (!r->on_device[buffer])
        return (span){e->scratch.memory +
                          bounce_offset(r, ch->size, buffer, block, e->window) * element_bytes(e),
                      count};
    return (span){r->buffers[buffer] +
                      (request_block_offset(r, ch, ch->self, buffer, block) + w->start) * element_bytes(e),
                  count};
}

/* The part of this member's buffer that `owner` combines. */
static span slice_span(const window *w, plan_buffer buffer, int owner)
{
    const vendor_engine *e = w->engine;
    span whole = block_span(w, buffer, owner);

    if (e->request->kind == COLLECTIVE_REDUCE_SCATTER)
        return whole;
    size_t first = (size_t)owner * e->slice, count = span_within(whole.count, first, e->slice);
    return (span){count ? whole.memory + first * element_bytes(e) : NULL, count};
}

static span slot_span(const window *w, int member)
{
    const vendor_engine *e = w->engine;

    return (span){e->slots + (size_t)member * e->slice * element_bytes(e),
                  slice_span(w, PLAN_INPUT, e->channel->self).count};
}

static void list(window *w, bool sends, int peer, span data)
{
    if (data.count && peer != w->engine->channel->self)
        w->engine->transfers[w->transfers++] =
            (vendor_transfer){sends, peer, data.memory, data.count * element_bytes(w->engine)};
}

static tutti_status hand_over(const window *w)
{
    vendor_engine *e = w->engine;

    return vendor_link_transfer(&e->link, e->transfers, w->transfers, e->scratch.stream);
}

static tutti_status move_blocks(window *w)
{
    const vendor_engine *e = w->engine;
    int self = e->channel->self;
    bool gives = has_buffer(e, self, PLAN_INPUT), takes = has_buffer(e, self, PLAN_OUTPUT);

    for (int peer = 0; peer < e->channel->size; peer++) {
        if (gives && has_buffer(e, peer, PLAN_OUTPUT))
            list(w, true, peer, block_span(w, PLAN_INPUT, peer));
        if (takes && has_buffer(e, peer, PLAN_INPUT))
            list(w, false, peer, block_span(w, PLAN_OUTPUT, peer));
    }
    if (gives && takes) {
        span from = block_span(w, PLAN_INPUT, self), to = block_span(w, PLAN_OUTPUT, self);
        if (from.memory != to.memory)
            TRY(tutti_memcpy(to.memory, from.memory, from.count * element_bytes(e), e->scratch.stream));
    }
    return hand_over(w);
}

static tutti_status fetch_slices(window *w)
{
    for (int peer = 0; peer < w->engine->channel->size; peer++) {
        list(w, true, peer, slice_span(w, PLAN_INPUT, peer));
        list(w, false, peer, slot_span(w, peer));
    }
    return hand_over(w);
}

static tutti_status combine_and_spread(window *w)
{
    const vendor_engine *e = w->engine;
    const request *r = e->request;
    int self = e->channel->self, size = e->channel->size;
    bool takes = has_buffer(e, self, PLAN_OUTPUT);
    span result = takes ? slice_span(w, PLAN_OUTPUT, self) : slot_span(w, self);

    for (int member = 0; member < size; member++)
        e->inputs[member] = (member == self ? slice_span(w, PLAN_INPUT, self) : slot_span(w, member)).memory;
    TRY(e->terms.combine(e->inputs, (size_t)size, result.memory, result.count, r->dtype, r->op,
                         e->scratch.stream));
    for (int peer = 0; peer < size && r->kind != COLLECTIVE_REDUCE_SCATTER; peer++) {
        if (has_buffer(e, peer, PLAN_OUTPUT))
            list(w, true, peer, result);
        if (takes)
            list(w, false, peer, slice_span(w, PLAN_OUTPUT, peer));
    }
    return hand_over(w);
}

static tutti_status run_whole(vendor_engine *e)
{
    const request *r = e->request;
    vendor_call call = {
        r->kind, r->dtype, r->op, r->root, r->count, r->buffers[PLAN_INPUT], r->buffers[PLAN_OUTPUT]};

    if (!collective_table[r->kind].reduces) {
        call.dtype = TUTTI_U8;
        call.count *= element_bytes(e);
    }
    return vendor_link_run(&e->link, &call, e->scratch.stream);
}

static tutti_status stage(const window *w, plan_buffer buffer)
{
    const vendor_engine *e = w->engine;

    return e->request->on_device[buffer]
               ? TUTTI_OK
               : bounce_queue(&e->scratch, e->request, e->channel, buffer,
                              (bounce_span){.start = w->start, .most = e->window, .stride = e->window});
}

tutti_status vendor_call_step(vendor_engine *e, size_t step)
{
    window w = {.engine = e, .start = step / WINDOW_STEPS * e->window};

    switch (step % WINDOW_STEPS) {
    case WINDOW_EXCHANGE:
        if (e->way == WAY_WHOLE)
            return run_whole(e);
        TRY(stage(&w, PLAN_INPUT));
        return e->way == WAY_SLICES ? fetch_slices(&w) : move_blocks(&w);
    case WINDOW_COMBINE:
        return e->way == WAY_SLICES ? combine_and_spread(&w) : TUTTI_OK;
    default:
        return stage(&w, PLAN_OUTPUT);
    }
}

/* A library connects when it first sends, and until a call has begun a failure still leaves another way. */
tutti_status vendor_probe(vendor_engine *e)
{
    int self = e->channel->self, size = e->channel->size;
    const vendor_transfer ring[] = {{true, (self + 1) % size, e->scratch.memory, 1},
                                    {false, (self + size - 1) % size, e->scratch.memory + CACHE_LINE, 1}};

    return vendor_link_transfer(&e->link, ring, ARRAY_LENGTH(ring), e->scratch.stream);
}

/* Loading a kernel waits for all others, so it must be over before a peer's transfer can wait for ours. */
tutti_status vendor_prepare(vendor_engine *e)
{
    for (int member = 0; member < e->channel->size; member++)
        e->inputs[member] = e->scratch.memory;
    return e->terms.combine(e->inputs, (size_t)e->channel->size, e->scratch.memory, 1, e->request->dtype,
                            e->request->op, e->scratch.stream);
}
