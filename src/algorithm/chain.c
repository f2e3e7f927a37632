/* A tree in which every rank has one child. The block travels in pieces, each with a signal of its own, so
 * that a rank works on one while the next rank works on the one before. */
#include "algorithm/tree.h"

/* Engines pipeline a long message by rounds already; these pieces pipeline within one. */
enum { PIECES = 4 };

static tree_node find_place(const tutti_plan_call *call, int rank)
{
    int next = rank_after(rank, 1, call->ranks);

    return (tree_node){.parent = rank == call->root ? NO_PARENT : rank_after(rank, -1, call->ranks),
                       .child_count = next != call->root,
                       .children = {next}};
}

/* A lane for each piece lets the first come back while the last is still on its way out. */
static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int pieces = call->collective == TUTTI_BARRIER ? 1 : PIECES;
    tree_node node = find_place(call, rank);

    tutti_plan_pieces(builder, pieces);
    for (int piece = 0; piece < pieces; piece++) {
        tutti_plan_lane(builder, piece);
        tree_build(builder, call->collective, &node, piece);
    }
}

static algorithm_cost cost_reduce(int size)
{
    return (algorithm_cost){size - 1, PIECES, 1, size < 4 ? size - 2 : 2};
}

static algorithm_cost cost_allreduce(int size)
{
    return (algorithm_cost){2 * (size - 1), size > 2 ? 2 * PIECES : PIECES, 2, cost_reduce(size).partial};
}

static algorithm_cost cost_broadcast(int size)
{
    return (algorithm_cost){size - 1, PIECES, 1, 0};
}

static algorithm_cost cost_barrier(int size)
{
    return (algorithm_cost){2 * (size - 1), size > 2 ? 2 : 1, 0, 0};
}

const algorithm algorithm_chain = {
    .name = "chain",
    .alias = "pipelined_chain",
    .summary = "from rank to rank in a line, piece after piece",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, true},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, true},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_BARRIER] = {build, cost_barrier, false},
        },
};
