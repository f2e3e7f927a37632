#include "compute/tiling.h"

#include "base/settings.h"
#include "base/util.h"
#include "compute/engine.h"
#include "device/device.h"

/* At the largest side, an H100's bus brings both float32 operands of a tile faster than the card multiplies
 * them, so not even the first tile waits. At half of that it keeps up once one operand is cached. Below the
 * least side, a tile no longer fills a card. */
enum { MOST_SIDE = 8192, AMPLE_SIDE = 4096, LEAST_SIDE = 1024, LEAST_SHARED_HEIGHT = 256, MOST_BLOCKS = 256 };

tutti_status tiling_budget(const tutti_device *device, size_t *bytes)
{
    size_t limit;

    TRY(setting_size(SETTING_GEMM_MEMORY, &limit));
    *bytes = size_min(limit ? limit : SIZE_MAX, device->info.memory_bytes / 2);
    return TUTTI_OK;
}

/* The size of equal parts of `whole` that are at most `most`, in whole tiles of a BLAS's own if it can be. */
static size_t even_part(size_t whole, size_t most)
{
    if (whole <= most)
        return whole;
    size_t part = divide_up(whole, divide_up(whole, most));
    return size_min(most, most >= 512 ? round_up(part, 128) : part);
}

/* A 16-bit C is rounded once, so its sums can't be made in parts. */
static bool sums_at_once(const product *p)
{
    return tutti_dtype_size(p->matrices[MATRIX_C].dtype) == 2;
}

tiling tiling_of_side(const product *p, size_t side)
{
    return (tiling){even_part(p->m, side), even_part(p->n, side),
                    sums_at_once(p) ? p->k : even_part(p->k, side), divide_up(side, 4)};
}

tiling tiling_choose(const product *p, size_t sharers)
{
    size_t side = MOST_SIDE;

    while (side > LEAST_SIDE && p->m * p->n < 3 * sharers * side * side)
        side /= 2;

    /* What a thin product leaves unused in two directions, a tile gains in the third. Steps are deep, because
     * each reads and writes its tile of C, which costs an H100 as much as about 130 terms of the sums. */
    size_t area = side * side, depth = size_min(p->k, side);
    tiling tiles = {.width = even_part(p->n, area / size_max(size_min(p->m, side), depth))};
    tiles.height = even_part(p->m, area / size_max(tiles.width, depth));
    tiles.depth =
        sums_at_once(p) ? p->k : even_part(p->k, MOST_SIDE * side / size_max(tiles.height, tiles.width));
    tiles.thinnest = size_max(512, area / 16 / size_max(tiles.height, tiles.width));

    /* Devices share a tile by columns. With few of those, they need more tiles. */
    while (sharers > 1 && tiles.height > LEAST_SHARED_HEIGHT &&
           divide_up(p->m, tiles.height) * p->n < 512 * sharers)
        tiles.height = even_part(p->m, divide_up(tiles.height, 2));
    return tiles;
}

/* The pool rounds sizes up by as much as this. */
static size_t charge(size_t bytes)
{
    return bytes + bytes / 8;
}

/* Gives matrix `which` up to `wanted` buffers out of the spare bytes. */
static void add_buffers(footprint *held, int which, size_t wanted, size_t *spare)
{
    if (!held->bytes[which] || wanted <= held->buffers[which])
        return;
    size_t each = charge(held->bytes[which]);
    size_t added = size_min(size_min(wanted, MOST_BLOCKS) - held->buffers[which], *spare / each);
    held->buffers[which] += added;
    *spare -= added * each;
}

footprint tiling_footprint(const tiling *tiles, const product *p, tutti_device *device, const bool *kept,
                           size_t budget)
{
    const gemm_engine *engine = engine_of(device);
    piece tile = {0, 0, tiles->height, tiles->width};
    product step = product_step(p, tile, 0, tiles->depth), all_steps = product_step(p, tile, 0, p->k);
    footprint held = {.depth = tiles->depth,

                      .workspace_bytes = engine->workspace_bytes(&step, device)};

    held.least_bytes = engine->lanes * charge(held.workspace_bytes);
    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (!engine_copy_bytes(device, &p->matrices[i]) && !kept[i])
            continue;
        held.bytes[i] = matrix_bytes(&step.matrices[i]);
        held.buffers[i] = i == MATRIX_C ? C_BUFFERS : LEAST_BLOCKS;
        held.least_bytes += held.buffers[i] * charge(held.bytes[i]);
    }
    if (!held.bytes[MATRIX_A] && !held.bytes[MATRIX_B]) {
        if (engine->workspace_bytes(&all_steps, device) <= held.workspace_bytes)
            held.depth = p->k;
        return held;
    }

    size_t side = size_min(tiles->height, tiles->width);
    held.sliced_pieces = sums_at_once(p) ? 0 : side > AMPLE_SIDE ? 1 : 4;
    held.first_slice = tiles->thinnest;
    held.last_slice = size_max(size_max(side / 2, tiles->depth / 4), tiles->thinnest);

    /* A device moves along a band of C's rows, with the band's part of A; and it needs all of B again in the
     * next band. */
    size_t spare = budget - size_min(budget, held.least_bytes), steps = divide_up(p->k, tiles->depth);
    add_buffers(&held, MATRIX_A, p->n > tiles->width || tiles->width > 2 * tiles->thinnest ? steps : 0,
                &spare);
    add_buffers(&held, MATRIX_B, 3, &spare);
    if (p->m > tiles->height)
        add_buffers(&held, MATRIX_B, steps * divide_up(p->n, tiles->width), &spare);
    return held;
}

static bool fits(const footprint *held, const tutti_device *device, size_t budget)
{
    size_t largest = held->workspace_bytes, most = device->info.allocation_bytes;

    for (int i = 0; i < MATRIX_COUNT; i++)
        largest = size_max(largest, held->bytes[i]);
    return held->least_bytes <= budget && (!most || largest <= most);
}

tutti_status tiling_fit(tiling *tiles, const product *p, tutti_device *device, const bool *kept,
                        size_t budget)
{
    for (;;) {
        footprint held = tiling_footprint(tiles, p, device, kept, budget);
        if (fits(&held, device, budget))
            return TUTTI_OK;

        /* The copies for each operation fall with the tile's sides, whatever its depth. */
        size_t side = size_max(tiles->height, tiles->width);
        if (side <= AMPLE_SIDE && tiles->depth > divide_up(side, 4) && !sums_at_once(p))
            tiles->depth = even_part(p->k, divide_up(tiles->depth, 2));
        else if (side == 1)
            return error_set(TUTTI_ERR_MEMORY,
                             "%s needs %zu bytes for even the smallest tiles, but has %zu for them (see "
                             "TUTTI_GEMM_MEMORY)",
                             device->info.name, held.least_bytes, budget);
        else if (side == tiles->width)
            tiles->width = even_part(p->n, divide_up(side, 2));
        else
            tiles->height = even_part(p->m, divide_up(side, 2));
    }
}
