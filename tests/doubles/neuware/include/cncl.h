/* A test double of Cambricon's communication library. Like the real one, it has no float64 and no gather. */
#ifndef DOUBLE_CNCL_H
#define DOUBLE_CNCL_H

#include "cnrt.h"

#ifdef __cplusplus
extern "C" {
#endif

#define CNCL_CLIQUE_ID_BYTES_SIZE 128

/* Longer than the macro says. Joining needs all of it. */
typedef struct {
    char data[CNCL_CLIQUE_ID_BYTES_SIZE];
    uint64_t double_seal;
} cnclCliqueId, *cnclCliqueId_t;

typedef struct cnclComm *cnclComm_t;

typedef enum {
    CNCL_RET_SUCCESS,
    CNCL_RET_ERR_SYSTEM = 1 + DOUBLE_NEUWARE_SHIFT,
    CNCL_RET_ERR_ARGUMENTS,
    CNCL_RET_ERR_UNSUPPORTED,
    CNCL_RET_ASYNC_ERROR,
    CNCL_RET_ASYNC_IN_PROGRESS /* no failure: work is still running */
} cnclResult_t;

typedef enum {
    cnclInt8 = 1 + DOUBLE_NEUWARE_SHIFT,
    cnclUint8,
    cnclInt32,
    cnclInt64,
    cnclFloat16,
    cnclBfloat16,
    cnclFloat32,
    cnclChar = cnclInt8,
    cnclInt = cnclInt32,
    cnclHalf = cnclFloat16,
    cnclFloat = cnclFloat32
} cnclDataType_t;

typedef enum { cnclSum = DOUBLE_NEUWARE_SHIFT, cnclProd, cnclMax, cnclMin } cnclReduceOp_t;

const char *cnclGetErrorStr(cnclResult_t result);
cnclResult_t cnclGetLibVersion(int *major, int *minor, int *patch);

cnclResult_t cnclGetCliqueId(cnclCliqueId_t id);
cnclResult_t cnclInitComms(cnclComm_t *comms, int count, const int *devices, const int *ranks, int size,
                           cnclCliqueId_t id);
cnclResult_t cnclDestroyComms(cnclComm_t *comms, int count);
cnclResult_t cnclAbortComm(cnclComm_t comm);
cnclResult_t cnclGetCommAsyncError(cnclComm_t comm);

cnclResult_t cnclGroupStart(void);
cnclResult_t cnclGroupEnd(void);
cnclResult_t cnclSend(void *send, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue);
cnclResult_t cnclRecv(void *recv, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue);

cnclResult_t cnclBroadcast(const void *send, void *recv, size_t count, cnclDataType_t type, int root,
                           cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclAllGather(const void *send, void *recv, size_t count, cnclDataType_t type, cnclComm_t comm,
                           cnrtQueue_t queue);
cnclResult_t cnclAllReduce(const void *send, void *recv, size_t count, cnclDataType_t type, cnclReduceOp_t op,
                           cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclReduce(const void *send, void *recv, size_t count, cnclDataType_t type, cnclReduceOp_t op,
                        int root, cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclReduceScatter(const void *send, void *recv, size_t count, cnclDataType_t type,
                               cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue);

#ifdef __cplusplus
}
#endif

#endif
