/* Tutti starts a group's calls together, so none may use another's result. A group in which some do is cut
 * into waves, which run one after another.
 *
 * A wave may wait for other ranks, so some calls stay together as a unit: the parts of one collective or
 * transfer that several of this thread's ranks make, and the transfers of one round with ranks elsewhere.
 * Collectives keep the order that all ranks must give them. Transfers come last, as in NCCL, unless a
 * collective needs them. */
#include "call.h"

/* Each pass follows any chain of dependences in the program's order, and one more step against it. */
enum { MOST_PASSES = 128 };

static bool reads_result(const call *reader, const call *writer)
{
    return ranges_overlap(reader->send, reader->send_bytes, writer->recv, writer->recv_bytes);
}

static bool conflict(const call *a, const call *b)
{
    return reads_result(a, b) || reads_result(b, a) ||
           ranges_overlap(a->recv, a->recv_bytes, b->recv, b->recv_bytes);
}

static bool same_clique(const call *a, const call *b)
{
    return a->comm->links.clique == b->comm->links.clique;
}

/* A rank's transfers come in steps: sends and then receives, or the reverse, whichever it began with. Returns
 * the first transfer of the step that `c` is in. */
static call *step_of(call *c)
{
    call *first = NULL, *step = c;
    const call *previous = NULL;

    for (call *other = c->lead; other <= c; other++) {
        if (other->comm != c->comm || !call_is_transfer(other))
            continue;
        first = first ? first : other;
        if (!previous || (other->kind == first->kind && previous->kind != first->kind) ||
            (other < c && other->round != previous->round))
            step = other;
        previous = other;
    }
    return step;
}

/* A send that passes on what was received starts a new round, and takes its step along if it can, since the
 * peers' steps are likely to be the same. Returns whether any does. */
static bool find_rounds(call *calls, size_t count)
{
    bool any = false;

    for (call *c = calls; c < calls + count; c++) {
        const call *source = NULL;
        if (!call_is_transfer(c))
            continue;
        c->round = c->lead->latest_round;
        for (const call *other = calls; other < c && c->kind == CALL_SEND; other++) {
            if (other->kind == CALL_RECV && other->round >= c->round && reads_result(c, other)) {
                c->round = other->round + 1;
                source = other;
            }
        }
        if (!source)
            continue;
        any = true;
        c->lead->latest_round = c->round;
        call *step = step_of(c);
        for (const call *other = step; other < c; other++)
            step = other->kind == CALL_RECV && reads_result(c, other) ? c : step;
        for (; step < c; step++)
            step->round = step->comm == c->comm && call_is_transfer(step) ? c->round : step->round;
    }
    return any;
}

/* A send and a later recv of one round start together, so a send whose buffer that overwrites goes from a
 * copy. */
static void protect_sends(call *calls, size_t count)
{
    for (call *c = calls; c < calls + count; c++) {
        for (const call *later = c + 1; later < calls + count && c->kind == CALL_SEND; later++)
            c->needs_copy |= later->kind == CALL_RECV && later->round == c->round && reads_result(c, later);
    }
}

static bool same_collective(const call *a, const call *b)
{
    return !call_is_transfer(a) && !call_is_transfer(b) && a->ordinal == b->ordinal && same_clique(a, b);
}

static bool collectives_depend(const call *calls, size_t count)
{
    for (const call *c = calls; c < calls + count; c++) {
        for (const call *other = calls; other < calls + count && !call_is_transfer(c); other++) {
            if ((other < c || call_is_transfer(other)) && conflict(c, other) && !same_collective(c, other))
                return true;
        }
    }
    return false;
}

void waves_pair(call *calls, size_t count, bool only_own)
{
    for (call *c = calls; c < calls + count; c++) {
        if (!call_is_transfer(c) || (only_own && !call_is_to_self(c)))
            continue;
        for (call *other = c + 1; other < calls + count && !c->twin; other++) {
            if (call_is_transfer(other) && !other->twin && other->kind != c->kind && same_clique(c, other) &&
                other->comm->rank == c->root && other->root == c->comm->rank) {
                c->twin = other;
                other->twin = c;
            }
        }
    }
}

static bool leads_elsewhere(const call *c)
{
    return call_is_transfer(c) && !c->twin;
}

static bool belong_together(const call *a, const call *b)
{
    return a == b || a->twin == b || same_collective(a, b) ||
           (leads_elsewhere(a) && leads_elsewhere(b) && a->round == b->round);
}

typedef enum { ANY_TIME, NOT_BEFORE, AFTER } order;

static order order_of(const call *later, const call *earlier)
{
    bool same_rank = later->comm == earlier->comm;

    if (!call_is_transfer(later) && !call_is_transfer(earlier) && same_rank)
        return AFTER;
    if (!call_is_transfer(later) || !call_is_transfer(earlier))
        return conflict(later, earlier) ? AFTER : ANY_TIME;
    if (conflict(later, earlier))
        return later->round > earlier->round ? AFTER : NOT_BEFORE;
    if (same_rank && leads_elsewhere(later) && leads_elsewhere(earlier))
        return AFTER;
    return same_rank && later->kind == earlier->kind && later->root == earlier->root ? NOT_BEFORE : ANY_TIME;
}

/* Returns whether any unit had to move. */
static bool postpone(call *calls, size_t count)
{
    bool moved = false;

    for (call *c = calls; c < calls + count; c++) {
        for (const call *earlier = calls; earlier < c; earlier++) {
            if (c->unit == earlier->unit || c->unit->wave > earlier->unit->wave)
                continue;
            order wanted = order_of(c, earlier);
            size_t least = earlier->unit->wave + (wanted == AFTER);
            if (wanted != ANY_TIME && c->unit->wave < least) {
                c->unit->wave = least;
                moved = true;
            }
        }
    }
    return moved;
}

ncclResult_t waves_assign(call *calls, size_t count)
{
    for (call *c = calls; c < calls + count; c++)
        c->unit = calls;
    if (count == 1)
        return ncclSuccess;
    bool has_rounds = find_rounds(calls, count);
    protect_sends(calls, count);
    if (!has_rounds && !collectives_depend(calls, count))
        return ncclSuccess;
    waves_pair(calls, count, false);
    for (call *c = calls; c < calls + count; c++) {
        while (!belong_together(c->unit, c))
            c->unit++;
        c->wave = call_is_transfer(c) ? count + c->round : (size_t)(c - calls);
    }
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        if (!postpone(calls, count))
            return ncclSuccess;
    }
    return fail(ncclInvalidUsage,
                "ncclGroupEnd: calls that must start together use one another's results, directly "
                "or through other calls of the group; cut the group in two");
}
