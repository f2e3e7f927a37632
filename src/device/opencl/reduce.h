/* Reductions by an OpenCL device, with the bits of the canonical order. */
#ifndef DEVICE_OPENCL_REDUCE_H
#define DEVICE_OPENCL_REDUCE_H

#include "base/types.h"
#include "device/device.h"

typedef struct {
    tutti_device *device;
    tutti_dtype dtype;
    tutti_op op;
    void *const *operands; /* the output, which may be one of the inputs, and then those */
    size_t inputs, count;
} opencl_reduction;

/* False where the device's arithmetic would give other bits, or a buffer is not aligned to its elements. */
bool opencl_reduction_suits(const opencl_reduction *job);

/* The stream is null or the device's. */
tutti_status opencl_reduce(const opencl_reduction *job, tutti_stream *stream);

#endif
