/* Devices, their memory, streams and events. */
#ifndef TUTTI_DEVICE_H
#define TUTTI_DEVICE_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Wherever a call takes a stream, null means: finish before returning (on CUDA, after the default stream's
 * work). On CUDA Tutti uses the primary context, and leaves the caller's current device as it was. */
typedef struct tutti_device tutti_device;
typedef struct tutti_stream tutti_stream;
typedef struct tutti_event tutti_event;

typedef enum {
    TUTTI_DEVICE_CPU = 0,
    TUTTI_DEVICE_CUDA = 1,
    TUTTI_DEVICE_OPENCL = 2,
    TUTTI_DEVICE_PLUGIN = 3 /* "mlu", "ascend" or another; its name says which */
} tutti_device_kind;

typedef struct {
    size_t size;
    char name[32]; /* what tutti_device_open takes */
    char model[128];
    tutti_device_kind kind;
    int compute_units; /* usable CPUs, multiprocessors, or OpenCL's compute units */
    uint64_t memory_bytes;
    char platform[64]; /* OpenCL's; else empty */
    char version[64];  /* "OpenCL 3.0 CUDA", "compute capability 9.0"; empty for the CPU */
    int is_gpu, has_float64;
    uint64_t allocation_bytes; /* the most that one tutti_malloc may ask for */
    /* A kernel's limits, which are 0 for the CPU: a group's items and local memory, and constant memory. */
    uint64_t group_items, local_bytes, constant_bytes;
} tutti_device_info;

/* How many devices this process can open. Device 0 is the CPU; CUDA's follow, then OpenCL's, then
 * plug-ins'. This starts every driver, which the process's forked children then can't use. */
TUTTI_API size_t tutti_device_count(void);

/* Describes device `index` of tutti_device_count without opening it. The caller sets info->size. A plug-in's
 * device may give its memory as 0 until it has been opened. */
TUTTI_API tutti_status tutti_device_list(size_t index, tutti_device_info *info);

/* Opens "cpu", "cuda:N", "opencl:N" or a plug-in's "mlu:N"; without a number, or as "opencl:gpu" or
 * "opencl:cpu", the first of its kind. So does "KIND:auto", which as the ranks' device deals them all out.
 * Memory, streams and events keep their device alive, so it may be closed before them. */
TUTTI_API tutti_status tutti_device_open(const char *name, tutti_device **device);
TUTTI_API tutti_status tutti_device_describe(const tutti_device *device, tutti_device_info *info);
TUTTI_API void tutti_device_close(tutti_device *device);

/* A cl_device_id of the caller's cl_context as a device, which retains both until it is closed. The same pair
 * gives the same device. Its name from tutti_device_describe opens it too, as a rank's device for instance;
 * one that has been opened so stays open for the life of the process. */
TUTTI_API tutti_status tutti_device_wrap_opencl(void *context, void *device_id, tutti_device **device);

/* Memory aligned to at least 64 bytes, with undefined contents. Zero bytes give a null pointer. An OpenCL
 * device's pointers allow arithmetic like any others. */
TUTTI_API tutti_status tutti_malloc(tutti_device *device, size_t bytes, void **pointer);

/* Host memory that the device's kernels can use too, and that a card copies at the speed of its bus. Cards of
 * other ranks on the host reach it as well, so a CPU rank gains from asking "cpu" for it. A forked child
 * shares it with its parent. A plug-in's may be its SDK's own, which no other process reaches. */
TUTTI_API tutti_status tutti_malloc_pinned(tutti_device *device, size_t bytes, void **pointer);

/* Memory for the CPU and the device's kernels in turn, which moves to whichever uses it. On an OpenCL device
 * with memory of its own, a kernel that is given any part of a pinned or managed allocation takes all of it,
 * and nothing else may use the allocation until that kernel has run. */
TUTTI_API tutti_status tutti_malloc_managed(tutti_device *device, size_t bytes, void **pointer);

/* A caller's cl_mem as a pointer, valid on every device of its context. The buffer is retained until
 * tutti_free unwraps it. */
TUTTI_API tutti_status tutti_memory_wrap(tutti_device *device, void *native, void **pointer);

/* Announces memory that the program got from the SDK of a plug-in's device, where the SDK can't be asked
 * about an address (aclrtMalloc); Tutti would take it for host memory. tutti_free makes Tutti forget it,
 * after its queued work, and must come before the program frees it. Other kinds of device refuse this call.
 */
TUTTI_API tutti_status tutti_memory_adopt(tutti_device *device, void *pointer, size_t bytes);

/* The cl_mem, borrowed, and the offset in it that a pointer to an OpenCL device's memory stands for. */
TUTTI_API tutti_status tutti_memory_native(const void *pointer, void **native, size_t *offset);

/* Frees memory from any of the above, after Tutti's queued work that uses it. Ignores null. */
TUTTI_API void tutti_free(void *pointer);

/* Copies between any two kinds of memory. The ranges must not overlap. With a stream, both must live until
 * it has run. */
TUTTI_API tutti_status tutti_memcpy(void *to, const void *from, size_t bytes, tutti_stream *stream);

/* A queue of work that runs in order, beside the caller. A CPU stream has a thread of its own. */
TUTTI_API tutti_status tutti_stream_create(tutti_device *device, tutti_stream **stream);

/* Borrows the caller's cudaStream_t, cnrtQueue_t or aclrtStream (null is the default one) or in-order
 * cl_command_queue, which must outlive the wrapper. */
TUTTI_API tutti_status tutti_stream_wrap(tutti_device *device, void *native, tutti_stream **stream);

/* The handle behind a stream, as tutti_stream_wrap takes it; null for a CPU stream. On a plug-in's stream
 * that is wrapped or has given this, work that needs the host, such as a collective, makes its caller wait.
 */
TUTTI_API void *tutti_stream_native(tutti_stream *stream);

/* Work queued on `later` from now on runs after the work already on `earlier`. Any two devices. */
TUTTI_API tutti_status tutti_stream_after(tutti_stream *later, tutti_stream *earlier);

/* Waits for all queued work. Returns, once, the first failure of that work. */
TUTTI_API tutti_status tutti_stream_wait(tutti_stream *stream);

/* As tutti_stream_wait, without waiting: `idle` becomes 1 if no work is left, else 0. */
TUTTI_API tutti_status tutti_stream_query(tutti_stream *stream, int *idle);

/* Waits for the work of a stream that Tutti created, then frees it. A wrapper is only freed; a plug-in's
 * first waits for the copies and events that it queued. */
TUTTI_API void tutti_stream_destroy(tutti_stream *stream);

/* An event marks a point in a stream of its device; recording it again moves the mark. One that was never
 * recorded counts as reached. One thread at a time may use an event. */
TUTTI_API tutti_status tutti_event_create(tutti_device *device, tutti_event **event);
TUTTI_API tutti_status tutti_event_record(tutti_event *event, tutti_stream *stream);
TUTTI_API tutti_status tutti_event_wait(tutti_event *event);

/* Work queued on `stream` from now on runs after the event's present mark. Any two devices. */
TUTTI_API tutti_status tutti_stream_wait_event(tutti_stream *stream, tutti_event *event);

/* Waits for two recorded events of one device, and gives the time from the first to the second. */
TUTTI_API tutti_status tutti_event_elapsed(tutti_event *start, tutti_event *end, double *seconds);
TUTTI_API void tutti_event_destroy(tutti_event *event);

#ifdef __cplusplus
}
#endif

#endif
