#include "compute/pipeline.h"

#include <stdlib.h>

#include "base/util.h"
#include "compute/engine.h"
#include "compute/kit.h"
#include "compute/staging.h"
#include "compute/transfer.h"
#include "device/backend.h"
#include "dsm/pool.h"

/* With two streams of loads, the CPU packs one block while the bus moves another. The copying streams'
 * numbers are also their slots of staging. */
enum { LOADS = 2, STORE = LOADS, FIRST_LANE, STREAM_COUNT = FIRST_LANE + MOST_LANES };
_Static_assert((int)FIRST_LANE == (int)KIT_SLOTS && (int)STREAM_COUNT == (int)KIT_STREAMS, "a kit has these");

/* Room for a block of one matrix. */
typedef struct {
    pool_buffer *memory; /* null for a tile of C that is computed in place */
    matrix source;
    uint64_t last_use;
    stream_mark *ready;            /* A and B: loaded. C: loaded, and later computed */
    stream_mark *used[MOST_LANES]; /* A and B: by each lane. C: the first is its store */
} buffer;

typedef struct {
    buffer *buffers;
    size_t count, most;
    bool staged;
} shelf;

struct pipeline {
    pipeline_spec spec;
    const gemm_engine *engine;
    tutti_stream *streams[STREAM_COUNT];
    pool_buffer *workspaces[MOST_LANES];
    card_kit *kit;
    bool stages;
    shelf shelves[MATRIX_COUNT];
    piece pieces[C_BUFFERS];
    size_t begun, ended, loads, lanes, terms;
    uint64_t uses;
};

/* Where the keeper takes part, a stream of another kind of device may wait for the mark. */
static tutti_status mark(const pipeline *line, stream_mark **point, tutti_stream *stream)
{
    return mark_renew(stream->device, stream, !line->spec.keeper, point);
}

static tutti_status await(tutti_stream *stream, stream_mark *point)
{
    return point ? device_stream_ops(stream->device)->follow(stream, point) : TUTTI_OK;
}

static tutti_status order(const pipeline *line, tutti_stream *later, tutti_stream *earlier)
{
    stream_mark *point = NULL;

    TRY(mark(line, &point, earlier));
    tutti_status status = await(later, point);
    mark_release(point);
    return status;
}

/* A buffer from the pool is free only after the origin's work. */
static tutti_status follow_origin(pipeline *line, size_t stream_count)
{
    for (size_t i = 0; line->spec.origin && i < stream_count; i++) {
        if (line->streams[i])
            TRY(order(line, line->streams[i], line->spec.origin));
    }
    return TUTTI_OK;
}

static tutti_status add_buffer(pipeline *line, int which)
{
    shelf *own = &line->shelves[which];
    size_t bytes = line->spec.held.bytes[which];

    if (bytes)
        TRY(pool_take(line->spec.device, bytes, line->spec.origin, &own->buffers[own->count].memory));
    own->count++;
    return TUTTI_OK;
}

static tutti_stream *copier(const pipeline *line, int which, size_t slot)
{
    return line->spec.kept[which] ? line->spec.keeper : line->streams[slot];
}

static tutti_status copy(pipeline *line, int which, size_t slot, const matrix *to, const matrix *from)
{
    tutti_stream *stream = copier(line, which, slot);

    return line->shelves[which].staged
               ? staging_copy(line->kit->slots + slot * STAGING_BYTES, to, from, stream)
               : matrix_copy(to, from, stream);
}

static matrix held_in(const pipeline *line, const buffer *room)
{
    return room->memory ? matrix_moved(&room->source, room->memory->data, line->spec.device) : room->source;
}

/* Fills `to`, which is all or part of the room. */
static tutti_status load(pipeline *line, int which, buffer *room, const matrix *to, const matrix *from)
{
    size_t slot = line->stages ? line->loads++ % LOADS : 0;
    tutti_stream *stream = copier(line, which, slot);

    for (size_t i = 0; i < MOST_LANES; i++)
        TRY(await(stream, room->used[i]));
    TRY(copy(line, which, slot, to, from));

    /* The other stream may be loading an earlier part, which the mark must cover too. */
    TRY(await(stream, line->stages && to->data != room->memory->data ? room->ready : NULL));
    return mark(line, &room->ready, stream);
}

/* The buffer for a block that is not cached: an unused one, a new one, or the one that was used longest ago.
 */
static tutti_status make_room(pipeline *line, int which, buffer **room)
{
    shelf *own = &line->shelves[which];

    *room = own->buffers;
    for (buffer *one = own->buffers; one < own->buffers + own->count; one++) {
        if (one->last_use < (*room)->last_use)
            *room = one;
    }
    if (!(*room)->last_use || own->count == own->most)
        return TUTTI_OK;
    tutti_status status = add_buffer(line, which);
    if (status == TUTTI_ERR_MEMORY) {
        own->most = own->count;
        return TUTTI_OK;
    }
    TRY(status);
    *room = &own->buffers[own->count - 1];
    return follow_origin(line, LOADS);
}

/* Where `block` lies in a room that holds it, as its source or as a part of that. */
static bool find_in(const pipeline *line, const buffer *room, const matrix *block, matrix *held)
{
    const matrix *source = &room->source;

    if (!room->last_use || block->data < source->data)
        return false;
    size_t offset = (size_t)(block->data - source->data) / tutti_dtype_size(block->dtype);
    size_t row = offset % block->stride, column = offset / block->stride;
    if (row + block->rows > source->rows || column + block->columns > source->columns)
        return false;
    matrix all = held_in(line, room);
    *held = matrix_block(&all, row, column, block->rows, block->columns);
    return true;
}

/* Replaces `block` with its place on the device. A room that is `empty` has yet to be loaded. */
static tutti_status find_room(pipeline *line, int which, matrix *block, buffer **found, bool *empty)
{
    shelf *own = &line->shelves[which];
    buffer *room = own->buffers, *end = room + own->count;
    matrix held;

    while (room < end && !find_in(line, room, block, &held))
        room++;
    *empty = room == end;
    if (*empty) {
        TRY(make_room(line, which, &room));
        room->source = *block;
        held = held_in(line, room);
    }
    room->last_use = ++line->uses;
    *block = held;
    *found = room;
    return TUTTI_OK;
}

/* Each slice is about half of all before it, so its load takes no longer than their products. */
static size_t next_slice(pipeline *line, size_t depth)
{
    const footprint *held = &line->spec.held;

    if (line->begun > held->sliced_pieces)
        return depth;
    size_t slice = size_min(size_max(line->terms / 2, held->first_slice), held->last_slice);
    return slice > 256 ? slice / 256 * 256 : slice;
}

/* The step's C is on the device already. */
static tutti_status run_step(pipeline *line, const product *step, size_t lane)
{
    tutti_stream *stream = line->streams[FIRST_LANE + lane];
    void *workspace = line->workspaces[lane] ? line->workspaces[lane]->data : NULL;
    piece all = {0, 0, step->m, step->n};
    buffer *rooms[MATRIX_C] = {NULL};
    bool empty[MATRIX_C] = {false};
    product local = *step;
    size_t done = 0;

    for (int i = 0; i < MATRIX_C; i++) {
        if (line->spec.held.bytes[i])
            TRY(find_room(line, i, &local.matrices[i], &rooms[i], &empty[i]));
    }
    do {
        size_t slice = next_slice(line, step->k);
        product from = product_step(step, all, done, slice), to = product_step(&local, all, done, slice);
        for (int i = 0; i < MATRIX_C; i++) {
            if (empty[i])
                TRY(load(line, i, rooms[i], &to.matrices[i], &from.matrices[i]));
            if (rooms[i])
                TRY(await(stream, rooms[i]->ready));
        }
        TRY(line->engine->multiply(&to, workspace, line->spec.device, stream));
        done += to.k;
        line->terms += to.k;
    } while (done < step->k);
    for (int i = 0; i < MATRIX_C; i++) {
        if (rooms[i])
            TRY(mark(line, &rooms[i]->used[lane], stream));
    }
    return TUTTI_OK;
}

tutti_status pipeline_begin(pipeline *line, piece part)
{
    const product *p = line->spec.product;
    size_t turn = line->begun++, lane = turn % line->lanes, done = 0;
    tutti_stream *stream = line->streams[FIRST_LANE + lane];
    buffer *tile = &line->shelves[MATRIX_C].buffers[turn % C_BUFFERS];
    bool loads = tile->memory && p->reads_c;

    line->pieces[turn % C_BUFFERS] = part;
    tile->source = matrix_block(&p->matrices[MATRIX_C], part.row, part.column, part.height, part.width);
    matrix sums = held_in(line, tile);
    if (loads)
        TRY(load(line, MATRIX_C, tile, &sums, &tile->source));
    TRY(await(stream, loads ? tile->ready : tile->used[0]));
    do {
        product step = product_step(p, part, done, line->spec.held.depth);
        step.matrices[MATRIX_C] = sums;
        TRY(run_step(line, &step, lane));
        done += step.k;
    } while (done < p->k);
    return mark_renew(stream->device, stream, !line->spec.paced, &tile->ready);
}

tutti_status pipeline_end(pipeline *line, piece *ended)
{
    size_t turn = line->ended++ % C_BUFFERS;
    buffer *tile = &line->shelves[MATRIX_C].buffers[turn];
    tutti_stream *stream = copier(line, MATRIX_C, STORE);
    matrix computed = held_in(line, tile);

    *ended = line->pieces[turn];
    if (line->spec.paced)
        TRY(device_stream_ops(line->spec.device)->mark_wait(tile->ready));
    if (!tile->memory)
        return TUTTI_OK;
    if (!line->spec.paced)
        TRY(await(stream, tile->ready));
    TRY(copy(line, MATRIX_C, STORE, &tile->source, &computed));
    return mark(line, &tile->used[0], stream);
}

static tutti_status fill_shelf(pipeline *line, int which)
{
    const pipeline_spec *spec = &line->spec;
    shelf *own = &line->shelves[which];

    own->most = which == MATRIX_C ? C_BUFFERS : spec->held.buffers[which];
    if (!own->most)
        return TUTTI_OK;
    own->buffers = calloc(own->most, sizeof *own->buffers);
    if (!own->buffers)
        return error_no_memory("a cache of tiles");
    while (own->count < (which == MATRIX_C ? C_BUFFERS : LEAST_BLOCKS))
        TRY(add_buffer(line, which));
    own->staged =
        spec->held.bytes[which] && matrix_needs_staging(&spec->product->matrices[which], spec->device);
    line->stages |= own->staged;
    return TUTTI_OK;
}

static tutti_status equip(pipeline *line)
{
    const pipeline_spec *spec = &line->spec;
    const size_t *bytes = spec->held.bytes;
    bool loads = bytes[MATRIX_A] || bytes[MATRIX_B] || (bytes[MATRIX_C] && spec->product->reads_c);

    for (int i = 0; i < MATRIX_COUNT; i++)
        TRY(fill_shelf(line, i));
    for (size_t i = 0; spec->held.workspace_bytes && i < line->lanes; i++)
        TRY(pool_take(spec->device, spec->held.workspace_bytes, spec->origin, &line->workspaces[i]));
    if (spec->device->info.kind == TUTTI_DEVICE_CUDA)
        TRY(kit_take(spec->device, line->stages, spec->origin, &line->kit));
    bool needed[STREAM_COUNT] = {loads, line->stages, [STORE] = bytes[MATRIX_C]};
    for (size_t i = 0; i < FIRST_LANE + line->lanes; i++) {
        if (i < FIRST_LANE && !needed[i])
            continue;
        if (line->kit)
            line->streams[i] = line->kit->streams[i];
        else
            TRY(tutti_stream_create(spec->device, &line->streams[i]));
    }
    return follow_origin(line, STREAM_COUNT);
}

tutti_status pipeline_open(const pipeline_spec *spec, pipeline **opened)
{
    pipeline *line = calloc(1, sizeof *line);

    if (!line)
        return error_no_memory("a pipeline");
    line->spec = *spec;
    line->engine = engine_of(spec->device);
    line->lanes = line->engine->lanes;
    tutti_status status = equip(line);
    if (status)
        pipeline_close(line);
    else
        *opened = line;
    return status;
}

static tutti_status close_stream(const pipeline *line, tutti_stream *stream)
{
    if (line->spec.origin && !order(line, line->spec.origin, stream))
        return TUTTI_OK;
    tutti_status status = tutti_stream_wait(stream);
    if (!line->kit)
        tutti_stream_destroy(stream);
    return status;
}

static void empty_shelf(shelf *own, tutti_stream *origin)
{
    for (size_t i = 0; i < own->count; i++) {
        engine_give(own->buffers[i].memory, origin);
        mark_release(own->buffers[i].ready);
        for (size_t lane = 0; lane < MOST_LANES; lane++)
            mark_release(own->buffers[i].used[lane]);
    }
    free(own->buffers);
}

tutti_status pipeline_close(pipeline *line)
{
    saved_error failure = {0};

    if (!line)
        return TUTTI_OK;
    tutti_stream *origin = line->spec.origin;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (line->streams[i])
            error_save(&failure, close_stream(line, line->streams[i]));
    }
    error_save(&failure, tutti_stream_wait(line->spec.keeper));
    for (int i = 0; i < MATRIX_COUNT; i++)
        empty_shelf(&line->shelves[i], origin);
    for (size_t i = 0; i < MOST_LANES; i++)
        engine_give(line->workspaces[i], origin);
    kit_give(line->kit, origin);
    free(line);
    return error_restore(&failure);
}
