#include "transport/stall.h"

#include <math.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "transport/liaison.h"
#include "transport/mismatch.h"
#include "transport/note.h"

/* Shorter waits are common, and not worth a note. */
#define NOTE_AFTER_SECONDS 0.02

/* Nor are the other hosts asked about a shorter one than this. */
#define INQUIRE_AFTER_SECONDS 0.01

/* How far a dead rank of another host got may never be told, so a call gets this long to end without it. */
#define UNTOLD_SECONDS 0.1

/* A rank that finished its part and then left is not missed. */
static int find_lost(const blocker *blocked, double since, double now)
{
    const channel *ch = blocked->channel;

    for (int member = 0; member < ch->size; member++) {
        int rank = channel_rank(ch, member);
        const team_member *peer = &ch->team->shared->members[rank];
        if (!team_gone(ch->team, rank))
            continue;
        bool remote = team_is_remote(ch->team, rank);
        double missed_for = now - fmax(since, peer->gone_at);
        if (remote && (peer->state & MEMBER_DEAD) && missed_for < UNTOLD_SECONDS)
            continue;
        if ((blocked->done ? *blocked->done : ch->ends[member].finished) < blocked->call ||
            (remote && member == blocked->member && missed_for >= UNDER_WAY_SECONDS))
            return rank;
    }
    return -1;
}

static tutti_status report_lost(const blocker *blocked, int rank)
{
    char words[512];
    text out = text_start(words, sizeof words);

    channel_name_call(blocked->channel, blocked->call, &out);
    text_add(&out, ": ");
    team_tell_fate(blocked->channel->team, rank, &out);
    return team_fail(blocked->channel->team, error_set(TUTTI_ERR_PEER_LOST, "%s", words));
}

/* The ranks that have not reached the call; if all have, the one that is slow in it. False if that is this
 * rank, whose own stream has earlier work to do. */
static bool find_missing(const blocker *blocked, bool *missing)
{
    const channel *ch = blocked->channel;
    bool any = false;

    memset(missing, 0, (size_t)ch->team->size);
    for (int member = 0; member < ch->size; member++) {
        if (member != ch->self && ch->ends[member].started < blocked->call)
            any = missing[channel_rank(ch, member)] = true;
    }
    if (!any)
        missing[channel_rank(ch, blocked->member)] = true;
    return any || blocked->member != ch->self;
}

static uint64_t actor_of(const team *t, const stall *s)
{
    return hash_mix(t->self->facts.process, s->thread) | 1;
}

/* Puts the waits that hold up the missing ranks behind chain->hops[0]. Returns whether they lead back to it.
 */
static bool follow_waits(const team *t, const bool *missing, note *chain)
{
    note theirs;

    for (int rank = 0; rank < t->size; rank++) {
        if (!missing[rank] || rank == t->rank || !t->shared->members[rank].note[0])
            continue;
        note_read(&t->shared->members[rank], &theirs);
        int length = 0;
        while (length + 1 < NOTE_HOPS && theirs.hops[length].actor &&
               theirs.hops[length].actor != chain->hops[0].actor)
            length++;
        bool cycle = length > 0 && theirs.hops[length].actor == chain->hops[0].actor;
        if (cycle || !chain->hops[1].actor) {
            memset(&chain->hops[1], 0, (NOTE_HOPS - 1) * sizeof(note_hop));
            memcpy(&chain->hops[1], theirs.hops, (size_t)length * sizeof(note_hop));
        }
        if (cycle)
            return true;
    }
    return false;
}

static void tell_last_call(const team *t, int rank, text *out)
{
    const channel_end *end = &t->collectives->ends[rank];
    uint64_t call = end->started, chain;
    fingerprint print;

    text_add(out, "; ");
    team_name_rank(t, rank, out);
    if (!call || !channel_read(end, call, &print, &chain)) {
        text_add(out, " has called no collective on it");
        return;
    }
    text_add(out, end->finished < call ? " is in " : " last called ");
    fingerprint_name(print, false, out);
    text_add(out, ", call %llu", (unsigned long long)call);
}

static void describe_stall(const team *t, const char *what, const bool *missing, const note *chain,
                           bool cycle, double waited)
{
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);
    int detailed = 0;

    text_add(&out, "%s: after %.3g s, still waiting for ", what, waited);
    text_add_ranks(&out, missing, t->size);
    for (int rank = 0; rank < t->size; rank++) {
        if (missing[rank] && detailed++ < MOST_RANKS_DETAILED)
            tell_last_call(t, rank, &out);
    }
    if (detailed > MOST_RANKS_DETAILED)
        text_add(&out, "; `tutti status %d` shows the rest", t->self->facts.pid);
    if (chain->hops[1].actor) {
        text_add(&out, cycle ? ". The waits form a cycle: " : ". The chain of waits: ");
        for (int i = 0; i < NOTE_HOPS && chain->hops[i].actor; i++)
            text_add(&out, "%s%s", i ? " -> " : "", chain->hops[i].words);
        if (cycle)
            text_add(&out, " -> back to the first");
    }
    error_describe("%s", words);
}

tutti_status stall_report(stall *s, team *t, const char *what, uint64_t identity, const bool *missing,
                          double waited)
{
    note chain = {.hops[0].actor = actor_of(t, s)};
    text own = text_start(chain.hops[0].words, sizeof chain.hops[0].words);

    text_add(&own, "rank %d (pid %d) waits in %s for ", t->rank, t->self->facts.pid, what);
    text_add_ranks(&own, missing, t->size);
    bool cycle = follow_waits(t, missing, &chain);
    for (int rank = 0; rank < t->size; rank++)
        chain.awaited[rank / 64] |= (uint64_t)missing[rank] << rank % 64;
    note_publish(s->thread, t, &chain);
    s->noted = true;
    /* Each host would warn. Of those with a rank that waits, the first does. */
    bool speaks = true;
    for (int rank = 0; rank < t->size && t->hosts; rank++)
        speaks &= t->hosts[rank] >= t->hosts[t->rank] || missing[rank] || !t->shared->members[rank].note[0];
    if (waited >= t->terms.timeout) {
        describe_stall(t, what, missing, &chain, cycle, waited);
        return TUTTI_ERR_TIMEOUT;
    }
    if (waited >= t->terms.warn_after && !s->warned && speaks) {
        s->warned = true;
        if (atomic_exchange(&t->shared->warned, identity) != identity) {
            describe_stall(t, what, missing, &chain, cycle, waited);
            log_write(LOG_WARN, "%s", tutti_last_error());
        }
    }
    return TUTTI_OK;
}

/* Ranks may be held up in different calls by the same one, so a stall is known by how far the slowest got. */
static uint64_t identity_of(const channel *ch)
{
    uint64_t least = UINT64_MAX;

    for (int member = 0; member < ch->size; member++)
        least = size_min(least, ch->ends[member].started + ch->ends[member].finished);
    return hash_mix(hash_bytes(0, ch->pair, sizeof ch->pair), least);
}

tutti_status stall_inspect(stall *s, const blocker *blocked, double now)
{
    channel *ch = blocked->channel;
    char what[192];
    text name = text_start(what, sizeof what);
    bool missing[MAX_RANKS];

    if (now - s->since >= INQUIRE_AFTER_SECONDS)
        liaison_inquire(ch, (now - s->since) / 2);
    /* In this order, since a rank that finds a mismatch or is refused may well exit. */
    int lost = find_lost(blocked, s->since, now);
    TRY(team_status(ch->team));
    TRY(mismatch_find(ch));
    if (lost >= 0)
        return report_lost(blocked, lost);
    if (now - s->since < NOTE_AFTER_SECONDS)
        return TUTTI_OK;
    channel_name_call(ch, blocked->call, &name);
    /* A call that another thread made is on a stream. */
    if (s->thread != (uintptr_t)pthread_self() && interrupt_ends_queued())
        return team_interrupt(ch->team, what);
    if (!find_missing(blocked, missing)) {
        s->since = now - NOTE_AFTER_SECONDS;
        return TUTTI_OK;
    }
    tutti_status status = stall_report(s, ch->team, what, identity_of(ch), missing, now - s->since);
    return status ? team_fail(ch->team, status) : TUTTI_OK;
}

void stall_end(stall *s)
{
    if (s->noted)
        note_publish(s->thread, NULL, NULL);
    s->noted = s->warned = false;
}
