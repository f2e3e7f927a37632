/* A host, as one coherence node: what its ranks share, and what those in one process share. */
#ifndef DSM_NODE_H
#define DSM_NODE_H

#include "dsm/dsm.h"
#include "dsm/extent.h"
#include "dsm/guard.h"
#include "dsm/message.h"
#include "dsm/scanner.h"

/* A mutex between processes. After a holder's death nobody gets it again. */
typedef struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    _Atomic int32_t holder;
    atomic_bool broken;
} host_mutex;

/* A queue of pages, which are known by their addresses and linked through their entries. */
typedef enum { LIST_CACHED, LIST_DIRTY, LIST_STALE, LIST_COUNT } list_name;

typedef struct {
    char *first, *last;
    atomic_size_t length;
} page_list;

typedef enum { REVOKE_WRITES, REVOKE_ALL, SCAN_WATCH, SCAN_COLLECT } order_kind;

typedef struct {
    char *start;
    size_t bytes;
    uint32_t processes; /* see node.bit */
    order_kind kind;
} warden_order;

/* A thread that holds or awaits a lock. Links are 1 + an index. */
typedef struct {
    uint64_t key, ticket, since;
    int32_t rank;
    uint32_t next;
    atomic_bool granted;
} key_claim;

enum { LOG_LENGTH = 16384, MOST_ORDERS = 256, KEY_BUCKETS = 1 << 16, MOST_CLAIMS = 1 << 20 };

/* Where the host's other ranks leave requests for a rank whose device is a home. */
typedef struct {
    host_mutex turn;
    _Atomic uint32_t asked, answered;
    message request, reply;
    _Alignas(CACHE_LINE) char request_data[MESSAGE_MOST_BYTES], reply_data[MESSAGE_MOST_BYTES];
} request_box;

/* One of the host's ranks. The first of a process also stands for that process's warden. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint32_t ordered, obeyed;
    atomic_bool warden_left, left;
    request_box mailbox;
} node_seat;

typedef struct {
    host_mutex flushing;     /* held from taking differences until their homes have them */
    host_mutex accumulating; /* for homes in this host's memory */
    _Alignas(CACHE_LINE) _Atomic uint32_t bell, sleepers;
    _Alignas(CACHE_LINE) _Atomic uint64_t arrivals; /* at barriers */

    /* For each host, how many of its notices are known to exist, and how many have been acted on here. */
    _Alignas(CACHE_LINE) _Atomic uint64_t heard[MAX_RANKS], applied[MAX_RANKS];

    host_mutex pages; /* for every region's entries, and for what follows */
    page_list lists[LIST_COUNT];
    size_t capacity, resident, held; /* in pages; `resident` counts twins too */
    _Atomic uint64_t clock;          /* for stamps */
    uint64_t doubt;                  /* any cached page may have changed at this stamp */
    size_t order_count;
    atomic_bool order_failed;
    warden_order orders[MOST_ORDERS];
    notice log[LOG_LENGTH];

    host_mutex keys; /* for what follows */
    uint32_t free_claim, used_claims;
    uint32_t buckets[KEY_BUCKETS];
    key_claim claims[MOST_CLAIMS];

    node_seat seats[];
} node_shared;

/* Where a rank is. */
typedef struct {
    int host, seat;
    int process;   /* the first rank in its process */
    bool has_card; /* its device is not the CPU */
} rank_place;

typedef struct node {
    node_shared *shared;
    extent extent;
    rank_place *places;
    int host, host_count;
    int *seated, seat_count; /* the ranks of this host */
    int *leaders;            /* each host's first rank */
    int process;             /* as in rank_place */
    uint32_t bit;            /* this process in a set of the host's; beyond 32, several share a bit */
    bool always_guarded;     /* else only allocations with homes on devices are */
    bool can_scan;           /* in all of the host's processes */
    guard guard;
    scanner scanner;
    pthread_t warden;
    atomic_bool warden_runs;
    pthread_rwlock_t members_lock;
    tutti_dsm *members;
    pthread_mutex_t regions_lock;
    struct region *regions;
    void *flush_room;   /* under `flushing` */
    int users, working; /* ranks; and those of them that have not begun to unmap */
    bool discards;
    struct node *next;
} node;

/* Collective. Fails on all ranks or none, unless the communicator fails. Sets dsm->node. */
tutti_status node_join(tutti_dsm *dsm);

/* The steps of leaving. No fault is served in this rank's name after the first. The second returns true on a
 * rank that finds all others of its host gone, as the last one must. */
void node_withdraw(tutti_dsm *dsm);
bool node_is_last(tutti_dsm *dsm);
void node_leave(tutti_dsm *dsm, bool last);

static inline node_shared *shared_of(const tutti_dsm *dsm)
{
    return dsm->node->shared;
}

static inline node_seat *seat_of(const node *n, int rank)
{
    return &n->shared->seats[n->places[rank].seat];
}

static inline bool is_neighbour(const node *n, int rank)
{
    return n->places[rank].host == n->host;
}

static inline uint32_t process_bit(const node *n, int rank)
{
    return UINT32_C(1) << n->places[n->places[rank].process].seat % 32;
}

#endif
