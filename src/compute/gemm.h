/* tutti_gemm, for callers inside Tutti. */
#ifndef COMPUTE_GEMM_H
#define COMPUTE_GEMM_H

#include "compute/dealer.h"

enum { GEMM_MOST_DEVICES = 256 };

typedef struct {
    /* Called from any thread as tiles are finished. A product that takes only a moment may never call it. */
    progress_hook progress;

    /* For tests. Unless it is 0, no tile's side is longer, and even the slowest device takes part. */
    size_t tile_side;
} gemm_options;

/* As tutti_gemm, whose name its errors lack. */
tutti_status gemm_run(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                      const gemm_options *options, tutti_stream *stream);

#endif
