/* The collective calls of a shared memory. */
#include "dsm/dsm.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "base/sized.h"
#include "base/text.h"
#include "comm/call.h"
#include "device/device.h"
#include "dsm/agree.h"
#include "dsm/cache.h"
#include "dsm/device_home.h"
#include "dsm/fault.h"
#include "dsm/link.h"
#include "dsm/lock.h"
#include "dsm/pinned.h"
#include "dsm/pool.h"
#include "dsm/shelf.h"
#include "dsm/sync.h"

#define DEFAULT_BLOCK_BYTES (64 * KIB)

/* In a group our collectives would only be noted, and order nothing. */
static inline tutti_status check_entry(const void *object, const char *name)
{
    if (!object)
        return refuse_null(name);
    if (call_group_open())
        return error_set(TUTTI_ERR_ARGUMENT, "it can't be called inside a group");
    return TUTTI_OK;
}

static void free_allocation(tutti_dsm *dsm, allocation *a, bool discard)
{
    shelf_clear(dsm, a);
    pinned_release(a);
    device_home_destroy(dsm, a->home);
    if (a->region)
        region_release(dsm, a->region, discard);
    free(a);
}

/* The arena outlives a shared memory, so its pages must be given back; but after a failure other survivors
 * may still be reading them. So that falls to the host's last rank. */
static tutti_status take_apart(tutti_dsm *dsm)
{
    if (dsm->node)
        node_withdraw(dsm);
    for (const allocation *a = dsm->allocations; a; a = a->next)
        registry_await_unpinned(a->region->start);
    link_close(dsm);
    bool last = dsm->node && node_is_last(dsm);
    for (allocation *next; dsm->allocations; dsm->allocations = next) {
        next = dsm->allocations->next;
        free_allocation(dsm, dsm->allocations, last);
    }
    if (dsm->node)
        node_leave(dsm, last);
    keys_drop(dsm);
    counters_trace(dsm);
    tutti_status status = tutti_comm_destroy(dsm->comm);
    pthread_mutex_destroy(&dsm->lock);
    pthread_mutex_destroy(&dsm->calls);
    free(dsm);
    return status;
}

static tutti_status create(tutti_comm *comm, tutti_dsm **created)
{
    saved_error failure = {0};
    size_t device_cache_bytes = 0;
    tutti_comm *own;

    TRY(check_entry(comm, "communicator"));
    TRY(comm_duplicate(comm, "shared memory", &own));
    tutti_dsm *dsm = malloc(sizeof *dsm);
    tutti_status refusal = !created ? refuse_null("place for the shared memory")
                           : !dsm   ? error_no_memory("a shared memory")
                                    : setting_size(SETTING_DSM_DEVICE_CACHE, &device_cache_bytes);
    error_save(&failure, agree_on_outcome(own, refusal, NULL));
    if (failure.status || refusal) {
        tutti_comm_destroy(own);
        free(dsm);
        return error_restore(&failure);
    }
    *dsm = (tutti_dsm){.comm = own,
                       .team = own->team,
                       .rank = own->rank,
                       .size = own->size,
                       .device = tutti_comm_device(comm),
                       .track = trace_track_create(own->settings.seat, "shared memory: pages"),
                       .device_cache_bytes = device_cache_bytes};
    pthread_mutex_init(&dsm->calls, NULL);
    pthread_mutex_init(&dsm->lock, NULL);
    error_save(&failure, node_join(dsm));
    if (!failure.status)
        error_save(&failure, link_open(dsm));
    if (failure.status)
        take_apart(dsm);
    else
        *created = dsm;
    return error_restore(&failure);
}

tutti_status tutti_dsm_create(tutti_comm *comm, tutti_dsm **dsm)
{
    return in_call("tutti_dsm_create", create(comm, dsm));
}

tutti_status tutti_dsm_destroy(tutti_dsm *dsm)
{
    saved_error failure = {0};

    if (!dsm)
        return TUTTI_OK;
    error_save(&failure, check_entry(dsm, "shared memory"));
    bool in_group = failure.status;
    error_save(&failure, views_settle(dsm));
    views_drop(dsm);
    /* Queued work may need other ranks' pages, and they answer only until all have come. */
    for (const allocation *a = dsm->allocations; a && !in_group; a = a->next) {
        if (a->region->guarded)
            registry_await_unpinned(a->region->start);
    }
    if (!in_group) {
        error_save(&failure, link_await_fetches(dsm));
        error_save(&failure, agree_on_call(dsm->comm, TUTTI_OK, "tutti_dsm_destroy"));
    }
    error_save(&failure, take_apart(dsm));
    pool_drop_plugins();
    return in_call("tutti_dsm_destroy", error_restore(&failure));
}

/* Checks a layout, and adds to `wording` whatever differs from the default. */
static tutti_status read_layout(const tutti_dsm *dsm, const tutti_dsm_layout *given, size_t bytes,
                                text *wording, region_layout *read)
{
    static const char *const spreads[] = {"TUTTI_BLOCKED", "TUTTI_BLOCK_CYCLIC", "TUTTI_ONE_HOME"};
    size_t pages = divide_up(bytes, PAGE_BYTES);
    int size = dsm->size;
    tutti_dsm_layout layout;

    TRY(sized_read("tutti_dsm_layout", given, &layout, sizeof layout));
    if ((unsigned)layout.spread >= ARRAY_LENGTH(spreads))
        return error_set(TUTTI_ERR_ARGUMENT, "spread is %d, which is no tutti_spread", (int)layout.spread);
    if (layout.home_rank < 0 || layout.home_rank >= size)
        return error_set(TUTTI_ERR_ARGUMENT, "home_rank is %d, but the ranks are 0 to %d", layout.home_rank,
                         size - 1);
    if (layout.block_bytes > PTRDIFF_MAX)
        return error_set(TUTTI_ERR_ARGUMENT, "block_bytes is %zu, which is more than any allocation holds",
                         layout.block_bytes);
    if (layout.spread)
        text_add(wording, ", %s", spreads[layout.spread]);
    if (layout.block_bytes)
        text_add(wording, ", block_bytes %zu", layout.block_bytes);
    if (layout.home_rank)
        text_add(wording, ", home_rank %d", layout.home_rank);
    if (layout.on_device)
        text_add(wording, ", on_device");

    *read = (region_layout){.block_pages = pages, .ranks = size, .on_device = layout.on_device};
    if (layout.spread == TUTTI_ONE_HOME)
        read->first_rank = layout.home_rank;
    else if (layout.spread == TUTTI_BLOCKED)
        read->block_pages = divide_up(pages, (size_t)size);
    else
        read->block_pages = size_min(
            pages, divide_up(layout.block_bytes ? layout.block_bytes : DEFAULT_BLOCK_BYTES, PAGE_BYTES));
    return TUTTI_OK;
}

static void add_allocation(tutti_dsm *dsm, allocation *a)
{
    pthread_mutex_lock(&dsm->lock);
    a->next = dsm->allocations;
    dsm->allocations = a;
    pthread_mutex_unlock(&dsm->lock);
}

static tutti_status give_memory(tutti_dsm *dsm, allocation *a, size_t bytes, const region_layout *layout)
{
    TRY(region_create(dsm, bytes, layout, &a->region));
    if (a->region->guarded)
        dsm->guarded = true;
    return layout->on_device ? agree_on_outcome(dsm->comm, device_home_create(dsm, a->region, &a->home), NULL)
                             : TUTTI_OK;
}

static tutti_status allocate(tutti_dsm *dsm, size_t bytes, const tutti_dsm_layout *given, text *wording,
                             void **address)
{
    allocation *a = calloc(1, sizeof *a);
    saved_error failure = {0};
    region_layout layout;
    tutti_status refusal = !address ? refuse_null("place for the address")
                           : !a     ? error_no_memory("an allocation")
                                    : read_layout(dsm, given, bytes, wording, &layout);
    tutti_status status = agree_on_call(dsm->comm, refusal, wording->data);

    if (status || refusal || !bytes) {
        if (!status && !refusal)
            *address = NULL;
        free(a);
        return status;
    }
    error_save(&failure, give_memory(dsm, a, bytes, &layout));
    if (failure.status) {
        free_allocation(dsm, a, false);
        return error_restore(&failure);
    }
    *address = a->region->start;
    add_allocation(dsm, a);
    return TUTTI_OK;
}

tutti_status tutti_dsm_alloc(tutti_dsm *dsm, size_t bytes, const tutti_dsm_layout *layout, void **address)
{
    char data[CALL_TEXT_BYTES];
    text wording = text_start(data, sizeof data);

    text_add(&wording, "tutti_dsm_alloc of %zu bytes", bytes);
    TRY(in_call(data, check_entry(dsm, "shared memory")));
    pthread_mutex_lock(&dsm->calls);
    tutti_status status = allocate(dsm, bytes, layout, &wording, address);
    pthread_mutex_unlock(&dsm->calls);
    return in_call(data, status);
}

/* Takes an allocation off the list, so that no thread can open a view of it. */
static tutti_status withdraw(tutti_dsm *dsm, const void *address, allocation **withdrawn)
{
    pthread_mutex_lock(&dsm->lock);
    allocation **link = &dsm->allocations;
    while (*link && (*link)->region->start != address)
        link = &(*link)->next;
    allocation *a = *link;
    size_t views = a ? views_count_within(dsm, a) : 0;
    if (a && !views)
        *link = a->next;
    pthread_mutex_unlock(&dsm->lock);

    if (!a)
        return error_set(TUTTI_ERR_ARGUMENT, "no allocation of this shared memory starts at %p", address);
    if (views)
        return error_set(TUTTI_ERR_ARGUMENT, "the allocation still has %zu open view%s", views,
                         views == 1 ? "" : "s");
    *withdrawn = a;
    return TUTTI_OK;
}

/* No rank gives up the pages while another's queued work may use them, or while differences are on their way.
 */
static tutti_status quiesce(tutti_dsm *dsm, region *r)
{
    TRY(views_settle(dsm));
    registry_await_unpinned(r->start);
    TRY(link_await_fetches(dsm));
    TRY(tutti_barrier(dsm->comm, NULL));
    if (!r->guarded)
        return TUTTI_OK;
    TRY(cache_retire(dsm, r));
    return tutti_barrier(dsm->comm, NULL);
}

static tutti_status free_address(tutti_dsm *dsm, const void *address, const char *wording)
{
    allocation *a = NULL;
    tutti_status status = agree_on_call(dsm->comm, address ? withdraw(dsm, address, &a) : TUTTI_OK, wording);

    if (!a)
        return status;
    if (!status)
        status = quiesce(dsm, a->region);
    if (status)
        add_allocation(dsm, a);
    else
        free_allocation(dsm, a, true);
    return status;
}

tutti_status tutti_dsm_free(tutti_dsm *dsm, void *address)
{
    char wording[CALL_TEXT_BYTES];

    snprintf(wording, sizeof wording, "tutti_dsm_free of %p", address);
    TRY(in_call(wording, check_entry(dsm, "shared memory")));
    pthread_mutex_lock(&dsm->calls);
    tutti_status status = free_address(dsm, address, wording);
    pthread_mutex_unlock(&dsm->calls);
    return in_call(wording, status);
}

static tutti_status guarded_barrier(tutti_dsm *dsm)
{
    double start = span_start(dsm);

    /* The program, or a library that it has loaded, may have taken the signal since. */
    TRY(faults_catch(dsm->node));
    if (dsm->node->host_count > 1) {
        TRY(barrier_across_hosts(dsm));
    } else {
        TRY(dsm_release(dsm));
        TRY(tutti_barrier(dsm->comm, NULL));
        TRY(acquire(dsm));
    }
    span_end(dsm, "barrier", start);
    return TUTTI_OK;
}

static inline tutti_status barrier(tutti_dsm *dsm)
{
    tutti_status status;

    TRY(check_entry(dsm, "shared memory"));
    TRY(views_settle(dsm));
    if (LIKELY(!dsm_is_guarded(dsm))) {
        /* Its signals release and acquire, which is all that ranks on the same pages need. */
        status = tutti_barrier(dsm->comm, NULL);
    } else {
        pthread_mutex_lock(&dsm->calls);
        status = guarded_barrier(dsm);
        pthread_mutex_unlock(&dsm->calls);
    }
    dsm_note_sync(dsm);
    return status;
}

tutti_status tutti_dsm_barrier(tutti_dsm *dsm)
{
    return in_call("tutti_dsm_barrier", barrier(dsm));
}
