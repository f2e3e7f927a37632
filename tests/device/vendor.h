/* The driver calls that a CUDA program makes and Tutti does not. */
#ifndef TESTS_DEVICE_VENDOR_H
#define TESTS_DEVICE_VENDOR_H

#include "device/cuda/driver.h"

#define VENDOR_FUNCTIONS(X)                                                     \
    X(managed, cuMemAllocManaged, cu_result, (void **, size_t, unsigned))       \
    X(pooled, cuMemAllocAsync, cu_result, (void **, size_t, cu_stream))         \
    X(host_free, cuMemFreeHost, cu_result, (void *))                            \
    X(memory_info, cuMemGetInfo_v2, cu_result, (size_t *, size_t *))            \
    X(capture_begin, cuStreamBeginCapture_v2, cu_result, (cu_stream, unsigned)) \
    X(capture_end, cuStreamEndCapture, cu_result, (cu_stream, void **))         \
    X(graph_destroy, cuGraphDestroy, cu_result, (void *))                       \
    X(context_set, cuCtxSetCurrent, cu_result, (cu_context))

typedef struct {
    VENDOR_FUNCTIONS(LIBRARY_MEMBER)
} vendor_functions;

extern vendor_functions vendor;

/* Starts the driver and makes the first card's context current, as the CUDA runtime does, without opening a
 * Tutti device. False on a machine without a card. */
bool vendor_start(void);

/* As cudaMalloc. */
void *vendor_allocate(size_t bytes);

#endif
