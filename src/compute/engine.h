/* What multiplies on one kind of device. */
#ifndef COMPUTE_ENGINE_H
#define COMPUTE_ENGINE_H

#include "compute/product.h"
#include "dsm/pool.h"

enum { MOST_LANES = 2 };

typedef struct {
    const char *name;
    size_t lanes; /* how many streams of products keep the device busy */

    /* Loads the vendor's library and gives its file, or else says what to install. */
    tutti_status (*load)(const char **file);

    /* Optional. Refuses a type that the device can't multiply. */
    tutti_status (*check)(const tutti_device *device, tutti_dtype dtype);

    /* Whether the device can use the matrix where it lies. */
    bool (*reaches)(const tutti_device *device, const matrix *x);

    /* How much of the device's memory `multiply` needs beside the matrices, wherever they lie. It is enough
     * for any smaller product too. */
    size_t (*workspace_bytes)(const product *p, tutti_device *device);

    /* C is not empty, and the device reaches every matrix. With a null stream it is complete on return. */
    tutti_status (*multiply)(const product *p, void *workspace, tutti_device *device, tutti_stream *stream);

    /* For a device with streams of its own, which copy between host memory and any that it addresses. */
    bool (*addresses)(const tutti_device *device, const tutti_device *memory);
    tutti_status (*copy_rows)(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
                              size_t rows, tutti_stream *stream);
} gemm_engine;

extern const gemm_engine cblas_engine, cublas_engine, clblast_engine;

/* Null for a kind of device that has none. Loads nothing. */
const gemm_engine *engine_of(const tutti_device *device);

/* Refuses a device that has none, whose library is absent, or that can't multiply the type. */
tutti_status engine_check(const tutti_device *device, tutti_dtype dtype);

/* The bytes of `x` that the device must copy to use it. */
static inline size_t engine_copy_bytes(const tutti_device *device, const matrix *x)
{
    return x->columns && !engine_of(device)->reaches(device, x) ? matrix_bytes(x) : 0;
}

/* As pool_give, but nothing is kept on a wrapped device, since that would keep its owner's context alive. Its
 * driver frees the buffer once the queued work has run. */
void engine_give(pool_buffer *buffer, tutti_stream *stream);

#endif
