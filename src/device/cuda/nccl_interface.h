/* As much of NCCL's interface as Tutti uses. A test compares it with nccl.h. */
#ifndef DEVICE_CUDA_NCCL_INTERFACE_H
#define DEVICE_CUDA_NCCL_INTERFACE_H

#include "device/cuda/driver.h"

/* X(our name, NVIDIA's name, value) */
#define NCCL_CONSTANTS(X)           \
    X(NCCL_OK, ncclSuccess, 0)      \
    X(NCCL_BUSY, ncclInProgress, 7) \
    X(NCCL_SUM, ncclSum, 0)         \
    X(NCCL_PROD, ncclProd, 1)       \
    X(NCCL_MAX, ncclMax, 2)         \
    X(NCCL_MIN, ncclMin, 3)         \
    X(NCCL_I8, ncclInt8, 0)         \
    X(NCCL_U8, ncclUint8, 1)        \
    X(NCCL_I32, ncclInt32, 2)       \
    X(NCCL_U32, ncclUint32, 3)      \
    X(NCCL_I64, ncclInt64, 4)       \
    X(NCCL_U64, ncclUint64, 5)      \
    X(NCCL_F32, ncclFloat32, 7)     \
    X(NCCL_F64, ncclFloat64, 8)

enum {
#define X(ours, theirs, value) ours = (value),
    NCCL_CONSTANTS(X)
#undef X
};

/* The first with communicators that never block. */
enum { NCCL_OLDEST_VERSION = 21400 };

#define NCCL_OPTIONS_MAGIC 0xcafebeefU

typedef unsigned nccl_result;
typedef struct ncclComm *nccl_comm;

typedef struct {
    char bytes[128];
} nccl_id;

/* As it was in the oldest version. Later ones fill in the rest. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} nccl_options;

#define NCCL_FUNCTIONS(X)                                                                                    \
    X(version, ncclGetVersion, nccl_result, (int *))                                                         \
    X(error_text, ncclGetErrorString, const char *, (nccl_result))                                           \
    X(last_error, ncclGetLastError, const char *, (nccl_comm))                                               \
    X(make_id, ncclGetUniqueId, nccl_result, (nccl_id *))                                                    \
    X(join, ncclCommInitRankConfig, nccl_result, (nccl_comm *, int, nccl_id, int, nccl_options *))           \
    X(state, ncclCommGetAsyncError, nccl_result, (nccl_comm, nccl_result *))                                 \
    X(abort, ncclCommAbort, nccl_result, (nccl_comm))                                                        \
    X(group_begin, ncclGroupStart, nccl_result, (void))                                                      \
    X(group_end, ncclGroupEnd, nccl_result, (void))                                                          \
    X(send, ncclSend, nccl_result, (const void *, size_t, unsigned, int, nccl_comm, cu_stream))              \
    X(recv, ncclRecv, nccl_result, (void *, size_t, unsigned, int, nccl_comm, cu_stream))                    \
    X(broadcast, ncclBroadcast, nccl_result,                                                                 \
      (const void *, void *, size_t, unsigned, int, nccl_comm, cu_stream))                                   \
    X(allgather, ncclAllGather, nccl_result, (const void *, void *, size_t, unsigned, nccl_comm, cu_stream)) \
    X(allreduce, ncclAllReduce, nccl_result,                                                                 \
      (const void *, void *, size_t, unsigned, unsigned, nccl_comm, cu_stream))                              \
    X(reduce, ncclReduce, nccl_result,                                                                       \
      (const void *, void *, size_t, unsigned, unsigned, int, nccl_comm, cu_stream))                         \
    X(reduce_scatter, ncclReduceScatter, nccl_result,                                                        \
      (const void *, void *, size_t, unsigned, unsigned, nccl_comm, cu_stream))

#endif
