/* One rank's part of a product in shared memory. */
#ifndef COMPUTE_PANELS_H
#define COMPUTE_PANELS_H

#include "compute/product.h"
#include "tutti/dsm.h"

/* Computes `part`, which is not empty, on the rank's device. It waits for no rank but to fetch pages. */
tutti_status panels_run(tutti_dsm *dsm, const product *p, piece part);

#endif
