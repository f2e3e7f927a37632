/* Keeping guarded pages in this host's memory. An acquire refreshes them where they are. */
#ifndef DSM_HOLD_H
#define DSM_HOLD_H

#include "dsm/region.h"

typedef enum {
    HOLD_LOAD,  /* for reading the alias */
    HOLD_STORE, /* for writing it; the caller then notes its writes */
    HOLD_READ,  /* and these for anyone's use of the address, the kernel's too */
    HOLD_WRITE
} hold_kind;

typedef struct hold hold;

/* Gives null where no hold is needed, and on failure. */
tutti_status hold_take(tutti_dsm *dsm, region *r, page_run run, hold_kind kind, hold **taken);

/* Both ignore a null hold. The first ends it after the work on `stream`, or at once if that is null. The
 * second is for a stream's step: it waits for no other host, so it leaves the cache as full as it is. */
void hold_end(hold *h, tutti_stream *stream);
void hold_end_in_step(hold *h);

/* For holds that start at one page, or are both null. Leaves the shorter in `first`. */
void holds_sort(hold **first, hold **second);

/* Whether anyone on the host holds one of these pages; with `writes`, for HOLD_WRITE. */
tutti_status hold_find(tutti_dsm *dsm, const region *r, page_run run, bool writes, bool *found);

/* For a stream's step that has invalidated pages of a device home, and can't refresh those that are held.
 * Takes this process's rights to them, unless a hold of its own needs those, so that its next access fetches
 * them. */
tutti_status holds_step_aside(tutti_dsm *dsm, region *r, page_run run);

/* A region's range_keeper. */
tutti_status hold_for_keeper(range_keeper *keeper, const void *address, size_t bytes, bool writes,
                             range_hold **taken);

#endif
