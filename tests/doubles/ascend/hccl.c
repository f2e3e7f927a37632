/* HCCL. A communicator belongs to the context that was current when it joined. Only destroying its stream by
 * force ends a kernel that hangs. */
#define DOUBLE_ITSELF
#include <hccl/hccl.h>

#include "core/core.h"

sdk_context *double_acl_context(void);

static HcclResult answer(sdk_verdict verdict)
{
    static const HcclResult results[SDK_VERDICTS] = {
        [SDK_FINE] = HCCL_SUCCESS,   [SDK_NOT_READY] = HCCL_SUCCESS,   [SDK_NO_MEMORY] = HCCL_E_MEMORY,
        [SDK_INVALID] = HCCL_E_PARA, [SDK_ELSEWHERE] = HCCL_E_RUNTIME, [SDK_FAILED] = HCCL_E_INTERNAL,
        [SDK_BROKEN] = HCCL_E_REMOTE};

    return results[verdict];
}

static sdk_verdict enter(const char *call, HcclComm comm)
{
    const sdk_context *context = double_acl_context();

    if (sdk_fails(call, context ? context->card : ANY_CARD))
        return SDK_FAILED;
    if (!context || (comm && sdk_clique_context(comm) != context))
        return sdk_refuse(SDK_ELSEWHERE, "the thread has no context, or not the communicator's");
    return SDK_FINE;
}

#define ENTER(comm)                                  \
    do {                                             \
        sdk_verdict refusal = enter(__func__, comm); \
        if (refusal)                                 \
            return answer(refusal);                  \
    } while (0)

/* As the headers' comments list them. */
static bool reduces(sdk_collective kind, HcclDataType type)
{
#ifndef DOUBLE_ASCEND_OLDER
    if (type == HCCL_DATA_TYPE_BFP16)
        return true;
#endif
    return type == HCCL_DATA_TYPE_INT8 || type == HCCL_DATA_TYPE_INT32 || type == HCCL_DATA_TYPE_FP16 ||
           type == HCCL_DATA_TYPE_FP32 || (type == HCCL_DATA_TYPE_INT16 && kind != CALL_REDUCE_SCATTER);
}

static sdk_type type_of(sdk_collective kind, HcclDataType type)
{
    static const sdk_type types[] = {
        [HCCL_DATA_TYPE_INT8] = {TUTTI_I8, 1},   [HCCL_DATA_TYPE_UINT8] = {TUTTI_U8, 1},
        [HCCL_DATA_TYPE_INT16] = {TUTTI_I16, 2}, [HCCL_DATA_TYPE_UINT16] = {TUTTI_U16, 2},
        [HCCL_DATA_TYPE_INT32] = {TUTTI_I32, 4}, [HCCL_DATA_TYPE_UINT32] = {TUTTI_U32, 4},
        [HCCL_DATA_TYPE_INT64] = {TUTTI_I64, 8}, [HCCL_DATA_TYPE_UINT64] = {TUTTI_U64, 8},
        [HCCL_DATA_TYPE_FP16] = {TUTTI_F16, 2},  [HCCL_DATA_TYPE_BFP16] = {TUTTI_BF16, 2},
        [HCCL_DATA_TYPE_FP32] = {TUTTI_F32, 4},  [HCCL_DATA_TYPE_FP64] = {TUTTI_F64, 8}};

    return type < ARRAY_LENGTH(types) && (kind < CALL_ALLREDUCE || reduces(kind, type)) ? types[type]
                                                                                        : (sdk_type){0};
}

static HcclResult launch(const sdk_kernel *kernel, HcclComm comm, aclrtStream stream)
{
    if (!stream)
        return answer(sdk_refuse(SDK_INVALID, "a null stream"));
    return answer(sdk_launch(comm, kernel, sdk_use(stream, THING_QUEUE)));
}

HcclResult HcclGetRootInfo(HcclRootInfo *info)
{
    ENTER(NULL);
    sdk_make_id(info, sizeof *info);
    return HCCL_SUCCESS;
}

HcclResult HcclCommInitRootInfo(uint32_t size, const HcclRootInfo *info, uint32_t rank, HcclComm *comm)
{
    sdk_clique *clique;

    ENTER(NULL);
    sdk_verdict verdict = sdk_join(double_acl_context(), info, sizeof *info, (int)rank, (int)size, &clique);
    if (!verdict)
        *comm = clique;
    return answer(verdict);
}

HcclResult HcclCommDestroy(HcclComm comm)
{
    ENTER(comm);
    sdk_leave(comm, false);
    return HCCL_SUCCESS;
}

static HcclResult transfer_alone(bool sends, void *memory, uint64_t count, HcclDataType type, uint32_t peer,
                                 HcclComm comm, aclrtStream stream)
{
    sdk_kernel kernel = {.kind = CALL_TRANSFERS};

    if (sdk_add_transfer(&kernel, sends, memory, count, type_of(CALL_TRANSFERS, type), (int)peer))
        return HCCL_E_PARA;
    return launch(&kernel, comm, stream);
}

HcclResult HcclSend(void *send, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream)
{
    ENTER(comm);
    return transfer_alone(true, send, count, type, peer, comm, stream);
}

HcclResult HcclRecv(void *recv, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream)
{
    ENTER(comm);
    return transfer_alone(false, recv, count, type, peer, comm, stream);
}

static HcclResult collective(sdk_collective kind, void *send, void *recv, uint64_t count, HcclDataType type,
                             HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream)
{
    static const tutti_op ops[] = {TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN};
    unsigned index = op - HCCL_REDUCE_SUM;

    if (index >= ARRAY_LENGTH(ops))
        return answer(sdk_refuse(SDK_INVALID, "no such operation"));
    return launch(&(sdk_kernel){kind, send, recv, count, type_of(kind, type), ops[index], .root = (int)root},
                  comm, stream);
}

HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream)
{
    ENTER(comm);
    return collective(CALL_BROADCAST, buffer, buffer, count, type, HCCL_REDUCE_SUM, root, comm, stream);
}

HcclResult HcclAllGather(void *send, void *recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream)
{
    ENTER(comm);
    return collective(CALL_ALLGATHER, send, recv, count, type, HCCL_REDUCE_SUM, 0, comm, stream);
}

HcclResult HcclAllReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream)
{
    ENTER(comm);
    return collective(CALL_ALLREDUCE, send, recv, count, type, op, 0, comm, stream);
}

HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream)
{
    ENTER(comm);
    return collective(CALL_REDUCE, send, recv, count, type, op, root, comm, stream);
}

HcclResult HcclReduceScatter(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream)
{
    ENTER(comm);
    return collective(CALL_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, stream);
}

#ifndef DOUBLE_ASCEND_OLDER
const char *HcclGetErrorString(HcclResult result)
{
    return result == HCCL_E_INTERNAL || result == HCCL_E_REMOTE ? "a planted fault" : "invalid arguments";
}

HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *error)
{
    if (sdk_fails(__func__, sdk_clique_context(comm)->card))
        return answer(SDK_FAILED);
    *error = answer(sdk_clique_state(comm));
    return HCCL_SUCCESS;
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, HcclComm comm, aclrtStream stream)
{
    sdk_kernel kernel = {.kind = CALL_TRANSFERS};

    ENTER(comm);
    for (const HcclSendRecvItem *item = items; item < items + count; item++) {
        if (item->sendRecvType != HCCL_SEND && item->sendRecvType != HCCL_RECV)
            return answer(sdk_refuse(SDK_INVALID, "an item is neither a send nor a receive"));
        if (sdk_add_transfer(&kernel, item->sendRecvType == HCCL_SEND, item->buf, item->count,
                             type_of(CALL_TRANSFERS, item->dataType), (int)item->remoteRank))
            return HCCL_E_PARA;
    }
    return launch(&kernel, comm, stream);
}
#endif
