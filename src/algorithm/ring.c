/* Every rank hears only from the one before it, and speaks only to the next. */
#include "algorithm/ring.h"

#include "algorithm/tree.h"

typedef struct {
    int rank, size, root, next, previous;
    int way, ways;
} ring;

static int ahead(const ring *r, int distance)
{
    return rank_after(r->rank, r->way ? -distance : distance, r->size);
}

/* How far the rank is ahead of the root. */
static int position(const ring *r)
{
    return r->way ? rank_after(r->root, -r->rank, r->size) : rank_after(r->rank, -r->root, r->size);
}

/* This way's slice of a block, or of the share of a block that a rank owns. */
static int slice_at(const ring *r, int block)
{
    return block * r->ways + r->way;
}

/* The sum for a rank starts at the one after it, and takes in each rank's share on its way round. */
static void reduce_scatter(tutti_plan_builder *builder, const ring *r, tutti_slice to)
{
    tutti_slice sum = tutti_input(slice_at(r, r->previous));

    for (int round = 1; round < r->size; round++) {
        tutti_plan_send(builder, r->next, sum);
        sum = round < r->size - 1 ? tutti_plan_slot(builder) : to;
        tutti_plan_reduce_pair(builder, sum, tutti_plan_receive(builder, r->previous),
                               tutti_input(slice_at(r, ahead(r, -round - 1))));
    }
}

/* In each round, pass on the block that arrived last. */
static void allgather(tutti_plan_builder *builder, const ring *r, tutti_slice mine)
{
    tutti_plan_send(builder, r->next, mine);
    for (int round = 1; round < r->size; round++) {
        tutti_slice block = tutti_plan_receive(builder, r->previous);
        if (round < r->size - 1)
            tutti_plan_send(builder, r->next, block);
        tutti_plan_copy(builder, tutti_output(slice_at(r, ahead(r, -round))), block);
    }
}

static void allreduce(tutti_plan_builder *builder, const ring *r)
{
    tutti_slice mine = tutti_plan_slot(builder);

    reduce_scatter(builder, r, mine);
    tutti_plan_copy(builder, tutti_output(slice_at(r, r->rank)), mine);
    allgather(builder, r, mine);
}

/* Cut at the root, the ring is a tree: a sum ends there, and a broadcast starts there. */
static void reduce_or_broadcast(tutti_plan_builder *builder, const ring *r, tutti_collective kind)
{
    int parent = kind == TUTTI_REDUCE ? r->next : r->previous;
    int child = kind == TUTTI_REDUCE ? r->previous : r->next;
    tree_node node = {r->rank == r->root ? NO_PARENT : parent, child != r->root, {child}};

    tree_build(builder, kind, &node, r->way);
}

/* The train of blocks grows by one at each rank, and ends at the root. */
static void gather(tutti_plan_builder *builder, const ring *r)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);
    int count = r->rank == r->root ? r->size : position(r);

    if (r->rank == r->root)
        tutti_plan_copy(builder, tutti_output(slice_at(r, r->rank)), tutti_input(r->way));
    else
        blocks[0] = tutti_plan_stage(builder, tutti_input(r->way));
    for (int behind = 1; behind < count; behind++)
        blocks[behind] = tutti_plan_receive(builder, r->previous);
    for (int behind = 0; behind < count; behind++) {
        if (r->rank != r->root)
            tutti_plan_send(builder, r->next, blocks[behind]);
        else if (behind)
            tutti_plan_copy(builder, tutti_output(slice_at(r, ahead(r, -behind))), blocks[behind]);
    }
}

/* The train starts at the root, and each rank takes off its first block. */
static void scatter(tutti_plan_builder *builder, const ring *r)
{
    tutti_slice *blocks = tutti_plan_workspace(builder);
    int count = r->size - position(r);

    for (int i = 0; i < count; i++)
        blocks[i] = r->rank == r->root ? tutti_input(slice_at(r, ahead(r, i)))
                                       : tutti_plan_receive(builder, r->previous);
    for (int i = 1; i < count; i++)
        tutti_plan_send(builder, r->next, blocks[i]);
    tutti_plan_copy(builder, tutti_output(r->way), blocks[0]);
}

/* Blocks that are sent on stay where they were staged, so only word of them travels: after k rounds a rank
 * knows that the one k behind has staged. All ranks number their slots alike. */
static void alltoall(tutti_plan_builder *builder, const ring *r)
{
    tutti_slice *staged = tutti_plan_workspace(builder);

    for (int distance = 1; distance < r->size; distance++)
        staged[distance] = tutti_plan_stage(builder, tutti_input(slice_at(r, ahead(r, distance))));
    tutti_plan_notify(builder, r->next);
    tutti_plan_copy(builder, tutti_output(slice_at(r, r->rank)), tutti_input(slice_at(r, r->rank)));
    for (int round = 1; round < r->size; round++) {
        tutti_plan_await(builder, r->previous);
        if (round < r->size - 1)
            tutti_plan_notify(builder, r->next);
        tutti_plan_copy(builder, tutti_output(slice_at(r, ahead(r, -round))),
                        tutti_slice_of(ahead(r, -round), staged[round]));
    }
}

/* Each round brings word of one more rank. */
static void barrier(tutti_plan_builder *builder, const ring *r)
{
    for (int round = r->way; round < r->size - 1; round += r->ways) {
        tutti_plan_notify(builder, r->next);
        tutti_plan_await(builder, r->previous);
    }
}

void ring_build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, int way, int ways)
{
    ring r = {.rank = rank, .size = call->ranks, .root = call->root, .way = way, .ways = ways};

    r.next = ahead(&r, 1);
    r.previous = ahead(&r, -1);
    tutti_plan_pieces(builder, call->collective == TUTTI_ALLREDUCE ? ways * call->ranks : ways);
    switch (call->collective) {
    case TUTTI_ALLREDUCE:
        allreduce(builder, &r);
        break;
    case TUTTI_REDUCE_SCATTER:
        reduce_scatter(builder, &r, tutti_output(way));
        break;
    case TUTTI_ALLGATHER:
        allgather(builder, &r, stage_and_keep(builder, way, slice_at(&r, rank)));
        break;
    case TUTTI_GATHER:
        gather(builder, &r);
        break;
    case TUTTI_SCATTER:
        scatter(builder, &r);
        break;
    case TUTTI_ALLTOALL:
        alltoall(builder, &r);
        break;
    case TUTTI_BARRIER:
        barrier(builder, &r);
        break;
    default:
        reduce_or_broadcast(builder, &r, call->collective);
    }
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    ring_build(builder, call, rank, 0, 1);
}

static algorithm_cost cost_allreduce(int size)
{
    return (algorithm_cost){2 * (size - 1), 2 * (size - 1), (size + 2.0) / size, 2.0 * (size - 2) / size};
}

static algorithm_cost cost_reduce(int size)
{
    return (algorithm_cost){size - 1, 1, 1, size < 4 ? size - 2 : 2};
}

static algorithm_cost cost_reduce_scatter(int size)
{
    return (algorithm_cost){size - 1, size - 1, 2, 2 * (size - 2)};
}

static algorithm_cost cost_broadcast(int size)
{
    return (algorithm_cost){size - 1, 1, 1, 0};
}

static algorithm_cost cost_train(int size)
{
    return (algorithm_cost){size - 1, 1, size - 1, 0};
}

algorithm_cost cost_stepwise_allgather(int size)
{
    return (algorithm_cost){size - 1, size - 1, size, 0};
}

algorithm_cost cost_stepwise_exchange(int size)
{
    return (algorithm_cost){size - 1, size - 1, 2 * (size - 1), 0};
}

algorithm_cost cost_stepwise_barrier(int size)
{
    return (algorithm_cost){size - 1, size - 1, 0, 0};
}

const algorithm algorithm_ring = {
    .name = "ring",
    .summary = "round a ring, from each rank to the next",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, true},
            [COLLECTIVE_REDUCE] = {build, cost_reduce, true},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_reduce_scatter, true},
            [COLLECTIVE_BROADCAST] = {build, cost_broadcast, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_stepwise_allgather, false},
            [COLLECTIVE_GATHER] = {build, cost_train, false},
            [COLLECTIVE_SCATTER] = {build, cost_train, false},
            [COLLECTIVE_ALLTOALL] = {build, cost_stepwise_exchange, false},
            [COLLECTIVE_BARRIER] = {build, cost_stepwise_barrier, false},
        },
};
