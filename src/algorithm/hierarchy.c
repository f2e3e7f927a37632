#include "algorithm/hierarchy.h"

/* The notes of a plan. Each keeps its contents from one rank's part to the next. */
enum { NOTE_HIERARCHY, NOTE_RANKS, NOTE_TERMS, NOTE_HELD };

/* The terms from `at` on that make one subtree, which is stored in `joined`. */
static int terms_of_subtree(const term *terms, int at, int count, int leaves, bool one_part, term *joined)
{
    term subtree = terms[at];
    int end = subtree.first, next = at;

    for (; next < count && terms[next].first == end && (!one_part || terms[next].part == subtree.part);
         next++)
        end += terms[next].length;
    subtree.length = subtree_length(subtree.first, end, leaves);
    while (terms[next - 1].first >= subtree.first + subtree.length)
        next--;
    *joined = subtree;
    return next - at;
}

/* Replaces terms by the subtrees that each part can sum alone, and returns their number. */
static int join_within_parts(term *terms, int count, int leaves)
{
    int joined = 0;

    for (int at = 0; at < count; joined++)
        at += terms_of_subtree(terms, at, count, leaves, true, &terms[joined]);
    return joined;
}

static void list_members(hierarchy *h)
{
    int size = h->call->ranks;

    for (int rank = 0; rank < size; rank++) {
        int host = host_of(h, rank);
        h->places[rank] = h->first_member[host + 1]++;
        h->host_count = host < h->host_count ? h->host_count : host + 1;
        h->most_members = h->places[rank] < h->most_members ? h->most_members : h->places[rank] + 1;
    }
    for (int host = 0; host < h->host_count; host++)
        h->first_member[host + 1] += h->first_member[host];
    for (int rank = 0; rank < size; rank++)
        h->members[h->first_member[host_of(h, rank)] + h->places[rank]] = rank;
}

static int leaf_count(const hierarchy *h)
{
    return h->layout.any_order ? h->host_count : h->call->ranks;
}

static void list_units(hierarchy *h)
{
    for (int leaf = 0; leaf < leaf_count(h); leaf++)
        h->units[leaf] = (term){leaf, 1, h->layout.any_order ? leaf : host_of(h, leaf)};
    h->unit_count = join_within_parts(h->units, leaf_count(h), leaf_count(h));
}

hierarchy *hierarchy_open(tutti_plan_builder *builder, const tutti_plan_call *call, int rank,
                          hierarchy_layout (*lay_out)(const tutti_plan_call *, int hosts, int most_members))
{
    size_t size = (size_t)call->ranks;
    hierarchy *h = tutti_plan_notes(builder, NOTE_HIERARCHY, sizeof *h);
    int *by_rank = tutti_plan_notes(builder, NOTE_RANKS, (3 * size + 1) * sizeof *by_rank);
    term *terms = tutti_plan_notes(builder, NOTE_TERMS, 2 * size * sizeof *terms);

    if (!h || !by_rank || !terms)
        return NULL;
    if (!h->builder) {
        *h = (hierarchy){.builder = builder,
                         .call = call,
                         .members = by_rank,
                         .places = by_rank + size,
                         .first_member = by_rank + 2 * size,
                         .units = terms,
                         .incoming = terms + size};
        list_members(h);
        h->layout = lay_out(call, h->host_count, h->most_members);
        list_units(h);
        h->stride = size_max((size_t)h->unit_count, (size_t)h->most_members);
    }
    h->rank = rank;
    h->host = host_of(h, rank);
    h->held = tutti_plan_notes(builder, NOTE_HELD, (size_t)h->layout.slices * h->stride * sizeof *h->held);
    tutti_plan_pieces(builder, h->layout.homes == HOMES_SPREAD ? h->layout.slices : 1);
    return h->held ? h : NULL;
}

int hierarchy_holder(const hierarchy *h, int span, int host, int slice)
{
    const hierarchy_layout *layout = &h->layout;
    int first = host - host % span, length = first + span < h->host_count ? span : h->host_count - first;

    if (layout->homes == HOMES_SPREAD) {
        int home = slice % layout->ways;
        home += layout->skipped != NO_HOST && home >= layout->skipped;
        host = first + home % span % length;
        return member_at(h, host, slice * member_count(h, host) / layout->slices);
    }
    int home = layout->homes == HOMES_ROOT ? h->call->root : slice;
    return member_at(h, first + host_of(h, home) % span % length, h->places[home]);
}

int hierarchy_home(const hierarchy *h, int slice)
{
    return hierarchy_holder(h, h->host_count, 0, slice);
}

static bool holds(const hierarchy *h, int span, int slice)
{
    return hierarchy_holder(h, span, h->host, slice) == h->rank;
}

static int next_span(const hierarchy *h, int span)
{
    return span * (span == 1 ? h->layout.first_radix : h->layout.later_radix);
}

/* Sums the terms of one subtree, with one step for those of equal height. Uses up `slices`. */
static tutti_slice sum_subtree(tutti_plan_builder *builder, const term *terms, tutti_slice *slices, int count,
                               const tutti_slice *to)
{
    int longest = 1, inputs = 0;

    if (count == 1)
        return slices[0];
    for (int i = 0; i < count; i++)
        longest = terms[i].length > longest ? terms[i].length : longest;
    int height = log2_up((size_t)longest);
    for (int at = 0, end = 0; at < count; at = end) {
        while (end < count && terms[end].first >> height == terms[at].first >> height)
            end++;
        slices[inputs++] = sum_subtree(builder, terms + at, slices + at, end - at, NULL);
    }
    tutti_slice sum = to ? *to : tutti_plan_slot(builder);
    tutti_plan_reduce(builder, sum, slices, inputs);
    return sum;
}

/* Sums what can be summed of the incoming terms, whose slices are in the workspace. */
static void sum_incoming(hierarchy *h, int slice, int leaves, bool all_hosts)
{
    tutti_collective kind = h->call->collective;
    tutti_slice *slices = tutti_plan_workspace(h->builder), *held = held_of(h, slice);
    tutti_slice output = tutti_output(kind == TUTTI_REDUCE_SCATTER ? 0 : slice);
    bool alone = kind == TUTTI_REDUCE_SCATTER || (kind == TUTTI_REDUCE && h->rank == h->call->root);

    h->held_count = 0;
    for (int at = 0, count; at < h->incoming_count; at += count) {
        term subtree;
        count = terms_of_subtree(h->incoming, at, h->incoming_count, leaves, false, &subtree);
        bool whole = all_hosts && subtree.length == leaves;
        held[h->held_count++] =
            sum_subtree(h->builder, h->incoming + at, slices + at, count, whole && alone ? &output : NULL);
        if (whole && kind == TUTTI_ALLREDUCE)
            tutti_plan_copy(h->builder, output, held[0]);
    }
}

void hierarchy_sum_inside(hierarchy *h)
{
    tutti_slice *slices = tutti_plan_workspace(h->builder);
    bool any_order = h->layout.any_order;
    int count = member_count(h, h->host);

    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (!holds(h, 1, slice))
            tutti_plan_send(h->builder, hierarchy_holder(h, 1, h->host, slice), tutti_input(slice));
    }
    h->incoming_count = count;
    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (!holds(h, 1, slice))
            continue;
        for (int place = 0; place < count; place++) {
            int peer = member_at(h, h->host, place);
            h->incoming[place] = (term){any_order ? place : peer, 1, peer};
            slices[place] = peer == h->rank ? tutti_input(slice) : tutti_plan_receive(h->builder, peer);
        }
        sum_incoming(h, slice, any_order ? count : h->call->ranks, h->host_count == 1);
    }
}

void hierarchy_send_terms(hierarchy *h, int slice, int peer)
{
    for (int i = 0; i < h->held_count; i++)
        tutti_plan_send(h->builder, peer, held_of(h, slice)[i]);
}

static int group_of(grouping groups, int host)
{
    return host % groups.modulus / groups.span;
}

void hierarchy_expect(hierarchy *h, grouping before, grouping after)
{
    int count = 0, own = group_of(after, h->host);

    for (const term *unit = h->units; unit < h->units + h->unit_count; unit++) {
        if (group_of(after, unit->part) == own)
            h->incoming[count++] = (term){unit->first, unit->length, group_of(before, unit->part)};
    }
    h->incoming_count = join_within_parts(h->incoming, count, leaf_count(h));
}

void hierarchy_join(hierarchy *h, int slice, int span,
                    int (*source)(const hierarchy *, int span, int host, int slice))
{
    tutti_slice *slices = tutti_plan_workspace(h->builder);
    const tutti_slice *own = held_of(h, slice);

    for (int i = 0; i < h->incoming_count; i++) {
        int peer = source(h, span, h->incoming[i].part * span, slice);
        slices[i] = peer == h->rank ? *own++ : tutti_plan_receive(h->builder, peer);
    }
    sum_incoming(h, slice, leaf_count(h), true);
}

void hierarchy_sum_between(hierarchy *h)
{
    for (int span = 1; span < h->host_count; span = next_span(h, span)) {
        int wider = next_span(h, span);
        bool expecting = false;
        for (int slice = 0; slice < h->layout.slices; slice++) {
            if (holds(h, span, slice) && !holds(h, wider, slice))
                hierarchy_send_terms(h, slice, hierarchy_holder(h, wider, h->host, slice));
        }
        for (int slice = 0; slice < h->layout.slices; slice++) {
            if (!holds(h, wider, slice))
                continue;
            if (!expecting)
                hierarchy_expect(h, (grouping){h->host_count, span}, (grouping){h->host_count, wider});
            expecting = true;
            hierarchy_join(h, slice, span, hierarchy_holder);
        }
    }
}

/* The two copies stand side by side, so that an engine fuses them. */
static void keep(hierarchy *h, int slice, tutti_slice result, bool passes_on)
{
    *held_of(h, slice) = passes_on ? tutti_plan_stage(h->builder, result) : result;
    tutti_plan_copy(h->builder, tutti_output(slice), result);
}

void hierarchy_take(hierarchy *h, int slice, int peer)
{
    keep(h, slice, tutti_plan_receive(h->builder, peer), member_count(h, h->host) > 1);
}

/* Leaves each slice with its holders for the groups of `span`. */
static void spread_to(hierarchy *h, int span, int served)
{
    if (span >= h->host_count)
        return;

    int wider = next_span(h, span), first = h->host - h->host % wider;
    spread_to(h, wider, served);
    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (!holds(h, wider, slice))
            continue;
        for (int host = first; host < first + wider && host < h->host_count; host += span) {
            int peer = hierarchy_holder(h, span, host, slice);
            if (peer != h->rank && host_of(h, peer) != served)
                tutti_plan_send(h->builder, peer, *held_of(h, slice));
        }
    }
    for (int slice = 0; slice < h->layout.slices && h->host != served; slice++) {
        if (holds(h, span, slice) && !holds(h, wider, slice))
            hierarchy_take(h, slice, hierarchy_holder(h, wider, h->host, slice));
    }
}

void hierarchy_spread_between(hierarchy *h, int served)
{
    spread_to(h, 1, served);
}

static void send_inside(hierarchy *h, int slice)
{
    for (int i = 1; i < member_count(h, h->host); i++)
        tutti_plan_send(h->builder, member_at(h, h->host, h->places[h->rank] + i), *held_of(h, slice));
}

void hierarchy_spread_inside(hierarchy *h)
{
    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (holds(h, 1, slice))
            send_inside(h, slice);
    }
    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (!holds(h, 1, slice))
            keep(h, slice, tutti_plan_receive(h->builder, hierarchy_holder(h, 1, h->host, slice)), false);
    }
}

/* The root's host reads everything from the root, so nothing comes back to it. */
void hierarchy_broadcast(hierarchy *h)
{
    int root = h->call->root, served = host_of(h, root);

    for (int slice = 0; slice < h->layout.slices; slice++) {
        if (h->rank == root)
            keep(h, slice, tutti_input(slice), true);
        else if (h->host == served)
            keep(h, slice, tutti_plan_receive(h->builder, root), false);
        else if (hierarchy_home(h, slice) == h->rank)
            hierarchy_take(h, slice, root);
    }
    for (int slice = 0; slice < h->layout.slices && h->rank == root; slice++) {
        send_inside(h, slice);
        if (host_of(h, hierarchy_home(h, slice)) != served)
            tutti_plan_send(h->builder, hierarchy_home(h, slice), *held_of(h, slice));
    }
    hierarchy_spread_between(h, served);
    if (h->host != served)
        hierarchy_spread_inside(h);
}

static hierarchy_layout lay_out_barrier(const tutti_plan_call *call, int hosts, int most_members)
{
    (void)call, (void)hosts, (void)most_members;
    return (hierarchy_layout){.slices = 1, .homes = HOMES_ROOT};
}

/* The hosts' first ranks hear of their own, disseminate among themselves, and release their own. */
void hierarchy_barrier(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    const hierarchy *h = hierarchy_open(builder, call, rank, lay_out_barrier);

    if (!h)
        return;
    int hosts = h->host_count, leader = member_at(h, h->host, 0);
    if (rank != leader) {
        tutti_plan_notify(builder, leader);
        tutti_plan_await(builder, leader);
        return;
    }
    for (int place = 1; place < member_count(h, h->host); place++)
        tutti_plan_await(builder, member_at(h, h->host, place));
    for (int span = 1; span < hosts; span *= SHORT_RADIX) {
        for (int distance = span; distance < span * SHORT_RADIX && distance < hosts; distance += span)
            tutti_plan_notify(builder, member_at(h, rank_after(h->host, distance, hosts), 0));
        for (int distance = span; distance < span * SHORT_RADIX && distance < hosts; distance += span)
            tutti_plan_await(builder, member_at(h, rank_after(h->host, -distance, hosts), 0));
    }
    for (int place = 1; place < member_count(h, h->host); place++)
        tutti_plan_notify(builder, member_at(h, h->host, place));
}

network_cost cost_through_groups(int hosts, int radix)
{
    network_cost cost = {.ranks = 1};

    for (size_t span = 1; span < (size_t)hosts; span *= (size_t)radix) {
        cost.hops++;
        cost.messages += (double)size_min((size_t)radix, divide_up((size_t)hosts, span)) - 1;
    }
    cost.elements = cost.messages;
    return cost;
}
