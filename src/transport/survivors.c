/* Once all have come, each rank votes for the set of ranks that it does not know to be gone, and again
 * whenever that set shrinks. It decides on its set when all the set's members vote for it; or it adopts the
 * decision of a member of the set that it last voted for. A rank that has decided votes no more.
 *
 * So once a set is decided, no smaller one can get the votes of all its members unless the deciders are
 * outside it, and then none of those members listens to them any longer. */
#include "transport/survivors.h"

#include <math.h>
#include <string.h>

#include "base/interrupt.h"
#include "transport/liaison.h"
#include "transport/stall.h"

tutti_status survivors_check_abort(const team *t, uint32_t aborts)
{
    return t->aborts == aborts ? TUTTI_OK
                               : error_set(TUTTI_ERR_ABORTED, "rank %d aborted its comm_shrink on \"%s\"",
                                           t->rank, t->terms.name);
}

/* A loss ends the communicator, which also frees any peer that is still blocked in a call. */
static void revoke_team(team *t, int lost)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    team_tell_fate(t, lost, &fate);
    team_fail(t, error_set(TUTTI_ERR_PEER_LOST, "\"%s\" is being shrunk: %s", t->terms.name, words));
}

/* Returns how many are gone. */
static int find_present(team *t, rank_set *present)
{
    int gone = 0;

    memset(present, 0, sizeof *present);
    for (int rank = 0; rank < t->size; rank++) {
        if (!team_gone(t, rank)) {
            present->words[rank / 64] |= UINT64_C(1) << rank % 64;
            continue;
        }
        gone++;
        if (!t->shared->failed)
            revoke_team(t, rank);
    }
    return gone;
}

static bool adopt(const team *t, rank_set *survivors)
{
    for (int rank = 0; rank < t->size; rank++) {
        const team_member *member = &t->shared->members[rank];
        if (rank_set_has(&t->shrink.voted, rank) && member->decided == t->self->shrinks &&
            team_decision(member, survivors) == t->self->shrinks && rank_set_has(survivors, t->rank))
            return true;
    }
    return false;
}

/* A rank's later vote is greater than its earlier, so that a late report does no harm. */
static uint64_t ballot(const team *t, const rank_set *present, int gone)
{
    return (uint64_t)t->self->shrinks << 44 | (uint64_t)gone << 33 |
           hash_bytes(0, present, sizeof *present) >> 31;
}

/* Returns true with the decision; else marks the ranks that it waits for. */
static bool deliberate(team *t, rank_set *survivors, bool *missing)
{
    const team_member *members = t->shared->members;
    rank_set present;
    bool any = false;

    /* In this order, since a rank may decide and leave. */
    int gone = find_present(t, &present);
    if (adopt(t, survivors))
        return true;
    for (int rank = 0; rank < t->size; rank++)
        any |= missing[rank] = rank_set_has(&present, rank) && members[rank].shrinks < t->self->shrinks;
    if (any)
        return false;
    t->shrink.voted = *survivors = present;
    t->self->vote = ballot(t, &present, gone);
    for (int rank = 0; rank < t->size; rank++)
        any |= missing[rank] = rank_set_has(&present, rank) && members[rank].vote != t->self->vote;
    return !any;
}

tutti_status survivors_agree(team *t, uint32_t aborts, rank_set *survivors)
{
    stall waiting = {.since = clock_now(), .thread = (uintptr_t)pthread_self()};
    char what[TEAM_NAME_BYTES + 32];
    text name = text_start(what, sizeof what);
    bool missing[MAX_RANKS];
    tutti_status status = TUTTI_OK;

    if (!t->shrink.announced) {
        t->shrink.announced = true;
        memset(&t->shrink.voted, 0xff, sizeof t->shrink.voted);
        t->self->shrinks++;
    }
    text_add(&name, "comm_shrink on \"%s\"", t->terms.name);
    while (!status && !deliberate(t, survivors, missing)) {
        double waited = clock_now() - waiting.since;
        liaison_inquire(t->collectives, 1e-3 + waited / 8);
        status = stall_report(&waiting, t, what, hash_mix(UINT64_MAX, t->self->shrinks), missing, waited);
        if (!status && interrupt_asked(waited)) {
            /* The team may have failed before, for another reason. */
            team_interrupt(t, what);
            status = error_set(TUTTI_ERR_ABORTED, "%s: rank %d was interrupted", what, t->rank);
        }
        if (!status) {
            clock_sleep(fmin(100e-6 + waited / 8, 20e-3));
            status = survivors_check_abort(t, aborts);
        }
    }
    stall_end(&waiting);
    if (!status) {
        team_decide(t->self, t->self->shrinks, survivors);
        t->shrink.announced = false;
    }
    return status;
}
