/* Kernels: source text that is compiled at run time, kept on disk, and launched on any device. */
#ifndef TUTTI_KERNEL_H
#define TUTTI_KERNEL_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* OpenCL C runs on every device that has a compiler: on OpenCL devices, on CUDA cards through NVRTC, and on
 * the CPU through PoCL. CUDA C runs on CUDA cards. Any number of threads may launch one kernel at once. */
typedef struct tutti_kernel tutti_kernel;

typedef enum {
    TUTTI_LANGUAGE_AUTO = 0, /* by the file's ending (.cl, .cu); else CUDA C if the text says __global__ */
    TUTTI_OPENCL_C = 1,
    TUTTI_CUDA_C = 2
} tutti_language;

typedef struct {
    size_t size;
    const char
        *path; /* the file to read; with `text`, only its name in messages and the place of #includes */
    const char *text;
    tutti_language language;
    const char *options; /* "-DTILE=16 -I include"; other options go to the device's compiler */
} tutti_source;

/* An argument is memory, a copy of a variable, or an amount of group-local memory. A CUDA C kernel takes the
 * size of its `extern __shared__` array as one TUTTI_ARG_LOCAL after its own arguments. */
typedef struct {
    const void *data;
    size_t bytes; /* 0: data is a pointer argument */
} tutti_arg;

#ifdef __cplusplus
#define TUTTI_ARG_POINTER(p) (tutti_arg{(p), 0})
#define TUTTI_ARG_VALUE(v) (tutti_arg{&(v), sizeof(v)})
#define TUTTI_ARG_LOCAL(bytes) (tutti_arg{NULL, (size_t)(bytes)})
#else
#define TUTTI_ARG_POINTER(p) ((tutti_arg){(p), 0})
#define TUTTI_ARG_VALUE(v) ((tutti_arg){&(v), sizeof(v)})
#define TUTTI_ARG_LOCAL(bytes) ((tutti_arg){NULL, (bytes)})
#endif

/* Exactly `items` threads run; 0 is an unused dimension, and with items[0] == 0 none runs. A given group must
 * divide them. With no group Tutti chooses one for OpenCL C, and refuses CUDA C, whose code may depend on it.
 */
typedef struct {
    size_t items[3], group[3];
} tutti_range;

typedef struct {
    size_t size;
    tutti_language language;
    size_t arg_count;
    size_t most_group_items; /* the largest group that this kernel can have on its device */
    size_t most_local_bytes; /* what its TUTTI_ARG_LOCAL arguments may add up to */
} tutti_kernel_info;

/* TUTTI_OK if the device can compile the language (by default OpenCL C). Else TUTTI_ERR_UNSUPPORTED, and the
 * error says why not or what to install. */
TUTTI_API tutti_status tutti_kernel_supported(tutti_device *device, tutti_language language);

/* Each gives the kernel `name` of a file, of a string, or of either with options. A source is compiled once
 * for a device and stays loaded for as long as that is open, so its kernels share its variables. Source that
 * does not compile is TUTTI_ERR_ARGUMENT, with the compiler's message. */
TUTTI_API tutti_status tutti_kernel_load(tutti_device *device, const char *path, const char *name,
                                         tutti_kernel **kernel);
TUTTI_API tutti_status tutti_kernel_compile(tutti_device *device, const char *source, const char *name,
                                            tutti_kernel **kernel);
TUTTI_API tutti_status tutti_kernel_build(tutti_device *device, const tutti_source *source, const char *name,
                                          tutti_kernel **kernel);

TUTTI_API tutti_status tutti_kernel_describe(const tutti_kernel *kernel, tutti_kernel_info *info);

/* The stream is null or one of the kernel's device. Values are copied before the call returns; memory must
 * live until the kernel has run. A pointer may be null, or point anywhere into memory that the device can
 * reach. Nothing runs if the range or an argument is refused. */
TUTTI_API tutti_status tutti_kernel_launch(tutti_kernel *kernel, tutti_range range, const tutti_arg *args,
                                           size_t arg_count, tutti_stream *stream);

/* Finds a __constant__, __device__ or __managed__ variable of a CUDA C kernel's source. tutti_memcpy reaches
 * all three, and the CPU can load and store the last. `bytes` may be null. */
TUTTI_API tutti_status tutti_kernel_symbol(tutti_kernel *kernel, const char *name, void **pointer,
                                           size_t *bytes);

/* Launches that are still queued will run. A kernel keeps its device alive. Ignores null. */
TUTTI_API void tutti_kernel_destroy(tutti_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
