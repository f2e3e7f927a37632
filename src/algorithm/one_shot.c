/* Every rank stages what others need of it, and they take it from there: one hop for any collective. */
#include "algorithm/parts.h"

static void send_to_all(tutti_plan_builder *builder, int rank, int size, tutti_slice slice)
{
    for (int i = 1; i < size; i++)
        tutti_plan_send(builder, rank_after(rank, i, size), slice);
}

/* Sends input slice i to rank i. */
static void deal(tutti_plan_builder *builder, int rank, int size)
{
    for (int i = 1; i < size; i++)
        tutti_plan_send(builder, rank_after(rank, i, size), tutti_input(rank_after(rank, i, size)));
}

/* Returns one slice of each rank, in rank order. */
static tutti_slice *receive_from_all(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    tutti_slice *slices = tutti_plan_workspace(builder);

    for (int peer = 0; peer < size; peer++)
        slices[peer] = peer == rank ? mine : tutti_plan_receive(builder, peer);
    return slices;
}

/* Each rank starts with another peer, so that not all read the same memory at once. */
static void copy_from_all(tutti_plan_builder *builder, int rank, int size)
{
    for (int i = 1; i < size; i++) {
        int peer = rank_after(rank, -i, size);
        tutti_plan_copy(builder, tutti_output(peer), tutti_plan_receive(builder, peer));
    }
}

tutti_slice *direct_exchange(tutti_plan_builder *builder, int rank, int size)
{
    deal(builder, rank, size);
    return receive_from_all(builder, rank, size, tutti_input(rank));
}

void direct_share(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    send_to_all(builder, rank, size, mine);
    copy_from_all(builder, rank, size);
}

void direct_collect(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, tutti_slice mine)
{
    if (rank == call->root)
        copy_from_all(builder, rank, call->ranks);
    else
        tutti_plan_send(builder, call->root, mine);
}

static void allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    send_to_all(builder, rank, call->ranks, tutti_input(0));
    tutti_plan_reduce(builder, tutti_output(0), receive_from_all(builder, rank, call->ranks, tutti_input(0)),
                      call->ranks);
}

static void reduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        tutti_plan_reduce(builder, tutti_output(0),
                          receive_from_all(builder, rank, call->ranks, tutti_input(0)), call->ranks);
    else
        tutti_plan_send(builder, call->root, tutti_input(0));
}

static void reduce_scatter(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_reduce(builder, tutti_output(0), direct_exchange(builder, rank, call->ranks), call->ranks);
}

static void broadcast(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        send_to_all(builder, rank, call->ranks, stage_and_keep(builder, 0, 0));
    else
        tutti_plan_copy(builder, tutti_output(0), tutti_plan_receive(builder, call->root));
}

static void allgather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    direct_share(builder, rank, call->ranks, stage_and_keep(builder, 0, rank));
}

static void gather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        tutti_plan_copy(builder, tutti_output(rank), tutti_input(0));
    direct_collect(builder, call, rank, tutti_input(0));
}

static void scatter(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        deal(builder, rank, call->ranks);
    tutti_plan_copy(builder, tutti_output(0),
                    rank == call->root ? tutti_input(rank) : tutti_plan_receive(builder, call->root));
}

static void alltoall(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    deal(builder, rank, call->ranks);
    tutti_plan_copy(builder, tutti_output(rank), tutti_input(rank));
    copy_from_all(builder, rank, call->ranks);
}

static void barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    for (int i = 1; i < call->ranks; i++)
        tutti_plan_notify(builder, rank_after(rank, i, call->ranks));
    for (int i = 1; i < call->ranks; i++)
        tutti_plan_await(builder, rank_after(rank, -i, call->ranks));
}

static void send(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        tutti_plan_send(builder, 1, tutti_input(0));
    else
        tutti_plan_copy(builder, tutti_output(0), tutti_plan_receive(builder, call->root));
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
