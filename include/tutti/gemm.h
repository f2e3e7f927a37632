/* Matrix products. */
#ifndef TUTTI_GEMM_H
#define TUTTI_GEMM_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { TUTTI_ROW_MAJOR = 0, TUTTI_COLUMN_MAJOR = 1 } tutti_order;
typedef enum { TUTTI_NO_TRANS = 0, TUTTI_TRANS = 1, TUTTI_CONJ_TRANS = 2 } tutti_trans;

/* C = alpha op(A) op(B) + beta C, where op(A) is m by k, op(B) is k by n, and C is m by n. */
typedef struct {
    size_t size;
    /* A and B hold `dtype`: float16, bfloat16, float32, float64, complex64 or complex128. C holds the same,
     * unless `c_dtype` asks for float32 from 16-bit inputs. Those are summed in float32 either way. */
    tutti_dtype dtype, c_dtype;
    tutti_order order;
    tutti_trans trans_a, trans_b;
    size_t m, n, k;
    /* Host scalars of the matrices' type (float for 16-bit types), read before the call returns.
     * A null alpha is 1 and a null beta is 0. */
    const void *alpha, *beta;
    /* Host memory or any device's. With alpha or k 0, A and B are not read; with beta 0, C is not read.
     * C shares no element with A or B. What lies between its rows or columns is left alone. */
    const void *a, *b;
    void *c;
    /* Elements from one stored row (or column, in column-major order) to the next; 0 means no gap. */
    size_t lda, ldb, ldc;
    /* Null, or room in host memory for one number for each device: the fraction of C that it computed (0 for
     * all if C is empty). With a stream they are known, and must live, until it has run. */
    double *shares;
} tutti_gemm_args;

/* Multiplies on any devices, of any kinds. Tiles of C go to whichever device is free; one that would only
 * delay the end gets none. Matrices that a device can't reach pass through it in tiles, and may be larger
 * than its memory. Any number of threads may call at once.
 *
 * The stream may belong to any of the devices, and orders the whole call; the matrices must live until it has
 * run. Given a CUDA stream and several devices, the call may wait for the stream and finish before it
 * returns.
 *
 * The same call on one device gives the same bits. Over several devices it need not.
 * A refused call leaves C as it was; after a device has failed, C is undefined. */
TUTTI_API tutti_status tutti_gemm(const tutti_gemm_args *args, tutti_device *const *devices,
                                  size_t device_count, tutti_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
