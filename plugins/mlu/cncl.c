/* CNCL as a vendor's library. It is large, and the cards work without it, so it is loaded on first use. */
#include <cncl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mlu.h"

#define CNCL_FUNCTIONS(X)                \
    X(version, cnclGetLibVersion)        \
    X(error_text, cnclGetErrorStr)       \
    X(make_id, cnclGetCliqueId)          \
    X(join, cnclInitComms)               \
    X(state, cnclGetCommAsyncError)      \
    X(group_begin, cnclGroupStart)       \
    X(group_end, cnclGroupEnd)           \
    X(send, cnclSend)                    \
    X(recv, cnclRecv)                    \
    X(allreduce, cnclAllReduce)          \
    X(reduce, cnclReduce)                \
    X(reduce_scatter, cnclReduceScatter) \
    X(broadcast, cnclBroadcast)          \
    X(allgather, cnclAllGather)          \
    X(abort, cnclAbortComm)              \
    X(destroy, cnclDestroyComms)

static struct {
    CNCL_FUNCTIONS(SDK_MEMBER)
} cncl;

typedef struct {
    cnclComm_t comm;
    cnrtQueue_t queue;
    int aborted;
} cncl_clique;

static tutti_status status_of(const char *function, cnclResult_t result)
{
    if (result == CNCL_RET_SUCCESS)
        return TUTTI_OK;
    const char *words = cncl.error_text(result);
    return FAIL(TUTTI_ERR_DEVICE, "%s failed: %s (error %d)", function, words ? words : "no reason given",
                (int)result);
}

static tutti_status load(const char **version)
{
    static const char *const symbols[] = {CNCL_FUNCTIONS(SDK_SYMBOL) NULL};
    static char text[48];
    int major = 0, minor = 0, patch = 0;

    TRY(load_functions("libcncl.so", symbols, &cncl));
    TRY(status_of("cnclGetLibVersion", cncl.version(&major, &minor, &patch)));
    snprintf(text, sizeof text, "version %d.%d.%d", major, minor, patch);
    *version = text;
    return TUTTI_OK;
}

static tutti_status make_id(void *id)
{
    return status_of("cnclGetCliqueId", cncl.make_id(id));
}

static tutti_status join(int device, const void *id, int rank, int size, void **clique)
{
    cncl_clique *made = calloc(1, sizeof *made);
    cnclCliqueId own_id;

    if (!made)
        return FAIL(TUTTI_ERR_MEMORY, "out of host memory");
    memcpy(&own_id, id, sizeof own_id);
    tutti_status status =
        status_of("cnclInitComms", cncl.join(&made->comm, 1, &device, &rank, size, &own_id));
    if (status) {
        free(made);
        return status;
    }
    *clique = made;
    return CNRT(cnrtQueueCreate, &made->queue);
}

static tutti_status transfer(void *clique, const tutti_plugin_transfer *list, size_t count)
{
    const cncl_clique *c = clique;
    tutti_status status = TUTTI_OK;

    TRY(status_of("cnclGroupStart", cncl.group_begin()));
    for (const tutti_plugin_transfer *t = list; t < list + count && !status; t++)
        status = t->sends ? status_of("cnclSend",
                                      cncl.send(t->memory, t->bytes, cnclUint8, t->peer, c->comm, c->queue))
                          : status_of("cnclRecv",
                                      cncl.recv(t->memory, t->bytes, cnclUint8, t->peer, c->comm, c->queue));
    cnclResult_t ended = cncl.group_end();
    return status ? status : status_of("cnclGroupEnd", ended);
}

/* CNCL has no float64. It would round 16-bit floats at every hop, and nothing says that it passes NaN on in
 * MIN and MAX, wraps sums of 8 bits, or keeps all 64 bits of an integer. */
static int offers(tutti_collective collective, tutti_dtype dtype, tutti_op op)
{
    int combines = op == TUTTI_SUM || op == TUTTI_PROD, chooses = op == TUTTI_MIN || op == TUTTI_MAX;

    if (collective == TUTTI_BROADCAST || collective == TUTTI_ALLGATHER)
        return 1;
    return (combines && (dtype == TUTTI_F32 || dtype == TUTTI_I32)) ||
           (chooses && (dtype == TUTTI_I32 || dtype == TUTTI_I8 || dtype == TUTTI_U8));
}

static tutti_status run(void *clique, const tutti_plugin_call *call)
{
    static const cnclDataType_t types[] = {
        [TUTTI_I8] = cnclInt8, [TUTTI_U8] = cnclUint8, [TUTTI_I32] = cnclInt32, [TUTTI_F32] = cnclFloat32};
    static const cnclReduceOp_t ops[] = {
        [TUTTI_SUM] = cnclSum, [TUTTI_PROD] = cnclProd, [TUTTI_MIN] = cnclMin, [TUTTI_MAX] = cnclMax};
    const cncl_clique *c = clique;
    cnclDataType_t type = types[call->dtype];
    void *send = call->send, *recv = call->recv;
    size_t count = call->count;

    switch (call->collective) {
    case TUTTI_BROADCAST:
        return status_of("cnclBroadcast",
                         cncl.broadcast(send, recv, count, type, call->root, c->comm, c->queue));
    case TUTTI_ALLGATHER:
        return status_of("cnclAllGather", cncl.allgather(send, recv, count, type, c->comm, c->queue));
    case TUTTI_REDUCE:
        return status_of("cnclReduce",
                         cncl.reduce(send, recv, count, type, ops[call->op], call->root, c->comm, c->queue));
    case TUTTI_REDUCE_SCATTER:
        return status_of("cnclReduceScatter",
                         cncl.reduce_scatter(send, recv, count, type, ops[call->op], c->comm, c->queue));
    default:
        return status_of("cnclAllReduce",
                         cncl.allreduce(send, recv, count, type, ops[call->op], c->comm, c->queue));
    }
}

/* Work that failed leaves an idle queue too, so the communicator is asked afterwards. */
static tutti_status poll_clique(void *clique, int *done)
{
    const cncl_clique *c = clique;
    int idle;

    TRY(mlu_query_queue(c->queue, &idle));
    cnclResult_t state = cncl.state(c->comm);
    if (state != CNCL_RET_ASYNC_IN_PROGRESS)
        TRY(status_of("CNCL's work", state));
    *done = idle && state == CNCL_RET_SUCCESS;
    return TUTTI_OK;
}

static tutti_status interrupt(void *clique)
{
    cncl_clique *c = clique;

    c->aborted = 1;
    return status_of("cnclAbortComm", cncl.abort(c->comm));
}

static tutti_status part(void *clique, int unfinished)
{
    cncl_clique *c = clique;
    tutti_status status = c->aborted   ? TUTTI_OK
                          : unfinished ? interrupt(c)
                                       : status_of("cnclDestroyComms", cncl.destroy(&c->comm, 1));
    cnrtQueue_t queue = c->queue;

    free(c);
    if (status || !queue)
        return status;
    /* What an aborted queue reports is no news. */
    if (unfinished)
        (void)cnrtQueueSync(queue);
    return CNRT(cnrtQueueDestroy, queue);
}

const tutti_plugin_vendor cncl_vendor = {
    .size = sizeof cncl_vendor,
    .name = "CNCL",
    .id_bytes =
        sizeof(cnclCliqueId), /* more than CNCL_CLIQUE_ID_BYTES_SIZE, which counts only its first member */
    .load = load,
    .make_id = make_id,
    .join = join,
    .transfer = transfer,
    .offers = offers,
    .run = run,
    .poll = poll_clique,
    .interrupt = interrupt,
    .part = part,
};
