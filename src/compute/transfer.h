/* Copies of matrices between two kinds of memory. */
#ifndef COMPUTE_TRANSFER_H
#define COMPUTE_TRANSFER_H

#include "compute/product.h"

/* The two have one shape and type; if one needs staging, the other has no gaps. Gaps are not touched.
 * With a null stream it is complete on return, and waits for no stream. */
tutti_status matrix_copy(const matrix *to, const matrix *from, tutti_stream *stream);

/* Whether `x` is in host memory that the device's streams can only copy by way of pinned memory. */
bool matrix_needs_staging(const matrix *x, const tutti_device *device);

/* stream_submit, and stream_note_driver_call if the task calls a driver. */
tutti_status host_work_submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument,
                              bool calls_driver);

#endif
