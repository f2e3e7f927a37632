/* One numbering of all ranks' slices, so that a pass over a plan can keep an array of what each holds. */
#ifndef PLAN_CELLS_H
#define PLAN_CELLS_H

#include "plan/plan.h"

/* All inputs come first, rank by rank, then all outputs, then all scratch. */
typedef struct {
    uint32_t *starts; /* by buffer, then rank, and one beyond */
    uint32_t size, count, input_count;
} plan_cells;

tutti_status cells_create(const plan *p, plan_cells *cells);
void cells_destroy(plan_cells *cells);

/* The slice must be in bounds. */
static inline uint32_t cell_of(const plan_cells *cells, plan_slice slice)
{
    return cells->starts[slice.buffer * cells->size + (uint32_t)slice.rank] + slice.index;
}

/* How many slices a buffer has on a rank. */
static inline uint32_t cells_in(const plan_cells *cells, int rank, plan_buffer buffer)
{
    const uint32_t *start = &cells->starts[buffer * cells->size + (uint32_t)rank];

    return start[1] - start[0];
}

/* The output slice that is the same bytes as input slice `slice` in a call in place, or else `slice`. */
plan_slice slice_in_place(const plan *p, plan_slice slice);

/* The input slice that output slice `slice` must equal. If the collective reduces, rank 0's share of it.
 * Not for an operator. */
plan_slice slice_due(const plan *p, plan_slice slice);

#endif
