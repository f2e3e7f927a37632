/* Bruck et al. (1997): in round k, every rank talks to those 2^k away, which serves any rank count.
 * Reductions move the inputs unchanged and combine them at the end, in the canonical order. */
#include "algorithm/parts.h"

void shift_blocks(tutti_plan_builder *builder, int rank, int size, int held, int count)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);

    for (int i = 0; i < count; i++)
        tutti_plan_send(builder, rank_after(rank, -held, size), blocks[rank_after(rank, i, size)]);
    for (int i = held; i < held + count; i++)
        blocks[rank_after(rank, i, size)] = tutti_plan_receive(builder, rank_after(rank, held, size));
}

/* Returns every rank's `mine`, in rank order. */
static const tutti_slice *concatenate(tutti_plan_builder *builder, int rank, int size, tutti_slice mine)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);

    blocks[rank] = mine;
    for (int held = 1; held < size; held *= 2)
        shift_blocks(builder, rank, size, held, held < size - held ? held : size - held);
    return blocks;
}

/* Returns every rank's input block for this one, in rank order. A block that has `distance` to go in all
 * moves in the rounds of that number's bits. Each rank files it under the rank that far behind itself, which
 * in the end is the one that it came from. */
static const tutti_slice *transpose(tutti_plan_builder *builder, int rank, int size)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);

    for (int distance = 0; distance < size; distance++)
        blocks[rank_after(rank, -distance, size)] = tutti_input(rank_after(rank, distance, size));
    for (int bit = 1; bit < size; bit *= 2) {
        for (int distance = bit; distance < size; distance = (distance + 1) | bit)
            tutti_plan_send(builder, rank_after(rank, bit, size), blocks[rank_after(rank, -distance, size)]);
        for (int distance = bit; distance < size; distance = (distance + 1) | bit)
            blocks[rank_after(rank, -distance, size)] =
                tutti_plan_receive(builder, rank_after(rank, -bit, size));
    }
    return blocks;
}

static void allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_reduce(builder, tutti_output(0), concatenate(builder, rank, call->ranks, tutti_input(0)),
                      call->ranks);
}

static void reduce_scatter(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_reduce(builder, tutti_output(0), transpose(builder, rank, call->ranks), call->ranks);
}

static void allgather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    keep_others(builder, rank, call->ranks,
                concatenate(builder, rank, call->ranks, stage_and_keep(builder, 0, rank)));
}

static void alltoall(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    keep_others(builder, rank, call->ranks, transpose(builder, rank, call->ranks));
    tutti_plan_copy(builder, tutti_output(rank), tutti_input(rank));
}

/* Also known as the dissemination barrier. */
static void barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    for (int distance = 1; distance < call->ranks; distance *= 2)
        shift_word(builder, rank, call->ranks, distance);
}

static algorithm_cost cost_transpose(int size)
{
    return (algorithm_cost){doublings(size), doublings(size), 2 * (size - 1), 0};
}

const algorithm algorithm_bruck = {
    .name = "bruck",
    .summary = "blocks move by 1, 2, 4... ranks, at any rank count",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {allreduce, cost_doubling_allgather, false},
            [COLLECTIVE_REDUCE_SCATTER] = {reduce_scatter, cost_transpose, false},
            [COLLECTIVE_ALLGATHER] = {allgather, cost_doubling_allgather, false},
            [COLLECTIVE_ALLTOALL] = {alltoall, cost_transpose, false},
            [COLLECTIVE_BARRIER] = {barrier, cost_doubling_barrier, false},
        },
};
