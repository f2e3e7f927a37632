#include "dsm/hold.h"

#include <stdlib.h>

#include "dsm/cache.h"
#include "dsm/fault.h"
#include "dsm/order.h"
#include "dsm/view.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

/* Others need the lock too, so it is taken for this many pages at a time. */
enum { STEP_PAGES = 512 };

struct hold {
    range_hold handle;
    tutti_dsm *dsm;
    region *region;
    page_run run;
    size_t opened; /* the pages before this count among their entries' stores */
    hold_kind kind;
    guard_span pin;
    registry_entry *queued; /* keeps the region, where no view does */
    struct hold *next;      /* in the region's `address_holds` */
};

static bool is_listed(const hold *h)
{
    return h->kind >= HOLD_READ && h->region->layout.on_device;
}

static void count_holds(tutti_dsm *dsm, region *r, page_run run)
{
    for (size_t page = run.first; page < run.end; page++)
        shared_of(dsm)->held += r->entries[page].holds++ == 0 && page_is_away(r, page);
}

static tutti_status open_pages(hold *h, page_run run)
{
    region *r = h->region;

    for (; h->opened < run.end && (h->kind == HOLD_STORE || h->kind == HOLD_WRITE); h->opened++) {
        page_entry *entry = &r->entries[h->opened];
        entry->stores++;
        entry->write_holds += h->kind == HOLD_WRITE;
        if (page_flags(entry) & PAGE_CACHED)
            cache_make_dirty(r, h->opened);
    }
    return h->kind >= HOLD_READ ? grant_rights(h->dsm, r, run, h->kind == HOLD_WRITE) : TUTTI_OK;
}

static tutti_status bring_in(hold *h, page_run run)
{
    tutti_dsm *dsm = h->dsm;

    TRY(pages_lock(dsm));
    count_holds(dsm, h->region, run);
    h->run = run;
    h->opened = run.first;
    if (is_listed(h)) {
        h->next = h->region->address_holds;
        h->region->address_holds = h;
    }
    pages_unlock(dsm);
    TRY(cache_await(dsm, h->region, run));
    for (size_t first = run.first; first < run.end && h->kind != HOLD_LOAD; first += STEP_PAGES) {
        TRY(pages_lock(dsm));
        tutti_status status = open_pages(h, (page_run){first, size_min(first + STEP_PAGES, run.end)});
        pages_unlock(dsm);
        TRY(status);
    }
    return TUTTI_OK;
}

static void end_for_keeper(range_hold *handle, tutti_stream *stream)
{
    hold_end((hold *)handle, stream);
}

tutti_status hold_take(tutti_dsm *dsm, region *r, page_run run, hold_kind kind, hold **taken)
{
    *taken = NULL;
    if (!r->guarded || (kind < HOLD_READ && !has_pages_away(r, run)))
        return TUTTI_OK;
    hold *h = malloc(sizeof *h);
    if (!h)
        return error_no_memory("a view");
    *h = (hold){.handle.end = end_for_keeper,
                .dsm = dsm,
                .region = r,
                .kind = kind,
                .pin = {.start = page_address(r, run.first), .bytes = run_bytes(run)}};
    if (kind >= HOLD_READ)
        guard_pin(&dsm->node->guard, &h->pin);
    r->write_holds += kind == HOLD_WRITE;
    tutti_status status = bring_in(h, run);
    if (status)
        hold_end_in_step(h);
    else
        *taken = h;
    return status;
}

static void uncount_holds(const hold *h)
{
    region *r = h->region;

    for (hold **link = &r->address_holds; is_listed(h) && *link; link = &(*link)->next) {
        if (*link == h) {
            *link = h->next;
            break;
        }
    }
    for (size_t page = h->run.first; page < h->run.end; page++) {
        page_entry *entry = &r->entries[page];
        entry->stores -= page < h->opened;
        entry->write_holds -= page < h->opened && h->kind == HOLD_WRITE;
        if (--entry->holds || !page_is_away(r, page))
            continue;
        shared_of(h->dsm)->held--;
        if (!(page_flags(entry) & PAGE_VALID))
            revoke_all(h->dsm, r, page);
    }
}

void hold_end_in_step(hold *h)
{
    if (!h)
        return;
    if (h->kind >= HOLD_READ)
        guard_unpin(&h->dsm->node->guard, &h->pin);
    if (!pages_lock(h->dsm)) {
        uncount_holds(h);
        pages_unlock(h->dsm);
    }
    h->region->write_holds -= h->kind == HOLD_WRITE;
    registry_unpin(h->queued);
    free(h);
}

static void end_step(void *h, bool sound)
{
    (void)sound;
    hold_end_in_step(h);
}

/* What fails here fails the shared memory or the stream, whose next use reports it. */
void hold_end(hold *h, tutti_stream *stream)
{
    saved_error callers = {0};

    if (!h)
        return;
    error_save(&callers, TUTTI_ERR_SYSTEM);
    if (stream) {
        stream_call(stream, end_step, h);
    } else {
        tutti_dsm *dsm = h->dsm;
        registry_entry *queued = h->queued;
        h->queued = NULL;
        hold_end_in_step(h);
        cache_make_room(dsm, 0);
        registry_unpin(queued);
    }
    error_restore(&callers);
}

void holds_sort(hold **first, hold **second)
{
    hold *h = *first;

    if (h && h->run.end > (*second)->run.end) {
        *first = *second;
        *second = h;
    }
}

tutti_status hold_find(tutti_dsm *dsm, const region *r, page_run run, bool writes, bool *found)
{
    *found = false;
    TRY(pages_lock(dsm));
    for (size_t page = run.first; page < run.end && shared_of(dsm)->held && !*found; page++)
        *found = writes ? r->entries[page].write_holds : r->entries[page].holds;
    pages_unlock(dsm);
    return TUTTI_OK;
}

static bool is_held_here(const region *r, size_t page)
{
    const hold *h = r->address_holds;

    while (h && (page < h->run.first || page >= h->run.end))
        h = h->next;
    return h;
}

tutti_status holds_step_aside(tutti_dsm *dsm, region *r, page_run run)
{
    uint32_t own = dsm->node->bit;

    TRY(pages_lock(dsm));
    for (size_t page = run.first; page < run.end && shared_of(dsm)->held; page++) {
        page_entry *entry = &r->entries[page];
        if (!entry->holds || !(entry->readers & own) || is_held_here(r, page))
            continue;
        wardens_order(dsm, REVOKE_ALL, page_address(r, page), PAGE_BYTES, own);
        entry->readers &= ~own;
        entry->writers &= ~own;
    }
    pages_unlock(dsm);
    return TUTTI_OK;
}

/* Needs a member. The pages are fetched now, so work that is queued for a device home must have run. The
 * calling thread may be any of the process's ranks'. */
static tutti_status hold_behind_views(tutti_dsm *dsm, region *r, const void *address, size_t bytes,
                                      hold_kind kind, hold **taken)
{
    for (tutti_dsm *member = r->node->members; member && r->layout.on_device; member = member->next_member)
        TRY(member == dsm ? views_await_pages(dsm, r, pages_of(r, address, bytes))
                          : views_await_in_place(member, address, bytes));
    return hold_take(dsm, r, pages_of(r, address, bytes), kind, taken);
}

tutti_status hold_for_keeper(range_keeper *keeper, const void *address, size_t bytes, bool writes,
                             range_hold **taken)
{
    region *r = (region *)keeper;
    tutti_dsm *dsm = member_take(r->node, pthread_self());
    registry_entry *queued = registry_pin(r->start);
    hold *h = NULL;
    tutti_status status = dsm ? hold_behind_views(dsm, r, address, bytes, writes ? HOLD_WRITE : HOLD_READ, &h)
                              : error_set(TUTTI_ERR_ARGUMENT, "its shared memory is being destroyed");

    member_release(r->node);
    if (!h) {
        registry_unpin(queued);
        return error_set(status, "can't get the %zu bytes at %p: %s", bytes, address, tutti_last_error());
    }
    h->queued = queued;
    *taken = &h->handle;
    return TUTTI_OK;
}
