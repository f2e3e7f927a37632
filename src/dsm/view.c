#include "dsm/view.h"

#include <stdlib.h>

#include "device/device.h"
#include "dsm/device_home.h"
#include "dsm/hold.h"
#include "dsm/pinned.h"
#include "dsm/release.h"
#include "dsm/shelf.h"

/* On the CPU it has at most a hold; elsewhere it has a mirror, or lies in the device's own home. */
typedef struct dsm_view {
    char *address;
    size_t bytes;
    tutti_access access;
    tutti_device *device;
    allocation *allocation;
    void *pointer; /* null while it is being opened or closed */
    hold *hold;
    mirror *mirror; /* once the view is closed, only to be compared */
    bool in_place;
    fence *fence;    /* after its opening; once it is closed, after that */
    uint64_t number; /* of its closing */
    struct dsm_view *next;
} dsm_view;

static const char *const access_names[] = {
    [TUTTI_READ] = "READ", [TUTTI_WRITE] = "WRITE", [TUTTI_READ_WRITE] = "READ_WRITE"};

size_t views_count_within(const tutti_dsm *dsm, const allocation *a)
{
    size_t count = 0;

    for (const dsm_view *v = dsm->views; v; v = v->next)
        count += v->allocation == a;
    return count;
}

static page_run pages_of_view(const dsm_view *v)
{
    return pages_of(v->allocation->region, v->address, v->bytes);
}

static tutti_status admit(const tutti_dsm *dsm, dsm_view *wanted)
{
    allocation *a = dsm->allocations;

    while (a && !ranges_overlap(a->region->start, a->region->bytes, wanted->address, 1))
        a = a->next;
    if (!a || wanted->bytes > a->region->bytes - (size_t)(wanted->address - a->region->start)) {
        region_describe_excess(a ? a->region : NULL, wanted->address);
        return TUTTI_ERR_ARGUMENT;
    }
    wanted->allocation = a;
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
static void unlist(tutti_dsm *dsm, const dsm_view *v)
{
    dsm_view **link = &dsm->views;

    while (*link != v)
        link = &(*link)->next;
    *link = v->next;
}

static void free_view(dsm_view *v)
{
    fence_release(v->fence);
    free(v);
}

/* Gives, with a reference, the fence of a closed view that has yet to write what `v` will see; or null. Two
 * views of the same memory on a device need nothing but the order of their streams. */
static fence *find_earlier_writer(tutti_dsm *dsm, const dsm_view *v, bool only_in_place)
{
    fence *found = NULL;

    pthread_mutex_lock(&dsm->lock);
    for (const dsm_view *c = dsm->closed_views; c && !found; c = c->next) {
        bool same_memory = (v->in_place && c->in_place) || (v->mirror && c->mirror == v->mirror);
        if (c->access != TUTTI_READ && !same_memory && (c->in_place || !only_in_place) &&
            ranges_overlap(c->address, c->bytes, v->address, v->bytes) && !fence_passed(c->fence))
            fence_retain(found = c->fence);
    }
    pthread_mutex_unlock(&dsm->lock);
    return found;
}

/* Moving pages between a device home and the host's cache takes calls that no stream can make. */
static tutti_status await_writers(tutti_dsm *dsm, const dsm_view *v, bool only_in_place)
{
    tutti_status status = TUTTI_OK;

    for (fence *f; !status && (f = find_earlier_writer(dsm, v, only_in_place)); fence_release(f))
        status = fence_wait(f, NULL);
    return status;
}

static tutti_status await_earlier_writers(tutti_dsm *dsm, const dsm_view *v)
{
    return v->allocation->home ? await_writers(dsm, v, false) : TUTTI_OK;
}

tutti_status views_await_in_place(tutti_dsm *dsm, const void *address, size_t bytes)
{
    return await_writers(dsm, &(dsm_view){.address = (char *)address, .bytes = bytes}, true);
}

tutti_status views_await_pages(tutti_dsm *dsm, const region *r, page_run run)
{
    return views_await_in_place(dsm, page_address(r, run.first), run_bytes(run));
}

/* Nor can a stream move what queued work writes through the addresses, and so into the cache. */
static tutti_status await_cached_writes(tutti_dsm *dsm, const dsm_view *v, tutti_stream *stream)
{
    const region *r = v->allocation->region;
    bool queued = stream && stream->follows_host;

    if (!v->allocation->home)
        return TUTTI_OK;
    if (!queued && r->write_holds)
        TRY(hold_find(dsm, r, pages_of_view(v), true, &queued));
    if (queued && stream)
        stream->follows_host = false;
    return queued ? stream_drain(v->device, stream) : TUTTI_OK;
}

/* Whether work that is queued before the view may yet write its pages. */
static bool may_be_written(tutti_dsm *dsm, const dsm_view *v, const tutti_stream *stream)
{
    const region *r = v->allocation->region;
    fence *writer = find_earlier_writer(dsm, v, false);
    bool found = writer || stream->follows_host || r->write_holds || registry_is_pinned(r->start);

    fence_release(writer);
    return found;
}

static tutti_status fill(tutti_dsm *dsm, dsm_view *v, const mirror_need *need, bool idle)
{
    bool shared, moved;

    for (bool may_share = true;; may_share = false) {
        TRY(shelf_take(dsm, need, may_share, &v->mirror, &shared));
        fill_kind kind = v->access == TUTTI_WRITE                        ? FILL_NOTHING
                         : !idle && may_be_written(dsm, v, need->stream) ? FILL_ALL
                         : shared                                        ? FILL_IF_FRESH
                                                                         : FILL_STALE;
        if (idle && !v->mirror->twin)
            pinned_add(dsm, v->allocation, need->run, v->device);
        moved = shared && kind == FILL_ALL;
        tutti_status status =
            moved ? TUTTI_OK : mirror_fill(dsm, v->mirror, need->run, kind, need->stream, idle, &moved);
        /* Other views are reading this mirror, so it can't be brought up to date. */
        if (!status && moved && shared) {
            shelf_give(dsm, v->mirror, false, NULL, NULL);
            continue;
        }
        if (moved || status) {
            tutti_status placed = fence_place(need->stream, &v->fence);
            status = status ? status : placed;
        }
        if (status) {
            watch_forget(dsm, &v->mirror->watch, need->run);
            shelf_give(dsm, v->mirror, false, v->fence, need->stream);
        } else if (v->access == TUTTI_READ) {
            shelf_share(dsm, v->mirror, v->fence);
        }
        return status;
    }
}

static tutti_status open_on_device(tutti_dsm *dsm, dsm_view *v, tutti_stream *stream, void **pointer)
{
    mirror_need need = {v->allocation, pages_of_view(v), v->access, v->device, stream};
    device_home *home = v->allocation->home;
    region *r = v->allocation->region;
    bool idle = true;

    v->in_place = home && device_reaches(v->device, home->device) &&
                  home_of(r, need.run.first) == dsm->rank &&
                  (dsm->size == 1 || need.run.end <= block_end(r, need.run.first));
    TRY(await_earlier_writers(dsm, v));
    TRY(await_cached_writes(dsm, v, stream));
    if (v->in_place) {
        TRY(release_if_dirty(dsm, r, need.run));
        if (v->access != TUTTI_READ)
            device_home_begin_writes(home, need.run);
        *pointer = device_home_address(home, v->address);
        return TUTTI_OK;
    }
    TRY(stream ? stream_poll(stream->device, stream, &idle) : stream_drain(v->device, NULL));
    if (stream && idle)
        stream->follows_host = false;
    TRY(fill(dsm, v, &need, idle));
    *pointer = mirror_data(v->mirror, v->address);
    return TUTTI_OK;
}

static tutti_status open_on_cpu(tutti_dsm *dsm, dsm_view *v, void **pointer)
{
    *pointer = v->address;
    TRY(await_earlier_writers(dsm, v));
    if (v->allocation->home)
        TRY(views_await_pages(dsm, v->allocation->region, pages_of_view(v)));
    return hold_take(dsm, v->allocation->region, pages_of_view(v),
                     v->access == TUTTI_READ ? HOLD_READ : HOLD_WRITE, &v->hold);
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
    if (!status) {
        double start = span_start(dsm);
        void *opened = NULL;
        v->next = dsm->views;
        dsm->views = v;
        pthread_mutex_unlock(&dsm->lock);
        status = v->device == device_cpu() ? open_on_cpu(dsm, v, &opened)
                                           : open_on_device(dsm, v, stream, &opened);
        span_end(dsm, "open a view", start);
        counters_trace(dsm);
        pthread_mutex_lock(&dsm->lock);
        if (status)
            unlist(dsm, v);
        else
            *pointer = v->pointer = opened;
    }
    pthread_mutex_unlock(&dsm->lock);
    if (status)
        free_view(v);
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

/* Needs the lock. Forgetting the finished ones bounds the list of a rank that meets no barrier. */
static void list_as_closed(tutti_dsm *dsm, dsm_view *v)
{
    dsm_view **link = &dsm->closed_views;

    while (*link && fence_passed((*link)->fence)) {
        dsm_view *done = *link;
        *link = done->next;
        free_view(done);
    }
    while (*link)
        link = &(*link)->next;
    v->next = NULL;
    v->number = ++dsm->closings;
    *link = v;
    dsm->closing = true;
}

static tutti_status fail_all_ranks(tutti_dsm *dsm, tutti_status status)
{
    saved_error failure = {0};

    error_save(&failure, error_set(status, "a view was not published: %s", tutti_last_error()));
    team_fail(dsm->comm->team, error_set(TUTTI_ERR_ABORTED, "on rank %d, %s", dsm->comm->rank, failure.text));
    return error_restore(&failure);
}

/* Overlapping READ views may have the same pointer; the latest is closed first. The caller may mean another,
 * so the longer holds stay. */
static dsm_view *claim(tutti_dsm *dsm, const void *pointer)
{
    pthread_mutex_lock(&dsm->lock);
    dsm_view *v = dsm->views;
    while (v && v->pointer != pointer)
        v = v->next;
    if (v)
        v->pointer = NULL;
    for (dsm_view *other = v; other; other = other->next) {
        if (other->pointer == pointer)
            holds_sort(&v->hold, &other->hold);
    }
    pthread_mutex_unlock(&dsm->lock);
    return v;
}

static tutti_status publish(tutti_dsm *dsm, const dsm_view *v, tutti_stream *stream)
{
    hold_end(v->hold, stream);
    if (v->in_place && v->access != TUTTI_READ)
        return device_home_end_writes(dsm, v->allocation->home, pages_of_view(v), stream);
    if (!v->mirror)
        return TUTTI_OK;
    tutti_status status = fence_wait(v->fence, stream);
    if (!status && v->access != TUTTI_READ)
        status = mirror_publish(dsm, v->mirror, v->address, v->bytes, stream);
    else if (!status && !stream)
        status = stream_drain(v->device, NULL);
    /* The stream may not have been made to follow the opening, which uses the mirror. */
    if (status)
        fence_wait(v->fence, NULL);
    return status;
}

static tutti_status close_view(tutti_dsm *dsm, void *pointer, tutti_stream *stream)
{
    if (!dsm)
        return refuse_null("shared memory");
    if (!pointer)
        return TUTTI_OK;
    TRY(stream_check_live(stream));
    dsm_view *v = claim(dsm, pointer);
    if (!v)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "it is no open view of this shared memory; is it already closed?");
    tutti_status status = publish(dsm, v, stream);
    fence_release(v->fence);
    tutti_status placed = fence_place(stream, &v->fence);
    status = status ? status : placed;
    if (status && v->access != TUTTI_READ)
        status = fail_all_ranks(dsm, status);
    if (status && v->mirror)
        watch_forget(dsm, &v->mirror->watch, pages_of_view(v));
    if (v->mirror)
        shelf_give(dsm, v->mirror, v->access == TUTTI_READ, v->fence, stream);
    counters_trace(dsm);

    pthread_mutex_lock(&dsm->lock);
    unlist(dsm, v);
    if (v->fence)
        list_as_closed(dsm, v);
    else
        free_view(v);
    pthread_mutex_unlock(&dsm->lock);
    return status;
}

tutti_status tutti_dsm_view_close(tutti_dsm *dsm, void *view, tutti_stream *stream)
{
    tutti_status status = close_view(dsm, view, stream);

    return status ? error_set(status, "tutti_dsm_view_close of %p: %s", view, tutti_last_error()) : TUTTI_OK;
}

/* A view stays on the list until it is published, since another thread's release must wait for it too. Views
 * that other threads close from now on are not waited for. */
tutti_status views_await_closed(tutti_dsm *dsm)
{
    tutti_status status = TUTTI_OK;

    pthread_mutex_lock(&dsm->lock);
    for (uint64_t last = dsm->closings; dsm->closed_views && dsm->closed_views->number <= last;) {
        dsm_view oldest = *dsm->closed_views;
        bool trims = !oldest.next || oldest.next->device != oldest.device;
        fence_retain(oldest.fence);
        pthread_mutex_unlock(&dsm->lock);
        tutti_status waited = fence_wait(oldest.fence, NULL);
        if (waited)
            status = fail_all_ranks(dsm, waited);
        fence_release(oldest.fence);
        if (trims)
            shelf_trim(dsm, oldest.device);
        pthread_mutex_lock(&dsm->lock);
        dsm_view *done = dsm->closed_views;
        if (done && done->number == oldest.number) {
            dsm->closed_views = done->next;
            free_view(done);
        }
    }
    dsm->closing = dsm->closed_views != NULL;
    pthread_mutex_unlock(&dsm->lock);
    return status;
}

void views_drop(tutti_dsm *dsm)
{
    for (dsm_view *v; (v = dsm->views); free_view(v)) {
        dsm->views = v->next;
        hold_end_in_step(v->hold);
        if (v->mirror)
            shelf_give(dsm, v->mirror, v->access == TUTTI_READ, v->fence, NULL);
    }
}
