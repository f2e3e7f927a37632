/* The ranks of one communicator: who they are, whether they live, how to wake them, and the
 * one failure that ends it for all of them. Each host keeps it in shared memory; see transport/report.h. */
#ifndef TRANSPORT_TEAM_H
#define TRANSPORT_TEAM_H

#include <sched.h>

#include "base/error.h"
#include "base/text.h"
#include "transport/arena.h"
#include "transport/courier.h"
#include "transport/lifeline.h"

enum { TEAM_NAME_BYTES = 64, HOST_NAME_BYTES = 64, NOTE_WORDS = 256 + MAX_RANKS / 64 };

/* Where a rank runs. */
typedef struct {
    int32_t host;               /* equal for the ranks that share an arena */
    uint64_t machine;           /* equal for the ranks that share CPUs, as emulated hosts and containers do */
    char name[HOST_NAME_BYTES]; /* for messages; comm_gather_facts fills in an empty one */
} member_site;

/* What a rank tells the others when it joins. */
typedef struct {
    member_site site;
    int32_t pid, seat; /* seat: its rank in the job */
    uint64_t process;  /* unlike a pid, unique across containers */
    char device[32];
    bool host_only;         /* its device is the CPU */
    unsigned char card[16]; /* which card, if the device engine can run on it; else zeros */
    uint64_t scratch_bytes;
    uint8_t engine;  /* TUTTI_ENGINE */
    uint64_t island; /* equal for cards with peer access */
    uint64_t tuning; /* the digest of its tuning table, or 0 */
    cpu_set_t cpus;
} member_facts;

/* A report on late ranks lists them all, but describes only the first few. */
enum { MOST_RANKS_DETAILED = 6 };

enum { MEMBER_JOINED = 1, MEMBER_LEFT = 2, MEMBER_DEAD = 4, MEMBER_GONE = MEMBER_LEFT | MEMBER_DEAD };

typedef struct {
    uint64_t words[MAX_RANKS / 64];
} rank_set;

static inline bool rank_set_has(const rank_set *set, int rank)
{
    return set->words[rank / 64] >> rank % 64 & 1;
}

/* How another host has been answering this one. */
typedef struct {
    _Atomic double asked_at, silence;
    atomic_bool unanswered;
} host_watch;

typedef struct {
    /* Read at every signal, and written only around a sleep. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t watched;
    _Atomic int32_t cpu; /* where it last waited */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t doorbell;
    _Atomic uint32_t state, lifeline, shrinks;
    _Atomic uint64_t watchers[MAX_RANKS / 64];
    member_facts facts;
    /* See transport/survivors.c. `decided` numbers the shrink that `decision` is for. */
    _Atomic uint64_t vote, decision[MAX_RANKS / 64];
    _Atomic uint32_t decided;
    /* For the mirror of a rank on another host. */
    bool remote;
    char fate[ARENA_FATE_BYTES]; /* set before MEMBER_DEAD; may be empty */
    _Atomic double gone_at;      /* when this host heard of it */
    host_watch watch;            /* in a host's first rank */
    _Atomic uint32_t failing;    /* the first of its threads to fail owns `failure` */
    saved_error failure;
    _Atomic uint64_t note_version, note[NOTE_WORDS]; /* see transport/note.h */
} team_member;

/* An extent that the team allocates when it is first needed, and discards at its end. */
typedef struct {
    _Atomic uint64_t agreed, bytes, next;
} team_extent;

typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t failed; /* 1 + the rank whose `failure` counts, or 0 */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t arrivals, departures;
    _Atomic uint32_t size, named;
    _Atomic uint32_t pen;          /* 1 + the rank that is writing mirrors, or 0 */
    _Atomic uint64_t warned;       /* identifies the stall that some rank last warned of */
    _Atomic uint64_t successor;    /* the team that the latest shrink makes; see arena_agree */
    _Atomic uint64_t first_extent; /* 1 + an index into the extents, which follow the members */
    char name[TEAM_NAME_BYTES];
    team_member members[];
} team_shared;

typedef struct {
    char name[TEAM_NAME_BYTES];
    double warn_after, host_timeout;
    _Atomic double timeout; /* a program may change it while calls wait */
    const char *(*algorithm_name)(int number);
} team_terms;

typedef struct team {
    team_shared *shared;
    team_member *self;
    int rank, size;
    bool crowded;           /* ranks outnumber their CPUs, so spinning only delays them */
    _Atomic uintptr_t user; /* the thread that made the latest call */
    bool sole_in_process;
    bool inherited;     /* this process is a forked child of the member */
    uintptr_t noted_by; /* the thread whose note this team shows, or 0 */
    atomic_bool failure_seen;
    _Atomic uint32_t aborts; /* by this rank */
    struct {
        atomic_bool running;
        bool announced; /* this rank's `shrinks` already counts a shrink that it gave up waiting for */
        rank_set voted; /* in that shrink */
    } shrink;
    team_terms terms;
    arena *arena;
    uint64_t offset;
    lifeline lifeline;
    courier *courier; /* null on one host */
    const uint16_t
        *hosts; /* null on one host; else each rank's, numbered in the order of their first ranks */
    int host_count, residents; /* the latter are this host's ranks */
    uint64_t id;
    struct liaison *liaison;
    struct channel *collectives; /* for reports of what a rank did last */
    struct team *next;
} team;

/* How a team comes together. */
typedef struct {
    arena *arena;
    uint64_t offset; /* of team_bytes(size) zeros */
    int rank, size;
    /* Not TUTTI_OK for a rank that can't take part: its error text then fails the others. */
    tutti_status refusal;
    /* Fails, with the reason, if a rank that has not joined never will. */
    tutti_status (*check_absent)(void *context, int rank);
    int (*absent_pid)(void *context, int rank); /* 0 if it is not known */
    void *context;
    /* A rank that dies does not fail the meeting, so all ranks agree on whether it failed. Needs `roll`. */
    bool tolerant;
    /* Where the ranks are on several hosts; else null and 0. Then only this host's ranks meet in `arena`, and
     * only they are asked about. The others are known from `roll`, which has every rank's facts. */
    const member_facts *roll;
    courier *courier; /* that has met its peers */
    uint64_t id;      /* the same on all ranks, and unique among the courier's teams */
} team_meeting;

size_t team_bytes(int size);

/* Returns when every rank has joined. */
tutti_status team_join(const team_meeting *meeting, const member_facts *facts, const team_terms *terms,
                       team **joined);

/* Frees the team, and its shared memory if no rank is left. */
void team_leave(team *t);

/* Extent 0 is the collectives'; 1 + from * size + to is a pair's. */
team_extent *team_extents(const team_shared *shared);
tutti_status team_map_extent(team *t, size_t index, size_t bytes, void **mapped);

/* Of a rank on another host, it knows only what has been heard. */
bool team_gone(team *t, int rank);

static inline bool team_is_remote(const team *t, int rank)
{
    return t->hosts && t->hosts[rank] != t->hosts[t->rank];
}

/* One of a host's ranks at a time writes for ranks that can't. False if one that is stopped holds the pen. */
bool team_take_pen(team *t);
void team_drop_pen(team *t);

/* The survivors that a member has settled on, and in which shrink; 0 for none. */
uint32_t team_decision(const team_member *member, rank_set *survivors);
void team_decide(team_member *member, uint32_t shrink, const rank_set *survivors);

/* Asks the other hosts how their ranks are, and gives up those that have been silent for too long. It never
 * waits, and paces itself: any thread that waits for other hosts calls it every few tens of milliseconds. */
void team_inquire(team *t);

/* "rank 2 (node7, pid 4121)" */
void team_name_rank(const team *t, int rank, text *out);

/* "died or exited", or more exactly where that is known. */
const char *team_cause_of_death(const team *t, int rank);

/* "rank 2 (node7, pid 4121) died", for a rank that is gone. */
void team_tell_fate(const team *t, int rank, text *out);

/* Ends the team with `status` and this thread's error text, unless it has failed before, and wakes everyone.
 * Returns the failure that counts, and makes it this thread's. */
tutti_status team_fail(team *t, tutti_status status);

/* The same for this host alone, with no effect on this thread. Returns whether this failure counts. */
bool team_record_failure(team *t, tutti_status status, const char *words);

/* As team_fail, for a text that does not say which rank failed. */
tutti_status team_fail_own(team *t, tutti_status status);

/* As team_fail, because this rank's wait in `what` was interrupted. */
tutti_status team_interrupt(team *t, const char *what);

tutti_status team_failure(team *t);

static inline tutti_status team_status(team *t)
{
    return UNLIKELY(atomic_load_explicit(&t->shared->failed, memory_order_acquire)) ? team_failure(t)
                                                                                    : TUTTI_OK;
}

/* Asks `rank` to ring this rank's doorbell at its next team_notify. */
void team_watch(team *t, int rank);
void team_wake_watchers(team *t);
void team_ring(team_member *member);
void team_ring_residents(team *t);

/* Follows any store that a peer may be waiting for. It has no fence, which would stall every signal until
 * its cache line arrives; a watcher instead keeps polling for a moment after team_watch. */
static inline void team_notify(team *t)
{
    if (UNLIKELY(atomic_load_explicit(&t->self->watched, memory_order_relaxed)))
        team_wake_watchers(t);
}

/* Calls `visit` on each of this process's teams, none of which can leave meanwhile. */
void team_for_each(void (*visit)(team *t, void *context), void *context);

/* For transport/meeting.c. */

void team_enlist(team *t);
void team_list_in_arena(team *t, uint64_t from, uint64_t to);
void team_name_process(int rank, const member_site *site, int pid, text *out);

/* Moves one of this host's members from state `from` to a gone one. Returns true if none is left. */
bool team_depart(team *t, int rank, uint32_t from, uint32_t how);

#endif
