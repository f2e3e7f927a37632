/* Inside the host, between hosts, inside again, for long messages: a host's ranks share its work, and what
 * they have in common crosses the network once. */
#include <math.h>

#include "algorithm/hierarchy.h"

/* Every rank has a step for each piece, so this bounds the plan of many ranks. */
enum { MOST_PIECES = 128 };

static int ways_for(collective kind, int hosts)
{
    return hosts > WIDE_RADIX ? WIDE_RADIX : hosts - (kind == COLLECTIVE_BROADCAST && hosts > 1);
}

static int pieces_for(int ways, int most_members)
{
    return ways * (most_members < MOST_PIECES / ways ? most_members : MOST_PIECES / ways);
}

/* Up to WIDE_RADIX hosts split one block. Beyond, a binary tree joins such groups, in which a host carries
 * only its share. */
static hierarchy_layout lay_out(const tutti_plan_call *call, int hosts, int most_members)
{
    const collective_info *info = &collective_table[call->collective];
    int ways = ways_for((collective)call->collective, hosts);

    if (blocks_per_rank(info->input) || blocks_per_rank(info->output))
        return (hierarchy_layout){.slices = call->ranks,
                                  .homes = HOMES_OWN_RANK,
                                  .first_radix = WIDE_RADIX,
                                  .later_radix = WIDE_RADIX};
    return (hierarchy_layout){.slices = pieces_for(ways, most_members),
                              .homes = HOMES_SPREAD,
                              .ways = ways,
                              .skipped =
                                  ways < hosts && hosts <= WIDE_RADIX ? call->hosts[call->root] : NO_HOST,
                              .first_radix = WIDE_RADIX,
                              .later_radix = 2};
}

static hierarchy_layout lay_out_any(const tutti_plan_call *call, int hosts, int most_members)
{
    hierarchy_layout layout = lay_out(call, hosts, most_members);

    layout.any_order = true;
    return layout;
}

static void collect_at_root(hierarchy *h)
{
    int root = h->call->root;

    for (int slice = 0; slice < h->layout.slices; slice++) {
        int home = hierarchy_home(h, slice);
        if (home == h->rank && home != root)
            tutti_plan_send(h->builder, root, *held_of(h, slice));
        else if (home != root && h->rank == root)
            tutti_plan_copy(h->builder, tutti_output(slice), tutti_plan_receive(h->builder, home));
    }
}

static void reduction(hierarchy *h)
{
    hierarchy_sum_inside(h);
    hierarchy_sum_between(h);
    if (h->call->collective == TUTTI_REDUCE) {
        collect_at_root(h);
    } else if (h->call->collective == TUTTI_ALLREDUCE) {
        hierarchy_spread_between(h, NO_HOST);
        hierarchy_spread_inside(h);
    }
}

static void allgather(hierarchy *h)
{
    *held_of(h, h->rank) = stage_and_keep(h->builder, 0, h->rank);
    hierarchy_spread_between(h, NO_HOST);
    hierarchy_spread_inside(h);
}

/* The rank of `host` that deals with `rank` for the host's other ranks. On that rank's own host, itself. */
static int agent(const hierarchy *h, int host, int rank)
{
    return hierarchy_holder(h, 1, host, rank);
}

/* Takes the slice of each of the host's ranks for `target`, which for this rank is `mine`. */
static void collect_for(hierarchy *h, int target, tutti_slice mine)
{
    for (int place = 0; place < member_count(h, h->host); place++) {
        int peer = member_at(h, h->host, place);
        held_of(h, target)[place] = peer == h->rank ? mine : tutti_plan_receive(h->builder, peer);
    }
}

static void forward_to(hierarchy *h, int target)
{
    for (int place = 0; place < member_count(h, h->host); place++)
        tutti_plan_send(h->builder, target, held_of(h, target)[place]);
}

/* Copies every rank's slice for this one to the output. */
static void keep_collected(hierarchy *h)
{
    for (int peer = 0; peer < h->call->ranks; peer++) {
        int host = host_of(h, peer);
        tutti_plan_copy(h->builder, tutti_output(peer),
                        host == h->host ? held_of(h, h->rank)[h->places[peer]]
                                        : tutti_plan_receive(h->builder, agent(h, host, h->rank)));
    }
}

static void gather(hierarchy *h)
{
    int root = h->call->root, via = agent(h, h->host, root);

    if (h->rank != via) {
        tutti_plan_send(h->builder, via, tutti_input(0));
        return;
    }
    collect_for(h, root, tutti_input(0));
    if (h->rank == root)
        keep_collected(h);
    else
        forward_to(h, root);
}

static void scatter(hierarchy *h)
{
    int root = h->call->root, via = agent(h, h->host, root), count = member_count(h, h->host);
    tutti_slice *slices = tutti_plan_workspace(h->builder);

    if (h->rank != via) {
        tutti_plan_copy(h->builder, tutti_output(0), tutti_plan_receive(h->builder, via));
        return;
    }
    for (int peer = 0; peer < h->call->ranks && h->rank == root; peer++) {
        if (host_of(h, peer) != h->host)
            tutti_plan_send(h->builder, agent(h, host_of(h, peer), root), tutti_input(peer));
    }
    for (int place = 0; place < count; place++)
        slices[place] = h->rank == root ? tutti_input(member_at(h, h->host, place))
                                        : tutti_plan_receive(h->builder, root);
    for (int place = 0; place < count; place++) {
        if (place != h->places[h->rank])
            tutti_plan_send(h->builder, member_at(h, h->host, place), slices[place]);
    }
    tutti_plan_copy(h->builder, tutti_output(0), slices[h->places[h->rank]]);
}

/* A rank hears from one rank of each other host. */
static void alltoall(hierarchy *h)
{
    for (int target = 0; target < h->call->ranks; target++) {
        if (agent(h, h->host, target) != h->rank)
            tutti_plan_send(h->builder, agent(h, h->host, target), tutti_input(target));
    }
    for (int target = 0; target < h->call->ranks; target++) {
        if (agent(h, h->host, target) == h->rank)
            collect_for(h, target, tutti_input(target));
    }
    for (int target = 0; target < h->call->ranks; target++) {
        if (agent(h, h->host, target) == h->rank && target != h->rank)
            forward_to(h, target);
    }
    keep_collected(h);
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    static void (*const parts[COLLECTIVE_COUNT])(hierarchy *) = {
        [COLLECTIVE_ALLREDUCE] = reduction,      [COLLECTIVE_REDUCE] = reduction,
        [COLLECTIVE_REDUCE_SCATTER] = reduction, [COLLECTIVE_BROADCAST] = hierarchy_broadcast,
        [COLLECTIVE_ALLGATHER] = allgather,      [COLLECTIVE_GATHER] = gather,
        [COLLECTIVE_SCATTER] = scatter,          [COLLECTIVE_ALLTOALL] = alltoall};
    hierarchy *h = hierarchy_open(builder, call, rank, lay_out);

    if (h)
        parts[call->collective](h);
}

static void build_any(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    hierarchy *h = hierarchy_open(builder, call, rank, lay_out_any);

    if (h)
        reduction(h);
}

/* A host sends its terms of all shares but its own, and its share of the result to the others. */
static network_cost cost_split_sum(const host_survey *s, collective kind)
{
    double ways = ways_for(kind, s->hosts), pieces = pieces_for((int)ways, s->most), sent = (ways - 1) / ways;
    double depth = doublings((int)divide_up((size_t)s->hosts, WIDE_RADIX)), ranks = fmin(s->fewest, pieces);
    network_cost cost = {.hops = 2 + 2 * depth,
                         .elements = sent * (s->inputs + 1) + depth / ways,
                         .partial = sent * s->sums,
                         .ranks = ranks};

    cost.messages = (cost.elements + cost.partial) * pieces / ranks;
    if (kind == COLLECTIVE_REDUCE) {
        cost.hops -= depth;
        cost.messages += sent * (pieces - pieces / ranks);
    }
    return cost;
}

static network_cost cost_between(const host_survey *s, collective kind)
{
    double remote = s->size - s->fewest, hops = cost_through_groups(s->hosts, WIDE_RADIX).hops;
    int ways = ways_for(kind, s->hosts);
    double depth = doublings((int)divide_up((size_t)s->hosts, WIDE_RADIX));

    switch (kind) {
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCE:
        return cost_split_sum(s, kind);
    case COLLECTIVE_REDUCE_SCATTER:
        return (network_cost){hops, remote * (s->inputs + s->sums) / s->fewest, remote * s->inputs,
                              remote * s->sums, s->fewest};
    case COLLECTIVE_BROADCAST:
        return (network_cost){1 + (ways > 1) + depth, pieces_for(ways, s->most),
                              depth > 0 ? (2.0 * (ways - 1) + depth) / ways : 1, 0, 1};
    case COLLECTIVE_ALLGATHER:
        return (network_cost){hops, remote / s->fewest, fmax(remote, s->most * (s->hosts - 1.0)), 0,
                              s->fewest};
    case COLLECTIVE_BARRIER:
        return cost_through_groups(s->hosts, SHORT_RADIX);
    default:
        return (network_cost){0};
    }
}

static network_cost cost_between_any(const host_survey *s, collective kind)
{
    host_survey whole = *s;

    whole.sums = s->most > 1;
    whole.inputs = !whole.sums;
    return cost_between(&whole, kind);
}

const algorithm algorithm_hierarchical = {
    .name = "hierarchical",
    .summary = "inside each host, between hosts, and inside again, with the work spread over a host's ranks",
    .layered = true,
    .network = cost_between,
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_split_allreduce, false},
            [COLLECTIVE_REDUCE] = {build, cost_split_reduce, false},
            [COLLECTIVE_REDUCE_SCATTER] = {build, cost_exchange, false},
            [COLLECTIVE_BROADCAST] = {build, cost_one_block, false},
            [COLLECTIVE_ALLGATHER] = {build, cost_all_read_all, false},
            [COLLECTIVE_GATHER] = {build, cost_root_reads_all, false},
            [COLLECTIVE_SCATTER] = {build, cost_direct_scatter, false},
            [COLLECTIVE_ALLTOALL] = {build, cost_exchange, false},
            [COLLECTIVE_BARRIER] = {hierarchy_barrier, cost_central_barrier, false},
        },
};

const algorithm algorithm_hierarchical_any = {
    .name = "hierarchical_any",
    .summary = "hierarchical, but each host first sums all its ranks, whichever they are",
    .layered = true,
    .network = cost_between_any,
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build_any, cost_split_allreduce, true},
            [COLLECTIVE_REDUCE] = {build_any, cost_split_reduce, true},
            [COLLECTIVE_REDUCE_SCATTER] = {build_any, cost_exchange, true},
            [COLLECTIVE_BARRIER] = {hierarchy_barrier, cost_central_barrier, false},
        },
};
