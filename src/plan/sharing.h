/* Transfers in progress, which share links max-min fairly: none can go faster but by slowing one that is
 * no faster than itself. */
#ifndef PLAN_SHARING_H
#define PLAN_SHARING_H

#include "plan/fabric.h"

typedef struct sharing sharing;

/* Transfers are numbered by the caller, from 0 to `transfers` - 1, and cross at most `hops` links.
 * `rates` has each link's, and must outlive the result. */
tutti_status sharing_create(const double *rates, uint32_t links, uint32_t transfers, int hops,
                            sharing **created);
void sharing_destroy(sharing *s);

/* The transfer must not be in progress. It moves nothing until the next sharing_settle. */
void sharing_start(sharing *s, uint32_t transfer, const fabric_route *route, double bytes);

/* Shares the links anew, after all that started or ended at `now`. The caller's next event is at `next`. */
void sharing_settle(sharing *s, double now, double next);

/* When the next transfer ends, or infinity; and ending it. */
double sharing_next_end(const sharing *s);
uint32_t sharing_end(sharing *s);

/* Where exact shares after every event would take too long, some stay as they were for a moment: until a few
 * transfers in a hundred have changed, and never for more than a hundredth of the time so far. */
bool sharing_was_exact(const sharing *s);

#endif
