#include "dsm/cache.h"

#include <string.h>

#include "dsm/diff.h"
#include "dsm/link.h"
#include "dsm/release.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

enum { FAULT_AROUND_PAGES = 16 };

/* Room that held pages must leave, and how many pages one eviction may pass over or take beyond its need. */
enum { LEAST_FREE = 16, MOST_SKIPS = 256, MOST_SPARE = 128, MOST_HOLES = 64 };

#define REQUEST_PAGES (MESSAGE_MOST_BYTES >> page_shift)
#define AHEAD_PAGES (8 * REQUEST_PAGES)

typedef struct {
    size_t count;
    struct {
        region *region;
        page_run run;
        bool twins;
    } holes[MOST_HOLES];
} eviction;

/* Only after no process can reach the pages. */
static void punch_holes(tutti_dsm *dsm, eviction *e)
{
    bool unreachable = wardens_obey(dsm);

    for (size_t i = 0; i < e->count && unreachable; i++) {
        const region *r = e->holes[i].region;
        size_t offset = e->holes[i].run.first << page_shift, bytes = run_bytes(e->holes[i].run);
        extent_punch(&r->extent, offset, bytes);
        if (e->holes[i].twins)
            extent_punch(&r->extent, (size_t)(r->twins - r->alias) + offset, bytes);
    }
    e->count = 0;
}

static size_t room_taken(const page_entry *entry)
{
    return page_flags(entry) & PAGE_TWINNED ? 2 : 1;
}

static void evict(tutti_dsm *dsm, const page_place *place, eviction *e)
{
    if (!e->count || e->holes[e->count - 1].region != place->region ||
        e->holes[e->count - 1].run.end != place->page) {
        if (e->count == MOST_HOLES)
            punch_holes(dsm, e);
        e->holes[e->count].region = place->region;
        e->holes[e->count].run.first = place->page;
        e->holes[e->count++].twins = false;
    }
    e->holes[e->count - 1].run.end = place->page + 1;
    e->holes[e->count - 1].twins |= page_flags(place->entry) & PAGE_TWINNED;
    shared_of(dsm)->resident -= room_taken(place->entry);
    page_mark(place->entry, 0, PAGE_VALID | PAGE_TWINNED | PAGE_BACKED);
    place->entry->reach = 0;
    revoke_all(dsm, place->region, place->page);
    counter_add(&dsm->counters.evictions, 1);
}

static size_t capacity_of(const node_shared *shared)
{
    return size_max(shared->capacity, 2 * shared->held + LEAST_FREE);
}

/* Returns true if it stopped at a page that must be written back first. */
static bool evict_for(tutti_dsm *dsm, size_t pages)
{
    node_shared *shared = shared_of(dsm);
    const page_list *cached = &shared->lists[LIST_CACHED];
    size_t wanted = pages + size_min(shared->capacity / 16, MOST_SPARE),
           skips = size_min(cached->length, MOST_SKIPS);
    page_place place = {0};
    eviction e = {0};
    bool dirty = false;

    if (shared->resident + pages <= capacity_of(shared))
        return false;
    while (cached->first && skips && shared->resident + wanted > capacity_of(shared)) {
        page_find(dsm->node, cached->first, &place);
        uint32_t flags = page_flags(place.entry);
        bool stays = place.entry->holds || (flags & PAGE_FETCHING);
        if (!stays && (flags & (PAGE_DIRTY | PAGE_FLUSHING))) {
            dirty = shared->resident + pages > capacity_of(shared);
            break;
        }
        list_take(dsm->node, LIST_CACHED, &place);
        skips -= stays;
        if (stays)
            list_add(place.region, LIST_CACHED, place.page);
        else
            evict(dsm, &place, &e);
    }
    punch_holes(dsm, &e);
    return dirty;
}

tutti_status cache_make_room(tutti_dsm *dsm, size_t pages)
{
    for (;;) {
        TRY(pages_lock(dsm));
        bool dirty = evict_for(dsm, pages);
        pages_unlock(dsm);
        if (!dirty)
            return TUTTI_OK;
        TRY(release(dsm));
    }
}

static bool can_fetch(const region *r, size_t page)
{
    return !(page_flags(&r->entries[page]) & (PAGE_VALID | PAGE_FETCHING | PAGE_FLUSHING));
}

/* Asks for as many pages from the start of `run` as no other thread has meanwhile. */
static tutti_status fetch(tutti_dsm *dsm, region *r, page_run run, size_t *asked)
{
    size_t lacking = 0, end = run.first;

    for (size_t page = run.first; page < run.end; page++)
        lacking += !(page_flags(&r->entries[page]) & PAGE_CACHED);
    TRY(team_status(dsm->team));
    if (lacking)
        TRY(cache_make_room(dsm, lacking));
    TRY(pages_lock(dsm));
    for (; end < run.end && can_fetch(r, end); end++) {
        shared_of(dsm)->resident += !(page_flags(&r->entries[end]) & PAGE_CACHED);
        list_add(r, LIST_CACHED, end);
        page_mark(&r->entries[end], PAGE_FETCHING, 0);
    }
    pages_unlock(dsm);
    *asked = end - run.first;
    message request = {.kind = MESSAGE_FETCH,
                       .address = (uintptr_t)page_address(r, run.first),
                       .bytes = *asked << page_shift};
    return *asked ? link_ask(dsm, home_of(r, run.first), request, NULL, NULL) : TUTTI_OK;
}

tutti_status cache_request(tutti_dsm *dsm, region *r, page_run run)
{
    while (run.first < run.end) {
        size_t limit = size_min(block_end(r, run.first), run.end);
        for (bool away = page_is_away(r, run.first); away && run.first < limit;) {
            size_t end = run.first, asked = 0;
            while (end < limit && end - run.first < REQUEST_PAGES && can_fetch(r, end))
                end++;
            if (end > run.first)
                TRY(fetch(dsm, r, (page_run){run.first, end}, &asked));
            run.first += size_max(asked, 1);
        }
        run.first = limit;
    }
    return TUTTI_OK;
}

static size_t first_lacking(const region *r, page_run run)
{
    while (run.first < run.end) {
        size_t limit = size_min(block_end(r, run.first), run.end);
        for (bool away = page_is_away(r, run.first); away && run.first < limit; run.first++) {
            if (!(page_flags(&r->entries[run.first]) & PAGE_VALID))
                return run.first;
        }
        run.first = limit;
    }
    return run.end;
}

tutti_status cache_await(tutti_dsm *dsm, region *r, page_run run)
{
    size_t page = first_lacking(r, run), requested = page;

    if (page == run.end)
        return TUTTI_OK;
    waiting w = wait_start(dsm, "a fetch of shared memory", true);
    double start = span_start(dsm);
    tutti_status status = TUTTI_OK;
    counter_add(&dsm->counters.misses, 1);
    while (!status && page < run.end) {
        size_t horizon = size_min(page + AHEAD_PAGES, run.end);
        if (can_fetch(r, page) || requested < page)
            requested = page;
        if (requested == page ||
            (requested < horizon && (horizon == run.end || requested + REQUEST_PAGES <= horizon))) {
            /* This may sleep, to make room. */
            wait_end(&w);
            status = cache_request(dsm, r, (page_run){requested, horizon});
            requested = horizon;
        } else {
            status = wait_pause(&w, home_of(r, page));
        }
        size_t next = first_lacking(r, (page_run){page, run.end});
        if (next != page)
            w.stall.since = 0;
        page = next;
    }
    wait_end(&w);
    span_end(dsm, "miss", start);
    return status;
}

/* Writing to the file needs no entry in a page table, and the kernel need not clear a new page first. Pages
 * that are there already are quicker to map, many at a time, than to find one by one. */
static tutti_status store_pages(const region *r, page_run run, const char *pages)
{
    char *target = r->alias + (run.first << page_shift);
    size_t page = run.first;

    while (page < run.end && (page_flags(&r->entries[page]) & PAGE_BACKED))
        page++;
    if (page < run.end)
        return arena_write(r->extent.arena, r->extent.offset + (run.first << page_shift), pages,
                           run_bytes(run));
    if (run.end - run.first > FAULT_AROUND_PAGES)
        populate(target, run_bytes(run));
    memcpy(target, pages, run_bytes(run));
    return TUTTI_OK;
}

static tutti_status store_reply(const region *r, page_run run, uint64_t version, const char *pages)
{
    size_t plain = run.first;

    for (size_t page = run.first; page < run.end; page++) {
        const page_entry *entry = &r->entries[page];
        bool overtaken = entry->version > version;
        if (!overtaken && !(page_flags(entry) & PAGE_DIRTY))
            continue;
        TRY(store_pages(r, (page_run){plain, page}, pages + ((plain - run.first) << page_shift)));
        plain = page + 1;
        if (!overtaken)
            diff_merge(r->alias + (page << page_shift), r->twins + (page << page_shift),
                       pages + ((page - run.first) << page_shift), PAGE_BYTES);
    }
    return store_pages(r, (page_run){plain, run.end}, pages + ((plain - run.first) << page_shift));
}

void cache_receive(tutti_dsm *dsm, const message *reply, const char *pages)
{
    const node *n = dsm->node;
    region *r = region_find(n, (void *)reply->address);
    page_run run = pages_of(r, (void *)reply->address, reply->bytes);
    int host = n->places[reply->sender].host;

    counter_add(&dsm->counters.bytes_fetched, reply->bytes);
    if (pages_lock(dsm))
        return;
    tutti_status status = store_reply(r, run, reply->version, pages);
    /* The new version will hide the notices before it, which a device's copy may have yet to meet. */
    bool hides = host != n->host && reply->version > n->shared->applied[host];
    for (size_t page = run.first; page < run.end && !status; page++) {
        page_entry *entry = &r->entries[page];
        bool valid = entry->version <= reply->version;
        if (valid)
            entry->version = reply->version;
        if (hides)
            page_stamp(r, page);
        page_mark(entry, valid ? PAGE_VALID | PAGE_BACKED : 0, PAGE_FETCHING);
    }
    pages_unlock(dsm);
    if (status)
        team_fail_own(dsm->team, status);
}

void cache_invalidate(tutti_dsm *dsm, region *r, size_t page, uint64_t version)
{
    page_entry *entry = &r->entries[page];
    uint32_t flags = page_flags(entry);

    if (!flags || entry->version >= version)
        return;
    entry->version = version;
    page_stamp(r, page);
    if (!(flags & PAGE_VALID))
        return;
    page_mark(entry, 0, PAGE_VALID);
    counter_add(&dsm->counters.invalidations, 1);
    if (entry->holds)
        list_add(r, LIST_STALE, page);
    revoke_all(dsm, r, page);
}

void cache_invalidate_host(tutti_dsm *dsm, int host, uint64_t version)
{
    const node *n = dsm->node;
    page_place place = {0};

    n->shared->doubt = ++n->shared->clock;
    for (char *at = n->shared->lists[LIST_CACHED].first; at; at = place.entry->next[LIST_CACHED]) {
        page_find(n, at, &place);
        if (n->places[home_of(place.region, place.page)].host == host)
            cache_invalidate(dsm, place.region, place.page, version);
    }
}

void cache_make_dirty(region *r, size_t page)
{
    page_entry *entry = &r->entries[page];

    if (page_flags(entry) & PAGE_DIRTY)
        return;
    r->node->shared->resident += !(page_flags(entry) & PAGE_TWINNED);
    memcpy(r->twins + (page << page_shift), r->alias + (page << page_shift), PAGE_BYTES);
    page_mark(entry, PAGE_TWINNED, 0);
    list_add(r, LIST_DIRTY, page);
}

/* Gives a run of held pages that starts with the first that is still stale. */
static page_run first_stale(tutti_dsm *dsm, region **r)
{
    const page_list *stale = &shared_of(dsm)->lists[LIST_STALE];
    page_place place = {0};

    while (stale->first) {
        page_find(dsm->node, stale->first, &place);
        if (place.entry->holds && !(page_flags(place.entry) & PAGE_VALID))
            break;
        list_take(dsm->node, LIST_STALE, &place);
    }
    if (!stale->first)
        return (page_run){0};
    page_run run = {place.page, place.page + 1};
    *r = place.region;
    while (run.end < (*r)->pages && (*r)->entries[run.end].holds && run.end - run.first < 8 * AHEAD_PAGES)
        run.end++;
    return run;
}

/* A page stays on the list until it is fresh, so another thread's acquire waits for it too. */
tutti_status cache_refresh(tutti_dsm *dsm)
{
    node_shared *shared = shared_of(dsm);
    tutti_status status = TUTTI_OK;

    while (!status && shared->lists[LIST_STALE].length) {
        region *r = NULL;
        TRY(pages_lock(dsm));
        page_run run = first_stale(dsm, &r);
        registry_entry *pin = r ? registry_pin(r->start) : NULL;
        pages_unlock(dsm);
        if (r)
            status = cache_await(dsm, r, run);
        registry_unpin(pin);
    }
    return status;
}

tutti_status cache_retire(tutti_dsm *dsm, region *r)
{
    node_shared *shared = shared_of(dsm);

    TRY(host_lock(dsm, &shared->flushing));
    tutti_status status = pages_lock(dsm);
    for (list_name name = 0; !status && !r->shared->retired && name < LIST_COUNT; name++) {
        page_place place = {0};
        for (size_t left = shared->lists[name].length; left; left--) {
            list_take(dsm->node, name, &place);
            if (place.region != r)
                list_add(place.region, name, place.page);
            else if (name == LIST_CACHED)
                shared->resident -= room_taken(place.entry);
        }
    }
    if (!status) {
        r->shared->retired = true;
        pages_unlock(dsm);
    }
    host_unlock(&shared->flushing);
    return status;
}
