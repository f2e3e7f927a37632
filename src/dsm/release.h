/* Sending a host's writes home. */
#ifndef DSM_RELEASE_H
#define DSM_RELEASE_H

#include "dsm/region.h"

/* On return, whatever any thread of the host had written is at its home, and in the host's clock. */
tutti_status release(tutti_dsm *dsm);

/* The same, if some of these pages need it before their home may be used directly. */
tutti_status release_if_dirty(tutti_dsm *dsm, const region *r, page_run run);

#endif
