/* As much of NVIDIA's driver interface as Tutti uses, so that building needs no CUDA. A test compares every
 * constant, layout and function here with the toolkit's headers. */
#ifndef DEVICE_CUDA_DRIVER_H
#define DEVICE_CUDA_DRIVER_H

#include "base/library.h"

/* X(our name, NVIDIA's name, value) */
#define DRIVER_CONSTANTS(X)                                                              \
    X(DRIVER_OK, CUDA_SUCCESS, 0)                                                        \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                 \
    X(DRIVER_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)                                  \
    X(DRIVER_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                       \
    X(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                       \
    X(DRIVER_PEER_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                  \
    X(CARD_BLOCK_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                  \
    X(CARD_BLOCK_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)       \
    X(CARD_CONSTANT_BYTES, CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 9)                 \
    X(CARD_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                \
    X(CARD_CACHE_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                           \
    X(CARD_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                      \
    X(CARD_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                      \
    X(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                          \
    X(POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                              \
    X(POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                            \
    X(POINTER_CARD, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                              \
    X(POINTER_CAN_EXPORT, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)           \
    X(POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                    \
    X(POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                           \
    X(MEMORY_ON_CARD, CU_MEMORYTYPE_DEVICE, 2)                                           \
    X(MANAGED_FOR_ALL_STREAMS, CU_MEM_ATTACH_GLOBAL, 1)                                  \
    X(MEMORY_ANYWHERE, CU_MEMORYTYPE_UNIFIED, 4)                                         \
    X(HOST_ALLOC_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                                  \
    X(HOST_ALLOC_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                   \
    X(HOST_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)                            \
    X(HOST_REGISTER_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                             \
    X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                    \
    X(STREAM_NOT_CAPTURED, CU_STREAM_CAPTURE_STATUS_NONE, 0)                             \
    X(EVENT_SLEEPS, CU_EVENT_BLOCKING_SYNC, 1)                                           \
    X(EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                         \
    X(WORD_WAIT_64, CU_STREAM_MEM_OP_WAIT_VALUE_64, 4)                                   \
    X(WORD_WRITE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64, 5)                                 \
    X(WORD_WAIT_AT_LEAST, CU_STREAM_WAIT_VALUE_GEQ, 0)                                   \
    X(WORD_WRITE_FENCED, CU_STREAM_WRITE_VALUE_DEFAULT, 0)                               \
    X(CARD_MOST_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(FUNCTION_MOST_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                 \
    X(FUNCTION_SHARED_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                     \
    X(FUNCTION_MOST_DYNAMIC_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)   \
    X(IPC_ENABLE_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

enum {
#define X(ours, theirs, value) ours = (value),
    DRIVER_CONSTANTS(X)
#undef X
};

typedef unsigned cu_result;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef void (*cu_callback)(cu_stream stream, cu_result result, void *argument);

typedef struct {
    char bytes[16];
} cu_uuid;

typedef struct {
    char bytes[64];
} cu_ipc_handle;

typedef struct {
    unsigned operation;
    cu_address address;
    uint64_t value;
    unsigned flags;
    uint64_t reserved[2];
} cu_word_operation;

typedef struct {
    size_t x, y;
    unsigned memory_type;
    const void *host;
    cu_address address;
    void *array;
    size_t pitch;
} cu_rows_end;

typedef struct {
    cu_rows_end from, to;
    size_t bytes, rows;
} cu_rows_copy;

/* Every driver since CUDA 12.0 has these. */
#define DRIVER_FUNCTIONS(X)                                                                                 \
    X(init, cuInit, cu_result, (unsigned))                                                                  \
    X(version, cuDriverGetVersion, cu_result, (int *))                                                      \
    X(error_name, cuGetErrorName, cu_result, (cu_result, const char **))                                    \
    X(error_text, cuGetErrorString, cu_result, (cu_result, const char **))                                  \
    X(card_count, cuDeviceGetCount, cu_result, (int *))                                                     \
    X(card_get, cuDeviceGet, cu_result, (int *, int))                                                       \
    X(card_name, cuDeviceGetName, cu_result, (char *, int, int))                                            \
    X(card_uuid, cuDeviceGetUuid_v2, cu_result, (cu_uuid *, int))                                           \
    X(card_memory, cuDeviceTotalMem_v2, cu_result, (size_t *, int))                                         \
    X(card_attribute, cuDeviceGetAttribute, cu_result, (int *, unsigned, int))                              \
    X(context_retain, cuDevicePrimaryCtxRetain, cu_result, (cu_context *, int))                             \
    X(context_current, cuCtxGetCurrent, cu_result, (cu_context *))                                          \
    X(context_push, cuCtxPushCurrent_v2, cu_result, (cu_context))                                           \
    X(context_pop, cuCtxPopCurrent_v2, cu_result, (cu_context *))                                           \
    X(context_wait, cuCtxSynchronize, cu_result, (void))                                                    \
    X(allocate, cuMemAlloc_v2, cu_result, (cu_address *, size_t))                                           \
    X(allocate_managed, cuMemAllocManaged, cu_result, (cu_address *, size_t, unsigned))                     \
    X(release, cuMemFree_v2, cu_result, (cu_address))                                                       \
    X(host_allocate, cuMemHostAlloc, cu_result, (void **, size_t, unsigned))                                \
    X(host_register, cuMemHostRegister_v2, cu_result, (void *, size_t, unsigned))                           \
    X(host_unregister, cuMemHostUnregister, cu_result, (void *))                                            \
    X(host_address, cuMemHostGetDevicePointer_v2, cu_result, (cu_address *, void *, unsigned))              \
    X(pointer_attributes, cuPointerGetAttributes, cu_result, (unsigned, unsigned *, void **, cu_address))   \
    X(copy, cuMemcpyAsync, cu_result, (cu_address, cu_address, size_t, cu_stream))                          \
    X(copy_rows, cuMemcpy2DAsync_v2, cu_result, (const cu_rows_copy *, cu_stream))                          \
    X(stream_create, cuStreamCreate, cu_result, (cu_stream *, unsigned))                                    \
    X(stream_destroy, cuStreamDestroy_v2, cu_result, (cu_stream))                                           \
    X(stream_context, cuStreamGetCtx, cu_result, (cu_stream, cu_context *))                                 \
    X(stream_query, cuStreamQuery, cu_result, (cu_stream))                                                  \
    X(stream_capture, cuStreamIsCapturing, cu_result, (cu_stream, unsigned *))                              \
    X(stream_wait_event, cuStreamWaitEvent, cu_result, (cu_stream, cu_event, unsigned))                     \
    X(stream_callback, cuStreamAddCallback, cu_result, (cu_stream, cu_callback, void *, unsigned))          \
    X(stream_words, cuStreamBatchMemOp_v2, cu_result, (cu_stream, unsigned, cu_word_operation *, unsigned)) \
    X(event_create, cuEventCreate, cu_result, (cu_event *, unsigned))                                       \
    X(event_destroy, cuEventDestroy_v2, cu_result, (cu_event))                                              \
    X(event_record, cuEventRecord, cu_result, (cu_event, cu_stream))                                        \
    X(event_query, cuEventQuery, cu_result, (cu_event))                                                     \
    X(event_wait, cuEventSynchronize, cu_result, (cu_event))                                                \
    X(event_elapsed, cuEventElapsedTime, cu_result, (float *, cu_event, cu_event))                          \
    X(module_load, cuModuleLoadData, cu_result, (cu_module *, const void *))                                \
    X(module_function, cuModuleGetFunction, cu_result, (cu_function *, cu_module, const char *))            \
    X(module_variable, cuModuleGetGlobal_v2, cu_result, (cu_address *, size_t *, cu_module, const char *))  \
    X(function_attribute, cuFuncGetAttribute, cu_result, (int *, unsigned, cu_function))                    \
    X(function_set, cuFuncSetAttribute, cu_result, (cu_function, unsigned, int))                            \
    X(launch, cuLaunchKernel, cu_result,                                                                    \
      (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cu_stream,        \
       void **, void **))                                                                                   \
    X(peer_possible, cuDeviceCanAccessPeer, cu_result, (int *, int, int))                                   \
    X(peer_enable, cuCtxEnablePeerAccess, cu_result, (cu_context, unsigned))                                \
    X(ipc_export, cuIpcGetMemHandle, cu_result, (cu_ipc_handle *, cu_address))                              \
    X(ipc_open, cuIpcOpenMemHandle_v2, cu_result, (cu_address *, cu_ipc_handle, unsigned))                  \
    X(ipc_close, cuIpcCloseMemHandle, cu_result, (cu_address))

typedef struct {
    DRIVER_FUNCTIONS(LIBRARY_MEMBER)
} driver_functions;

/* Filled by driver_load. */
extern driver_functions cuda_driver;

/* Loads the library without starting it, so the process may still fork. */
tutti_status driver_load(void);

/* Describes a failed call as "WHO: can't ACTION: the driver's words". */
void driver_describe(cu_result result, const char *who, const char *action) __attribute__((cold));

static inline tutti_status driver_status(cu_result result, const char *who, const char *action)
{
    if (LIKELY(result == DRIVER_OK))
        return TUTTI_OK;
    driver_describe(result, who, action);
    return result == DRIVER_OUT_OF_MEMORY ? TUTTI_ERR_MEMORY : TUTTI_ERR_DEVICE;
}

typedef struct {
    unsigned memory_type; /* 0 for memory that the driver does not know */
    unsigned managed, can_export;
    int card;
    cu_address start;
    size_t bytes;
    unsigned long long buffer_id;
} pointer_facts;

/* Needs no context. A driver that has not been started knows no memory. */
pointer_facts driver_pointer_facts(cu_address address);

#endif
