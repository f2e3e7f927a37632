/* Each rank owns one piece of the block: the first hop brings it that piece, the second passes it on. */
#include "algorithm/parts.h"

/* The result overwrites the slot that the next rank staged: the owner has just read those cache lines, so
 * that is much faster than a fresh slot. Another host's slot is no such lines. */
static tutti_slice reduce_own_piece(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int size = call->ranks, next = rank_after(rank, 1, size);
    const tutti_slice *shares = direct_exchange(builder, rank, size);
    tutti_slice result =
        !call->hosts || call->hosts[rank] == call->hosts[next] ? shares[next] : tutti_plan_slot(builder);

    tutti_plan_reduce(builder, result, shares, size);
    return result;
}

static void allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_pieces(builder, call->ranks);
    tutti_slice result = reduce_own_piece(builder, call, rank);
    tutti_plan_copy(builder, tutti_output(rank), result);
    direct_share(builder, rank, call->ranks, result);
}

static void reduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_slice result = tutti_output(rank);

    tutti_plan_pieces(builder, call->ranks);
    if (rank == call->root)
        tutti_plan_reduce(builder, result, direct_exchange(builder, rank, call->ranks), call->ranks);
    else
        result = reduce_own_piece(builder, call, rank);
    direct_collect(builder, call, rank, result);
}

static void broadcast_root(tutti_plan_builder *builder, int root, int size)
{
    tutti_slice *pieces = tutti_plan_workspace(builder);

    for (int piece = 0; piece < size; piece++)
        pieces[piece] = stage_and_keep(builder, piece, piece);
    for (int i = 1; i < size; i++) {
        int peer = rank_after(root, i, size);
        tutti_plan_send(builder, peer, pieces[peer]);
        tutti_plan_send(builder, peer, pieces[root]);
    }
}

static void broadcast(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int size = call->ranks, root = call->root;

    tutti_plan_pieces(builder, size);
    if (rank == root) {
        broadcast_root(builder, root, size);
        return;
    }
    tutti_slice mine = tutti_plan_receive(builder, root);
    for (int peer = 0; peer < size; peer++) {
        if (peer != rank && peer != root)
            tutti_plan_send(builder, peer, mine);
    }
    tutti_plan_copy(builder, tutti_output(rank), mine);
    for (int i = 1; i < size; i++) {
        int peer = rank_after(rank, -i, size);
        tutti_plan_copy(builder, tutti_output(peer), tutti_plan_receive(builder, peer));
    }
}

/* All report to rank 0, which then releases them with one signal. */
static void barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank != 0) {
        tutti_plan_notify(builder, 0);
        tutti_plan_await(builder, 0);
        return;
    }
    for (int peer = 1; peer < call->ranks; peer++)
        tutti_plan_await(builder, peer);
    for (int peer = 1; peer < call->ranks; peer++)
        tutti_plan_notify(builder, peer);
}

algorithm_cost cost_split_allreduce(int size)
{
    return (algorithm_cost){2, 2 * (size - 1), (3.0 * (size - 1) + 1) / size, 0};
}

algorithm_cost cost_split_reduce(int size)
{
    return (algorithm_cost){2, 2 * (size - 1), 3.0 * (size - 1) / size, 0};
}

static algorithm_cost cost_broadcast(int size)
{
    return (algorithm_cost){size > 2 ? 2 : 1, size - 1, 1, 0};
}

algorithm_cost cost_central_barrier(int size)
{
    return (algorithm_cost){2, size - 1, 0, 0};
}

static network_cost cost_between(const host_survey *s, collective kind)
{
    if (kind != COLLECTIVE_ALLREDUCE)
        return (network_cost){0};
    return (network_cost){2, 2 * (s->size - s->fewest), 2 * s->pairs / s->size, 0, s->most};
}

const algorithm algorithm_two_shot = {
    .name = "two_shot",
    .alias = "direct",
    .summary = "each rank gets one piece directly, and gives the result to all",
    .recycles = true,
    .network = cost_between,
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {allreduce, cost_split_allreduce, false},
            [COLLECTIVE_REDUCE] = {reduce, cost_split_reduce, false},
            [COLLECTIVE_BROADCAST] = {broadcast, cost_broadcast, false},
            [COLLECTIVE_BARRIER] = {barrier, cost_central_barrier, false},
        },
};
