#include "dsm/release.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "dsm/diff.h"
#include "dsm/link.h"
#include "dsm/notice.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

#define ROUND_BYTES (4 * MIB)

typedef struct {
    page_place place;
    int home;
    size_t record_bytes;
} outgoing;

typedef struct {
    size_t count;
    outgoing pages[ROUND_BYTES / SHEET_BYTES];
    char records[DIFF_MOST_BYTES(ROUND_BYTES)];
} batch;

static int by_home_and_address(const void *first, const void *second)
{
    const outgoing *a = first, *b = second;
    uintptr_t x = (uintptr_t)a->place.entry, y = (uintptr_t)b->place.entry;

    return a->home != b->home ? a->home - b->home : (x > y) - (x < y);
}

/* Takes up to *left pages off the dirty list. Stops at one that is being fetched, and gives it. */
static page_place take_dirty(tutti_dsm *dsm, batch *b, size_t *left)
{
    const page_list *dirty = &shared_of(dsm)->lists[LIST_DIRTY];
    page_place place = {0};

    for (b->count = 0; *left && b->count < ROUND_BYTES >> page_shift; --*left) {
        page_find(dsm->node, dirty->first, &place);
        if (page_flags(place.entry) & PAGE_FETCHING)
            return place;
        list_take(dsm->node, LIST_DIRTY, &place);
        int home = home_of(place.region, place.page);
        if (!home_is_away(place.region, home)) {
            note_writes(dsm, place.region, (page_run){place.page, place.page + 1}, NO_WRITER);
            continue;
        }
        if (place.entry->stores)
            list_add(place.region, LIST_DIRTY, place.page);
        page_mark(place.entry, PAGE_FLUSHING, 0);
        b->pages[b->count++] = (outgoing){.place = place, .home = home};
    }
    return (page_place){0};
}

static void encode(tutti_dsm *dsm, batch *b)
{
    char *records = b->records;

    qsort(b->pages, b->count, sizeof *b->pages, by_home_and_address);
    for (const outgoing *o = b->pages; o < b->pages + b->count; o++)
        revoke_writes(dsm, o->place.region, o->place.page);
    wardens_obey(dsm);
    for (outgoing *o = b->pages; o < b->pages + b->count; o++) {
        const region *r = o->place.region;
        size_t offset = o->place.page << page_shift;
        o->record_bytes =
            diff_encode(r->start + offset, r->alias + offset, r->twins + offset, PAGE_BYTES, records);
        records += o->record_bytes;
    }
}

static tutti_status deliver(tutti_dsm *dsm, const batch *b)
{
    const char *records = b->records;
    tutti_status status = TUTTI_OK;
    ticket t = {0};

    ticket_open(dsm, &t);
    for (const outgoing *o = b->pages, *end = o + b->count; o < end && !status;) {
        message request = {.kind = MESSAGE_DIFF};
        int home = o->home;
        for (; o < end && o->home == home && request.data_bytes + o->record_bytes <= MESSAGE_MOST_BYTES; o++)
            request.data_bytes += o->record_bytes;
        if (request.data_bytes)
            status = link_ask(dsm, home, request, records, &t);
        counter_add(&dsm->counters.bytes_written, request.data_bytes);
        records += request.data_bytes;
    }
    if (!status)
        status = ticket_await(dsm, &t, 0);
    ticket_close(dsm, &t);
    return status;
}

static tutti_status await_fetch(tutti_dsm *dsm, page_place place)
{
    waiting w = wait_start(dsm, "a fetch of shared memory", true);
    tutti_status status = TUTTI_OK;

    while (!status && (page_flags(place.entry) & PAGE_FETCHING))
        status = wait_pause(&w, home_of(place.region, place.page));
    wait_end(&w);
    return status;
}

/* After a failure the pages stay marked, so they are neither dropped nor fetched over. */
static tutti_status flush_round(tutti_dsm *dsm, batch *b, size_t *left)
{
    TRY(pages_lock(dsm));
    page_place fetching = take_dirty(dsm, b, left);
    encode(dsm, b);
    pages_unlock(dsm);
    if (b->count) {
        TRY(deliver(dsm, b));
        TRY(pages_lock(dsm));
        for (size_t i = 0; i < b->count; i++)
            page_mark(b->pages[i].place.entry, 0, PAGE_FLUSHING);
        pages_unlock(dsm);
        wake_waiters(shared_of(dsm));
    }
    return fetching.entry ? await_fetch(dsm, fetching) : TUTTI_OK;
}

static tutti_status flush(tutti_dsm *dsm, size_t left)
{
    node *n = dsm->node;
    double start = span_start(dsm);

    if (!n->flush_room && !(n->flush_room = malloc(sizeof(batch))))
        return team_fail_own(dsm->team, error_no_memory("the differences of a shared memory"));
    while (left)
        TRY(flush_round(dsm, n->flush_room, &left));
    span_end(dsm, "write back", start);
    return TUTTI_OK;
}

/* With nothing dirty it still takes the lock: another thread may be delivering this one's writes. */
tutti_status release(tutti_dsm *dsm)
{
    node_shared *shared = shared_of(dsm);

    TRY(host_lock(dsm, &shared->flushing));
    size_t dirty = shared->lists[LIST_DIRTY].length;
    tutti_status status = team_status(dsm->team);
    if (!status && dirty) {
        interrupt_defer();
        status = flush(dsm, dirty);
        interrupt_allow();
    }
    host_unlock(&shared->flushing);
    return status;
}

tutti_status release_if_dirty(tutti_dsm *dsm, const region *r, page_run run)
{
    uint32_t flags = 0;

    /* A page passes from one flag to the other under the lock. */
    TRY(pages_lock(dsm));
    for (size_t page = run.first; page < run.end && shared_of(dsm)->resident; page++)
        flags |= page_flags(&r->entries[page]);
    pages_unlock(dsm);
    return flags & (PAGE_DIRTY | PAGE_FLUSHING) ? release(dsm) : TUTTI_OK;
}
