/* How the ranks of one host come together in a team. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "transport/team.h"

static bool all_joined(const team *t)
{
    for (int rank = 0; rank < t->size; rank++) {
        if (!(t->shared->members[rank].state & MEMBER_JOINED))
            return false;
    }
    return true;
}

/* Enters a rank that will not come here by itself. Whoever finds the pen taken tries again later. */
static void enter_for(team *t, const team_meeting *meeting, int rank)
{
    team_member *member = &t->shared->members[rank];

    if (member->state != 0 || !team_take_pen(t))
        return;
    if (member->state == 0) {
        member->facts = meeting->roll[rank];
        member->remote = team_is_remote(t, rank);
        if (member->remote) {
            member->cpu = -1;
            member->state = MEMBER_JOINED;
        } else {
            team_depart(t, rank, 0, MEMBER_JOINED | MEMBER_DEAD);
        }
    }
    team_drop_pen(t);
}

static void enter_remote_ranks(team *t, const team_meeting *meeting)
{
    for (int rank = 0; rank < t->size && t->hosts; rank++) {
        if (team_is_remote(t, rank))
            enter_for(t, meeting, rank);
    }
}

static tutti_status check_members(team *t, const team_meeting *meeting)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    for (int rank = 0; rank < t->size; rank++) {
        team_member *member = &t->shared->members[rank];
        if (team_is_remote(t, rank))
            continue;
        if (member->state == 0) {
            tutti_status status = meeting->check_absent(meeting->context, rank);
            bool tolerated = meeting->tolerant && status == TUTTI_ERR_PEER_LOST;
            if (tolerated)
                enter_for(t, meeting, rank);
            if (!status || tolerated)
                continue;
            /* Its last threads may still be running, so joining and being given up exclude each other. */
            team_depart(t, rank, 0, MEMBER_DEAD);
            if (!(member->state & MEMBER_JOINED))
                return error_set(status, "creating \"%s\": %s", t->terms.name, tutti_last_error());
        } else if (member->state == MEMBER_LEFT && member->failure.status) {
            return error_restore(&member->failure);
        } else if (team_gone(t, rank) && !(meeting->tolerant && (member->state & MEMBER_JOINED))) {
            team_tell_fate(t, rank, &fate);
            return error_set(TUTTI_ERR_PEER_LOST, "creating \"%s\": %s", t->terms.name, words);
        }
    }
    return TUTTI_OK;
}

static void describe_absent(const team *t, const team_meeting *meeting, double waited)
{
    bool absent[MAX_RANKS] = {0};
    char words[ERROR_TEXT_BYTES];
    text out = text_start(words, sizeof words);

    for (int rank = 0; rank < t->size; rank++)
        absent[rank] = !(t->shared->members[rank].state & MEMBER_JOINED);
    text_add(&out, "creating \"%s\" with %d ranks: after %.3g s, still waiting for ", t->terms.name, t->size,
             waited);
    text_add_ranks(&out, absent, t->size);
    for (int rank = 0, detailed = 0; rank < t->size && detailed < MOST_RANKS_DETAILED; rank++) {
        int pid = absent[rank] ? meeting->absent_pid(meeting->context, rank) : 0;
        if (pid) {
            text_add(&out, "; ");
            team_name_process(rank, &t->self->facts.site, pid, &out);
            text_add(&out, " has not joined");
            detailed++;
        }
    }
    error_describe("%s", words);
}

static tutti_status interrupt_meeting(team *t)
{
    char what[TEAM_NAME_BYTES + 16];
    text name = text_start(what, sizeof what);

    text_add(&name, "creating \"%s\"", t->terms.name);
    return team_interrupt(t, what);
}

static tutti_status await_members(team *t, const team_meeting *meeting)
{
    double start = clock_now(), pause = 2e-3;

    for (;;) {
        uint32_t arrivals = t->shared->arrivals;
        tutti_status status = team_status(t);
        double waited = clock_now() - start;

        enter_remote_ranks(t, meeting);
        if (!status && waited > 1e-3)
            status = check_members(t, meeting);
        /* Last, since a rank may join, finish its work and leave before this one looks. */
        if (all_joined(t))
            return TUTTI_OK;
        if (status)
            return team_fail(t, status);
        if (interrupt_asked(waited))
            return interrupt_meeting(t);
        if (waited >= t->terms.timeout) {
            describe_absent(t, meeting, waited);
            return team_fail(t, TUTTI_ERR_TIMEOUT);
        }
        if (waited >= t->terms.warn_after && !atomic_exchange(&t->shared->warned, 1)) {
            describe_absent(t, meeting, waited);
            log_write(LOG_WARN, "%s", tutti_last_error());
        }
        futex_sleep(&t->shared->arrivals, arrivals, pause);
        pause = fmin(2 * pause, 25e-3);
    }
}

static tutti_status blame_self(int rank, const member_facts *facts, const team_terms *terms,
                               tutti_status status)
{
    char words[128];
    text who = text_start(words, sizeof words);

    team_name_process(rank, &facts->site, facts->pid, &who);
    return error_set(status, "creating \"%s\": %s failed: %s", terms->name, words, tutti_last_error());
}

/* A rank that can't map the team can still write to it. With no atomic operation at hand it can't fail the
 * team, so it leaves its reason for a peer to do that. */
static tutti_status excuse(const team_meeting *meeting, const member_facts *facts, const team_terms *terms,
                           tutti_status status)
{
    uint64_t member = meeting->offset + sizeof(team_shared) + (size_t)meeting->rank * sizeof(team_member);
    const uint32_t left = MEMBER_LEFT;
    saved_error reason = {0};

    error_save(&reason, blame_self(meeting->rank, facts, terms, status));
    if (!arena_write(meeting->arena, member + offsetof(team_member, failure), &reason, sizeof reason))
        arena_write(meeting->arena, member + offsetof(team_member, state), &left, sizeof left);
    return error_restore(&reason);
}

static tutti_status enter(team *t, const team_meeting *meeting)
{
    uint32_t absent = 0;
    tutti_status status =
        meeting->refusal ? meeting->refusal : lifeline_hold(&t->lifeline, &t->self->lifeline);

    if (status) {
        saved_error own = {0};

        t->lifeline.word = NULL;
        error_save(&own, status);
        team_fail(t, blame_self(t->rank, &t->self->facts, &t->terms, status));
        return error_restore(&own);
    }
    /* No rank can have got this team without this one, so none should get it with. */
    TRY(team_status(t));
    if (!atomic_compare_exchange_strong(&t->self->state, &absent, MEMBER_JOINED))
        return t->shared->failed
                   ? team_failure(t)
                   : error_set(TUTTI_ERR_PEER_LOST, "creating \"%s\": the others gave up rank %d",
                               t->terms.name, t->rank);
    enter_remote_ranks(t, meeting);
    if (++t->shared->arrivals == (uint32_t)t->residents)
        futex_wake_all(&t->shared->arrivals);
    return await_members(t, meeting);
}

/* A part of a team on several hosts may lie on one, and then has nothing to do with the network. */
static tutti_status map_hosts(team *t, const team_meeting *meeting)
{
    uint16_t hosts[MAX_RANKS];

    t->host_count = 1;
    t->residents = t->size;
    if (!meeting->courier)
        return TUTTI_OK;
    t->host_count = t->residents = 0;
    for (int rank = 0; rank < t->size; rank++) {
        int first = 0;
        while (meeting->roll[first].site.host != meeting->roll[rank].site.host)
            first++;
        hosts[rank] = first < rank ? hosts[first] : (uint16_t)t->host_count++;
        t->residents += meeting->roll[rank].site.host == meeting->roll[t->rank].site.host;
    }
    if (t->host_count == 1)
        return TUTTI_OK;
    uint16_t *kept = malloc((size_t)t->size * sizeof *kept);
    if (!kept)
        return error_no_memory("a communicator");
    t->hosts = memcpy(kept, hosts, (size_t)t->size * sizeof *kept);
    return TUTTI_OK;
}

tutti_status team_join(const team_meeting *meeting, const member_facts *facts, const team_terms *terms,
                       team **joined)
{
    void *shared;
    team *t = malloc(sizeof *t);

    if (!t)
        return excuse(meeting, facts, terms, error_no_memory("a communicator"));
    *t = (team){.id = meeting->id,
                .rank = meeting->rank,
                .size = meeting->size,
                .user = (uintptr_t)pthread_self(),
                .terms = *terms,
                .arena = meeting->arena,
                .offset = meeting->offset,
                .sole_in_process = true};
    tutti_status status = map_hosts(t, meeting);
    if (!status)
        status = arena_map(meeting->arena, meeting->offset, team_bytes(meeting->size), NULL, &shared);
    if (status) {
        free((void *)t->hosts);
        free(t);
        return excuse(meeting, facts, terms, status);
    }
    if (t->hosts) {
        t->courier = meeting->courier;
        courier_retain(t->courier);
    }
    arena_retain(t->arena);
    t->shared = shared;
    t->shared->size = (uint32_t)t->size;
    t->self = &t->shared->members[t->rank];
    t->self->facts = *facts;
    t->self->cpu = sched_getcpu();
    if (!atomic_exchange(&t->shared->named, true)) {
        memcpy(t->shared->name, terms->name, sizeof terms->name);
        team_list_in_arena(t, 0, t->offset);
    }
    status = enter(t, meeting);
    if (status) {
        team_leave(t);
        return status;
    }
    for (int rank = 0; rank < t->size; rank++) {
        if (rank != t->rank && t->shared->members[rank].facts.process == facts->process)
            t->sole_in_process = false;
    }
    team_enlist(t);
    *joined = t;
    return TUTTI_OK;
}
