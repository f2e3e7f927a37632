/* Copies of rows that lie a fixed distance apart. */
#ifndef DEVICE_OPENCL_ROWS_H
#define DEVICE_OPENCL_ROWS_H

#include "device/device.h"

/* Queues a copy of `rows` times `bytes` between two buffers of the stream's context, or one of those and host
 * memory. */
tutti_status opencl_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
                              size_t rows, tutti_stream *stream);

#endif
