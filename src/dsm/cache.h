/* A host's copies of pages that are at home elsewhere. A copy lies where the page would, in the host's arena,
 * and eviction punches it out again, oldest first. */
#ifndef DSM_CACHE_H
#define DSM_CACHE_H

#include "dsm/region.h"

/* Asks for the pages that the host lacks, and does not wait for them. */
tutti_status cache_request(tutti_dsm *dsm, region *r, page_run run);

/* Returns once each page has been at home or valid. Only a hold keeps it so. */
tutti_status cache_await(tutti_dsm *dsm, region *r, page_run run);
void cache_receive(tutti_dsm *dsm, const message *reply, const char *pages);

/* Evicts until `pages` more fit, or nothing more can go. */
tutti_status cache_make_room(tutti_dsm *dsm, size_t pages);

/* Fetches the held pages that have been invalidated, into the pages as they are in use. */
tutti_status cache_refresh(tutti_dsm *dsm);

/* Drops a region's pages from the host's lists, with their writes. No rank uses it any more. */
tutti_status cache_retire(tutti_dsm *dsm, region *r);

/* The rest needs the host's `pages` lock. */

/* The page, or any page at home on `host`, has changed in that host's notice `version`. */
void cache_invalidate(tutti_dsm *dsm, region *r, size_t page, uint64_t version);
void cache_invalidate_host(tutti_dsm *dsm, int host, uint64_t version);

/* Before a cached page may be written. */
void cache_make_dirty(region *r, size_t page);

#endif
