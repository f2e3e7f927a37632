/* In round k, every rank sends to the one k ahead and receives from the one k behind, so that no rank serves
 * two at once. Reductions combine at the end, in the canonical order. */
#include "algorithm/phases.h"

static void reduce_scatter(plan_builder *builder, int rank, int size, plan_slice to)
{
    plan_slice *shares = plan_workspace(builder);

    shares[rank] = input_slice(rank);
    for (int round = 1; round < size; round++) {
        int target = rank_after(rank, round, size), source = rank_after(rank, -round, size);
        plan_send(builder, target, input_slice(target));
        shares[source] = plan_receive(builder, source);
    }
    plan_reduce(builder, to, shares, size);
}

static void swap_once(plan_builder *builder, int rank, int size, int round, plan_slice outgoing)
{
    int source = rank_after(rank, -round, size);

    plan_send(builder, rank_after(rank, round, size), outgoing);
    plan_copy(builder, output_slice(source), plan_receive(builder, source));
}

static void allgather(plan_builder *builder, int rank, int size, plan_slice mine)
{
    for (int round = 1; round < size; round++)
        swap_once(builder, rank, size, round, mine);
}

static void build(plan_builder *builder, const plan_call *call, int rank)
{
    phases_build(builder, call, rank, (phases){reduce_scatter, allgather});
}

static void alltoall(plan_builder *builder, const plan_call *call, int rank)
{
    plan_copy(builder, output_slice(rank), input_slice(rank));
    for (int round = 1; round < call->size; round++)
        swap_once(builder, rank, call->size, round, input_slice(rank_after(rank, round, call->size)));
}

static void barrier(plan_builder *builder, const plan_call *call, int rank)
{
    for (int round = 1; round < call->size; round++)
        shift_word(builder, rank, call->size, round);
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
