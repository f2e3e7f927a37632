/* Half of every block goes each way round the ring, so both directions of a link carry data. */
#include "algorithm/ring.h"

enum { WAYS = 2 };

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    for (int way = 0; way < WAYS; way++) {
        tutti_plan_lane(builder, way);
        ring_build(builder, call, rank, way, WAYS);
    }
}

/* A rank moves as much as in one ring, but in twice the messages. */
#define COST_AS_RING(name, kind)                                     \
    static algorithm_cost name(int size)                             \
    {                                                                \
        algorithm_cost cost = algorithm_ring.forms[kind].cost(size); \
        cost.signals *= WAYS;                                        \
        return cost;                                                 \
    }

COST_AS_RING(cost_allreduce, COLLECTIVE_ALLREDUCE)
COST_AS_RING(cost_reduce_scatter, COLLECTIVE_REDUCE_SCATTER)
COST_AS_RING(cost_broadcast, COLLECTIVE_BROADCAST)
COST_AS_RING(cost_allgather, COLLECTIVE_ALLGATHER)
COST_AS_RING(cost_train, COLLECTIVE_GATHER)
COST_AS_RING(cost_alltoall, COLLECTIVE_ALLTOALL)

/* The two ways start at different ranks, so each of those stages only half. */
static algorithm_cost cost_reduce(int size)
{
    return (algorithm_cost){size - 1, WAYS, size < 5 ? 1 : 0.5,
                            size < 4   ? size - 2
                            : size < 6 ? (size - 2) / 2.0
                                       : 2};
}

static algorithm_cost cost_barrier(int size)
{
    int rounds = size / WAYS;

    return (algorithm_cost){rounds, size - 1, 0, 0};
}

const algorithm algorithm_two_way_ring = {
    .name = "two_way_ring",
    .summary = "half of the data each way round a ring",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, true},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, true},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_reduce_scatter, true},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_allgather, false},
            [COLLECTIVE_GATHER] = {build, cost_train, false},
            [COLLECTIVE_SCATTER] = {build, cost_train, false},
            [COLLECTIVE_ALLTOALL] = {build, cost_alltoall, false},
            [COLLECTIVE_BARRIER] = {build, cost_barrier, false},
        },
};
