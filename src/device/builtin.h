/* The library's own kernels in OpenCL C, each built once for a device. */
#ifndef DEVICE_BUILTIN_H
#define DEVICE_BUILTIN_H

#include "device/device.h"
#include "tutti/kernel.h"

typedef struct builtin_kernel {
    const tutti_device *device;
    tutti_kernel *kernel;
    size_t group; /* the items of each group, which the source knows as GROUP */
    struct builtin_kernel *next;
} builtin_kernel;

/* One kernel's builds, each good for as long as its device. It starts as zeros. */
typedef struct {
    builtin_kernel *_Atomic first;
} builtin_slot;

/* Null until the slot has a build for the device. Takes no lock. */
const builtin_kernel *builtin_find(builtin_slot *slot, const tutti_device *device);

/* GROUP is the largest power of two up to 256 that the device allows for the kernel. */
tutti_status builtin_build(builtin_slot *slot, tutti_device *device, tutti_source source, const char *name,
                           const builtin_kernel **built);

/* Splits a pointer into an argument and a number of bytes that the kernel adds to it. Given a pointer into
 * the middle of a buffer, an OpenCL device would compile the source a second time. */
tutti_arg builtin_pointer(const tutti_device *device, const void *pointer, uint64_t *offset);

static inline tutti_status builtin_launch(const builtin_kernel *built, size_t groups, const tutti_arg *args,
                                          size_t arg_count, tutti_stream *stream)
{
    tutti_range range = {.items = {groups * built->group}, .group = {built->group}};

    return tutti_kernel_launch(built->kernel, range, args, arg_count, stream);
}

#endif
