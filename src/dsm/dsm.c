/* The collective calls of a shared memory on one host, where every rank maps the same pages. */
#include "dsm/dsm.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sized.h"
#include "base/text.h"
#include "comm/call.h"
#include "comm/comm.h"
#include "device/device.h"
#include "dsm/agree.h"
#include "tutti/collectives.h"

static tutti_status in_call(const char *wording, tutti_status status)
{
    return status ? error_set(status, "%s: %s", wording, tutti_last_error()) : TUTTI_OK;
}

/* In a group our collectives would only be noted, and order nothing. */
static tutti_status check_entry(const void *object, const char *name)
{
    if (!object)
        return error_set(TUTTI_ERR_ARGUMENT, "the %s is null", name);
    if (call_group_open())
        return error_set(TUTTI_ERR_ARGUMENT, "it can't be called inside a group");
    return TUTTI_OK;
}

static tutti_status create(tutti_comm *comm, tutti_dsm **created)
{
    tutti_comm *own;
    extent roster;

    TRY(check_entry(comm, "communicator"));
    TRY(comm_duplicate(comm, "shared memory", &own));
    tutti_dsm *dsm = malloc(sizeof *dsm);
    tutti_status refusal = !created ? error_set(TUTTI_ERR_ARGUMENT, "the place for the shared memory is null")
                           : !dsm   ? error_no_memory("a shared memory")
                                    : TUTTI_OK;
    tutti_status status = agree_on_outcome(own, refusal, NULL);
    if (!status)
        status = extent_create(own, (size_t)tutti_comm_size(own) * sizeof(atomic_bool), &roster);
    if (status || refusal) {
        saved_error failure = {0};
        error_save(&failure, status);
        tutti_comm_destroy(own);
        free(dsm);
        return error_restore(&failure);
    }
    *dsm = (tutti_dsm){.comm = own, .device = tutti_comm_device(comm), .roster = roster};
    pthread_mutex_init(&dsm->calls, NULL);
    pthread_mutex_init(&dsm->lock, NULL);
    *created = dsm;
    return TUTTI_OK;
}

tutti_status tutti_dsm_create(tutti_comm *comm, tutti_dsm **dsm)
{
    return in_call("tutti_dsm_create", create(comm, dsm));
}

/* The arena outlives a shared memory, so its pages must be given back; but after a failure other survivors
 * may still be reading them. So that falls to whichever rank finds all others gone, as the last one must. */
static bool leave_last(tutti_dsm *dsm)
{
    atomic_bool *left = (atomic_bool *)dsm->roster.start;

    left[tutti_comm_rank(dsm->comm)] = true;
    for (int rank = 0; rank < tutti_comm_size(dsm->comm); rank++) {
        if (!left[rank] && !team_gone(dsm->comm->team, rank))
            return false;
    }
    return true;
}

static void release(tutti_dsm *dsm, extent *e, bool discard)
{
    if (discard)
        arena_discard(comm_arena(dsm->comm), e->offset, e->bytes);
    extent_unmap(e);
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
    if (!in_group)
        error_save(&failure, agree_on_call(dsm->comm, TUTTI_OK, "tutti_dsm_destroy"));

    for (extent *e = dsm->allocations; e; e = e->next)
        extent_unregister(e);
    bool last = leave_last(dsm);
    for (extent *e = dsm->allocations, *next; e; e = next) {
        next = e->next;
        release(dsm, e, last);
        free(e);
    }
    release(dsm, &dsm->roster, last);
    error_save(&failure, tutti_comm_destroy(dsm->comm));
    pthread_mutex_destroy(&dsm->lock);
    pthread_mutex_destroy(&dsm->calls);
    free(dsm);
    return in_call("tutti_dsm_destroy", error_restore(&failure));
}

/* Checks a layout, and adds to `wording` whatever differs from the default. */
static tutti_status read_layout(const tutti_dsm *dsm, const tutti_dsm_layout *given, text *wording)
{
    static const char *const spreads[] = {"TUTTI_BLOCKED", "TUTTI_BLOCK_CYCLIC", "TUTTI_ONE_HOME"};
    const tutti_device *device = dsm->device;
    int size = tutti_comm_size(dsm->comm);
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
    if (layout.on_device && device != device_cpu())
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "on_device is set, but %s can't be a home; use host memory and a view",
                         device->info.name);
    if (layout.spread)
        text_add(wording, ", %s", spreads[layout.spread]);
    if (layout.block_bytes)
        text_add(wording, ", block_bytes %zu", layout.block_bytes);
    if (layout.home_rank)
        text_add(wording, ", home_rank %d", layout.home_rank);
    if (layout.on_device)
        text_add(wording, ", on_device");
    return TUTTI_OK;
}

static void add_allocation(tutti_dsm *dsm, extent *allocation)
{
    pthread_mutex_lock(&dsm->lock);
    allocation->next = dsm->allocations;
    dsm->allocations = allocation;
    pthread_mutex_unlock(&dsm->lock);
}

static tutti_status allocate(tutti_dsm *dsm, size_t bytes, const tutti_dsm_layout *layout, text *wording,
                             void **address)
{
    extent *allocation = calloc(1, sizeof *allocation);
    tutti_status refusal = !address      ? error_set(TUTTI_ERR_ARGUMENT, "the place for the address is null")
                           : !allocation ? error_no_memory("an allocation")
                                         : read_layout(dsm, layout, wording);
    tutti_status status = agree_on_call(dsm->comm, refusal, wording->data);

    if (!status && bytes)
        status = extent_create(dsm->comm, bytes, allocation);
    if (status || refusal) {
        free(allocation);
        return status;
    }
    *address = allocation->start;
    if (bytes)
        add_allocation(dsm, allocation);
    else
        free(allocation);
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
static tutti_status withdraw(tutti_dsm *dsm, const void *address, extent **withdrawn)
{
    pthread_mutex_lock(&dsm->lock);
    extent **link = &dsm->allocations;
    while (*link && (*link)->start != address)
        link = &(*link)->next;
    extent *allocation = *link;
    size_t views = allocation ? views_count_within(dsm, allocation) : 0;
    if (allocation && !views)
        *link = allocation->next;
    pthread_mutex_unlock(&dsm->lock);

    if (!allocation)
        return error_set(TUTTI_ERR_ARGUMENT, "no allocation of this shared memory starts at %p", address);
    if (views)
        return error_set(TUTTI_ERR_ARGUMENT, "the allocation still has %zu open view%s", views,
                         views == 1 ? "" : "s");
    *withdrawn = allocation;
    return TUTTI_OK;
}

static tutti_status free_allocation(tutti_dsm *dsm, const void *address, const char *wording)
{
    extent *allocation = NULL;
    tutti_status status =
        agree_on_call(dsm->comm, address ? withdraw(dsm, address, &allocation) : TUTTI_OK, wording);

    if (!allocation)
        return status;

    /* No rank discards the pages while another's queued work may use them. */
    if (!status)
        status = views_settle(dsm);
    if (!status) {
        extent_unregister(allocation);
        status = tutti_barrier(dsm->comm, NULL);
    }
    if (status) {
        add_allocation(dsm, allocation);
        return status;
    }

    /* Every rank discards, so that the memory is back whichever returns first. */
    release(dsm, allocation, true);
    free(allocation);
    return TUTTI_OK;
}

tutti_status tutti_dsm_free(tutti_dsm *dsm, void *address)
{
    char wording[CALL_TEXT_BYTES];

    snprintf(wording, sizeof wording, "tutti_dsm_free of %p", address);
    TRY(in_call(wording, check_entry(dsm, "shared memory")));
    pthread_mutex_lock(&dsm->calls);
    tutti_status status = free_allocation(dsm, address, wording);
    pthread_mutex_unlock(&dsm->calls);
    return in_call(wording, status);
}

static tutti_status barrier(tutti_dsm *dsm)
{
    TRY(check_entry(dsm, "shared memory"));
    pthread_mutex_lock(&dsm->calls);
    tutti_status status = views_settle(dsm);

    /* Its signals release and acquire, which is all that ranks on the same pages need. */
    if (!status)
        status = tutti_barrier(dsm->comm, NULL);
    pthread_mutex_unlock(&dsm->calls);
    return status;
}

tutti_status tutti_dsm_barrier(tutti_dsm *dsm)
{
    return in_call("tutti_dsm_barrier", barrier(dsm));
}
