/* NCCL 2.28's host interface, as Tutti's libnccl.so.2 provides it. A program that is built with either header
 * runs with either library. docs/nccl.md says what each function does here.
 *
 * CUDA's headers are included where the compiler finds them, unless TUTTI_NCCL_NO_CUDA is defined. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>

#if !defined(TUTTI_NCCL_NO_CUDA) && defined(__has_include)
#if __has_include(<cuda_runtime.h>)
#define TUTTI_NCCL_HAS_CUDA
#endif
#endif

#ifdef TUTTI_NCCL_HAS_CUDA
#include <cuda_runtime.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#ifdef __cplusplus
#include <cuda_fp8.h>
#endif
#else
typedef struct CUstream_st *cudaStream_t;
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define NCCL_MAJOR 2
#define NCCL_MINOR 28
#define NCCL_PATCH 9
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22809

/* Up to 2.8 the minor version had one digit. */
#define NCCL_VERSION(major, minor, patch) \
    ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + 100 * (minor) + (patch))

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;

#define NCCL_COMM_NULL NULL
#define NCCL_UNIQUE_ID_BYTES 128

typedef struct {
    char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5, /* also: the ranks' calls differ */
    ncclRemoteError = 6,  /* a rank died, left, aborted or timed out */
    ncclInProgress = 7,   /* of a non-blocking communicator: poll ncclCommGetAsyncError */
    ncclNumResults = 8
} ncclResult_t;

typedef enum {
    ncclInt8 = 0,
    ncclUint8 = 1,
    ncclInt32 = 2,
    ncclUint32 = 3,
    ncclInt64 = 4,
    ncclUint64 = 5,
    ncclFloat16 = 6,
    ncclFloat32 = 7,
    ncclFloat64 = 8,
    ncclBfloat16 = 9,
    ncclFloat8e4m3 = 10,
    ncclFloat8e5m2 = 11,
    ncclNumTypes = 12,
    ncclChar = ncclInt8,
    ncclInt = ncclInt32,
    ncclHalf = ncclFloat16,
    ncclFloat = ncclFloat32,
    ncclDouble = ncclFloat64
} ncclDataType_t;

/* Values from ncclNumOps up come from ncclRedOpCreatePreMulSum. */
typedef enum {
    ncclSum = 0,
    ncclProd = 1,
    ncclMax = 2,
    ncclMin = 3,
    ncclAvg = 4,
    ncclNumOps = 5,
    ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum {
    ncclScalarDevice = 0,       /* read in stream order, by each call that uses the operation */
    ncclScalarHostImmediate = 1 /* read when the operation is made */
} ncclScalarResidence_t;

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
#define NCCL_REVOKE_DEFAULT 0
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0f)

/* Start from NCCL_CONFIG_INITIALIZER. Tutti reads `blocking` and `commName`; the rest tune NCCL's own kernels
 * and networks. The configurations of earlier and later releases, which differ in size, are accepted. */
typedef struct ncclConfig_v22800 {
    size_t size;
    unsigned int magic, version;
    int blocking;
    int cgaClusterSize, minCTAs, maxCTAs;
    const char *netName;
    int splitShare, trafficClass;
    const char *commName;
    int collnetEnable, CTAPolicy, shrinkShare, nvlsCTAs, nChannelsPerNetPeer, nvlinkCentricSched;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                        \
    {                                                                                                  \
        sizeof(ncclConfig_t), 0xcafebeef, NCCL_VERSION_CODE, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, \
            INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN               \
    }

typedef struct ncclSimInfo_v22200 {
    size_t size;
    unsigned int magic, version;
    float estimatedTime;
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER                                              \
    {                                                                          \
        sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT \
    }

/* Each function has a second name that starts with p, which a profiler's wrapper can call. */
#define TUTTI_NCCL_DECLARE(result, name, ...) \
    result name(__VA_ARGS__);                 \
    result p##name(__VA_ARGS__)
#define TUTTI_NCCL(name, ...) TUTTI_NCCL_DECLARE(ncclResult_t, name, __VA_ARGS__)

TUTTI_NCCL(ncclGetVersion, int *version);
TUTTI_NCCL_DECLARE(const char *, ncclGetErrorString, ncclResult_t result);

/* This thread's latest failure, or if it has had none the process's, as a sentence that names the rank at
 * fault. Never null; valid until the thread's next call. `comm` is not used. */
TUTTI_NCCL_DECLARE(const char *, ncclGetLastError, ncclComm_t comm);
TUTTI_NCCL_DECLARE(void, ncclResetDebugInit, void);

/* An id serves one communicator. Its maker must live until all ranks have joined. */
TUTTI_NCCL(ncclGetUniqueId, ncclUniqueId *uniqueId);

/* Collective. The rank takes the thread's current card, or the CPU if there is none. Any number of ranks may
 * share a card. One thread can make several in a group. */
TUTTI_NCCL(ncclCommInitRank, ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank);
TUTTI_NCCL(ncclCommInitRankConfig, ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
           ncclConfig_t *config);
TUTTI_NCCL(ncclCommInitRankScalable, ncclComm_t *newcomm, int nranks, int myrank, int nId,
           ncclUniqueId *commIds, ncclConfig_t *config);

/* Rank i takes card devlist[i], which may repeat; with a null list, card i. */
TUTTI_NCCL(ncclCommInitAll, ncclComm_t *comm, int ndev, const int *devlist);

/* Collective. Ranks of one colour form a part, ordered by key and then by rank. */
TUTTI_NCCL(ncclCommSplit, ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config);

/* Collective among the ranks that are not excluded; those may be dead, stuck or well. Works after a failure.
 */
TUTTI_NCCL(ncclCommShrink, ncclComm_t comm, int *excludeRanksList, int excludeRanksCount, ncclComm_t *newcomm,
           ncclConfig_t *config, int shrinkFlags);

/* Finalize and destroy finish this rank's calls. Revoke and abort end them, which fails the communicator on
 * the other ranks if there were any; another thread may be waiting in one. Destroy and abort free `comm`. */
TUTTI_NCCL(ncclCommFinalize, ncclComm_t comm);
TUTTI_NCCL(ncclCommDestroy, ncclComm_t comm);
TUTTI_NCCL(ncclCommRevoke, ncclComm_t comm, int revokeFlags);
TUTTI_NCCL(ncclCommAbort, ncclComm_t comm);

/* Never waits. After a failure, ncclGetLastError gives its text. */
TUTTI_NCCL(ncclCommGetAsyncError, ncclComm_t comm, ncclResult_t *asyncError);
TUTTI_NCCL(ncclCommCount, ncclComm_t comm, int *count);
TUTTI_NCCL(ncclCommCuDevice, ncclComm_t comm, int *device);
TUTTI_NCCL(ncclCommUserRank, ncclComm_t comm, int *rank);

/* Memory of the thread's current card, or of the host if there is none. */
TUTTI_NCCL(ncclMemAlloc, void **ptr, size_t size);
TUTTI_NCCL(ncclMemFree, void *ptr);

/* Calls are as fast without these, which only give and take back handles. */
TUTTI_NCCL(ncclCommRegister, ncclComm_t comm, void *buff, size_t size, void **handle);
TUTTI_NCCL(ncclCommDeregister, ncclComm_t comm, void *handle);
TUTTI_NCCL(ncclCommWindowRegister, ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags);
TUTTI_NCCL(ncclCommWindowDeregister, ncclComm_t comm, ncclWindow_t win);

/* A sum of the ranks' inputs, each times its own rank's scalar. The operation serves only `comm` and
 * `datatype`, and may be destroyed as soon as a call that uses it has returned. */
TUTTI_NCCL(ncclRedOpCreatePreMulSum, ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
           ncclScalarResidence_t residence, ncclComm_t comm);
TUTTI_NCCL(ncclRedOpDestroy, ncclRedOp_t op, ncclComm_t comm);

/* On a card these run in the stream's order; a stream that is being captured is refused. On the CPU they
 * ignore the stream, and have run when they return ncclSuccess. */
TUTTI_NCCL(ncclAllReduce, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclReduce, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
           ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclReduceScatter, const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclBroadcast, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
           int root, ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclBcast, void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
           cudaStream_t stream);
TUTTI_NCCL(ncclAllGather, const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
           ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclAlltoAll, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
           ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclGather, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
           ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclScatter, const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
           ncclComm_t comm, cudaStream_t stream);
TUTTI_NCCL(ncclSend, const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
           cudaStream_t stream);
TUTTI_NCCL(ncclRecv, void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
           cudaStream_t stream);

/* The thread's calls are noted, and the outermost end starts them. If one was refused, it starts none. */
TUTTI_NCCL(ncclGroupStart, void);
TUTTI_NCCL(ncclGroupEnd, void);

/* Ends the group, starts none of its calls, and fails: Tutti gives no estimate. */
TUTTI_NCCL(ncclGroupSimulateEnd, ncclSimInfo_t *simInfo);

#undef TUTTI_NCCL
#undef TUTTI_NCCL_DECLARE

#ifdef __cplusplus
}
#endif

#endif
