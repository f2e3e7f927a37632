/* What kernels and vendor libraries need of an OpenCL device, beyond the table that all back ends share. */
#ifndef DEVICE_OPENCL_OPENCL_H
#define DEVICE_OPENCL_OPENCL_H

#include "device/device.h"
#include "device/opencl/driver.h"

/* A tutti_device's state. The context and the queue exist once it is open. Its limits are in its info. */
typedef struct {
    ocl_platform platform;
    ocl_device id;
    ocl_context context;    /* the device's alone, unless it is a caller's */
    ocl_queue queue;        /* stands for the null stream */
    uint64_t type;          /* OCL_DEVICE_TYPE_GPU and the like */
    uint64_t float_config;  /* OCL_FP_DENORM and the like */
    uint64_t double_config; /* 0 without doubles */
    size_t most_items[3];   /* of a group, in each dimension */
    size_t alignment;       /* of a sub-buffer's start, in bytes */
    bool has_compiler;
    bool works_in_place;     /* on the host memory under a buffer, with no copy of its own */
    bool submits_when_ready; /* a command stays CL_QUEUED, and untouched, until earlier ones are complete */
    char driver_version[64];

    /* context.c's */
    ocl_queue spare_queues[8];
    size_t spare_count;
    tutti_device *next;
} opencl_unit;

typedef struct {
    char name[64], vendor[128], version[256];
    unsigned device_count;
} opencl_platform_facts;

/* Describes a platform, even one with no device that Tutti can use. False past the last. */
bool opencl_platform_list(size_t index, opencl_platform_facts *facts);

static inline opencl_unit *opencl_of(const tutti_device *device)
{
    return device->state;
}

/* Every queue runs in order. Whoever enqueues for a null stream also waits, with stream_drain(device, NULL).
 */
ocl_queue opencl_queue(const tutti_device *device, const tutti_stream *stream);

/* `action` completes "can't ...". */
static inline tutti_status opencl_status(const tutti_device *device, ocl_result result, const char *action)
{
    return opencl_result_status(result, device->info.name, action);
}

/* Has the host run `task` in the stream's order, on a thread of the stream's. It runs even after earlier work
 * failed, and its failure becomes the stream's. If this call fails, it never runs. */
tutti_status opencl_stream_submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument);

/* Waits while an OpenCL stream has dozens of such tasks; ignores other streams and null. A driver may stall
 * whoever adds to a long queue, so this comes before taking any lock that a task needs. */
void opencl_stream_await_room(tutti_stream *stream);

/* What a pointer stands for. A queued command keeps its buffer alive, so it needs no pin. */
typedef struct {
    ocl_mem buffer;
    size_t offset, bytes; /* the pointer's place in the buffer, and the whole buffer's size */
    void *host; /* the start of pinned or managed memory that the device keeps a copy of; else null */
} opencl_place;

/* Finds the memory of any device of `device`'s context, and memory pinned or managed for one. For any other
 * pointer it is false, and sets no error. */
bool opencl_place_find(const tutti_device *device, const void *pointer, opencl_place *place);

/* Queued before a kernel that uses the place, and after one that may have written it. They do nothing
 * unless place->host is set. */
tutti_status opencl_place_fetch(tutti_device *device, tutti_stream *stream, const opencl_place *place);
ocl_result opencl_place_publish(ocl_queue queue, const opencl_place *place);

#endif
