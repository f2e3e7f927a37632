/* How a product is cut up. On one device that depends only on the call and the device's budget of memory,
 * never on timing, so the bits repeat. */
#ifndef COMPUTE_TILING_H
#define COMPUTE_TILING_H

#include "compute/product.h"

/* A tile of C is being filled, another computed, and a third stored. */
enum { C_BUFFERS = 3, LEAST_BLOCKS = 2 };

/* A tile of C is `height` by `width`, and its sums are made `depth` terms at a time. Nothing hides the first
 * load and the last store. So a device's first step starts with only `thinnest` terms, and a lone device's
 * last tile is halved down to twice as many columns. */
typedef struct {
    size_t height, width, depth, thinnest;
} tiling;

/* What one device holds. The sizes are 0 for a matrix that it uses in place. */
typedef struct {
    size_t depth;

    /* Until the loads are ahead of the products, steps are loaded and made in slices that grow. */
    size_t sliced_pieces, first_slice, last_slice;

    size_t bytes[MATRIX_COUNT], buffers[MATRIX_COUNT];
    size_t workspace_bytes; /* of each lane */
    size_t least_bytes;     /* with LEAST_BLOCKS of A and of B */
} footprint;

/* TUTTI_GEMM_MEMORY, and at most half of the device's memory. */
tutti_status tiling_budget(const tutti_device *device, size_t *bytes);

/* The shape that suits so many devices, if they have memory to spare. */
tiling tiling_choose(const product *p, size_t sharers);
tiling tiling_of_side(const product *p, size_t side);

/* The device works on copies of the matrices that are marked in `kept`, even where it reaches them. */
footprint tiling_footprint(const tiling *tiles, const product *p, tutti_device *device, const bool *kept,
                           size_t budget);

/* Shrinks the tiles until the device's footprint is within its budget. */
tutti_status tiling_fit(tiling *tiles, const product *p, tutti_device *device, const bool *kept,
                        size_t budget);

#endif
