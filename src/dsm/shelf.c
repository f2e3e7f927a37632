#include "dsm/shelf.h"

#include <stdlib.h>

#include "device/backend.h"

enum { MOST_MIRRORS = 256, MEMORY_FRACTION = 8 };

/* Queued work that uses a mirror. */
typedef struct mirror_use {
    fence *done;
    struct mirror_use *next;
} mirror_use;

static void drop_use(mirror_use **link)
{
    mirror_use *use = *link;

    *link = use->next;
    fence_release(use->done);
    free(use);
}

/* Whether all its queued work has run or is before `stream`'s. Needs the lock, or the mirror to be taken. */
static bool is_free_for(mirror *m, const tutti_stream *stream)
{
    for (mirror_use **link = &m->uses; *link;) {
        if (fence_precedes((*link)->done, stream))
            link = &(*link)->next;
        else if (fence_passed((*link)->done))
            drop_use(link);
        else
            return false;
    }
    return true;
}

/* One handle can name several queues, as CUDA's per-thread stream does, so even those fences are waited for.
 */
static tutti_status follow_uses(const mirror *m, tutti_stream *stream)
{
    for (const mirror_use *use = m->uses; use; use = use->next)
        TRY(fence_wait(use->done, stream));
    return TUTTI_OK;
}

static void destroy_all(mirror *m, tutti_stream *stream)
{
    for (mirror *next; m; m = next) {
        tutti_stream *order = m->uses ? stream : NULL;
        next = m->next;
        if (follow_uses(m, order))
            follow_uses(m, order = NULL);
        while (m->uses)
            drop_use(&m->uses);
        mirror_destroy(m, order);
    }
}

static void move_to(mirror **list, mirror **link)
{
    mirror *m = *link;

    *link = m->next;
    m->next = *list;
    *list = m;
}

static bool is_open(const mirror *m)
{
    return m->taken || m->readers;
}

/* Keeps the latest mirrors that fit beside `incoming` bytes. Twins count against the host's cache too. */
static void trim(tutti_dsm *dsm, tutti_device *device, size_t incoming, tutti_stream *stream)
{
    size_t room =
        dsm->device_cache_bytes ? dsm->device_cache_bytes : device->info.memory_bytes / MEMORY_FRACTION;
    size_t twin_room = shared_of(dsm)->capacity << page_shift, places = MOST_MIRRORS;
    mirror *evicted = NULL;

    room -= size_min(room, incoming);
    pthread_mutex_lock(&dsm->lock);
    for (mirror **link = &dsm->mirrors, *m; (m = *link);) {
        size_t bytes = run_bytes(m->watch.run), twin_bytes = m->twin ? bytes : 0;
        bool ours = m->device == device && !is_open(m);
        if (ours && places && bytes <= room && twin_bytes <= twin_room &&
            watch_is_possible(m->watch.region)) {
            room -= bytes;
            twin_room -= twin_bytes;
            places--;
        } else if (ours && is_free_for(m, stream)) {
            move_to(&evicted, link);
            continue;
        }
        link = &m->next;
    }
    pthread_mutex_unlock(&dsm->lock);
    destroy_all(evicted, stream);
}

void shelf_trim(tutti_dsm *dsm, tutti_device *device)
{
    trim(dsm, device, 0, NULL);
    pool_trim(device);
}

static void clear(tutti_dsm *dsm, const allocation *a, const tutti_device *device)
{
    mirror *evicted = NULL;

    pthread_mutex_lock(&dsm->lock);
    for (mirror **link = &dsm->mirrors, *m; (m = *link);) {
        if ((m->allocation == a || m->device == device) && !is_open(m))
            move_to(&evicted, link);
        else
            link = &m->next;
    }
    pthread_mutex_unlock(&dsm->lock);
    destroy_all(evicted, NULL);
}

void shelf_clear(tutti_dsm *dsm, const allocation *a)
{
    clear(dsm, a, NULL);
}

static bool suits(mirror *m, const mirror_need *need, bool may_share)
{
    if (m->allocation != need->allocation || m->device != need->device || m->taken ||
        need->run.first < m->watch.run.first || need->run.end > m->watch.run.end)
        return false;
    if (need->access == TUTTI_READ ? m->readers && !may_share
                                   : m->readers || !m->twin != (need->access == TUTTI_WRITE))
        return false;
    return is_free_for(m, need->stream);
}

static mirror *take_kept(tutti_dsm *dsm, const mirror_need *need, bool may_share, bool *shared)
{
    pthread_mutex_lock(&dsm->lock);
    mirror **link = &dsm->mirrors;
    while (*link && !suits(*link, need, may_share))
        link = &(*link)->next;
    mirror *m = *link;
    *shared = m && m->readers;
    if (m) {
        m->taken = true;
        move_to(&dsm->mirrors, link);
    }
    if (m && follow_uses(m, need->stream)) {
        m->taken = *shared = false;
        m = NULL;
    }
    pthread_mutex_unlock(&dsm->lock);
    return m;
}

tutti_status shelf_take(tutti_dsm *dsm, const mirror_need *need, bool may_share, mirror **taken, bool *shared)
{
    bool twinned = need->access == TUTTI_READ_WRITE;
    mirror *m = take_kept(dsm, need, may_share, shared);

    if (!m) {
        trim(dsm, need->device, run_bytes(need->run), need->stream);
        tutti_status status =
            mirror_create(need->allocation, need->run, twinned, need->device, need->stream, &m);
        if (status == TUTTI_ERR_MEMORY && run_bytes(need->run) <= need->device->info.memory_bytes) {
            clear(dsm, NULL, need->device);
            status = mirror_create(need->allocation, need->run, twinned, need->device, need->stream, &m);
        }
        TRY(status);
        m->taken = true;
        pthread_mutex_lock(&dsm->lock);
        m->next = dsm->mirrors;
        dsm->mirrors = m;
        pthread_mutex_unlock(&dsm->lock);
    }
    *taken = m;
    return TUTTI_OK;
}

/* Gives the new use, or null if there is none or it has been waited for. */
static mirror_use *make_use(fence *done)
{
    mirror_use *use = done ? malloc(sizeof *use) : NULL;

    if (!use) {
        fence_wait(done, NULL);
        return NULL;
    }
    fence_retain(done);
    *use = (mirror_use){.done = done};
    return use;
}

/* Needs the lock. The use of a view that had the mirror to itself follows all earlier ones. */
static void add_use(mirror *m, mirror_use *use, bool follows_all)
{
    for (mirror_use **link = &m->uses; *link;) {
        if (follows_all || fence_passed((*link)->done))
            drop_use(link);
        else
            link = &(*link)->next;
    }
    if (use) {
        use->next = m->uses;
        m->uses = use;
    }
}

void shelf_share(tutti_dsm *dsm, mirror *m, fence *filled)
{
    mirror_use *use = make_use(filled);

    pthread_mutex_lock(&dsm->lock);
    if (use)
        add_use(m, use, false);
    m->taken = false;
    m->readers++;
    pthread_mutex_unlock(&dsm->lock);
}

void shelf_give(tutti_dsm *dsm, mirror *m, bool was_shared, fence *used, tutti_stream *stream)
{
    mirror_use *use = make_use(used);
    tutti_device *device = m->device;

    pthread_mutex_lock(&dsm->lock);
    add_use(m, use, use && !was_shared && !m->readers);
    if (was_shared)
        m->readers--;
    else
        m->taken = false;
    pthread_mutex_unlock(&dsm->lock);
    trim(dsm, device, 0, stream);
}
