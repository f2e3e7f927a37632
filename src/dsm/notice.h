/* Write notices. Each host numbers and logs the changes to pages that are at home there and cached elsewhere.
 * Whatever orders accesses carries the sender's clock, which says how far each log is known to go, and the
 * end of its own log. An acquire asks for the notices that the clock shows to be missing. */
#ifndef DSM_NOTICE_H
#define DSM_NOTICE_H

#include "dsm/region.h"

/* Need the host's `pages` lock. The first is for pages of the host's memory, at home or cached, that have
 * just changed or are about to become writable; the second for a device home. `writer` is as in a notice. */
void note_writes(tutti_dsm *dsm, region *r, page_run run, int writer);
void note_device_writes(tutti_dsm *dsm, region *r, page_run run, int writer);

/* Takes the lock, and does whichever suits these pages, which have one home. */
tutti_status announce_writes(tutti_dsm *dsm, region *r, page_run run, int writer);

static inline size_t clock_bytes(const node *n)
{
    return (size_t)n->host_count * sizeof(uint64_t);
}

void clock_read(const node *n, uint64_t *clock);
void clock_merge(const node *n, const void *clock);

/* Answers `request` with news. */
void news_reply(tutti_dsm *dsm, message request);
tutti_status news_read(tutti_dsm *dsm, const message *reply, const void *data);

/* Drops or refreshes the pages that have changed, as far as the host has heard. */
tutti_status acquire(tutti_dsm *dsm);

/* Collective, on several hosts: a release, a meeting and an acquire. */
tutti_status barrier_across_hosts(tutti_dsm *dsm);

#endif
