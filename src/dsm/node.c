#include "dsm/node.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/settings.h"
#include "device/device.h"
#include "dsm/agree.h"
#include "dsm/region.h"
#include "dsm/warden.h"

/* Fewer could leave an instruction without all the pages that it touches. */
enum { LEAST_CAPACITY = 16 };

typedef struct {
    uint64_t page_bytes;
    bool has_card, guard_chosen, can_scan;
} rank_facts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static node *nodes;

static void free_node(node *n)
{
    if (!n)
        return;
    warden_stop(n);
    guard_close(&n->guard);
    scanner_close(&n->scanner);
    extent_unmap(&n->extent);
    pthread_rwlock_destroy(&n->members_lock);
    pthread_mutex_destroy(&n->regions_lock);
    free(n->flush_room);
    free(n->places);
    free(n->seated);
    free(n->leaders);
    free(n);
}

static tutti_status place_ranks(const team *t, node *n)
{
    int seats[MAX_RANKS] = {0};

    for (int rank = 0; rank < t->size; rank++) {
        int host = t->hosts ? t->hosts[rank] : 0, first = 0;
        while (t->shared->members[first].facts.process != t->shared->members[rank].facts.process)
            first++;
        n->places[rank] = (rank_place){.host = host, .seat = seats[host]++, .process = first};
        if (n->places[first].host != host)
            return error_set(TUTTI_ERR_UNSUPPORTED,
                             "ranks %d and %d are threads of one process on different emulated hosts, which "
                             "can't have different memory at one address; make them processes",
                             first, rank);
        if (n->places[rank].seat == 0)
            n->leaders[host] = rank;
        if (host == n->host)
            n->seated[n->seat_count++] = rank;
    }
    n->process = n->places[t->rank].process;
    n->bit = process_bit(n, t->rank);
    return TUTTI_OK;
}

static tutti_status make_node(const team *t, node **made)
{
    node *n = *made = calloc(1, sizeof *n);

    if (!n)
        return error_no_memory("a shared memory");
    n->guard.fd = -1;
    n->can_scan = scanner_open(&n->scanner);
    pthread_rwlock_init(&n->members_lock, NULL);
    pthread_mutex_init(&n->regions_lock, NULL);
    n->host = t->hosts ? t->hosts[t->rank] : 0;
    n->host_count = t->hosts ? t->host_count : 1;
    n->places = calloc((size_t)t->size, sizeof *n->places);
    n->seated = calloc((size_t)t->size, sizeof *n->seated);
    n->leaders = calloc((size_t)n->host_count, sizeof *n->leaders);
    if (!n->places || !n->seated || !n->leaders)
        return error_no_memory("a shared memory");
    TRY(place_ranks(t, n));
    return guard_open(&n->guard);
}

static tutti_status exchange_facts(const tutti_dsm *dsm, node *n)
{
    rank_facts all[MAX_RANKS];

    all[dsm->rank] = (rank_facts){PAGE_BYTES, dsm->device != device_cpu(), n->guard.chosen, n->can_scan};
    TRY(tutti_allgather(&all[dsm->rank], all, sizeof *all, TUTTI_U8, dsm->comm, NULL));
    n->always_guarded = n->host_count > 1;
    for (int rank = 0; rank < dsm->size; rank++) {
        if (all[rank].page_bytes != all[0].page_bytes)
            return error_set(TUTTI_ERR_UNSUPPORTED, "pages have %zu bytes on rank 0, but %zu on rank %d",
                             (size_t)all[0].page_bytes, (size_t)all[rank].page_bytes, rank);
        n->places[rank].has_card = all[rank].has_card;
        n->always_guarded |= all[rank].guard_chosen;
        n->can_scan &= all[rank].can_scan;
    }
    return TUTTI_OK;
}

static void init_mutex(host_mutex *m)
{
    pthread_mutexattr_t kind;

    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&m->mutex, &kind);
    pthread_mutexattr_destroy(&kind);
}

static tutti_status init_shared(const tutti_dsm *dsm, node *n)
{
    node_shared *shared = n->shared;
    size_t bytes;

    init_mutex(&seat_of(n, dsm->rank)->mailbox.turn);
    if (dsm->rank != n->seated[0])
        return TUTTI_OK;
    init_mutex(&shared->flushing);
    init_mutex(&shared->accumulating);
    init_mutex(&shared->pages);
    init_mutex(&shared->keys);
    TRY(setting_size(SETTING_DSM_CACHE, &bytes));
    shared->capacity =
        size_max((bytes ? bytes : device_cpu()->info.memory_bytes / 4) / PAGE_BYTES, LEAST_CAPACITY);
    return TUTTI_OK;
}

/* The ranks of a process use the node of whichever comes first. Sets *made to null if that is this one. */
static tutti_status enter(tutti_dsm *dsm, node **made)
{
    tutti_status status = TUTTI_OK;

    pthread_mutex_lock(&lock);
    node *n = nodes;
    while (n && (n->shared != (*made)->shared || n->process != (*made)->process))
        n = n->next;
    if (!n) {
        n = *made;
        *made = NULL;
        n->next = nodes;
        nodes = n;
        status = warden_start(n);
    }
    pthread_rwlock_wrlock(&n->members_lock);
    dsm->node = n;
    dsm->next_member = n->members;
    n->members = dsm;
    n->users++;
    n->working++;
    pthread_rwlock_unlock(&n->members_lock);
    pthread_mutex_unlock(&lock);
    return status;
}

tutti_status node_join(tutti_dsm *dsm)
{
    node *n;
    tutti_status own = make_node(dsm->team, &n), status = agree_on_outcome(dsm->comm, own, NULL);

    if (status || own)
        goto free_spare;
    status = exchange_facts(dsm, n);
    if (!status)
        status = extent_create(dsm->comm, sizeof(node_shared) + (size_t)n->seat_count * sizeof(node_seat), 0,
                               &n->extent);
    if (status)
        goto free_spare;
    n->shared = (node_shared *)n->extent.whole;
    status = init_shared(dsm, n);
    if (!status)
        status = enter(dsm, &n);
    status = agree_on_outcome(dsm->comm, status, NULL);
free_spare:
    free_node(n);
    return status;
}

void node_withdraw(tutti_dsm *dsm)
{
    node *n = dsm->node;

    pthread_rwlock_wrlock(&n->members_lock);
    tutti_dsm **link = &n->members;
    while (*link != dsm)
        link = &(*link)->next_member;
    *link = dsm->next_member;
    pthread_rwlock_unlock(&n->members_lock);
}

bool node_is_last(tutti_dsm *dsm)
{
    node *n = dsm->node;

    /* The warden must not touch an address that the process's last rank is about to unmap. */
    pthread_mutex_lock(&lock);
    if (--n->working == 0)
        warden_stop(n);
    pthread_mutex_unlock(&lock);
    seat_of(n, dsm->rank)->left = true;
    for (int seat = 0; seat < n->seat_count; seat++) {
        if (!n->shared->seats[seat].left && !team_gone(dsm->team, n->seated[seat]))
            return false;
    }
    return true;
}

void node_leave(tutti_dsm *dsm, bool last)
{
    node *n = dsm->node, **link = &nodes;

    pthread_mutex_lock(&lock);
    /* Another thread may still be giving up regions, which takes the host's locks. */
    n->discards |= last;
    bool unused = --n->users == 0;
    while (*link != n)
        link = &(*link)->next;
    if (unused)
        *link = n->next;
    pthread_mutex_unlock(&lock);
    if (unused && n->discards)
        extent_discard(&n->extent);
    if (unused)
        free_node(n);
}
