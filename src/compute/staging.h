/* Large copies between a CUDA card and pageable memory. The driver's own run at a fifth of the bus's speed,
 * and outside the stream's order. Here several threads pack the matrix into pinned memory, in that order. */
#ifndef COMPUTE_STAGING_H
#define COMPUTE_STAGING_H

#include "base/util.h"
#include "compute/product.h"

/* This takes long enough to fill that waking the driver's thread and the helpers costs little. */
#define STAGING_BYTES (32 * MIB)

/* As matrix_copy, where one end is pageable and the other is on the stream's card. `slot` is so many bytes of
 * pinned memory, which only this stream uses. */
tutti_status staging_copy(char *slot, const matrix *to, const matrix *from, tutti_stream *stream);

#endif
