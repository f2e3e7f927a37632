/* Plain accesses to guarded pages. */
#ifndef DSM_FAULT_H
#define DSM_FAULT_H

#include "dsm/region.h"

/* Makes sure that the node's signal comes to us first. */
tutti_status faults_catch(const node *n);

/* Needs the host's `pages` lock. Gives this process the right to read, or to write, pages that are at home
 * here or have been fetched. */
tutti_status grant_rights(tutti_dsm *dsm, region *r, page_run run, bool writes);

/* The rank in whose name `thread` acts, which can't leave until member_release; or null. */
tutti_dsm *member_take(node *n, unsigned long thread);
void member_release(node *n);

#endif
