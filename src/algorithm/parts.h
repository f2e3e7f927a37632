/* What the algorithms' files share. */
#ifndef ALGORITHM_PARTS_H
#define ALGORITHM_PARTS_H

#include "algorithm/algorithm.h"
#include "plan/builder.h"

/* Among plans of equal cost, the earlier algorithm is the simpler. */
#define ALGORITHM_LIST(X) \
    X(one_shot)           \
    X(two_shot)

#define X(name) extern const algorithm algorithm_##name;
ALGORITHM_LIST(X)
#undef X

/* The rank `distance` places after `rank`, going round; from -size to size places. */
static inline int rank_after(int rank, int distance, int size)
{
    int after = rank + distance;

    return after < 0 ? after + size : after >= size ? after - size : after;
}

/* Stages input slice `from` and keeps it as output slice `to`, in adjacent steps that an engine fuses. */
static inline plan_slice stage_and_keep(plan_builder *builder, int from, int to)
{
    plan_slice staged = plan_stage(builder, input_slice(from));

    plan_copy(builder, output_slice(to), input_slice(from));
    return staged;
}

/* Sends input slice i to rank i. Returns every rank's slice for this one, in the workspace. */
plan_slice *direct_exchange(plan_builder *builder, int rank, int size);

/* Sends `mine` to all, and copies rank i's to output slice i. */
void direct_share(plan_builder *builder, int rank, int size, plan_slice mine);

/* At the root, copies rank i's `mine` to output slice i, for all ranks but itself. */
void direct_collect(plan_builder *builder, const plan_call *call, int rank, plan_slice mine);

#endif
