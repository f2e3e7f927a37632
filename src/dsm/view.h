/* A rank's open views, and those that are closed but whose streams have yet to publish them. */
#ifndef DSM_VIEW_H
#define DSM_VIEW_H

#include "dsm/region.h"

/* Needs the rank's lock. */
size_t views_count_within(const tutti_dsm *dsm, const allocation *a);

/* Waits for the closed views that have yet to write these bytes in a device's own home. */
tutti_status views_await_in_place(tutti_dsm *dsm, const void *address, size_t bytes);

/* The same for whole pages, before the rank holds them. It would go on reading a held page after such a view
 * had changed its other bytes. */
tutti_status views_await_pages(tutti_dsm *dsm, const region *r, page_run run);

tutti_status views_await_closed(tutti_dsm *dsm);

/* Waits for the views that were closed on streams. If one was not published, the communicator is aborted, so
 * that no rank goes on with stale data. */
static inline tutti_status views_settle(tutti_dsm *dsm)
{
    return UNLIKELY(atomic_load_explicit(&dsm->closing, memory_order_acquire)) ? views_await_closed(dsm)
                                                                               : TUTTI_OK;
}

/* Ends the open views without publishing them. */
void views_drop(tutti_dsm *dsm);

#endif
