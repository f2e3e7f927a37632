/* Sanders, Speck and Träff's two trees. The root feeds two binary trees of the other ranks, each with half of
 * the block. A rank with children in one is a leaf of the other, so none sends much more than it receives. */
#include "algorithm/tree.h"

enum { TREES = 2 };

/* Places are numbered in order from 1 to `count`, and a place's lowest bit is its height: leaves are odd. */
static int height_bit(int place)
{
    return place & -place;
}

static int top_place(int count)
{
    return (1 << log2_up((size_t)count + 1)) / 2;
}

/* Skips ancestors that lie beyond the last place. */
static int parent_place(int place, int count)
{
    do
        place = (place - height_bit(place)) | 2 * height_bit(place);
    while (place > count);
    return place;
}

/* The second tree is the first with every rank moved up by one place, which swaps odd and even. */
static int rank_at(const tutti_plan_call *call, int tree, int place)
{
    return rank_after(call->root, 1 + rank_after(place - 1, -tree, call->ranks - 1), call->ranks);
}

static tree_node find_place(const tutti_plan_call *call, int tree, int rank)
{
    int count = call->ranks - 1, top = top_place(count);

    if (rank == call->root)
        return (tree_node){NO_PARENT, 1, {rank_at(call, tree, top)}};

    int place = 1 + rank_after(rank_after(rank, -call->root, call->ranks) - 1, tree, count);
    int left = height_bit(place) / 2, right = left;
    tree_node node = {.parent = place == top ? call->root : rank_at(call, tree, parent_place(place, count))};
    while (place + right > count)
        right /= 2;
    if (right)
        node.children[node.child_count++] = rank_at(call, tree, place + right);
    if (left)
        node.children[node.child_count++] = rank_at(call, tree, place - left);
    return node;
}

/* A barrier has nothing to halve, and uses one tree. */
static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int trees = call->collective == TUTTI_BARRIER ? 1 : TREES;

    tutti_plan_pieces(builder, trees);
    for (int tree = 0; tree < trees; tree++) {
        tree_node node = find_place(call, tree, rank);
        tutti_plan_lane(builder, tree);
        tree_build(builder, call->collective, &node, tree);
    }
}

/* Of the fullest rank below the root. */
static int most_children(int size)
{
    return size < 4 ? size - 2 : 2;
}

/* In a large tree, the busiest rank reads two halves, and writes its own sum twice and reads it once. */
static algorithm_cost cost_reduce(int size)
{
    return (algorithm_cost){doublings(size), TREES, size < 4 ? 1 : 1.5,
                            size < 4   ? size - 2
                            : size < 7 ? 1.5
                                       : 2.5};
}

static algorithm_cost cost_allreduce(int size)
{
    algorithm_cost up = cost_reduce(size);

    return (algorithm_cost){2 * up.hops, TREES + most_children(size), up.moved + 1, up.partial};
}

static algorithm_cost cost_broadcast(int size)
{
    return (algorithm_cost){doublings(size), 2, 1, 0};
}

static algorithm_cost cost_barrier(int size)
{
    return (algorithm_cost){2 * doublings(size), 1 + most_children(size), 0, 0};
}

const algorithm algorithm_double_binary_tree = {
    .name = "double_binary_tree",
    .summary = "half of the block along each of two binary trees",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, true},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, true},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_BARRIER] = {build, cost_barrier, false},
        },
};
