#include "algorithm/phases.h"

static void allreduce(plan_builder *builder, int rank, int size, phases with)
{
    plan_slice mine = plan_slot(builder);

    with.reduce_scatter(builder, rank, size, mine);
    plan_copy(builder, output_slice(rank), mine);
    with.allgather(builder, rank, size, mine);
}

/* Rabenseifner's: reduce-scatter, then gather. */
static void reduce(plan_builder *builder, const plan_call *call, int rank, phases with)
{
    plan_slice mine = rank == call->root ? output_slice(rank) : plan_slot(builder);

    with.reduce_scatter(builder, rank, call->size, mine);
    binomial_collect(builder, call, rank, mine);
}

/* Van de Geijn's: scatter, then allgather. */
static void broadcast(plan_builder *builder, const plan_call *call, int rank, phases with)
{
    plan_slice share = binomial_deal(builder, call, rank), mine = plan_stage(builder, share);

    plan_copy(builder, output_slice(rank), share);
    with.allgather(builder, rank, call->size, mine);
}

void phases_build(plan_builder *builder, const plan_call *call, int rank, phases with)
{
    if (call->kind == COLLECTIVE_REDUCE_SCATTER) {
        with.reduce_scatter(builder, rank, call->size, output_slice(0));
    } else if (call->kind == COLLECTIVE_ALLGATHER) {
        with.allgather(builder, rank, call->size, stage_and_keep(builder, 0, rank));
    } else {
        plan_pieces(builder, call->size);
        if (call->kind == COLLECTIVE_ALLREDUCE)
            allreduce(builder, rank, call->size, with);
        else if (call->kind == COLLECTIVE_REDUCE)
            reduce(builder, call, rank, with);
        else
            broadcast(builder, call, rank, with);
    }
}

algorithm_cost phases_cost_allreduce(int size, algorithm_cost reduce_scatter, algorithm_cost allgather)
{
    return (algorithm_cost){reduce_scatter.hops + allgather.hops, reduce_scatter.signals + allgather.signals,
                            (reduce_scatter.moved + allgather.moved) / size, reduce_scatter.partial / size};
}

algorithm_cost phases_cost_reduce(int size, algorithm_cost reduce_scatter)
{
    return phases_cost_allreduce(size, reduce_scatter,
                                 algorithm_binomial_tree.forms[COLLECTIVE_GATHER].cost(size));
}

/* The root stages the whole block, and then takes part in the allgather like any rank. */
algorithm_cost phases_cost_broadcast(int size, algorithm_cost allgather)
{
    algorithm_cost scatter = algorithm_binomial_tree.forms[COLLECTIVE_SCATTER].cost(size);

    return phases_cost_allreduce(size, scatter, allgather);
}
