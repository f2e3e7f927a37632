/* As much of OpenCL 1.2 as Tutti uses, so that building needs no OpenCL. A test compares every constant and
 * function here with Khronos' headers, whose types these are under other names. */
#ifndef DEVICE_OPENCL_DRIVER_H
#define DEVICE_OPENCL_DRIVER_H

#include "base/library.h"
#include "device/opencl/constants.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the tags are Khronos'. */
typedef struct _cl_platform_id *ocl_platform;
typedef struct _cl_device_id *ocl_device;
typedef struct _cl_context *ocl_context;
typedef struct _cl_command_queue *ocl_queue;
typedef struct _cl_mem *ocl_mem;
typedef struct _cl_program *ocl_program;
typedef struct _cl_kernel *ocl_kernel;
typedef struct _cl_event *ocl_event;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef int ocl_result;

/* How every question ends: what is asked, the room for the answer, the answer, and its size. */
#define OCL_QUESTION unsigned, size_t, void *, size_t *

/* How every command ends: the events to wait for, and its own. */
#define OCL_EVENTS unsigned, const ocl_event *, ocl_event *

/* The two origins, the region, and the row and slice pitches of both sides. */
#define OCL_RECTANGLES const size_t *, const size_t *, const size_t *, size_t, size_t, size_t, size_t

#define OPENCL_FUNCTIONS(X)                                                                                  \
    X(platforms, clGetPlatformIDs, ocl_result, (unsigned, ocl_platform *, unsigned *))                       \
    X(platform_info, clGetPlatformInfo, ocl_result, (ocl_platform, OCL_QUESTION))                            \
    X(devices, clGetDeviceIDs, ocl_result, (ocl_platform, uint64_t, unsigned, ocl_device *, unsigned *))     \
    X(device_info, clGetDeviceInfo, ocl_result, (ocl_device, OCL_QUESTION))                                  \
    X(device_retain, clRetainDevice, ocl_result, (ocl_device))                                               \
    X(device_release, clReleaseDevice, ocl_result, (ocl_device))                                             \
    X(context_create, clCreateContext, ocl_context,                                                          \
      (const intptr_t *, unsigned, const ocl_device *, void (*)(const char *, const void *, size_t, void *), \
       void *, ocl_result *))                                                                                \
    X(context_info, clGetContextInfo, ocl_result, (ocl_context, OCL_QUESTION))                               \
    X(context_retain, clRetainContext, ocl_result, (ocl_context))                                            \
    X(context_release, clReleaseContext, ocl_result, (ocl_context))                                          \
    X(queue_create, clCreateCommandQueue, ocl_queue, (ocl_context, ocl_device, uint64_t, ocl_result *))      \
    X(queue_info, clGetCommandQueueInfo, ocl_result, (ocl_queue, OCL_QUESTION))                              \
    X(queue_retain, clRetainCommandQueue, ocl_result, (ocl_queue))                                           \
    X(queue_release, clReleaseCommandQueue, ocl_result, (ocl_queue))                                         \
    X(flush, clFlush, ocl_result, (ocl_queue))                                                               \
    X(finish, clFinish, ocl_result, (ocl_queue))                                                             \
    X(marker, clEnqueueMarkerWithWaitList, ocl_result, (ocl_queue, OCL_EVENTS))                              \
    X(barrier, clEnqueueBarrierWithWaitList, ocl_result, (ocl_queue, OCL_EVENTS))                            \
    X(buffer_create, clCreateBuffer, ocl_mem, (ocl_context, uint64_t, size_t, void *, ocl_result *))         \
    X(sub_buffer_create, clCreateSubBuffer, ocl_mem,                                                         \
      (ocl_mem, uint64_t, unsigned, const void *, ocl_result *))                                             \
    X(buffer_info, clGetMemObjectInfo, ocl_result, (ocl_mem, OCL_QUESTION))                                  \
    X(buffer_retain, clRetainMemObject, ocl_result, (ocl_mem))                                               \
    X(buffer_release, clReleaseMemObject, ocl_result, (ocl_mem))                                             \
    X(buffer_on_release, clSetMemObjectDestructorCallback, ocl_result,                                       \
      (ocl_mem, void (*)(ocl_mem, void *), void *))                                                          \
    X(read, clEnqueueReadBuffer, ocl_result,                                                                 \
      (ocl_queue, ocl_mem, unsigned, size_t, size_t, void *, OCL_EVENTS))                                    \
    X(write, clEnqueueWriteBuffer, ocl_result,                                                               \
      (ocl_queue, ocl_mem, unsigned, size_t, size_t, const void *, OCL_EVENTS))                              \
    X(copy, clEnqueueCopyBuffer, ocl_result,                                                                 \
      (ocl_queue, ocl_mem, ocl_mem, size_t, size_t, size_t, OCL_EVENTS))                                     \
    X(read_rectangle, clEnqueueReadBufferRect, ocl_result,                                                   \
      (ocl_queue, ocl_mem, unsigned, OCL_RECTANGLES, void *, OCL_EVENTS))                                    \
    X(write_rectangle, clEnqueueWriteBufferRect, ocl_result,                                                 \
      (ocl_queue, ocl_mem, unsigned, OCL_RECTANGLES, const void *, OCL_EVENTS))                              \
    X(copy_rectangle, clEnqueueCopyBufferRect, ocl_result,                                                   \
      (ocl_queue, ocl_mem, ocl_mem, OCL_RECTANGLES, OCL_EVENTS))                                             \
    X(fill, clEnqueueFillBuffer, ocl_result,                                                                 \
      (ocl_queue, ocl_mem, const void *, size_t, size_t, size_t, OCL_EVENTS))                                \
    X(map, clEnqueueMapBuffer, void *,                                                                       \
      (ocl_queue, ocl_mem, unsigned, uint64_t, size_t, size_t, OCL_EVENTS, ocl_result *))                    \
    X(unmap, clEnqueueUnmapMemObject, ocl_result, (ocl_queue, ocl_mem, void *, OCL_EVENTS))                  \
    X(program_from_source, clCreateProgramWithSource, ocl_program,                                           \
      (ocl_context, unsigned, const char **, const size_t *, ocl_result *))                                  \
    X(program_from_binary, clCreateProgramWithBinary, ocl_program,                                           \
      (ocl_context, unsigned, const ocl_device *, const size_t *, const unsigned char **, ocl_result *,      \
       ocl_result *))                                                                                        \
    X(program_build, clBuildProgram, ocl_result,                                                             \
      (ocl_program, unsigned, const ocl_device *, const char *, void (*)(ocl_program, void *), void *))      \
    X(program_info, clGetProgramInfo, ocl_result, (ocl_program, OCL_QUESTION))                               \
    X(program_build_info, clGetProgramBuildInfo, ocl_result, (ocl_program, ocl_device, OCL_QUESTION))        \
    X(program_release, clReleaseProgram, ocl_result, (ocl_program))                                          \
    X(kernel_create, clCreateKernel, ocl_kernel, (ocl_program, const char *, ocl_result *))                  \
    X(kernel_info, clGetKernelInfo, ocl_result, (ocl_kernel, OCL_QUESTION))                                  \
    X(kernel_argument_info, clGetKernelArgInfo, ocl_result, (ocl_kernel, unsigned, OCL_QUESTION))            \
    X(kernel_group_info, clGetKernelWorkGroupInfo, ocl_result, (ocl_kernel, ocl_device, OCL_QUESTION))       \
    X(kernel_set_argument, clSetKernelArg, ocl_result, (ocl_kernel, unsigned, size_t, const void *))         \
    X(kernel_release, clReleaseKernel, ocl_result, (ocl_kernel))                                             \
    X(launch, clEnqueueNDRangeKernel, ocl_result,                                                            \
      (ocl_queue, ocl_kernel, unsigned, const size_t *, const size_t *, const size_t *, OCL_EVENTS))         \
    X(event_create, clCreateUserEvent, ocl_event, (ocl_context, ocl_result *))                               \
    X(event_set, clSetUserEventStatus, ocl_result, (ocl_event, int))                                         \
    X(event_on, clSetEventCallback, ocl_result, (ocl_event, int, void (*)(ocl_event, int, void *), void *))  \
    X(event_info, clGetEventInfo, ocl_result, (ocl_event, OCL_QUESTION))                                     \
    X(event_time, clGetEventProfilingInfo, ocl_result, (ocl_event, OCL_QUESTION))                            \
    X(event_wait, clWaitForEvents, ocl_result, (unsigned, const ocl_event *))                                \
    X(event_retain, clRetainEvent, ocl_result, (ocl_event))                                                  \
    X(event_release, clReleaseEvent, ocl_result, (ocl_event))

typedef struct {
    OPENCL_FUNCTIONS(LIBRARY_MEMBER)
} opencl_functions;

/* Filled by opencl_load, which has succeeded wherever there is an OpenCL device. */
extern opencl_functions opencl_driver;

/* Loads the ICD loader without starting a driver, so the process may still fork. */
tutti_status opencl_load(void);

/* "CL_INVALID_VALUE", or null for a number that OpenCL 1.2 does not give to Tutti's calls. */
const char *opencl_error_name(ocl_result result);

/* Describes a failed call as "WHO: can't ACTION: CL_NAME". */
void opencl_describe(ocl_result result, const char *who, const char *action) __attribute__((cold));

static inline tutti_status opencl_result_status(ocl_result result, const char *who, const char *action)
{
    if (LIKELY(result == OCL_SUCCESS))
        return TUTTI_OK;
    opencl_describe(result, who, action);
    return result == OCL_MEM_OBJECT_ALLOCATION_FAILURE || result == OCL_OUT_OF_HOST_MEMORY ? TUTTI_ERR_MEMORY
                                                                                           : TUTTI_ERR_DEVICE;
}

#endif
