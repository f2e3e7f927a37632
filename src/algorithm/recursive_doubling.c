/* Neighbouring runs of 1, 2, 4... ranks exchange all that they have. Where the last run is short, each of its
 * ranks serves several of the other's, so no rank is folded in and the canonical order holds. */
#include "algorithm/parts.h"

typedef struct {
    rank_run own, other;
    int source;               /* the rank of the other run that this one hears */
    int first_target, stride; /* those that hear this one, up to other.end */
} exchange;

/* False where the rank's run has no neighbour. */
static bool find_exchange(int rank, int span, int size, exchange *with)
{
    rank_run own = run_around(rank, span, size), other = run_beside(rank, span, size);
    int offset = rank - own.first;

    if (!run_length(other))
        return false;
    *with = (exchange){own, other, other.first + offset % run_length(other), other.first + offset,
                       run_length(own)};
    return true;
}

static void send_across(tutti_plan_builder *builder, const exchange *with, tutti_slice slice)
{
    for (int peer = with->first_target; peer < with->other.end; peer += with->stride)
        tutti_plan_send(builder, peer, slice);
}

static void allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice sum = tutti_input(0);
    exchange with;

    for (int span = 1; span < call->ranks; span *= 2) {
        if (!find_exchange(rank, span, call->ranks, &with))
            continue;
        tutti_slice joined = 2 * span < call->ranks ? tutti_plan_slot(builder) : tutti_output(0);
        send_across(builder, &with, sum);
        tutti_plan_reduce_pair(builder, joined, sum, tutti_plan_receive(builder, with.source));
        sum = joined;
    }
}

static void allgather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);
    exchange with;

    blocks[rank] = stage_and_keep(builder, 0, rank);
    for (int span = 1; span < call->ranks; span *= 2) {
        if (!find_exchange(rank, span, call->ranks, &with))
            continue;
        for (int i = with.own.first; i < with.own.end; i++)
            send_across(builder, &with, blocks[i]);
        for (int i = with.other.first; i < with.other.end; i++)
            blocks[i] = tutti_plan_receive(builder, with.source);
    }
    keep_others(builder, rank, call->ranks, blocks);
}

void butterfly_barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    exchange with;

    for (int span = 1; span < call->ranks; span *= 2) {
        if (!find_exchange(rank, span, call->ranks, &with))
            continue;
        for (int peer = with.first_target; peer < with.other.end; peer += with.stride)
            tutti_plan_notify(builder, peer);
        tutti_plan_await(builder, with.source);
    }
}

static algorithm_cost cost_allreduce(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), 2 + size % 2,
                            3 * (doublings(size) - 1) - last_joins_late(size)};
}

algorithm_cost cost_doubling_allgather(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), size, 0};
}

algorithm_cost cost_doubling_barrier(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), 0, 0};
}

const algorithm algorithm_recursive_doubling = {
    .name = "recursive_doubling",
    .summary = "ranks at distance 1, 2, 4... exchange all that they have",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {allreduce, cost_allreduce, false},
            [COLLECTIVE_ALLGATHER] = {allgather, cost_doubling_allgather, false},
            [COLLECTIVE_BARRIER] = {butterfly_barrier, cost_doubling_barrier, false},
        },
};
