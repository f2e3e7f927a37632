#include "dsm/watch.h"

#include <string.h>

#include "dsm/notice.h"
#include "dsm/wait.h"
#include "dsm/warden.h"

static bool run_within(page_run inner, page_run outer)
{
    return outer.first <= inner.first && inner.end <= outer.end;
}

static bool is_fresh(const watch *w, size_t page, uint64_t doubt)
{
    uint64_t taken = w->taken[page - w->run.first];

    return taken > doubt && taken >= w->region->stamps[page];
}

/* A plain page stays mirrored for good: all processes watch it. */
static void order_scans(tutti_dsm *dsm, region *r, page_run run)
{
    for (size_t page = run.first; page < run.end; page++) {
        bool watched = page_flags(&r->entries[page]) & PAGE_MIRRORED;
        wardens_order(dsm, watched ? SCAN_COLLECT : SCAN_WATCH, page_address(r, page), PAGE_BYTES,
                      UINT32_MAX);
        page_mark(&r->entries[page], PAGE_MIRRORED, 0);
    }
}

static uint64_t count_syncs(tutti_dsm *dsm)
{
    pthread_mutex_lock(&dsm->lock);
    uint64_t syncs = dsm->syncs += atomic_exchange(&dsm->synced, false);
    pthread_mutex_unlock(&dsm->lock);
    return syncs;
}

/* Other processes' writes can have been ordered before this rank only by a barrier, a lock or an atomic. */
static void scan(tutti_dsm *dsm, watch *w, page_run run)
{
    region *r = w->region;
    uint64_t syncs = count_syncs(dsm), activity = scanner_activity(r->start, r->mapping.bytes);
    uint32_t own = dsm->node->bit,
             processes = (syncs != w->syncs ? ~own : 0) | (activity != w->activity ? own : 0);

    /* Beyond 32 processes, this one's bit stands for others too. */
    if (syncs != w->syncs && dsm->node->seat_count > 32)
        processes = UINT32_MAX;
    shared_of(dsm)->clock++;
    if (!run_within(run, w->scanned)) {
        order_scans(dsm, r, run);
        w->scanned = run;
    } else if (processes) {
        wardens_order(dsm, SCAN_COLLECT, page_address(r, w->scanned.first), run_bytes(w->scanned), processes);
    }
    wardens_obey(dsm);
    w->syncs = syncs;
    w->activity = activity;
}

tutti_status watch_update(tutti_dsm *dsm, watch *w, page_run run, uint64_t *now, bool *all_fresh)
{
    node_shared *shared = shared_of(dsm);
    region *r = w->region;

    *all_fresh = false;
    *now = 0;
    if (!watch_is_possible(r))
        return TUTTI_OK;
    TRY(pages_lock(dsm));
    if (!r->guarded)
        scan(dsm, w, run);
    *now = ++shared->clock;
    *all_fresh = watch_is_possible(r) && run_within(run, w->fresh) &&
                 r->shared->latest_stamp <= w->fresh_at && shared->doubt < w->fresh_at;
    pages_unlock(dsm);
    return TUTTI_OK;
}

tutti_status watch_peek(tutti_dsm *dsm, const watch *w, page_run run, bool *scanned)
{
    region *r = w->region;

    *scanned = !r->guarded && watch_is_possible(r) && run_within(run, w->scanned) &&
               (count_syncs(dsm) != w->syncs || scanner_activity(r->start, r->mapping.bytes) != w->activity);
    if (!*scanned)
        return TUTTI_OK;
    TRY(pages_lock(dsm));
    shared_of(dsm)->clock++;
    wardens_order(dsm, SCAN_COLLECT, page_address(r, run.first), run_bytes(run), UINT32_MAX);
    pages_unlock(dsm);
    return TUTTI_OK;
}

tutti_status watch_find_stale(tutti_dsm *dsm, const watch *w, page_run run, size_t gap, page_run *stale)
{
    *stale = run;
    if (!watch_is_possible(w->region))
        return TUTTI_OK;
    TRY(pages_lock(dsm));
    uint64_t doubt = shared_of(dsm)->doubt;
    while (run.first < run.end && is_fresh(w, run.first, doubt))
        run.first++;
    *stale = (page_run){run.first, run.first};
    for (size_t page = run.first; page < run.end && page - stale->end <= gap; page++) {
        if (!is_fresh(w, page, doubt))
            stale->end = page + 1;
    }
    pages_unlock(dsm);
    return TUTTI_OK;
}

/* A page that can change unnoticed, or is known to have changed at its home, is stale from the start. */
tutti_status watch_take(tutti_dsm *dsm, watch *w, page_run run)
{
    region *r = w->region;

    if (!watch_is_possible(r))
        return TUTTI_OK;
    TRY(pages_lock(dsm));
    uint64_t now = ++shared_of(dsm)->clock;
    for (size_t page = run.first; page < run.end; page++) {
        w->taken[page - w->run.first] = now;
        if (!r->guarded)
            continue;
        page_entry *entry = &r->entries[page];
        page_mark(entry, PAGE_MIRRORED, 0);
        revoke_writes(dsm, r, page);
        if (entry->write_holds || (page_flags(entry) & (PAGE_CACHED | PAGE_VALID)) == PAGE_CACHED)
            page_stamp(r, page);
    }
    pages_unlock(dsm);
    return TUTTI_OK;
}

void watch_forget(tutti_dsm *dsm, watch *w, page_run run)
{
    if (pages_lock(dsm))
        return;
    memset(w->taken + (run.first - w->run.first), 0, (run.end - run.first) * sizeof *w->taken);
    w->region->shared->latest_stamp = ++shared_of(dsm)->clock;
    pages_unlock(dsm);
}

/* The copy that made a change has it, so a page that was fresh stays so. */
void watch_publish(tutti_dsm *dsm, watch *w, page_run run)
{
    node_shared *shared = shared_of(dsm);
    region *r = w->region;

    if (!watch_is_possible(r) || pages_lock(dsm))
        return;
    for (size_t page = run.first; page < run.end; page++) {
        if (!is_fresh(w, page, shared->doubt))
            w->taken[page - w->run.first] = 0;
    }
    if (r->guarded)
        note_writes(dsm, r, run, NO_WRITER);
    uint64_t now = ++shared->clock;
    r->shared->latest_stamp = now;
    for (size_t page = run.first; page < run.end; page++) {
        r->stamps[page] = now;
        if (!w->taken[page - w->run.first])
            continue;
        w->taken[page - w->run.first] = now;
        if (r->guarded)
            page_mark(&r->entries[page], PAGE_MIRRORED, 0);
    }
    pages_unlock(dsm);
}
