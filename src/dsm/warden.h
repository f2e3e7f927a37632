/* Acting on the page tables of all the host's processes. Each has a thread, its warden, that takes none of
 * the host's locks and waits for nothing but orders. */
#ifndef DSM_WARDEN_H
#define DSM_WARDEN_H

#include "dsm/region.h"

tutti_status warden_start(node *n);
void warden_stop(node *n);

/* The rest needs the host's `pages` lock. Orders are gathered, and have been carried out after wardens_obey;
 * if that returns false, the shared memory has failed or, for a scan, the region's scan_failed is set. */
void wardens_order(tutti_dsm *dsm, order_kind kind, char *start, size_t bytes, uint32_t processes);
bool wardens_obey(tutti_dsm *dsm);

/* Has the orders carried out first. */
void pages_unlock(tutti_dsm *dsm);

/* These leave the rights that holds need. */
static inline void revoke_writes(tutti_dsm *dsm, region *r, size_t page)
{
    page_entry *entry = &r->entries[page];

    if (entry->writers && !entry->write_holds) {
        wardens_order(dsm, REVOKE_WRITES, page_address(r, page), PAGE_BYTES, entry->writers);
        entry->writers = 0;
    }
}

static inline void revoke_all(tutti_dsm *dsm, region *r, size_t page)
{
    page_entry *entry = &r->entries[page];

    if (entry->readers && !entry->holds) {
        wardens_order(dsm, REVOKE_ALL, page_address(r, page), PAGE_BYTES, entry->readers);
        entry->readers = entry->writers = 0;
    }
}

#endif
