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

algorithm_cost cost_halving_reduce_scatter(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), size, size > 2 ? 2 * size - 5 : 0};
}

algorithm_cost cost_halving_allreduce(int size)
{
    return (algorithm_cost){2 * doublings(size), 2 * doublings(size), 2,
                            cost_halving_reduce_scatter(size).partial / size};
}

algorithm_cost cost_halving_reduce(int size)
{
    algorithm_cost cost = cost_halving_allreduce(size);

    cost.moved -= 1.0 / size;
    return cost;
}

algorithm_cost cost_halving_broadcast(int size)
{
    return (algorithm_cost){2 * doublings(size), doublings(size) + 1, 2 - 1.0 / size, 0};
}
