/* Each rank owns one piece of the block: the first hop brings it that piece, the second passes it on. */
#include "algorithm/parts.h"

/* The result overwrites the slot that the next rank staged: the owner has just read those cache lines, so
 * that is much faster than a fresh slot. Another host's slot is no such lines. */
static plan_slice reduce_own_piece(plan_builder *builder, const plan_call *call, int rank)
{
    int size = call->size, next = rank_after(rank, 1, size);
    const plan_slice *shares = direct_exchange(builder, rank, size);
    plan_slice result = plan_same_host(call, rank, next) ? shares[next] : plan_slot(builder);

    plan_reduce(builder, result, shares, size);
    return result;
}

static void allreduce(plan_builder *builder, const plan_call *call, int rank)
{
    plan_pieces(builder, call->size);
    plan_slice result = reduce_own_piece(builder, call, rank);
    plan_copy(builder, output_slice(rank), result);
    direct_share(builder, rank, call->size, result);
}

static void reduce(plan_builder *builder, const plan_call *call, int rank)
{
    plan_slice result = output_slice(rank);

    plan_pieces(builder, call->size);
    if (rank == call->root)
        plan_reduce(builder, result, direct_exchange(builder, rank, call->size), call->size);
    else
        result = reduce_own_piece(builder, call, rank);
    direct_collect(builder, call, rank, result);
}

static void broadcast_root(plan_builder *builder, int root, int size)
{
    plan_slice *pieces = plan_workspace(builder);

    for (int piece = 0; piece < size; piece++)
        pieces[piece] = stage_and_keep(builder, piece, piece);
    for (int i = 1; i < size; i++) {
        int peer = rank_after(root, i, size);
        plan_send(builder, peer, pieces[peer]);
        plan_send(builder, peer, pieces[root]);
    }
}

static void broadcast(plan_builder *builder, const plan_call *call, int rank)
{
    int size = call->size, root = call->root;

    plan_pieces(builder, size);
    if (rank == root) {
        broadcast_root(builder, root, size);
        return;
    }
    plan_slice mine = plan_receive(builder, root);
    for (int peer = 0; peer < size; peer++) {
        if (peer != rank && peer != root)
            plan_send(builder, peer, mine);
    }
    plan_copy(builder, output_slice(rank), mine);
    for (int i = 1; i < size; i++) {
        int peer = rank_after(rank, -i, size);
        plan_copy(builder, output_slice(peer), plan_receive(builder, peer));
    }
}

/* All report to rank 0, which then releases them with one signal. */
static void barrier(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank != 0) {
        plan_notify(builder, 0);
        plan_await(builder, 0);
        return;
    }
    for (int peer = 1; peer < call->size; peer++)
        plan_await(builder, peer);
    for (int peer = 1; peer < call->size; peer++)
        plan_notify(builder, peer);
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
