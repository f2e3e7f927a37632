/* What the hierarchical algorithms share.
 *
 * On every host each slice has one owner, which deals with the other hosts for it. Hosts form groups of
 * `span` neighbours, and one owner in each group holds the slice for the group. Sums go up through ever wider
 * groups, and results come down again. What a group has of a sum is a list of terms: the largest subtrees of
 * the canonical order that lie wholly within it. So any grouping of any hosts keeps that order. */
#ifndef ALGORITHM_HIERARCHY_H
#define ALGORITHM_HIERARCHY_H

#include "algorithm/parts.h"

enum {
    NO_HOST = -1,
    WIDE_RADIX = 16, /* so many hosts split a long message among them, in one hop */
    SHORT_RADIX = 4  /* with a hop that costs two messages, this many meet at least cost for each doubling */
};

/* Where slices have their homes, and how groups grow. */
typedef struct {
    int slices;
    enum { HOMES_SPREAD, HOMES_OWN_RANK, HOMES_ROOT } homes;
    int ways, skipped; /* HOMES_SPREAD: over the first `ways` hosts other than `skipped` */
    int first_radix, later_radix;
    bool any_order; /* a host sums all its ranks, and the hosts take the ranks' part in the order */
} hierarchy_layout;

/* The leaves [first, first + length), and who has their sum. */
typedef struct {
    int first, length, part;
} term;

typedef struct {
    tutti_plan_builder *builder;
    const tutti_plan_call *call;
    hierarchy_layout layout;
    int rank, host;

    /* The same for all ranks. */
    int host_count, most_members;
    int *first_member; /* by host, and one beyond */
    int *members;      /* by host, ascending */
    int *places;       /* by rank: its index among its host's */
    term *units;       /* every host's terms, in order, with the host as their part */
    int unit_count;

    term *incoming; /* what the join in hand takes in */
    int incoming_count;
    tutti_slice *held; /* `stride` for each slice: its `held_count` terms, or its result */
    size_t stride;
    int held_count;
} hierarchy;

/* Hosts with equal `host % modulus / span` form a group. */
typedef struct {
    int modulus, span;
} grouping;

/* Null after a failure. `lay_out` is called once for the plan, when the hosts are known. */
hierarchy *hierarchy_open(tutti_plan_builder *builder, const tutti_plan_call *call, int rank,
                          hierarchy_layout (*lay_out)(const tutti_plan_call *, int hosts, int most_members));

static inline int host_of(const hierarchy *h, int rank)
{
    return h->call->hosts ? h->call->hosts[rank] : 0;
}

static inline int member_count(const hierarchy *h, int host)
{
    return h->first_member[host + 1] - h->first_member[host];
}

/* Places beyond the host's last go round. */
static inline int member_at(const hierarchy *h, int host, int place)
{
    return h->members[h->first_member[host] + place % member_count(h, host)];
}

static inline tutti_slice *held_of(const hierarchy *h, int slice)
{
    return &h->held[(size_t)slice * h->stride];
}

/* The rank that holds `slice` for the group of `span` around `host`. A span of 1 gives the host's owner. */
int hierarchy_holder(const hierarchy *h, int span, int host, int slice);

/* The holder for all hosts. */
int hierarchy_home(const hierarchy *h, int slice);

/* Brings each slice's inputs to its owner on the host, which makes terms of them. A sum of all ranks goes
 * to the output, if the rank's output is to have it. */
void hierarchy_sum_inside(hierarchy *h);

/* Brings each slice's terms from its owners to its home. */
void hierarchy_sum_between(hierarchy *h);

/* The parts of one join. The rank's group `after` is made of groups `before`, and `source` names the rank
 * that has the terms of the one that starts at `host`. */
void hierarchy_send_terms(hierarchy *h, int slice, int peer);
void hierarchy_expect(hierarchy *h, grouping before, grouping after);
void hierarchy_join(hierarchy *h, int slice, int span,
                    int (*source)(const hierarchy *, int span, int host, int slice));

/* Receives a result from another host, and keeps it. */
void hierarchy_take(hierarchy *h, int slice, int peer);

/* Brings each slice's result from its home to its owners, but for those of the host `served`. */
void hierarchy_spread_between(hierarchy *h, int served);

/* Brings each slice's result from its owner to the host's other ranks. */
void hierarchy_spread_inside(hierarchy *h);

void hierarchy_broadcast(hierarchy *h);
void hierarchy_barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);

/* What one slice costs to pass once through groups that grow by `radix` until they have `hosts`. */
network_cost cost_through_groups(int hosts, int radix);

#endif
