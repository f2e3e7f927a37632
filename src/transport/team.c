#include "transport/team.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/liaison.h"

#define PEN_SECONDS 0.1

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
        t->liaison = NULL;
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

void team_enlist(team *t)
{
    lock_teams();
    t->next = teams;
    teams = t;
    unlock_teams();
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

bool team_depart(team *t, int rank, uint32_t from, uint32_t how)
{
    return atomic_compare_exchange_strong(&t->shared->members[rank].state, &from, from | how) &&
           atomic_fetch_add(&t->shared->departures, 1) + 1 == (uint32_t)t->residents;
}

bool team_gone(team *t, int rank)
{
    team_member *member = &t->shared->members[rank];

    if (member->state == MEMBER_JOINED && !member->remote &&
        lifeline_broken(&member->lifeline, member->facts.pid))
        team_depart(t, rank, MEMBER_JOINED, MEMBER_DEAD);
    return member->state & MEMBER_GONE;
}

bool team_take_pen(team *t)
{
    for (double start = clock_now(); clock_now() - start < PEN_SECONDS; sched_yield()) {
        uint32_t holder = t->shared->pen;
        if ((!holder || team_gone(t, (int)holder - 1)) &&
            atomic_compare_exchange_strong(&t->shared->pen, &holder, (uint32_t)t->rank + 1))
            return true;
    }
    return false;
}

void team_drop_pen(team *t)
{
    t->shared->pen = 0;
}

/* A member decides again only after all the others have finished with its last decision. */
uint32_t team_decision(const team_member *member, rank_set *survivors)
{
    uint32_t shrink = member->decided;

    for (size_t i = 0; i < ARRAY_LENGTH(survivors->words); i++)
        survivors->words[i] = member->decision[i];
    return shrink;
}

void team_decide(team_member *member, uint32_t shrink, const rank_set *survivors)
{
    for (size_t i = 0; i < ARRAY_LENGTH(survivors->words); i++)
        member->decision[i] = survivors->words[i];
    member->decided = shrink;
}

void team_name_process(int rank, const member_site *site, int pid, text *out)
{
    text_add(out, "rank %d (%s, pid %d)", rank, site->name, pid);
}

void team_name_rank(const team *t, int rank, text *out)
{
    const team_member *member = &t->shared->members[rank];

    if (rank == t->rank || (member->state & MEMBER_JOINED))
        team_name_process(rank, &member->facts.site, member->facts.pid, out);
    else
        text_add(out, "rank %d", rank);
}

const char *team_cause_of_death(const team *t, int rank)
{
    const team_member *member = &t->shared->members[rank];
    const arena_seat *seat = &t->arena->header->seats[member->facts.seat];

    return seat->gone ? seat->fate : member->fate[0] ? member->fate : "died or exited";
}

void team_tell_fate(const team *t, int rank, text *out)
{
    const team_member *member = &t->shared->members[rank];

    team_name_rank(t, rank, out);
    if (member->state & MEMBER_LEFT)
        text_add(out, " %s", member->fate[0] ? member->fate : "destroyed its communicator");
    else
        text_add(out, " %s", team_cause_of_death(t, rank));
}

void team_ring(team_member *member)
{
    member->doorbell++;
    futex_wake_all(&member->doorbell);
}

void team_ring_residents(team *t)
{
    for (int rank = 0; rank < t->size; rank++) {
        if (!team_is_remote(t, rank))
            team_ring(&t->shared->members[rank]);
    }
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
            team_ring(&t->shared->members[first + __builtin_ctzll(bits)]);
    }
}

tutti_status team_failure(team *t)
{
    t->failure_seen = true;
    return error_restore(&t->shared->members[t->shared->failed - 1].failure);
}

bool team_record_failure(team *t, tutti_status status, const char *words)
{
    uint32_t none = 0;

    if (t->shared->failed || atomic_exchange(&t->self->failing, true))
        return false;
    /* The text is whole before it is published, in case this rank dies in between. */
    t->self->failure.status = status;
    text_copy(t->self->failure.text, sizeof t->self->failure.text, words);
    if (!atomic_compare_exchange_strong(&t->shared->failed, &none, (uint32_t)t->rank + 1))
        return false;
    futex_wake_all(&t->shared->arrivals);
    team_ring_residents(t);
    return true;
}

tutti_status team_fail(team *t, tutti_status status)
{
    if (team_record_failure(t, status, tutti_last_error()))
        liaison_announce(t);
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

tutti_status team_interrupt(team *t, const char *what)
{
    char words[128];
    text who = text_start(words, sizeof words);

    team_name_rank(t, t->rank, &who);
    return team_fail(t, error_set(TUTTI_ERR_ABORTED, "%s: %s was interrupted", what, words));
}

void team_list_in_arena(team *t, uint64_t from, uint64_t to)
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

    team_list_in_arena(t, t->offset, 0);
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
    if (team_depart(t, t->rank, t->self->state & MEMBER_JOINED, MEMBER_LEFT))
        discard_team(t);
    arena_unmap(t->shared);
    arena_release(t->arena);
    courier_release(t->courier);
    free((void *)t->hosts);
    free(t);
}
