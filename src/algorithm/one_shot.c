/* Every rank stages what others need of it, and they take it from there: one hop for any collective. */
#include "algorithm/parts.h"

static void send_to_all(plan_builder *builder, int rank, int size, plan_slice slice)
{
    for (int i = 1; i < size; i++)
        plan_send(builder, rank_after(rank, i, size), slice);
}

/* Sends input slice i to rank i. */
static void deal(plan_builder *builder, int rank, int size)
{
    for (int i = 1; i < size; i++)
        plan_send(builder, rank_after(rank, i, size), input_slice(rank_after(rank, i, size)));
}

/* Returns one slice of each rank, in rank order. */
static plan_slice *receive_from_all(plan_builder *builder, int rank, int size, plan_slice mine)
{
    plan_slice *slices = plan_workspace(builder);

    for (int peer = 0; peer < size; peer++)
        slices[peer] = peer == rank ? mine : plan_receive(builder, peer);
    return slices;
}

/* Each rank starts with another peer, so that not all read the same memory at once. */
static void copy_from_all(plan_builder *builder, int rank, int size)
{
    for (int i = 1; i < size; i++) {
        int peer = rank_after(rank, -i, size);
        plan_copy(builder, output_slice(peer), plan_receive(builder, peer));
    }
}

plan_slice *direct_exchange(plan_builder *builder, int rank, int size)
{
    deal(builder, rank, size);
    return receive_from_all(builder, rank, size, input_slice(rank));
}

void direct_share(plan_builder *builder, int rank, int size, plan_slice mine)
{
    send_to_all(builder, rank, size, mine);
    copy_from_all(builder, rank, size);
}

void direct_collect(plan_builder *builder, const plan_call *call, int rank, plan_slice mine)
{
    if (rank == call->root)
        copy_from_all(builder, rank, call->size);
    else
        plan_send(builder, call->root, mine);
}

static void allreduce(plan_builder *builder, const plan_call *call, int rank)
{
    send_to_all(builder, rank, call->size, input_slice(0));
    plan_reduce(builder, output_slice(0), receive_from_all(builder, rank, call->size, input_slice(0)),
                call->size);
}

static void reduce(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank == call->root)
        plan_reduce(builder, output_slice(0), receive_from_all(builder, rank, call->size, input_slice(0)),
                    call->size);
    else
        plan_send(builder, call->root, input_slice(0));
}

static void reduce_scatter(plan_builder *builder, const plan_call *call, int rank)
{
    plan_reduce(builder, output_slice(0), direct_exchange(builder, rank, call->size), call->size);
}

static void broadcast(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank == call->root)
        send_to_all(builder, rank, call->size, stage_and_keep(builder, 0, 0));
    else
        plan_copy(builder, output_slice(0), plan_receive(builder, call->root));
}

static void allgather(plan_builder *builder, const plan_call *call, int rank)
{
    direct_share(builder, rank, call->size, stage_and_keep(builder, 0, rank));
}

static void gather(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank == call->root)
        plan_copy(builder, output_slice(rank), input_slice(0));
    direct_collect(builder, call, rank, input_slice(0));
}

static void scatter(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank == call->root)
        deal(builder, rank, call->size);
    plan_copy(builder, output_slice(0),
              rank == call->root ? input_slice(rank) : plan_receive(builder, call->root));
}

static void alltoall(plan_builder *builder, const plan_call *call, int rank)
{
    deal(builder, rank, call->size);
    plan_copy(builder, output_slice(rank), input_slice(rank));
    copy_from_all(builder, rank, call->size);
}

static void barrier(plan_builder *builder, const plan_call *call, int rank)
{
    for (int i = 1; i < call->size; i++)
        plan_notify(builder, rank_after(rank, i, call->size));
    for (int i = 1; i < call->size; i++)
        plan_await(builder, rank_after(rank, -i, call->size));
}

static void send(plan_builder *builder, const plan_call *call, int rank)
{
    if (rank == call->root)
        plan_send(builder, 1, input_slice(0));
    else
        plan_copy(builder, output_slice(0), plan_receive(builder, call->root));
}

algorithm_cost cost_all_read_all(int size)
{
    return (algorithm_cost){1, size - 1, size, 0};
}

algorithm_cost cost_root_reads_all(int size)
{
    return (algorithm_cost){1, size - 1, size - 1, 0};
}

algorithm_cost cost_exchange(int size)
{
    return (algorithm_cost){1, size - 1, 2 * (size - 1), 0};
}

algorithm_cost cost_one_block(int size)
{
    return (algorithm_cost){1, 1, size > 1, 0};
}

algorithm_cost cost_direct_scatter(int size)
{
    return (algorithm_cost){1, 1, size - 1, 0};
}

static algorithm_cost cost_barrier(int size)
{
    return (algorithm_cost){1, size - 1, 0, 0};
}

static network_cost cost_between(const host_survey *s, collective kind)
{
    double remote = s->size - s->fewest;

    if (collective_table[kind].rooted)
        return (network_cost){1, remote, remote, 0, 1};
    return (network_cost){1, remote, s->pairs, 0, s->most};
}

const algorithm algorithm_one_shot = {
    .name = "one_shot",
    .alias = "direct",
    .summary = "every rank reads what it needs from every other, in one hop",
    .network = cost_between,
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {allreduce, cost_all_read_all, false},
            [COLLECTIVE_REDUCE] = {reduce, cost_root_reads_all, false},
            [COLLECTIVE_REDUCE_SCATTER] = {reduce_scatter, cost_exchange, false},
            [COLLECTIVE_BROADCAST] = {broadcast, cost_one_block, false},
            [COLLECTIVE_ALLGATHER] = {allgather, cost_all_read_all, false},
            [COLLECTIVE_GATHER] = {gather, cost_root_reads_all, false},
            [COLLECTIVE_SCATTER] = {scatter, cost_direct_scatter, false},
            [COLLECTIVE_ALLTOALL] = {alltoall, cost_exchange, false},
            [COLLECTIVE_BARRIER] = {barrier, cost_barrier, false},
            [COLLECTIVE_SEND] = {send, cost_one_block, false},
        },
};
