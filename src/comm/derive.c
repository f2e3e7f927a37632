/* Communicators made from others: by splitting, and by leaving out the ranks that are gone. */
#include <stdlib.h>
#include <string.h>

#include "comm/call.h"
#include "comm/comm.h"
#include "transport/survivors.h"

/* The new communicator's ranks, as the old one numbers them. */
typedef struct {
    team *parent;
    int ranks[MAX_RANKS];
    bool needs_parent; /* a rank may stay away because the parent has failed */
    uint32_t aborts;   /* this rank's, when a shrink began */
} roster;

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
                                     : survivors_check_abort(members->parent, members->aborts);
    team_tell_fate(members->parent, members->ranks[rank], &fate);
    return error_set(TUTTI_ERR_PEER_LOST, "in \"%s\", %s", members->parent->terms.name, words);
}

typedef struct {
    int32_t color, key;
    uint64_t offset; /* an extent for the part, which is used if this rank comes first in it on its host */
    member_facts facts;
} wish;

static int by_key(const void *left, const void *right, void *context)
{
    const wish *wishes = context;
    int a = *(const int *)left, b = *(const int *)right;

    return wishes[a].key != wishes[b].key ? (wishes[a].key > wishes[b].key) - (wishes[a].key < wishes[b].key)
                                          : a - b;
}

static team_meeting meeting_of(roster *members, const member_facts *roll)
{
    return (team_meeting){.arena = members->parent->arena,
                          .check_absent = check_member,
                          .absent_pid = member_pid,
                          .context = members,
                          .roll = roll,
                          .courier = members->parent->courier};
}

static tutti_status join_part(tutti_comm *comm, uint64_t id, const wish *wishes, member_facts *roll,
                              const comm_settings *settings, tutti_comm **part)
{
    roster members = {.parent = comm->team, .needs_parent = true};
    team_meeting meeting = meeting_of(&members, roll);

    for (int rank = 0; rank < comm->size; rank++) {
        if (wishes[rank].color == wishes[comm->rank].color)
            members.ranks[meeting.size++] = rank;
    }
    qsort_r(members.ranks, (size_t)meeting.size, sizeof *members.ranks, by_key, (void *)wishes);
    for (int i = meeting.size; i-- > 0;) {
        const wish *theirs = &wishes[members.ranks[i]];
        roll[i] = theirs->facts;
        if (members.ranks[i] == comm->rank)
            meeting.rank = i;
        if (!team_is_remote(comm->team, members.ranks[i]))
            meeting.offset = theirs->offset;
    }
    meeting.id = id;
    return comm_create(&meeting, settings, part);
}

static tutti_status split(tutti_comm *comm, int color, int key, const comm_settings *settings,
                          tutti_comm **part)
{
    wish own = {.color = color, .key = key};
    uint64_t id = hash_mix(comm->team->id, ++comm->splits); /* no rank is in two parts */

    comm_gather_facts(settings, &own.facts);
    wish *wishes = malloc((size_t)comm->size * sizeof *wishes);
    member_facts *roll = malloc((size_t)comm->size * sizeof *roll);
    tutti_status refusal = !part ? error_set(TUTTI_ERR_ARGUMENT, "the place for the part is null")
                           : !wishes || !roll
                               ? error_no_memory("a communicator")
                               : arena_allocate(comm->team->arena, team_bytes(comm->size), &own.offset);
    tutti_status status = call_gather_for_split(comm, refusal, &own, wishes, sizeof own);

    if (!status && !refusal && color >= 0)
        status = join_part(comm, id, wishes, roll, settings, part);
    else if (!status && !refusal)
        *part = NULL;
    /* Ranks of other hosts may have got their part, and must not wait in it for this one. */
    if (status && comm->team->courier)
        courier_detach(comm->team->courier, id);
    free(roll);
    free(wishes);
    return status ? status : refusal;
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

/* `roll` has room for all the old ranks. */
static tutti_status shrink(tutti_comm *comm, uint32_t aborts, member_facts *roll, tutti_comm **survivors)
{
    team *t = comm->team;
    roster members = {.parent = t, .aborts = aborts};
    team_meeting meeting = meeting_of(&members, roll);
    rank_set agreed;

    TRY(survivors_agree(t, aborts, &agreed));
    for (int rank = 0; rank < t->size; rank++) {
        if (rank == t->rank)
            meeting.rank = meeting.size;
        if (rank_set_has(&agreed, rank)) {
            roll[meeting.size] = t->shared->members[rank].facts;
            members.ranks[meeting.size++] = rank;
        }
    }
    meeting.tolerant = true;
    meeting.id = hash_bytes(hash_mix(t->id, t->self->shrinks), &agreed, sizeof agreed);
    TRY(arena_agree(t->arena, &t->shared->successor, t->self->shrinks, team_bytes(meeting.size),
                    &meeting.offset));
    return comm_create(&meeting, &comm->settings, survivors);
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
    member_facts *roll = malloc((size_t)t->size * sizeof *roll);
    tutti_status status = roll ? shrink(comm, aborts, roll, survivors) : error_no_memory("a communicator");
    free(roll);
    t->shrink.running = false;
    return status;
}
