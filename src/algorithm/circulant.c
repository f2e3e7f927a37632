/* Träff's (2024) halving and doubling for any rank count. A rank holds sums for itself and the ranks after
 * it. In each round it gives the far half to the first rank of that half, and all ranks do the same. */
#include "algorithm/phases.h"

/* How many sums a rank holds after `round` halvings, rounding up. */
static int held_after(int round, int size)
{
    return ((size - 1) >> round) + 1;
}

static void reduce_scatter(tutti_plan_builder *builder, int rank, int size, tutti_slice to)
{
    tutti_slice *sums = tutti_plan_workspace(builder);

    for (int i = 0; i < size; i++)
        sums[i] = tutti_input(rank_after(rank, i, size));
    for (int round = 0; held_after(round, size) > 1; round++) {
        int held = held_after(round, size), skip = held_after(round + 1, size);
        for (int i = skip; i < held; i++)
            tutti_plan_send(builder, rank_after(rank, skip, size), sums[i]);
        for (int i = 0; i < held - skip; i++) {
            tutti_slice sum = skip > 1 ? partial_slot(builder, sums[i]) : to;
            tutti_plan_reduce_pair(builder, sum, sums[i],
                                   tutti_plan_receive(builder, rank_after(rank, -skip, size)));
            sums[i] = sum;
        }
    }
}

/* The same rounds backwards. */
static void allgather(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);

    blocks[rank] = mine;
    for (int round = log2_up((size_t)size); round-- > 0;) {
        int skip = held_after(round + 1, size);
        shift_blocks(builder, rank, size, skip, held_after(round, size) - skip);
    }
    keep_others(builder, rank, size, blocks);
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    phases_build(builder, call, rank, (phases){reduce_scatter, allgather});
}

static void barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    for (int round = 1; round <= log2_up((size_t)call->ranks); round++)
        shift_word(builder, rank, call->ranks, held_after(round, call->ranks));
}

static algorithm_cost cost_reduce_scatter(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), size + size % 2, 2 * (size - 2)};
}

static algorithm_cost cost_allreduce(int size)
{
    return phases_cost_allreduce(size, cost_reduce_scatter(size), cost_doubling_allgather(size));
}

static algorithm_cost cost_reduce(int size)
{
    return phases_cost_reduce(size, cost_reduce_scatter(size));
}

static algorithm_cost cost_broadcast(int size)
{
    return phases_cost_broadcast(size, cost_doubling_allgather(size));
}

const algorithm algorithm_circulant = {
    .name = "circulant",
    .summary = "halving and doubling on a circulant graph, with equal work at any rank count",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, true},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, true},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_reduce_scatter, true},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_doubling_allgather, false},
            [COLLECTIVE_BARRIER] = {barrier, cost_doubling_barrier, false},
        },
};
