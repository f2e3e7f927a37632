/* Vector and matrix routines on any device. */
#ifndef TUTTI_ROUTINES_H
#define TUTTI_ROUTINES_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These take TUTTI_F32 and TUTTI_F64. Each buffer is memory of `device` or of the host, and may start at any
 * element. The stream is null or one of `device`; with one, the buffers must live until it has run. The host
 * does the work where the device can't: without a compiler or float64, or on host memory that is neither
 * pinned nor managed. An output may be the same buffer as an input, but must not otherwise overlap one. A
 * product may be fused into a sum, so last bits can differ between devices. */

/* sum = x + y. It also takes TUTTI_I32, which wraps. */
TUTTI_API tutti_status tutti_add(const void *x, const void *y, void *sum, size_t count, tutti_dtype dtype,
                                 tutti_device *device, tutti_stream *stream);

/* y = alpha x + y, with alpha rounded to the type. */
TUTTI_API tutti_status tutti_axpy(double alpha, const void *x, void *y, size_t count, tutti_dtype dtype,
                                  tutti_device *device, tutti_stream *stream);

/* x = alpha x, with alpha rounded to the type. */
TUTTI_API tutti_status tutti_scale(double alpha, void *x, size_t count, tutti_dtype dtype,
                                   tutti_device *device, tutti_stream *stream);

/* Stores the sum of the products, as one element, at `result`, which may be any memory. The same numbers in
 * a device's own memory give the same bits in every run, wherever in it they lie. */
TUTTI_API tutti_status tutti_dot(const void *x, const void *y, void *result, size_t count, tutti_dtype dtype,
                                 tutti_device *device, tutti_stream *stream);

/* to[column * to_stride + row] = from[row * from_stride + column]. Strides are in elements, and 0 means
 * packed rows. It takes every type of 4 or 8 bytes, aligned to its size. Neither matrix may begin between the
 * first and the last element of the other. */
TUTTI_API tutti_status tutti_transpose(const void *from, size_t from_stride, void *to, size_t to_stride,
                                       size_t rows, size_t columns, tutti_dtype dtype, tutti_device *device,
                                       tutti_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
