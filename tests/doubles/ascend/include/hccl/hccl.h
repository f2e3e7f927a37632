/* A test double: see acl/acl_base.h. Like the real one, it has no gather, and nothing that aborts. */
#ifndef DOUBLE_HCCL_H
#define DOUBLE_HCCL_H

#include <acl/acl.h>
#include <hccl/hccl_types.h>

#ifdef __cplusplus
extern "C" {
#endif

HcclResult HcclGetRootInfo(HcclRootInfo *info);
HcclResult HcclCommInitRootInfo(uint32_t size, const HcclRootInfo *info, uint32_t rank, HcclComm *comm);
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclSend(void *send, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void *recv, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);

HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGather(void *send, void *recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream);

#ifndef DOUBLE_ASCEND_OLDER
const char *HcclGetErrorString(HcclResult result);
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *error);
HcclResult HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, HcclComm comm, aclrtStream stream);
#endif

#ifdef __cplusplus
}
#endif

#endif
