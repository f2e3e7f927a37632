/* Which pages of a device's copy are still as the host has them. A page gets a new stamp when it changes, and
 * a copy keeps the time at which it took each page. Guarded pages are stamped before they become writable;
 * plain ones when a scan finds them written. */
#ifndef DSM_WATCH_H
#define DSM_WATCH_H

#include "dsm/region.h"

/* All but the first two fields start as zeros. */
typedef struct {
    region *region;
    page_run run;
    uint64_t *taken;          /* for each page; 0 if the copy lacks it. Under the host's `pages` lock */
    page_run fresh;           /* these were all fresh, or were then taken, ... */
    uint64_t fresh_at;        /* ...at this time */
    page_run scanned;         /* these are watched, and were scanned after... */
    uint64_t activity, syncs; /* ...these readings */
} watch;

static inline bool watch_is_possible(const region *r)
{
    return r->guarded || (r->node->can_scan && !r->shared->scan_failed);
}

/* Brings the stamps of `run` up to date with every write that is ordered before this call, and gives the
 * time. `all_fresh` may be false even if they are. */
tutti_status watch_update(tutti_dsm *dsm, watch *w, page_run run, uint64_t *now, bool *all_fresh);

/* Scans some pages ahead of an update, if that would scan them. */
tutti_status watch_peek(tutti_dsm *dsm, const watch *w, page_run run, bool *scanned);

/* The first stale pages of `run`, with any gaps of up to `gap` fresh ones between them; or an empty run. */
tutti_status watch_find_stale(tutti_dsm *dsm, const watch *w, page_run run, size_t gap, page_run *stale);

/* Follows an update. The copy is about to become what the host has of these pages, which are held, or the
 * other way round. */
tutti_status watch_take(tutti_dsm *dsm, watch *w, page_run run);
void watch_forget(tutti_dsm *dsm, watch *w, page_run run);

/* The copy's changes to these pages have been stored in the alias. */
void watch_publish(tutti_dsm *dsm, watch *w, page_run run);

#endif
