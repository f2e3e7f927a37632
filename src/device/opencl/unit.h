/* What the files of the OpenCL back end share. */
#ifndef DEVICE_OPENCL_UNIT_H
#define DEVICE_OPENCL_UNIT_H

#include "device/backend.h"
#include "device/opencl/opencl.h"

extern const device_backend opencl_backend;
extern const stream_ops opencl_stream_ops;

static inline bool is_opencl(const tutti_device *device)
{
    return device->backend == &opencl_backend;
}

/* discover.c. Fills in what the driver says of the unit's id, or gives the reason why it can't be used. */
tutti_status unit_describe(tutti_device *device);

/* context.c */
tutti_status unit_open(tutti_device *device);
void unit_close(tutti_device *device);
tutti_device *unit_find_wrapped(const char *name);
ocl_result unit_queue_create(const tutti_device *device, ocl_queue *queue);

/* An idle queue that no stream waits behind. Whoever takes it leaves it idle. */
tutti_status spare_queue_take(tutti_device *device, ocl_queue *queue);
void spare_queue_return(tutti_device *device, ocl_queue queue);

/* memory.c */
tutti_status unit_allocate(tutti_device *device, size_t bytes, void **pointer);
void unit_release(tutti_device *device, void *pointer, size_t bytes);
tutti_status unit_pin(tutti_device *device, void *pointer, size_t bytes);
bool unit_maps(const tutti_device *device, const void *address);

/* As opencl_place_find for any device's own memory, but never host memory. */
bool buffer_place_find(const void *pointer, opencl_place *place);

/* copy.c */
tutti_status unit_copy(tutti_device *device, void *to, const void *from, size_t bytes);
tutti_status unit_queue_copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes);

/* stream.c. Waits for a command that has been flushed; a long wait sleeps. */
ocl_result unit_await(const tutti_device *device, ocl_event event);

#endif
