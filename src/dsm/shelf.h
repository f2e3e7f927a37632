/* A rank's mirrors: those of its open views, and a bounded cache of others. */
#ifndef DSM_SHELF_H
#define DSM_SHELF_H

#include "dsm/mirror.h"

/* What a view needs of a mirror. */
typedef struct {
    allocation *allocation;
    page_run run;
    tutti_access access;
    tutti_device *device;
    tutti_stream *stream;
} mirror_need;

/* Gives a mirror that no other thread can take, for the work that follows on the stream; it never makes that
 * wait for another. Only if `may_share`, and the view is READ, may other READ views have it open. */
tutti_status shelf_take(tutti_dsm *dsm, const mirror_need *need, bool may_share, mirror **taken,
                        bool *shared);

/* Lets other READ views take it, while this one stays open. `filled` may be null, here and below. */
void shelf_share(tutti_dsm *dsm, mirror *m, fence *filled);

/* Ends a view's use of it, at the fence on `stream`. */
void shelf_give(tutti_dsm *dsm, mirror *m, bool was_shared, fence *used, tutti_stream *stream);

/* Applies the bounds to mirrors whose work has run since they were given back. */
void shelf_trim(tutti_dsm *dsm, tutti_device *device);

/* Frees the mirrors of an allocation that has no open view, and waits for their work. */
void shelf_clear(tutti_dsm *dsm, const allocation *a);

#endif
