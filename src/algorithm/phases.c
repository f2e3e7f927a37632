#include "algorithm/phases.h"

static void allreduce(tutti_plan_builder *builder, int rank, int size, phases with)
{
    tutti_slice mine = tutti_plan_slot(builder);

    with.reduce_scatter(builder, rank, size, mine);
    tutti_plan_copy(builder, tutti_output(rank), mine);
    with.allgather(builder, rank, size, mine);
}

/* Rabenseifner's: reduce-scatter, then gather. */
static void reduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, phases with)
{
    tutti_slice mine = rank == call->root ? tutti_output(rank) : tutti_plan_slot(builder);

    with.reduce_scatter(builder, rank, call->ranks, mine);
    binomial_collect(builder, call, rank, mine);
}

/* Van de Geijn's: scatter, then allgather. */
static void broadcast(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, phases with)
{
    tutti_slice share = binomial_deal(builder, call, rank), mine = tutti_plan_stage(builder, share);

    tutti_plan_copy(builder, tutti_output(rank), share);
    with.allgather(builder, rank, call->ranks, mine);
}

void phases_build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, phases with)
{
    if (call->collective == TUTTI_REDUCE_SCATTER) {
        with.reduce_scatter(builder, rank, call->ranks, tutti_output(0));
    } else if (call->collective == TUTTI_ALLGATHER) {
        with.allgather(builder, rank, call->ranks, stage_and_keep(builder, 0, rank));
    } else {
        tutti_plan_pieces(builder, call->ranks);
        if (call->collective == TUTTI_ALLREDUCE)
            allreduce(builder, rank, call->ranks, with);
        else if (call->collective == TUTTI_REDUCE)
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
