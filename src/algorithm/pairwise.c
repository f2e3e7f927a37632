/* In round k, every rank sends to the one k ahead and receives from the one k behind, so that no rank serves
 * two at once. Reductions combine at the end, in the canonical order. */
#include "algorithm/phases.h"

static void reduce_scatter(tutti_plan_builder *builder, int rank, int size, tutti_slice to)
{
    tutti_slice *shares = tutti_plan_workspace(builder);

    shares[rank] = tutti_input(rank);
    for (int round = 1; round < size; round++) {
        int target = rank_after(rank, round, size), source = rank_after(rank, -round, size);
        tutti_plan_send(builder, target, tutti_input(target));
        shares[source] = tutti_plan_receive(builder, source);
    }
    tutti_plan_reduce(builder, to, shares, size);
}

static void swap_once(tutti_plan_builder *builder, int rank, int size, int round, tutti_slice outgoing)
{
    int source = rank_after(rank, -round, size);

    tutti_plan_send(builder, rank_after(rank, round, size), outgoing);
    tutti_plan_copy(builder, tutti_output(source), tutti_plan_receive(builder, source));
}

static void allgather(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    for (int round = 1; round < size; round++)
        swap_once(builder, rank, size, round, mine);
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    phases_build(builder, call, rank, (phases){reduce_scatter, allgather});
}

static void alltoall(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_copy(builder, tutti_output(rank), tutti_input(rank));
    for (int round = 1; round < call->ranks; round++)
        swap_once(builder, rank, call->ranks, round, tutti_input(rank_after(rank, round, call->ranks)));
}

static void barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    for (int round = 1; round < call->ranks; round++)
        shift_word(builder, rank, call->ranks, round);
}

static algorithm_cost cost_allreduce(int size)
{
    return phases_cost_allreduce(size, cost_stepwise_exchange(size), cost_stepwise_allgather(size));
}

const algorithm algorithm_pairwise = {
    .name = "pairwise",
    .alias = "pairwise_exchange",
    .summary = "every rank meets every other, one at a time",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, false},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_stepwise_exchange, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_stepwise_allgather, false},
            [COLLECTIVE_ALLTOALL] = {alltoall, cost_stepwise_exchange, false},
            [COLLECTIVE_BARRIER] = {barrier, cost_stepwise_barrier, false},
        },
};
