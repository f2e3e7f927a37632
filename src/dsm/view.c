/* A rank's open views, and those that are closed but whose streams have yet to publish them. */
#include <stdlib.h>

#include "comm/comm.h"
#include "device/device.h"
#include "dsm/dsm.h"
#include "dsm/mirror.h"
#include "dsm/pool.h"

struct dsm_view {
    char *address;
    size_t bytes;
    tutti_access access;
    tutti_device *device;
    void *pointer; /* null while it is being opened or closed */
    mirror *copy;  /* null on the CPU */
    dsm_view *next;
};

struct closing {
    fence *published;
    tutti_device *device;
    closing *next;
};

static const char *const access_names[] = {
    [TUTTI_READ] = "READ", [TUTTI_WRITE] = "WRITE", [TUTTI_READ_WRITE] = "READ_WRITE"};

size_t views_count_within(const tutti_dsm *dsm, const extent *allocation)
{
    size_t count = 0;

    for (const dsm_view *v = dsm->views; v; v = v->next)
        count += ranges_overlap(v->address, v->bytes, allocation->start, allocation->bytes);
    return count;
}

static tutti_status admit(const tutti_dsm *dsm, const dsm_view *wanted)
{
    const extent *allocation = dsm->allocations;

    while (allocation && !ranges_overlap(allocation->start, allocation->bytes, wanted->address, 1))
        allocation = allocation->next;
    if (!allocation)
        return error_set(TUTTI_ERR_ARGUMENT, "the address is outside every allocation of this shared memory");
    size_t room = allocation->bytes - (size_t)(wanted->address - allocation->start);
    if (wanted->bytes > room)
        return error_set(TUTTI_ERR_ARGUMENT, "the range runs outside its allocation, which ends after %zu",
                         room);
    for (const dsm_view *v = dsm->views; v; v = v->next) {
        if (v->device == wanted->device && (v->access | wanted->access) != TUTTI_READ &&
            ranges_overlap(v->address, v->bytes, wanted->address, wanted->bytes))
            return error_set(TUTTI_ERR_ARGUMENT,
                             "a %s view may not overlap the open %s view of %zu bytes at %p on %s",
                             access_names[wanted->access], access_names[v->access], v->bytes,
                             (void *)v->address, v->device->info.name);
    }
    return TUTTI_OK;
}

/* Needs the lock. */
static void forget(tutti_dsm *dsm, dsm_view *v)
{
    dsm_view **link = &dsm->views;

    while (*link != v)
        link = &(*link)->next;
    *link = v->next;
    free(v);
}

static tutti_status open_view(tutti_dsm *dsm, const dsm_view *wanted, tutti_stream *stream, void **pointer)
{
    if (!dsm || !wanted->device || !pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "the %s is null",
                         !dsm      ? "shared memory"
                         : pointer ? "device"
                                   : "place for the view");
    if (wanted->access < TUTTI_READ || wanted->access > TUTTI_READ_WRITE)
        return error_set(TUTTI_ERR_ARGUMENT, "access is %d, which is no tutti_access", (int)wanted->access);
    TRY(stream_check_live(stream));
    if (!wanted->bytes) {
        *pointer = NULL;
        return TUTTI_OK;
    }
    dsm_view *v = malloc(sizeof *v);
    if (!v)
        return error_no_memory("a view");
    *v = *wanted;

    /* Listed before the slow part, so that other threads' views are judged against it. */
    pthread_mutex_lock(&dsm->lock);
    tutti_status status = admit(dsm, v);
    v->next = dsm->views;
    dsm->views = v;
    if (!status && v->device != device_cpu()) {
        pthread_mutex_unlock(&dsm->lock);
        status = mirror_open(v->address, v->bytes, v->access, v->device, stream, &v->copy);
        pthread_mutex_lock(&dsm->lock);
    }
    if (status)
        forget(dsm, v);
    else
        *pointer = v->pointer = v->copy ? mirror_data(v->copy) : v->address;
    pthread_mutex_unlock(&dsm->lock);
    return status;
}

tutti_status tutti_dsm_view_open(tutti_dsm *dsm, const void *address, size_t bytes, tutti_access access,
                                 tutti_device *device, tutti_stream *stream, void **view)
{
    dsm_view wanted = {.address = (char *)address, .bytes = bytes, .access = access, .device = device};
    tutti_status status = open_view(dsm, &wanted, stream, view);

    if (status)
        return error_set(status, "tutti_dsm_view_open of %zu bytes at %p: %s", bytes, address,
                         tutti_last_error());
    return TUTTI_OK;
}

/* Needs the lock. */
static closing *pop_closing(tutti_dsm *dsm)
{
    closing *oldest = dsm->oldest_closing;

    if (oldest && !(dsm->oldest_closing = oldest->next))
        dsm->latest_closing = NULL;
    return oldest;
}

static void free_closing(closing *entry)
{
    fence_release(entry->published);
    free(entry);
}

/* Needs the lock. Forgetting the finished ones bounds the list of a rank that meets no barrier. */
static void push_closing(tutti_dsm *dsm, closing *entry)
{
    while (dsm->oldest_closing && fence_passed(dsm->oldest_closing->published))
        free_closing(pop_closing(dsm));
    *(dsm->latest_closing ? &dsm->latest_closing->next : &dsm->oldest_closing) = entry;
    dsm->latest_closing = entry;
}

static tutti_status fail_all_ranks(tutti_dsm *dsm, tutti_status status)
{
    saved_error failure = {0};

    error_save(&failure, error_set(status, "a view was not published: %s", tutti_last_error()));
    team_fail(dsm->comm->team, error_set(TUTTI_ERR_ABORTED, "on rank %d, %s", dsm->comm->rank, failure.text));
    return error_restore(&failure);
}

/* Overlapping READ views on the CPU may have the same pointer; the latest is closed first. */
static dsm_view *claim(tutti_dsm *dsm, const void *pointer)
{
    pthread_mutex_lock(&dsm->lock);
    dsm_view *v = dsm->views;
    while (v && v->pointer != pointer)
        v = v->next;
    if (v)
        v->pointer = NULL;
    pthread_mutex_unlock(&dsm->lock);
    return v;
}

static tutti_status close_view(tutti_dsm *dsm, void *pointer, tutti_stream *stream)
{
    closing *entry = NULL;

    if (!dsm)
        return error_set(TUTTI_ERR_ARGUMENT, "the shared memory is null");
    if (!pointer)
        return TUTTI_OK;
    TRY(stream_check_live(stream));
    if (stream && !(entry = malloc(sizeof *entry)))
        return error_no_memory("a view");
    dsm_view *v = claim(dsm, pointer);
    if (!v) {
        free(entry);
        return error_set(TUTTI_ERR_ARGUMENT,
                         "it is no open view of this shared memory; is it already closed?");
    }
    tutti_status status = v->copy ? mirror_close(v->copy, stream) : TUTTI_OK;
    if (entry) {
        *entry = (closing){.device = v->device};
        tutti_status placed = fence_place(stream, &entry->published);
        status = status ? status : placed;
    }
    if (status && v->access != TUTTI_READ)
        status = fail_all_ranks(dsm, status);

    pthread_mutex_lock(&dsm->lock);
    if (entry)
        push_closing(dsm, entry);
    forget(dsm, v);
    pthread_mutex_unlock(&dsm->lock);
    return status;
}

tutti_status tutti_dsm_view_close(tutti_dsm *dsm, void *view, tutti_stream *stream)
{
    tutti_status status = close_view(dsm, view, stream);

    return status ? error_set(status, "tutti_dsm_view_close of %p: %s", view, tutti_last_error()) : TUTTI_OK;
}

tutti_status views_settle(tutti_dsm *dsm)
{
    tutti_status status = TUTTI_OK;

    /* Views that other threads close from now on are not waited for. */
    pthread_mutex_lock(&dsm->lock);
    closing *entry = dsm->oldest_closing;
    dsm->oldest_closing = dsm->latest_closing = NULL;
    pthread_mutex_unlock(&dsm->lock);

    for (closing *next; entry; entry = next) {
        tutti_status waited = fence_wait(entry->published, NULL);
        next = entry->next;
        if (waited)
            status = waited;
        if (!next || next->device != entry->device)
            pool_trim(entry->device);
        free_closing(entry);
    }
    return status ? fail_all_ranks(dsm, status) : TUTTI_OK;
}

void views_drop(tutti_dsm *dsm)
{
    while (dsm->views) {
        if (dsm->views->copy)
            mirror_drop(dsm->views->copy);
        forget(dsm, dsm->views);
    }
}
