/* Collectives made of a reduce-scatter and an allgather, in each of which rank i owns slice i. */
#ifndef ALGORITHM_PHASES_H
#define ALGORITHM_PHASES_H

#include "algorithm/parts.h"

typedef struct {
    /* Ends with the step that puts the result for input slice `rank` into `to`. */
    void (*reduce_scatter)(tutti_plan_builder *builder, int rank, int size, tutti_slice to);
    /* Copies every other rank i's `mine` to output slice i. */
    void (*allgather)(tutti_plan_builder *builder, int rank, int size, tutti_slice mine);
} phases;

/* An allreduce, reduce, reduce_scatter, broadcast or allgather. */
void phases_build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, phases with);

/* What those collectives cost, from what the phases do. */
algorithm_cost phases_cost_allreduce(int size, algorithm_cost reduce_scatter, algorithm_cost allgather);
algorithm_cost phases_cost_reduce(int size, algorithm_cost reduce_scatter);
algorithm_cost phases_cost_broadcast(int size, algorithm_cost allgather);

#endif
