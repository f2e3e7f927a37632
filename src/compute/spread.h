/* A product in tiles, on one device or on several at once. */
#ifndef COMPUTE_SPREAD_H
#define COMPUTE_SPREAD_H

#include "compute/gemm.h"

/* A device that takes part. */
typedef struct {
    tutti_device *device;
    double seconds; /* that it is expected to take alone */
    double *share;  /* null, or where the fraction that it computed goes */
} spread_member;

/* The stream is null, or the CUDA stream of a lone device whose progress nobody follows. */
tutti_status spread_run(const product *p, const spread_member *members, size_t count,
                        const gemm_options *options, tutti_stream *stream);

#endif
