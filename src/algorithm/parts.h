/* What the algorithms' files share. */
#ifndef ALGORITHM_PARTS_H
#define ALGORITHM_PARTS_H

#include "algorithm/algorithm.h"
#include "base/util.h"
#include "tutti/plan.h"

/* Among plans of equal cost, the earlier algorithm is the simpler. */
#define ALGORITHM_LIST(X) \
    X(one_shot)           \
    X(two_shot)           \
    X(binomial_tree)      \
    X(recursive_doubling) \
    X(halving_doubling)   \
    X(bruck)              \
    X(pairwise)           \
    X(circulant)          \
    X(ring)               \
    X(two_way_ring)       \
    X(double_binary_tree) \
    X(chain)              \
    X(hierarchical)       \
    X(hierarchical_short) \
    X(hierarchical_any)

#define X(name) extern const algorithm algorithm_##name;
ALGORITHM_LIST(X)
#undef X

/* The rank `distance` places after `rank`, going round; from -size to size places. */
static inline int rank_after(int rank, int distance, int size)
{
    int after = rank + distance;

    return after < 0 ? after + size : after >= size ? after - size : after;
}

/* How often one must double to reach `size`. */
static inline double doublings(int size)
{
    return log2_up((size_t)size);
}

/* Whether the last rank stays alone until the canonical order's last join. */
static inline bool last_joins_late(int size)
{
    return size > 2 && ((size - 1) & (size - 2)) == 0;
}

/* The ranks [first, end): a subtree of the canonical order. */
typedef struct {
    int first, end;
} rank_run;

/* The aligned run of `span` ranks around `rank`, cut off at `size`. `span` is a power of two. */
static inline rank_run run_around(int rank, int span, int size)
{
    int first = rank & -span;

    return (rank_run){first, first + span < size ? first + span : size};
}

/* The run that the canonical order joins with that one. It may lie beyond the last rank. */
static inline rank_run run_beside(int rank, int span, int size)
{
    return run_around(rank ^ span, span, size);
}

static inline int run_length(rank_run run)
{
    return run.end > run.first ? run.end - run.first : 0;
}

/* Where a rank's running sum goes on: in place, once it has left the input for a slot. */
static inline tutti_slice partial_slot(tutti_plan_builder *builder, tutti_slice sum)
{
    return sum.buffer == PLAN_SCRATCH ? sum : tutti_plan_slot(builder);
}

/* Stages input slice `from` and keeps it as output slice `to`, in adjacent steps that an engine fuses. */
static inline tutti_slice stage_and_keep(tutti_plan_builder *builder, int from, int to)
{
    tutti_slice staged = tutti_plan_stage(builder, tutti_input(from));

    tutti_plan_copy(builder, tutti_output(to), tutti_input(from));
    return staged;
}

/* Copies slices[i] to output slice i, for every rank i but this one. */
static inline void keep_others(tutti_plan_builder *builder, int rank, int size, const tutti_slice *slices)
{
    for (int i = 1; i < size; i++)
        tutti_plan_copy(builder, tutti_output(rank_after(rank, i, size)), slices[rank_after(rank, i, size)]);
}

/* Notifies the rank `distance` ahead, and awaits the one as far behind. */
static inline void shift_word(tutti_plan_builder *builder, int rank, int size, int distance)
{
    tutti_plan_notify(builder, rank_after(rank, distance, size));
    tutti_plan_await(builder, rank_after(rank, -distance, size));
}

/* The workspace has, by rank, the blocks of the `held` ranks from this one on. Adds the next `count`. */
void shift_blocks(tutti_plan_builder *builder, int rank, int size, int held, int count);

/* Sends input slice i to rank i. Returns every rank's slice for this one, in the workspace. */
tutti_slice *direct_exchange(tutti_plan_builder *builder, int rank, int size);

/* Sends `mine` to all, and copies rank i's to output slice i. */
void direct_share(tutti_plan_builder *builder, int rank, int size, tutti_slice mine);

/* At the root, copies rank i's `mine` to output slice i, for all ranks but itself. */
void direct_collect(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, tutti_slice mine);

/* The same, along a binomial tree. */
void binomial_collect(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, tutti_slice mine);

/* Returns the root's input slice `rank`, handed down a binomial tree. */
tutti_slice binomial_deal(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);

/* The barrier in which runs of 1, 2, 4... ranks hear of their neighbours. */
void butterfly_barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);

/* The costs of one_shot's and two_shot's forms, which are also those of the hierarchical ones inside a host.
 */
algorithm_cost cost_all_read_all(int size);
algorithm_cost cost_root_reads_all(int size);
algorithm_cost cost_exchange(int size);
algorithm_cost cost_one_block(int size);
algorithm_cost cost_direct_scatter(int size);
algorithm_cost cost_split_allreduce(int size);
algorithm_cost cost_split_reduce(int size);
algorithm_cost cost_central_barrier(int size);

/* Costs that several algorithms have: log2(size) hops, to move nothing or to gather a block of each rank. */
algorithm_cost cost_doubling_barrier(int size);
algorithm_cost cost_doubling_allgather(int size);

/* And size - 1 hops, to move nothing, to gather, or to exchange a block with each rank. */
algorithm_cost cost_stepwise_barrier(int size);
algorithm_cost cost_stepwise_allgather(int size);
algorithm_cost cost_stepwise_exchange(int size);

#endif
