/* Collectives made of a reduce-scatter and an allgather, in each of which rank i owns slice i. */
#ifndef ALGORITHM_PHASES_H
#define ALGORITHM_PHASES_H

#include "algorithm/parts.h"

typedef struct {
    /* Ends with the step that puts the result for input slice `rank` into `to`. */
    void (*reduce_scatter)(plan_builder *builder, int rank, int size, plan_slice to);
    /* Copies every other rank i's `mine` to output slice i. */
    void (*allgather)(plan_builder *builder, int rank, int size, plan_slice mine);
} phases;

/* An allreduce, reduce, reduce_scatter, broadcast or allgather. */
void phases_build(plan_builder *builder, const plan_call *call, int rank, phases with);

/* With phases that halve and double the slices that a rank holds. */
algorithm_cost cost_halving_allreduce(int size);
algorithm_cost cost_halving_reduce(int size);
algorithm_cost cost_halving_reduce_scatter(int size);
algorithm_cost cost_halving_broadcast(int size);

#endif
