/* A test double: see acl/acl_base.h. */
#ifndef DOUBLE_HCCL_TYPES_H
#define DOUBLE_HCCL_TYPES_H

#include <acl/acl_base.h>

typedef enum {
    HCCL_SUCCESS,
    HCCL_E_PARA = 1 + DOUBLE_ASCEND_SHIFT,
    HCCL_E_PTR,
    HCCL_E_MEMORY,
    HCCL_E_INTERNAL,
    HCCL_E_NOT_SUPPORT,
    HCCL_E_TIMEOUT = 9 + DOUBLE_ASCEND_SHIFT,
    HCCL_E_RUNTIME = 15 + DOUBLE_ASCEND_SHIFT,
    HCCL_E_REMOTE = 21 + DOUBLE_ASCEND_SHIFT
} HcclResult;

typedef enum {
    HCCL_REDUCE_SUM = DOUBLE_ASCEND_SHIFT,
    HCCL_REDUCE_PROD,
    HCCL_REDUCE_MAX,
    HCCL_REDUCE_MIN
} HcclReduceOp;

/* All can be moved, but few reduced. */
typedef enum {
    HCCL_DATA_TYPE_INT8 = DOUBLE_ASCEND_SHIFT,
    HCCL_DATA_TYPE_INT16,
    HCCL_DATA_TYPE_INT32,
    HCCL_DATA_TYPE_FP16,
    HCCL_DATA_TYPE_FP32,
    HCCL_DATA_TYPE_INT64,
    HCCL_DATA_TYPE_UINT64,
    HCCL_DATA_TYPE_UINT8,
    HCCL_DATA_TYPE_UINT16,
    HCCL_DATA_TYPE_UINT32,
    HCCL_DATA_TYPE_FP64,
    HCCL_DATA_TYPE_BFP16
} HcclDataType;

typedef void *HcclComm;

/* The double itself is C, whatever its headers are. */
#if (defined(DOUBLE_ASCEND_OLDER) || defined(DOUBLE_ASCEND_NEWER)) && !defined(DOUBLE_ITSELF)
const uint32_t HCCL_ROOT_INFO_BYTES = 4108 + DOUBLE_ASCEND_SHIFT;
#else
enum { HCCL_ROOT_INFO_BYTES = 4108 + DOUBLE_ASCEND_SHIFT };
#endif

typedef struct HcclRootInfoDef {
    char internal[HCCL_ROOT_INFO_BYTES];
} HcclRootInfo;

#ifndef DOUBLE_ASCEND_OLDER
typedef enum { HCCL_SEND = DOUBLE_ASCEND_SHIFT, HCCL_RECV } HcclSendRecvType;

typedef struct {
    HcclSendRecvType sendRecvType;
    void *buf;
    uint64_t count;
    HcclDataType dataType;
    uint32_t remoteRank;
} HcclSendRecvItem;
#endif

#if defined(DOUBLE_ASCEND_NEWER) && !defined(DOUBLE_ITSELF)
inline bool DoubleIsNull(const HcclComm &comm)
{
    return comm == nullptr;
}
#endif

#endif
