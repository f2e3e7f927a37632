/* What the device engine needs of a CUDA card, beyond the table that all back ends share.
 * Each function makes the card's primary context current for its own duration. A null tutti_stream is the
 * default stream. */
#ifndef DEVICE_CUDA_CUDA_H
#define DEVICE_CUDA_CUDA_H

#include "device/device.h"

/* Makes the card's primary context current, for a vendor library's calls. `pushed` goes to the matching pop,
 * on the same thread. Where the context is already current the pair costs a few nanoseconds. */
tutti_status cuda_context_push(tutti_device *device, bool *pushed);
void cuda_context_pop(bool pushed);

/* The size of the card's L2 cache if kernels can prefetch into it in bulk, else 0. */
size_t cuda_prefetch_capacity(const tutti_device *device);

/* Waits for every stream of this process on the card. */
void cuda_context_drain(tutti_device *device);

/* Lets streams and kernels reach host memory, at the returned device address. Threads may register the same
 * range more than once. */
tutti_status cuda_host_register(tutti_device *device, void *start, size_t bytes, uint64_t *address);

/* The last user's call waits for all work in the context, as loading a kernel does. */
void cuda_host_unregister(tutti_device *device, void *start);

typedef enum {
    CUDA_FLAG_WRITE, /* after the stream's earlier work */
    CUDA_FLAG_WAIT   /* holds the stream until the word is at least `value` */
} cuda_flag_kind;

/* A step on a 64-bit word of registered host memory. An awaited word must never shrink: the stream counts as
 * held, and frees are put off, for as long as it is below the value. */
typedef struct {
    cuda_flag_kind kind;
    uint64_t address, value;
} cuda_flag_step;

tutti_status cuda_flag_steps(tutti_device *device, tutti_stream *stream, const cuda_flag_step *steps,
                             size_t count);

/* Whether the stream is being captured into a graph. */
bool cuda_stream_capturing(tutti_device *device, tutti_stream *stream);

typedef struct cuda_kernel cuda_kernel;

/* Compiles CUDA C with NVRTC, with no contracted multiply-adds, and loads its extern "C" kernel `name`.
 * Binaries are cached on disk, and loaded kernels for the life of the process. Loading waits for all work in
 * the context, and blocks other threads' CUDA calls meanwhile. */
tutti_status cuda_kernel_get(tutti_device *device, const char *source, const char *name,
                             cuda_kernel **kernel);

/* Only compiles, for compute capability `architecture` (90), so it needs no card. The caller frees `binary`.
 */
tutti_status cuda_compile(const char *source, int architecture, void **binary, size_t *bytes);

/* Launches a kernel whose one parameter is a struct, passed by value from `parameter`. */
tutti_status cuda_kernel_launch(cuda_kernel *kernel, unsigned blocks_x, unsigned blocks_y, unsigned threads,
                                void *parameter, tutti_stream *stream);

/* TUTTI_OK if NVRTC can be loaded; else the reason. */
tutti_status cuda_compiler_check(void);

#endif
