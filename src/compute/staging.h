/* Large copies between a CUDA card and pageable memory. The driver's own run at a fifth of the bus's speed,
 * and outside the stream's order. Here several threads pack the matrix into pinned memory, in that order. */
#ifndef COMPUTE_STAGING_H
#define COMPUTE_STAGING_H

#include "compute/product.h"

enum { STAGING_SLOTS = 3 };

typedef struct staging staging;

/* For work that follows what is on `stream`, which may be null. */
tutti_status staging_take(tutti_device *card, tutti_stream *stream, staging **taken);

/* It is free after the work on `stream`. Ignores null. */
void staging_give(staging *stage, tutti_stream *stream);

/* As matrix_copy, where one end is pageable and the other is on the stream's card, without gaps. Only one
 * stream may use each slot. */
tutti_status staging_copy(staging *stage, size_t slot, const matrix *to, const matrix *from,
                          tutti_stream *stream);

#endif
