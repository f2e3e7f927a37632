#include "plan/cells.h"

#include <stdlib.h>

#include "plan/fault.h"

tutti_status cells_create(const plan *p, plan_cells *cells)
{
    uint32_t size = (uint32_t)p->call.size, entries = (PLAN_SCRATCH + 1) * size;
    uint32_t *starts = calloc(entries + 1, sizeof *starts);

    if (!starts)
        return error_no_memory("a plan's slices");
    for (uint32_t i = 0; i < entries; i++) {
        uint64_t end = starts[i] + plan_slice_count(p, (int)(i % size), (plan_buffer)(i / size));
        if (end > PLAN_MAX_ITEMS) {
            free(starts);
            return plan_fault("the plan has more than %d slices", PLAN_MAX_ITEMS);
        }
        starts[i + 1] = (uint32_t)end;
    }
    *cells = (plan_cells){starts, size, starts[entries], starts[size]};
    return TUTTI_OK;
}

void cells_destroy(plan_cells *cells)
{
    free(cells->starts);
}

plan_slice slice_in_place(const plan *p, plan_slice slice)
{
    const collective_info *info = &collective_table[p->call.kind];
    uint32_t own_block = (uint32_t)slice.rank * p->pieces;

    if (slice.buffer != PLAN_INPUT || !info->in_place || p->dialect ||
        !block_count(info->output, slice.rank, p->call.size, p->call.root))
        return slice;
    if (blocks_per_rank(info->input)) {
        if (slice.index - own_block >= p->pieces)
            return slice;
        slice.index -= own_block;
    } else if (blocks_per_rank(info->output)) {
        slice.index += own_block;
    }
    slice.buffer = PLAN_OUTPUT;
    return slice;
}

plan_slice slice_due(const plan *p, plan_slice slice)
{
    const collective_info *info = &collective_table[p->call.kind];
    plan_slice due = {.rank = info->reduces ? 0 : p->call.root, .index = slice.index, .buffer = PLAN_INPUT};

    if (blocks_per_rank(info->output)) {
        due.rank = (int32_t)(slice.index / p->pieces);
        due.index = slice.index % p->pieces;
    }
    if (blocks_per_rank(info->input))
        due.index += (uint32_t)slice.rank * p->pieces;
    return due;
}
