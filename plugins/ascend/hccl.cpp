/* HCCL as a vendor's library, loaded on first use. Its headers are not C: hccl_types.h bounds an array by a
 * const variable. So this one file is C++. */
#include <hccl/hccl.h>
#include <stdio.h>
#include <stdlib.h>

#include "ascend.h"

#define HCCL_FUNCTIONS(X)                \
    X(error_text, HcclGetErrorString)    \
    X(make_id, HcclGetRootInfo)          \
    X(join, HcclCommInitRootInfo)        \
    X(state, HcclGetCommAsyncError)      \
    X(transfer, HcclBatchSendRecv)       \
    X(allreduce, HcclAllReduce)          \
    X(reduce, HcclReduce)                \
    X(reduce_scatter, HcclReduceScatter) \
    X(broadcast, HcclBroadcast)          \
    X(allgather, HcclAllGather)          \
    X(destroy, HcclCommDestroy)

static struct {
    HCCL_FUNCTIONS(SDK_MEMBER)
} hccl;

struct hccl_clique {
    HcclComm comm;
    aclrtStream stream;
    HcclSendRecvItem *items; /* two for each rank, in the same allocation */
};

static tutti_status status_of(const char *function, HcclResult result)
{
    if (result == HCCL_SUCCESS)
        return TUTTI_OK;
    const char *words = hccl.error_text(result);
    return FAIL(TUTTI_ERR_DEVICE, "%s failed: %s (error %d)", function, words ? words : "no reason given",
                static_cast<int>(result));
}

static tutti_status load(const char **version)
{
    static const char *const symbols[] = {HCCL_FUNCTIONS(SDK_SYMBOL) nullptr};
    static char text[80];

    TRY(load_functions("libhccl.so", symbols, &hccl));
    snprintf(text, sizeof text, "the version that comes with %s",
             *ascend_version() ? ascend_version() : "CANN");
    *version = text;
    return TUTTI_OK;
}

static tutti_status make_id(void *id)
{
    return status_of("HcclGetRootInfo", hccl.make_id(static_cast<HcclRootInfo *>(id)));
}

static tutti_status join(int, const void *id, int rank, int size, void **clique)
{
    auto ranks = static_cast<uint32_t>(size);
    auto *made =
        static_cast<hccl_clique *>(calloc(1, sizeof(hccl_clique) + 2 * sizeof(HcclSendRecvItem) * ranks));

    if (!made)
        return FAIL(TUTTI_ERR_MEMORY, "out of host memory");
    made->items = reinterpret_cast<HcclSendRecvItem *>(made + 1);
    tutti_status status =
        status_of("HcclCommInitRootInfo", hccl.join(ranks, static_cast<const HcclRootInfo *>(id),
                                                    static_cast<uint32_t>(rank), &made->comm));
    if (status) {
        free(made);
        return status;
    }
    *clique = made;
    return ACL(aclrtCreateStream, &made->stream);
}

static tutti_status transfer(void *clique, const tutti_plugin_transfer *list, size_t count)
{
    auto *c = static_cast<hccl_clique *>(clique);

    for (size_t i = 0; i < count; i++) {
        HcclSendRecvItem *item = &c->items[i];
        item->sendRecvType = list[i].sends ? HCCL_SEND : HCCL_RECV;
        item->buf = list[i].memory;
        item->count = list[i].bytes;
        item->dataType = HCCL_DATA_TYPE_INT8;
        item->remoteRank = static_cast<uint32_t>(list[i].peer);
    }
    return status_of("HcclBatchSendRecv",
                     hccl.transfer(c->items, static_cast<uint32_t>(count), c->comm, c->stream));
}

/* HCCL reduces no float64 and no unsigned type. It would round 16-bit floats at every hop, and nothing says
 * that it passes NaN on in MIN and MAX, or wraps sums of 8 and 16 bits. */
static int offers(tutti_collective collective, tutti_dtype dtype, tutti_op op)
{
    bool combines = op == TUTTI_SUM || op == TUTTI_PROD, chooses = op == TUTTI_MIN || op == TUTTI_MAX;

    return collective == TUTTI_BROADCAST || collective == TUTTI_ALLGATHER ||
           (combines && (dtype == TUTTI_F32 || dtype == TUTTI_I32)) ||
           (chooses && (dtype == TUTTI_I32 || dtype == TUTTI_I8));
}

/* Bytes that are only copied go as int8, which every version takes. */
static HcclDataType type_of(tutti_dtype dtype)
{
    return dtype == TUTTI_F32   ? HCCL_DATA_TYPE_FP32
           : dtype == TUTTI_I32 ? HCCL_DATA_TYPE_INT32
                                : HCCL_DATA_TYPE_INT8;
}

static HcclReduceOp op_of(tutti_op op)
{
    return op == TUTTI_SUM    ? HCCL_REDUCE_SUM
           : op == TUTTI_PROD ? HCCL_REDUCE_PROD
           : op == TUTTI_MIN  ? HCCL_REDUCE_MIN
                              : HCCL_REDUCE_MAX;
}

static tutti_status run(void *clique, const tutti_plugin_call *call)
{
    const auto *c = static_cast<hccl_clique *>(clique);
    HcclDataType type = type_of(call->dtype);
    HcclReduceOp op = op_of(call->op);
    auto root = static_cast<uint32_t>(call->root);
    void *send = call->send, *recv = call->recv;
    uint64_t count = call->count;

    switch (call->collective) {
    case TUTTI_BROADCAST:
        return status_of("HcclBroadcast", hccl.broadcast(recv, count, type, root, c->comm, c->stream));
    case TUTTI_ALLGATHER:
        return status_of("HcclAllGather", hccl.allgather(send, recv, count, type, c->comm, c->stream));
    case TUTTI_REDUCE:
        return status_of("HcclReduce", hccl.reduce(send, recv, count, type, op, root, c->comm, c->stream));
    case TUTTI_REDUCE_SCATTER:
        return status_of("HcclReduceScatter",
                         hccl.reduce_scatter(send, recv, count, type, op, c->comm, c->stream));
    default:
        return status_of("HcclAllReduce", hccl.allreduce(send, recv, count, type, op, c->comm, c->stream));
    }
}

/* Work that failed leaves an idle stream too, so the communicator is asked afterwards. */
static tutti_status poll_clique(void *clique, int *done)
{
    const auto *c = static_cast<hccl_clique *>(clique);
    HcclResult state = HCCL_E_INTERNAL;
    int idle = 0;

    TRY(ascend_query_stream(c->stream, &idle));
    TRY(status_of("HcclGetCommAsyncError", hccl.state(c->comm, &state)));
    TRY(status_of("HCCL's work", state));
    *done = idle;
    return TUTTI_OK;
}

/* HCCL can't abort. Its work ends only with its stream. */
static tutti_status part(void *clique, int unfinished)
{
    hccl_clique gone = *static_cast<hccl_clique *>(clique);

    free(clique);
    if (unfinished)
        TRY(ACL(aclrtDestroyStreamForce, gone.stream));
    TRY(status_of("HcclCommDestroy", hccl.destroy(gone.comm)));
    return unfinished || !gone.stream ? TUTTI_OK : ACL(aclrtDestroyStream, gone.stream);
}

const tutti_plugin_vendor hccl_vendor = {sizeof hccl_vendor,
                                         "HCCL",
                                         sizeof(HcclRootInfo),
                                         load,
                                         make_id,
                                         join,
                                         transfer,
                                         offers,
                                         run,
                                         poll_clique,
                                         nullptr,
                                         part};
