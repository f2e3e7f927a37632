/* Neighbouring runs of 1, 2, 4... ranks join, as in the canonical order. A run is led by its first rank, or
 * by the root if it has the root; so the tree is never rotated, and any root keeps the order. */
#include "algorithm/tree.h"

typedef struct {
    tree_node node;
    rank_run led, led_by_child[TREE_MAX_CHILDREN];
} binomial_node;

static int leader(rank_run run, int root)
{
    return run.first <= root && root < run.end ? root : run.first;
}

static binomial_node find_place(const tutti_plan_call *call, int rank)
{
    binomial_node place = {.node.parent = NO_PARENT, .led = {rank, rank + 1}};

    for (int span = 1; span < call->ranks && place.node.parent == NO_PARENT; span *= 2) {
        rank_run other = run_beside(rank, span, call->ranks),
                 joined = run_around(rank, 2 * span, call->ranks);
        if (leader(joined, call->root) != rank) {
            place.node.parent = leader(joined, call->root);
        } else if (run_length(other)) {
            place.led = joined;
            place.led_by_child[place.node.child_count] = other;
            place.node.children[place.node.child_count++] = other.first;
        }
    }
    return place;
}

static void send_run(tutti_plan_builder *builder, int peer, rank_run run, const tutti_slice *slices)
{
    for (int i = run.first; i < run.end; i++)
        tutti_plan_send(builder, peer, slices[i]);
}

static void receive_run(tutti_plan_builder *builder, int peer, rank_run run, tutti_slice *slices)
{
    for (int i = run.first; i < run.end; i++)
        slices[i] = tutti_plan_receive(builder, peer);
}

/* Returns, in the workspace, the `mine` of each rank that this one leads. */
static tutti_slice *gather_up(tutti_plan_builder *builder, const binomial_node *place, int rank,
                              tutti_slice mine)
{
    tutti_slice *slices = tutti_plan_workspace(builder);

    slices[rank] = mine;
    for (int child = 0; child < place->node.child_count; child++)
        receive_run(builder, place->node.children[child], place->led_by_child[child], slices);
    if (place->node.parent != NO_PARENT)
        send_run(builder, place->node.parent, place->led, slices);
    return slices;
}

/* Brings each rank i the root's slices[i]. */
static void scatter_down(tutti_plan_builder *builder, const binomial_node *place, tutti_slice *slices)
{
    if (place->node.parent != NO_PARENT)
        receive_run(builder, place->node.parent, place->led, slices);
    for (int child = place->node.child_count; child-- > 0;)
        send_run(builder, place->node.children[child], place->led_by_child[child], slices);
}

void binomial_collect(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, tutti_slice mine)
{
    binomial_node place = find_place(call, rank);
    const tutti_slice *slices = gather_up(builder, &place, rank, mine);

    if (rank == call->root)
        keep_others(builder, rank, call->ranks, slices);
}

tutti_slice binomial_deal(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    binomial_node place = find_place(call, rank);
    tutti_slice *slices = tutti_plan_workspace(builder);

    for (int i = 0; i < call->ranks && rank == call->root; i++)
        slices[i] = tutti_input(i);
    scatter_down(builder, &place, slices);
    return slices[rank];
}

static void whole_block(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    binomial_node place = find_place(call, rank);

    tree_build(builder, call->collective, &place.node, 0);
}

static void reduce_scatter(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    binomial_node place = find_place(call, rank);
    tutti_slice *sums = tree_sum(builder, &place.node, 0, call->ranks, false);

    scatter_down(builder, &place, sums);
    tutti_plan_copy(builder, tutti_output(0), sums[rank]);
}

static void allgather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    binomial_node place = find_place(call, rank);
    tutti_slice *blocks = gather_up(builder, &place, rank, stage_and_keep(builder, 0, rank));
    rank_run all = {0, call->ranks};

    if (place.node.parent != NO_PARENT)
        receive_run(builder, place.node.parent, all, blocks);
    for (int child = place.node.child_count; child-- > 0;)
        send_run(builder, place.node.children[child], all, blocks);
    keep_others(builder, rank, call->ranks, blocks);
}

static void gather(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (rank == call->root)
        tutti_plan_copy(builder, tutti_output(rank), tutti_input(0));
    binomial_collect(builder, call, rank, tutti_input(0));
}

static void scatter(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_copy(builder, tutti_output(0), binomial_deal(builder, call, rank));
}

static double depth(int size)
{
    return doublings(size + 1) - 1;
}

/* With an odd count, one rank has two leaves as children. */
static algorithm_cost cost_reduce(int size)
{
    return (algorithm_cost){depth(size), doublings(size), 1 + size % 2,
                            3 * (doublings(size) - 1) - last_joins_late(size)};
}

static algorithm_cost cost_allreduce(int size)
{
    algorithm_cost up = cost_reduce(size);

    return (algorithm_cost){2 * up.hops, up.signals, up.moved + 1, up.partial};
}

static algorithm_cost cost_reduce_scatter(int size)
{
    algorithm_cost up = cost_reduce(size);

    return (algorithm_cost){2 * up.hops, up.signals, size * (2 + last_joins_late(size)) + 1,
                            size * up.partial};
}

static algorithm_cost cost_broadcast(int size)
{
    return (algorithm_cost){depth(size), 1, 1, 0};
}

static algorithm_cost cost_allgather(int size)
{
    return (algorithm_cost){2 * depth(size), doublings(size), size, 0};
}

static algorithm_cost cost_gather(int size)
{
    return (algorithm_cost){depth(size), doublings(size), size - 1, 0};
}

static algorithm_cost cost_scatter(int size)
{
    return (algorithm_cost){depth(size), 1, size - 1, 0};
}

static algorithm_cost cost_barrier(int size)
{
    return (algorithm_cost){2 * depth(size), doublings(size), 0, 0};
}

const algorithm algorithm_binomial_tree = {
    .name = "binomial_tree",
    .alias = "binomial",
    .summary = "up and down a binomial tree",
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {whole_block, cost_allreduce, false},
            [COLLECTIVE_REDUCE] = {whole_block, cost_reduce, false},
            [COLLECTIVE_REDUCE_SCATTER] = {reduce_scatter, cost_reduce_scatter, false},
            [COLLECTIVE_BROADCAST] = {whole_block, cost_broadcast, false},
            [COLLECTIVE_ALLGATHER] = {allgather, cost_allgather, false},
            [COLLECTIVE_GATHER] = {gather, cost_gather, false},
            [COLLECTIVE_SCATTER] = {scatter, cost_scatter, false},
            [COLLECTIVE_BARRIER] = {whole_block, cost_barrier, false},
        },
};
