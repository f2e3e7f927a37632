/* One device's part of a tiled product: streams that load, multiply and store side by side, and a cache of
 * the blocks of A and B that it has loaded. It only queues work, in the order of the calls. */
#ifndef COMPUTE_PIPELINE_H
#define COMPUTE_PIPELINE_H

#include "compute/tiling.h"

typedef struct pipeline pipeline;

typedef struct {
    const product *product;
    tutti_device *device;
    footprint held;
    bool paced; /* pipeline_end first waits until the piece has been computed */

    /* Null, or a CUDA stream of the device that the pipeline's work follows, and that then follows it. */
    tutti_stream *origin;

    /* Null, or the one stream through which every device copies the matrices marked in `kept`. */
    tutti_stream *keeper;
    bool kept[MATRIX_COUNT];
} pipeline_spec;

/* Takes all the memory that the work can't do without. */
tutti_status pipeline_open(const pipeline_spec *spec, pipeline **opened);

/* Queues a piece's loads and products. Fewer than C_BUFFERS pieces may be begun and not ended. */
tutti_status pipeline_begin(pipeline *line, piece part);

/* Queues the store of the oldest piece that was begun. */
tutti_status pipeline_end(pipeline *line, piece *ended);

/* Without an origin, waits for all the work and returns its first failure. Ignores null. */
tutti_status pipeline_close(pipeline *line);

#endif
