/* Which rank computes which part of C. */
#ifndef COMPUTE_DIVISION_H
#define COMPUTE_DIVISION_H

#include "compute/product.h"

typedef struct {
    double speed; /* in any unit; 0 for a rank that is to get nothing */
    int host;
} worker;

/* The ranks' pieces cover C once, with areas in proportion to their speeds, of which one at least is above 0.
 * A piece may be empty. */
piece division_piece(const product *p, const worker *workers, int count, int rank);

#endif
