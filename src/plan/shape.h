/* An operator's stated result, for one rank count and root: its buffers' blocks, and what each must hold. */
#ifndef PLAN_SHAPE_H
#define PLAN_SHAPE_H

#include "tutti/plan.h"

enum { SHAPE_MAX_BLOCKS = 1 << 16, SHAPE_MAX_ITEMS = 1 << 24 };

/* Output `block` of a rank has input `from_block` of `from_rank` in it. */
typedef struct {
    int block, from_rank, from_block;
} shape_term;

typedef struct {
    int blocks[2];         /* inputs, outputs */
    uint32_t first_output; /* among all ranks' */
} shape_rank;

typedef struct {
    int size, root;
    int most_blocks[2];
    bool reduces; /* some block has several terms */
    uint64_t digest;
    shape_rank *ranks;
    uint32_t *first_term; /* by output block, and one beyond */
    shape_term *terms;    /* by output block, then by source */
} plan_shape;

/* Calls `state` for each rank. A statement that makes no sense is TUTTI_ERR_PLAN. */
tutti_status shape_create(tutti_result_fn state, void *context, int size, int root, plan_shape **created);
void shape_destroy(plan_shape *shape);

/* Returns their number. */
static inline uint32_t shape_terms(const plan_shape *shape, int rank, int block, const shape_term **terms)
{
    const uint32_t *first = &shape->first_term[shape->ranks[rank].first_output + (uint32_t)block];

    *terms = &shape->terms[first[0]];
    return first[1] - first[0];
}

#endif
