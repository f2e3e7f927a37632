#include "transport/team.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

static pthread_mutex_t teams_lock = PTHREAD_MUTEX_INITIALIZER;
static team *teams;

static void lock_teams(void)
{
    pthread_mutex_lock(&teams_lock);
}

static void unlock_teams(void)
{
    pthread_mutex_unlock(&teams_lock);
}

/* A child is no member of its parent's teams. It gets failed ones in their place, so that its calls are
 * refused at no cost to a real member's. */
static void forget_teams(void)
{
    for (team *t = teams; t; t = t->next) {
        t->inherited = true;
        if (mmap(t->shared, team_bytes(t->size), PROT_READ | PROT_WRITE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
            continue;
        saved_error *failure = &t->shared->members[0].failure;
        failure->status = TUTTI_ERR_ARGUMENT;
        text_copy(failure->text, sizeof failure->text,
                  "the communicator belongs to the process that this one was forked from");
        t->shared->size = (uint32_t)t->size;
        t->shared->failed = 1;
    }
    teams = NULL;
    unlock_teams();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_teams, unlock_teams, forget_teams);
}

void team_for_each(void (*visit)(team *t, void *context), void *context)
{
    lock_teams();
    for (team *t = teams; t; t = t->next)
        visit(t, context);
    unlock_teams();
}

size_t team_bytes(int size)
{
    size_t n = (size_t)size;

    return sizeof(team_shared) + n * sizeof(team_member) + (1 + n * n) * sizeof(team_extent);
}

team_extent *team_extents(const team_shared *shared)
{
    return (team_extent *)&shared->members[shared->size];
}

tutti_status team_map_extent(team *t, size_t index, size_t bytes, void **mapped)
{
    team_extent *extent = &team_extents(t->shared)[index];
    uint64_t offset;

    TRY(arena_agree(t->arena, &extent->agreed, 1, bytes, &offset));
    if (!atomic_exchange(&extent->bytes, bytes))
        extent->next = atomic_exchange(&t->shared->first_extent, index + 1);
    TRY(arena_map(t->arena, offset, bytes, NULL, mapped));
    /* A core dump would fill in all the untouched pages. */
    madvise(*mapped, bytes, MADV_DONTDUMP);
    return TUTTI_OK;
}

/* Moves a member from state `from` to a gone one. Returns true if no member is left. */
static bool depart(team *t, int rank, uint32_t from, uint32_t how)
{
    return atomic_compare_exchange_strong(&t->shared->members[rank].state, &from, from | how) &&
           atomic_fetch_add(&t->shared->departures, 1) + 1 == (uint32_t)t->size;
}

bool team_gone(team *t, int rank)
{
    team_member *member = &t->shared->members[rank];

    if (member->state == MEMBER_JOINED && lifeline_broken(&member->lifeline, member->facts.pid))
        depart(t, rank, MEMBER_JOINED, MEMBER_DEAD);
    return member->state & MEMBER_GONE;
}

static void name_process(int rank, int pid, text *out)
{
    char host[64] = "";

    gethostname(host, sizeof host - 1);
    text_add(out, "rank %d (%s, pid %d)", rank, host, pid);
}

void team_name_rank(const team *t, int rank, text *out)
{
    const team_member *member = &t->shared->members[rank];

    if (rank == t->rank || (member->state & MEMBER_JOINED))
        name_process(rank, member->facts.pid, out);
    else
        text_add(out, "rank %d", rank);
}

void team_tell_fate(const team *t, int rank, text *out)
{
    const team_member *member = &t->shared->members[rank];
    const arena_seat *seat = &t->arena->header->seats[member->facts.seat];

    team_name_rank(t, rank, out);
    if (member->state & MEMBER_LEFT)
        text_add(out, " destroyed its communicator");
    else
        text_add(out, " %s", seat->gone ? seat->fate : "died or exited");
}

static void ring(team_member *member)
{
    member->doorbell++;
    futex_wake_all(&member->doorbell);
}

void team_watch(team *t, int rank)
{
    team_member *member = &t->shared->members[rank];

    member->watchers[t->rank / 64] |= UINT64_C(1) << t->rank % 64;
    member->watched = true;
}

void team_wake_watchers(team *t)
{
    t->self->watched = false;
    for (int first = 0; first < t->size; first += 64) {
        for (uint64_t bits = atomic_exchange(&t->self->watchers[first / 64], 0); bits; bits &= bits - 1)
            ring(&t->shared->members[first + __builtin_ctzll(bits)]);
    }
}

tutti_status team_failure(team *t)
{
    t->failure_seen = true;
    return error_restore(&t->shared->members[t->shared->failed - 1].failure);
}

tutti_status team_fail(team *t, tutti_status status)
{
    uint32_t none = 0;

    /* The text is whole before it is published, in case this rank dies in between. */
    if (!t->shared->failed && !atomic_exchange(&t->self->failing, true)) {
        error_save(&t->self->failure, status);
        if (atomic_compare_exchange_strong(&t->shared->failed, &none, (uint32_t)t->rank + 1)) {
            futex_wake_all(&t->shared->arrivals);
            for (int rank = 0; rank < t->size; rank++)
                ring(&t->shared->members[rank]);
        }
    }
    /* Another thread of this rank may be half way through the above. */
    while (!t->shared->failed)
        sched_yield();
    return team_failure(t);
}

tutti_status team_fail_own(team *t, tutti_status status)
{
    char words[128];
    text who = text_start(words, sizeof words);

    team_name_rank(t, t->rank, &who);
    return team_fail(t,
                     error_set(status, "on \"%s\", %s failed: %s", t->terms.name, words, tutti_last_error()));
}

static void list_team(team *t, uint64_t from, uint64_t to)
{
    for (int i = 0; i < ARENA_LISTED_TEAMS; i++) {
        uint64_t expected = from;
        if (atomic_compare_exchange_strong(&t->arena->header->teams[i], &expected, to))
            return;
    }
}

static void discard_team(team *t)
{
    const team_extent *extents = team_extents(t->shared);

    list_team(t, t->offset, 0);
    for (uint64_t link = t->shared->first_extent; link; link = extents[link - 1].next)
        arena_discard(t->arena, arena_agreed_offset(extents[link - 1].agreed), extents[link - 1].bytes);
    arena_discard(t->arena, t->offset, team_bytes(t->size));
}

void team_leave(team *t)
{
    lock_teams();
    for (team **link = &teams; *link; link = &(*link)->next) {
        if (*link == t) {
            *link = t->next;
            break;
        }
    }
    unlock_teams();
    for (int rank = 0; rank < t->size; rank++)
        team_gone(t, rank);
    if (t->lifeline.word)
        lifeline_drop(&t->lifeline);
    if (depart(t, t->rank, t->self->state & MEMBER_JOINED, MEMBER_LEFT))
        discard_team(t);
    arena_unmap(t->shared);
    arena_release(t->arena);
    free(t);
}

static bool all_joined(const team *t)
{
    for (int rank = 0; rank < t->size; rank++) {
        if (!(t->shared->members[rank].state & MEMBER_JOINED))
            return false;
    }
    return true;
}

static tutti_status check_members(team *t, const team_meeting *meeting)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    for (int rank = 0; rank < t->size; rank++) {
        team_member *member = &t->shared->members[rank];
        if (member->state == 0) {
            tutti_status status = meeting->check_absent(meeting->context, rank);
            if (!status)
                continue;
            /* Its last threads may still be running, so joining and being given up exclude each other. */
            depart(t, rank, 0, MEMBER_DEAD);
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
            name_process(rank, pid, &out);
            text_add(&out, " has not joined");
            detailed++;
        }
    }
    error_describe("%s", words);
}

static tutti_status await_members(team *t, const team_meeting *meeting)
{
    double start = clock_now(), pause = 2e-3;

    for (;;) {
        uint32_t arrivals = t->shared->arrivals;
        tutti_status status = team_status(t);
        double waited = clock_now() - start;

        if (!status && waited > 1e-3)
            status = check_members(t, meeting);
        /* Last, since a rank may join, finish its work and leave before this one looks. */
        if (all_joined(t))
            return TUTTI_OK;
        if (status)
            return team_fail(t, status);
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

static tutti_status blame_self(const team_meeting *meeting, const team_terms *terms, tutti_status status)
{
    char words[128];
    text who = text_start(words, sizeof words);

    name_process(meeting->rank, getpid(), &who);
    return error_set(status, "creating \"%s\": %s failed: %s", terms->name, words, tutti_last_error());
}

/* A rank that can't map the team can still write to it. With no atomic operation at hand it can't fail the
 * team, so it leaves its reason for a peer to do that. */
static tutti_status excuse(const team_meeting *meeting, const team_terms *terms, tutti_status status)
{
    uint64_t member = meeting->offset + sizeof(team_shared) + (size_t)meeting->rank * sizeof(team_member);
    const uint32_t left = MEMBER_LEFT;
    saved_error reason = {0};

    error_save(&reason, blame_self(meeting, terms, status));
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
        team_fail(t, blame_self(meeting, &t->terms, status));
        return error_restore(&own);
    }
    /* No rank can have got this team without this one, so none should get it with. */
    TRY(team_status(t));
    if (!atomic_compare_exchange_strong(&t->self->state, &absent, MEMBER_JOINED))
        return t->shared->failed
                   ? team_failure(t)
                   : error_set(TUTTI_ERR_PEER_LOST, "creating \"%s\": the others gave up rank %d",
                               t->terms.name, t->rank);
    if (++t->shared->arrivals == (uint32_t)t->size)
        futex_wake_all(&t->shared->arrivals);
    return await_members(t, meeting);
}

tutti_status team_join(const team_meeting *meeting, const member_facts *facts, const team_terms *terms,
                       team **joined)
{
    void *shared;
    team *t = malloc(sizeof *t);
    tutti_status status =
        t ? arena_map(meeting->arena, meeting->offset, team_bytes(meeting->size), NULL, &shared)
          : error_no_memory("a communicator");

    if (status) {
        free(t);
        return excuse(meeting, terms, status);
    }
    *t = (team){.shared = shared,
                .rank = meeting->rank,
                .size = meeting->size,
                .user = (uintptr_t)pthread_self(),
                .terms = *terms,
                .arena = meeting->arena,
                .offset = meeting->offset,
                .sole_in_process = true};
    arena_retain(t->arena);
    t->shared->size = (uint32_t)t->size;
    t->self = &t->shared->members[t->rank];
    t->self->facts = *facts;
    t->self->cpu = sched_getcpu();
    if (!atomic_exchange(&t->shared->named, true)) {
        memcpy(t->shared->name, terms->name, sizeof terms->name);
        list_team(t, 0, t->offset);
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
    lock_teams();
    t->next = teams;
    *joined = teams = t;
    unlock_teams();
    return TUTTI_OK;
}
