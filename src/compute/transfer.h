/* Copies of matrices between two kinds of memory. */
#ifndef COMPUTE_TRANSFER_H
#define COMPUTE_TRANSFER_H

#include "compute/product.h"

/* The two have one shape and type, and at most one has gaps between its columns. Gaps are not touched. */
tutti_status matrix_copy(const matrix *to, const matrix *from, tutti_stream *stream);

#endif
