/* Tutti starts a group's calls together, so none may use another's result. A group in which some do is cut
 * into waves, which run one after another.
 *
 * A wave may wait for other ranks, so two kinds of calls stay together as a unit: one collective of the
 * several ranks that a thread drives, and all sends and receives, which NCCL does not order among themselves
 * either. Collectives keep the order that all ranks must give them. Sends and receives come last, as in NCCL,
 * unless a collective needs them. */
#include "call.h"

/* Each pass follows any chain of dependences in the program's order, and one more step against it. */
enum { MOST_PASSES = 16 };

static bool conflict(const call *a, const call *b)
{
    return ranges_overlap(a->recv, a->recv_bytes, b->send, b->send_bytes) ||
           ranges_overlap(a->recv, a->recv_bytes, b->recv, b->recv_bytes) ||
           ranges_overlap(a->send, a->send_bytes, b->recv, b->recv_bytes);
}

static bool belong_together(const call *a, const call *b)
{
    if (call_is_transfer(a) || call_is_transfer(b))
        return call_is_transfer(a) && call_is_transfer(b);
    return a->ordinal == b->ordinal && a->comm->links.clique == b->comm->links.clique;
}

static bool has_dependence(const call *calls, size_t count)
{
    for (const call *c = calls; c < calls + count; c++) {
        for (const call *other = calls; other < calls + count && !call_is_transfer(c); other++) {
            if ((other < c || call_is_transfer(other)) && conflict(c, other) && !belong_together(c, other))
                return true;
        }
    }
    return false;
}

static bool must_follow(const call *later, const call *earlier)
{
    bool in_turn = later->comm == earlier->comm && !call_is_transfer(later) && !call_is_transfer(earlier);

    return later->unit != earlier->unit && (in_turn || conflict(later, earlier));
}

/* Returns whether any unit had to move. */
static bool postpone(call *calls, size_t count)
{
    bool moved = false;

    for (call *c = calls; c < calls + count; c++) {
        for (const call *earlier = calls; earlier < c; earlier++) {
            if (c->unit->wave <= earlier->unit->wave && must_follow(c, earlier)) {
                c->unit->wave = earlier->unit->wave + 1;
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
    if (!has_dependence(calls, count))
        return ncclSuccess;
    for (call *c = calls; c < calls + count; c++) {
        while (!belong_together(c->unit, c))
            c->unit++;
        c->wave = call_is_transfer(c) ? count : (size_t)(c - calls);
    }
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        if (!postpone(calls, count))
            return ncclSuccess;
    }
    return fail(ncclInvalidUsage,
                "ncclGroupEnd: the group's sends and receives run together, but share buffers with a "
                "collective that would have to run between them; end the group after that collective");
}
