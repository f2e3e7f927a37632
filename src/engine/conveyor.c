#include "engine/conveyor.h"

tutti_status conveyor_open(conveyor *c, tutti_device *device, size_t bytes)
{
    if (c->bounce.memory)
        return TUTTI_OK;
    for (int slot = 0; slot < CONVEYOR_SLOTS; slot++) {
        if (!c->copied[slot])
            TRY(tutti_event_create(device, &c->copied[slot]));
    }
    return bounce_open(&c->bounce, device, device_cpu(), bytes);
}

void conveyor_close(conveyor *c)
{
    bounce_close(&c->bounce);
    for (int slot = 0; slot < CONVEYOR_SLOTS; slot++)
        tutti_event_destroy(c->copied[slot]);
}

size_t conveyor_longest_window(const request *r, int size, size_t bytes, size_t least)
{
    size_t in_ring = bounce_window(r, size, bytes / CONVEYOR_SLOTS), alone = bounce_window(r, size, bytes);

    return in_ring >= least ? in_ring : alone >= least ? alone : 0;
}

conveyor_shape conveyor_cut(const request *r, int size, size_t bytes, size_t rounds, size_t window)
{
    size_t fitting = bounce_window(r, size, bytes / CONVEYOR_SLOTS) / size_max(window, 1);

    /* Long chunks save calls of the driver, but nothing overlaps the first and the last. */
    return (conveyor_shape){.rounds = rounds,
                            .window = window,
                            .chunk_rounds = size_max(1, size_min(fitting, rounds / CONVEYOR_SLOTS)),
                            .slots = fitting ? CONVEYOR_SLOTS : 1};
}

static size_t chunk_count(const conveyor_shape *shape)
{
    return divide_up(shape->rounds, shape->chunk_rounds);
}

static tutti_status queue_chunk(const conveyor *c, const conveyor_shape *shape, const request *r,
                                const channel *ch, plan_buffer buffer, size_t chunk)
{
    size_t length = shape->chunk_rounds * shape->window;
    bounce_span span = {chunk * length, length, conveyor_stride(shape), chunk % shape->slots * length};

    return r->on_device[buffer] ? bounce_queue(&c->bounce, r, ch, buffer, span) : TUTTI_OK;
}

/* The slot's last output is queued before this, so one event covers both. */
static tutti_status fill_slot(conveyor *c, const conveyor_shape *shape, const request *r, const channel *ch,
                              size_t chunk)
{
    if (chunk >= chunk_count(shape))
        return TUTTI_OK;
    TRY(queue_chunk(c, shape, r, ch, PLAN_INPUT, chunk));
    return chunk_count(shape) > 1 ? tutti_event_record(c->copied[chunk % shape->slots], c->bounce.stream)
                                  : tutti_stream_wait(c->bounce.stream);
}

tutti_status conveyor_admit(conveyor *c, const conveyor_shape *shape, const request *r, const channel *ch,
                            size_t round)
{
    size_t chunk = round / shape->chunk_rounds;

    if (chunk < c->admitted)
        return TUTTI_OK;
    c->admitted++;
    tutti_event *copied = c->copied[chunk % shape->slots];
    for (size_t ahead = 0; ahead < shape->slots && chunk == 0; ahead++)
        TRY(fill_slot(c, shape, r, ch, ahead));
    if (chunk_count(shape) == 1)
        return TUTTI_OK;
    TRY(tutti_event_wait(copied));
    /* An event is reached even if the copies before it failed. */
    int idle;
    return tutti_stream_query(c->bounce.stream, &idle);
}

tutti_status conveyor_retire(conveyor *c, const conveyor_shape *shape, const request *r, const channel *ch,
                             size_t round)
{
    size_t chunk = round / shape->chunk_rounds;
    bool last = round + 1 == shape->rounds;

    if (!last && (round + 1) % shape->chunk_rounds)
        return TUTTI_OK;
    TRY(queue_chunk(c, shape, r, ch, PLAN_OUTPUT, chunk));
    if (!last)
        return fill_slot(c, shape, r, ch, chunk + shape->slots);
    c->admitted = 0;
    return tutti_stream_wait(c->bounce.stream);
}

void conveyor_abandon(conveyor *c)
{
    if (c->admitted)
        stream_drain(NULL, c->bounce.stream);
    c->admitted = 0;
}
