/* Copies of rows that lie a fixed distance apart. */
#ifndef DEVICE_CUDA_ROWS_H
#define DEVICE_CUDA_ROWS_H

#include "device/device.h"

/* Queues a copy of `rows` times `bytes` between any cards' memory and host memory. Only pinned host memory is
 * touched in the stream's order; other host memory suits an idle stream that is waited for at once. */
tutti_status cuda_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
                            size_t rows, tutti_stream *stream);

/* Whether host memory lies within one range that is pinned, or managed. */
bool cuda_is_pinned(const void *start, size_t bytes);

#endif
