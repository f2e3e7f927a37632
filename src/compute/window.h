/* A block of a matrix in shared memory, kept where this rank can use it. No block is copied: it lies at its
 * home, or in the host's cache, which the ranks of a host share. */
#ifndef COMPUTE_WINDOW_H
#define COMPUTE_WINDOW_H

#include "compute/product.h"
#include "dsm/hold.h"

typedef struct {
    matrix block; /* as the rank's device is to be given it */
    void *view;
    hold **holds;
    size_t hold_count;
} window;

/* A block may be empty; otherwise it lies within an allocation. */

tutti_status window_locate(const tutti_dsm *dsm, const matrix *block, region **found);

/* Whether some of it is at home neither in this host's memory nor on this rank's device. */
bool window_is_far(const tutti_dsm *dsm, const matrix *block);

/* How many of its first columns to take together, so that those on this rank's device are used in place. */
size_t window_columns(const tutti_dsm *dsm, const matrix *block);

/* Asks for the pages that the host lacks, and does not wait for them. */
tutti_status window_prefetch(tutti_dsm *dsm, const matrix *block);

/* The window is to be closed even after a failure. Closing takes the outcome so far, and gives the first
 * failure. It ignores a window of zeros. */
tutti_status window_open(tutti_dsm *dsm, const matrix *block, bool writes, window *opened);
tutti_status window_close(tutti_dsm *dsm, window *w, tutti_status status);

#endif
