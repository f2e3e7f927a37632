/* Copies of matrices between two kinds of memory. */
#ifndef COMPUTE_TRANSFER_H
#define COMPUTE_TRANSFER_H

#include "compute/product.h"

/* The two have one shape and type; if one needs staging, the other has no gaps. Gaps are not touched.
 * With a null stream it is complete on return, and waits for no stream. An OpenCL driver may read a source in
 * host memory at once, ahead of the stream. */
tutti_status matrix_copy(const matrix *to, const matrix *from, tutti_stream *stream);

/* Whether `x` is in host memory that the device's streams can only copy by way of pinned memory. */
bool matrix_needs_staging(const matrix *x, const tutti_device *device);

#endif
