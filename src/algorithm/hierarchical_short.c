/* Inside the host, between hosts, inside again, for short messages: one rank of each host leads it, and the
 * leaders pass whole blocks in few hops. */
#include "algorithm/hierarchy.h"

/* Up to this many leaders, one hop with a message to each beats several hops. */
enum { MOST_DIRECT = 7 };

static hierarchy_layout lay_out(const tutti_plan_call *call, int hosts, int most_members)
{
    (void)call, (void)hosts, (void)most_members;
    return (hierarchy_layout){
        .slices = 1, .homes = HOMES_ROOT, .first_radix = SHORT_RADIX, .later_radix = SHORT_RADIX};
}

/* How many hosts exchange. Each host beyond gives its terms to the one that many before it. */
static int exchanging(int hosts)
{
    return hosts <= MOST_DIRECT ? hosts : (1 << log2_up((size_t)hosts + 1)) / 2;
}

static int exchange_radix(int hosts)
{
    return hosts <= MOST_DIRECT ? MOST_DIRECT : SHORT_RADIX;
}

/* The leader that has this one's place in the group of `span` that starts at `host`. */
static int counterpart(const hierarchy *h, int span, int host, int slice)
{
    return hierarchy_holder(h, 1, host + h->host % span, slice);
}

/* Recursive doubling, but by more than two at a time. */
static void exchange(hierarchy *h)
{
    int hosts = h->host_count, core = exchanging(hosts), radix = exchange_radix(hosts);

    if (h->host >= core) {
        hierarchy_send_terms(h, 0, member_at(h, h->host - core, 0));
        hierarchy_take(h, 0, member_at(h, h->host - core, 0));
        return;
    }
    if (h->host + core < hosts) {
        hierarchy_expect(h, (grouping){hosts, 1}, (grouping){core, 1});
        hierarchy_join(h, 0, 1, counterpart);
    }
    for (int span = 1; span < core; span *= radix) {
        int wider = span * radix, first = h->host - h->host % wider;
        for (int host = first; host < first + wider && host < core; host += span) {
            if (counterpart(h, span, host, 0) != h->rank)
                hierarchy_send_terms(h, 0, counterpart(h, span, host, 0));
        }
        hierarchy_expect(h, (grouping){core, span}, (grouping){core, wider});
        hierarchy_join(h, 0, span, counterpart);
    }
    if (h->host + core < hosts)
        hierarchy_send_terms(h, 0, member_at(h, h->host + core, 0));
}

static void build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    hierarchy *h = hierarchy_open(builder, call, rank, lay_out);

    if (!h)
        return;
    if (call->collective == TUTTI_BROADCAST) {
        hierarchy_broadcast(h);
        return;
    }
    hierarchy_sum_inside(h);
    if (call->collective == TUTTI_REDUCE) {
        hierarchy_sum_between(h);
        return;
    }
    if (h->places[rank] == 0)
        exchange(h);
    hierarchy_spread_inside(h);
}

static algorithm_cost cost_allreduce(int size)
{
    return (algorithm_cost){2, size - 1, size, 0};
}

static network_cost cost_between(const host_survey *s, collective kind)
{
    int core = kind == COLLECTIVE_ALLREDUCE ? exchanging(s->hosts) : s->hosts;
    network_cost cost =
        cost_through_groups(core, kind == COLLECTIVE_ALLREDUCE ? exchange_radix(s->hosts) : SHORT_RADIX);

    if (!collective_table[kind].reduces)
        return cost;
    /* After a fold, a group also has the terms of its hosts beyond the core. */
    double sent = core < s->hosts ? 2 * cost.messages + 1 : cost.messages;
    return (network_cost){cost.hops + 2 * (core < s->hosts), sent * (s->inputs + s->sums), sent * s->inputs,
                          sent * s->sums, 1};
}

const algorithm algorithm_hierarchical_short = {
    .name = "hierarchical_short",
    .summary = "one rank of each host leads it, and the leaders pass whole blocks in few hops",
    .layered = true,
    .network = cost_between,
    .forms =
        {
            [COLLECTIVE_ALLREDUCE] = {build, cost_allreduce, false},
            [COLLECTIVE_REDUCE] = {build, cost_root_reads_all, false},
            [COLLECTIVE_BROADCAST] = {build, cost_one_block, false},
            [COLLECTIVE_BARRIER] = {hierarchy_barrier, cost_central_barrier, false},
        },
};
