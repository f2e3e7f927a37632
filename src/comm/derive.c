/* Communicators made from others: by splitting, and by leaving out the ranks that are gone. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "comm/call.h"
#include "comm/comm.h"

/* The new communicator's ranks, as the old one numbers them. */
typedef struct {
    team *parent;
    int ranks[MAX_RANKS];
    bool needs_parent; /* a rank may stay away because the parent has failed */
    uint32_t aborts;   /* this rank's, when a shrink began */
} roster;

static tutti_status check_abort(const team *t, uint32_t earlier_aborts)
{
    return t->aborts == earlier_aborts
               ? TUTTI_OK
               : error_set(TUTTI_ERR_ABORTED, "rank %d aborted its comm_shrink on \"%s\"", t->rank,
                           t->terms.name);
}

static int member_pid(void *context, int rank)
{
    const roster *members = context;

    return members->parent->shared->members[members->ranks[rank]].facts.pid;
}

static tutti_status check_member(void *context, int rank)
{
    const roster *members = context;
    char words[256];
    text fate = text_start(words, sizeof words);

    if (!team_gone(members->parent, members->ranks[rank]))
        return members->needs_parent ? team_status(members->parent)
                                     : check_abort(members->parent, members->aborts);
    team_tell_fate(members->parent, members->ranks[rank], &fate);
    return error_set(TUTTI_ERR_PEER_LOST, "in \"%s\", %s", members->parent->terms.name, words);
}

typedef struct {
    int32_t color, key;
    uint64_t offset; /* an extent for the part, which is used if this rank comes first in it */
} wish;

static int by_key(const void *left, const void *right, void *context)
{
    const wish *wishes = context;
    int a = *(const int *)left, b = *(const int *)right;

    return wishes[a].key != wishes[b].key ? (wishes[a].key > wishes[b].key) - (wishes[a].key < wishes[b].key)
                                          : a - b;
}

static tutti_status split(tutti_comm *comm, int color, int key, const comm_settings *settings,
                          tutti_comm **part)
{
    wish own = {color, key, 0}, wishes[MAX_RANKS];
    roster members = {.parent = comm->team, .needs_parent = true};
    team_meeting meeting = {.arena = comm->team->arena,
                            .check_absent = check_member,
                            .absent_pid = member_pid,
                            .context = &members};
    tutti_status refusal = part ? arena_allocate(meeting.arena, team_bytes(comm->size), &own.offset)
                                : error_set(TUTTI_ERR_ARGUMENT, "the place for the part is null");

    TRY(call_gather_for_split(comm, refusal, &own, wishes, sizeof own));
    if (!part || color < 0) {
        if (part)
            *part = NULL;
        return refusal;
    }
    for (int rank = 0; rank < comm->size; rank++) {
        if (wishes[rank].color == color)
            members.ranks[meeting.size++] = rank;
    }
    qsort_r(members.ranks, (size_t)meeting.size, sizeof *members.ranks, by_key, wishes);
    while (members.ranks[meeting.rank] != comm->rank)
        meeting.rank++;
    meeting.offset = wishes[members.ranks[0]].offset;
    return comm_create(&meeting, settings, part);
}

tutti_status tutti_comm_split(tutti_comm *comm, int color, int key, tutti_comm **part)
{
    if (!comm)
        return error_set(TUTTI_ERR_ARGUMENT, "comm_split: the communicator is null");
    comm_settings settings = comm->settings;
    if (comm->team->inherited)
        return team_failure(comm->team);
    text name = text_start(settings.terms.name, sizeof settings.terms.name);
    text_add(&name, "%s/%d", comm->settings.terms.name, color);
    return split(comm, color, key, &settings, part);
}

tutti_status comm_duplicate(tutti_comm *comm, const char *name, tutti_comm **copy)
{
    comm_settings settings = comm->settings;

    text_copy(settings.terms.name, sizeof settings.terms.name, name);
    settings.device = device_cpu();
    memset(&settings.policy, 0, sizeof settings.policy);
    return split(comm, 0, comm->rank, &settings, copy);
}

/* A loss ends the communicator, which also frees any peer that is still blocked in a call. */
static void revoke(team *t, int lost)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    team_tell_fate(t, lost, &fate);
    team_fail(t, error_set(TUTTI_ERR_PEER_LOST, "\"%s\" is being shrunk: %s", t->terms.name, words));
}

/* Returns when every rank is gone or has called shrink as often as this one. */
static tutti_status await_shrinkers(team *t, uint32_t aborts)
{
    uint32_t shrinks = t->self->shrinks;
    stall waiting = {.since = clock_now(), .thread = (uintptr_t)pthread_self()};
    char what[TEAM_NAME_BYTES + 32];
    text name = text_start(what, sizeof what);
    bool missing[MAX_RANKS];
    tutti_status status = TUTTI_OK;

    text_add(&name, "comm_shrink on \"%s\"", t->terms.name);
    while (!status) {
        bool any = false;
        for (int rank = 0; rank < t->size; rank++) {
            bool gone = team_gone(t, rank);
            if (gone && !t->shared->failed)
                revoke(t, rank);
            missing[rank] = !gone && t->shared->members[rank].shrinks < shrinks;
            any |= missing[rank];
        }
        double waited = clock_now() - waiting.since;
        if (!any)
            break;
        status = stall_report(&waiting, t, what, hash_mix(UINT64_MAX, shrinks), missing, waited);
        if (!status) {
            clock_sleep(fmin(100e-6 + waited / 8, 20e-3));
            status = check_abort(t, aborts);
        }
    }
    stall_end(&waiting);
    return status;
}

/* The first survivor to ask fixes an attempt's members, in an extent that the new team follows. */
typedef struct {
    bool members[MAX_RANKS];
} proposal;

/* Moves `attempt` on to the latest, proposing one if there is none after it. */
static tutti_status next_attempt(team *t, uint64_t *attempt, proposal *agreed)
{
    uint64_t latest = t->shared->successor, offset;

    while (arena_agreed_generation(latest) <= arena_agreed_generation(*attempt)) {
        for (int rank = 0; rank < t->size; rank++)
            agreed->members[rank] = !team_gone(t, rank);
        TRY(arena_allocate(t->arena, ARENA_ALIGNMENT + team_bytes(t->size), &offset));
        TRY(arena_write(t->arena, offset, agreed, (size_t)t->size));
        uint64_t ours = arena_agreed_word(arena_agreed_generation(latest) + 1, offset);
        if (atomic_compare_exchange_strong(&t->shared->successor, &latest, ours))
            latest = ours;
        else
            arena_discard(t->arena, offset, sizeof *agreed);
    }
    *attempt = latest;
    return arena_read(t->arena, arena_agreed_offset(latest), agreed, (size_t)t->size);
}

static tutti_status shrink(tutti_comm *comm, uint32_t aborts, tutti_comm **survivors)
{
    team *t = comm->team;
    tutti_status status;

    /* No attempt of this shrink can start before this rank has announced it. */
    if (!t->shrink.announced) {
        t->shrink.attempt = t->shared->successor;
        t->shrink.announced = true;
        t->self->shrinks++;
    }
    TRY(await_shrinkers(t, aborts));
    t->shrink.announced = false;
    /* An attempt succeeds for all if all its members join. Otherwise one died, so the attempts are finite. */
    do {
        proposal agreed;
        roster members = {.parent = t, .aborts = aborts};
        team_meeting meeting = {.arena = t->arena,
                                .check_absent = check_member,
                                .absent_pid = member_pid,
                                .context = &members,
                                .tolerant = true};

        TRY(next_attempt(t, &t->shrink.attempt, &agreed));
        for (int rank = 0; rank < t->size; rank++) {
            if (rank == t->rank)
                meeting.rank = meeting.size;
            if (agreed.members[rank])
                members.ranks[meeting.size++] = rank;
        }
        meeting.offset = arena_agreed_offset(t->shrink.attempt) + ARENA_ALIGNMENT;
        status = comm_create(&meeting, &comm->settings, survivors);
    } while (status == TUTTI_ERR_PEER_LOST);
    /* Every member has read the proposal by the time that it joins. */
    if (!status)
        arena_discard(t->arena, arena_agreed_offset(t->shrink.attempt), sizeof(proposal));
    return status;
}

tutti_status tutti_comm_shrink(tutti_comm *comm, tutti_comm **survivors)
{
    if (!comm || !survivors)
        return error_set(TUTTI_ERR_ARGUMENT, "comm_shrink: the %s is null",
                         comm ? "place for the survivors" : "communicator");
    team *t = comm->team;
    uint32_t aborts = t->aborts;

    if (t->inherited)
        return team_failure(t);
    if (atomic_exchange(&t->shrink.running, true))
        return error_set(TUTTI_ERR_ARGUMENT, "comm_shrink: another thread is shrinking \"%s\"",
                         t->terms.name);
    tutti_status status = shrink(comm, aborts, survivors);
    t->shrink.running = false;
    return status;
}
