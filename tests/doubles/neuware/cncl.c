/* CNCL. It goes by the communicator's card, whichever is current. */
#include <cncl.h>

#include "core/core.h"

_Static_assert(sizeof(cnclCliqueId) == 136, "the id is longer than its macro says");

static _Thread_local struct {
    int depth;
    cnclComm_t comm;
    cnrtQueue_t queue;
    sdk_kernel kernel;
} group;

static cnclResult_t answer(sdk_verdict verdict)
{
    static const cnclResult_t results[SDK_VERDICTS] = {[SDK_FINE] = CNCL_RET_SUCCESS,
                                                       [SDK_NOT_READY] = CNCL_RET_ASYNC_IN_PROGRESS,
                                                       [SDK_NO_MEMORY] = CNCL_RET_ERR_SYSTEM,
                                                       [SDK_INVALID] = CNCL_RET_ERR_ARGUMENTS,
                                                       [SDK_ELSEWHERE] = CNCL_RET_ERR_ARGUMENTS,
                                                       [SDK_FAILED] = CNCL_RET_ERR_SYSTEM,
                                                       [SDK_BROKEN] = CNCL_RET_ASYNC_ERROR};

    return results[verdict];
}

#define ENTER(card)                \
    if (sdk_fails(__func__, card)) \
    return answer(SDK_FAILED)

static int card_of(cnclComm_t comm)
{
    return sdk_clique_context(comm)->card;
}

static sdk_type type_of(cnclDataType_t type)
{
    static const sdk_type types[] = {
        [cnclInt8] = {TUTTI_I8, 1},    [cnclUint8] = {TUTTI_U8, 1},    [cnclInt32] = {TUTTI_I32, 4},
        [cnclInt64] = {TUTTI_I64, 8},  [cnclFloat16] = {TUTTI_F16, 2}, [cnclBfloat16] = {TUTTI_BF16, 2},
        [cnclFloat32] = {TUTTI_F32, 4}};

    return type < ARRAY_LENGTH(types) ? types[type] : (sdk_type){0};
}

/* TUTTI_AVG is refused. */
static tutti_op op_of(cnclReduceOp_t op)
{
    return op == cnclSum    ? TUTTI_SUM
           : op == cnclProd ? TUTTI_PROD
           : op == cnclMax  ? TUTTI_MAX
           : op == cnclMin  ? TUTTI_MIN
                            : TUTTI_AVG;
}

const char *cnclGetErrorStr(cnclResult_t result)
{
    return result == CNCL_RET_ERR_SYSTEM || result == CNCL_RET_ASYNC_ERROR ? "a planted fault"
           : result == CNCL_RET_ERR_ARGUMENTS                              ? "invalid arguments"
                                                                           : "no failure";
}

cnclResult_t cnclGetLibVersion(int *major, int *minor, int *patch)
{
    ENTER(ANY_CARD);
    *major = 1;
    *minor = 22;
    *patch = 0;
    return CNCL_RET_SUCCESS;
}

cnclResult_t cnclGetCliqueId(cnclCliqueId_t id)
{
    ENTER(ANY_CARD);
    sdk_make_id(id, sizeof *id);
    return CNCL_RET_SUCCESS;
}

cnclResult_t cnclInitComms(cnclComm_t *comms, int count, const int *devices, const int *ranks, int size,
                           cnclCliqueId_t id)
{
    sdk_clique *clique;

    ENTER(*devices);
    if (count != 1 || !id || group.depth)
        sdk_misuse("the double joins one rank at a time, by an id, outside any group");
    if (*devices < 0 || *devices >= sdk_card_count())
        return answer(sdk_refuse(SDK_INVALID, "no card %d", *devices));
    sdk_verdict verdict =
        sdk_join(sdk_default_context(VENDOR_MLU, *devices), id, sizeof *id, *ranks, size, &clique);
    if (!verdict)
        *comms = (cnclComm_t)clique;
    return answer(verdict);
}

cnclResult_t cnclDestroyComms(cnclComm_t *comms, int count)
{
    ENTER(card_of(*comms));
    for (int i = 0; i < count; i++)
        sdk_leave(comms[i], false);
    return CNCL_RET_SUCCESS;
}

cnclResult_t cnclAbortComm(cnclComm_t comm)
{
    ENTER(card_of(comm));
    sdk_leave(comm, true);
    return CNCL_RET_SUCCESS;
}

cnclResult_t cnclGetCommAsyncError(cnclComm_t comm)
{
    ENTER(card_of(comm));
    return answer(sdk_clique_state(comm));
}

static cnclResult_t launch(const sdk_kernel *kernel, cnclComm_t comm, cnrtQueue_t queue)
{
    return answer(sdk_launch(comm, kernel, sdk_queue_of(sdk_clique_context(comm), queue)));
}

static void open_group(void)
{
    if (group.depth++ == 0) {
        group.comm = NULL;
        group.kernel = (sdk_kernel){.kind = CALL_TRANSFERS};
    }
}

static cnclResult_t close_group(void)
{
    return --group.depth == 0 && group.kernel.transfer_count ? launch(&group.kernel, group.comm, group.queue)
                                                             : CNCL_RET_SUCCESS;
}

cnclResult_t cnclGroupStart(void)
{
    ENTER(ANY_CARD);
    open_group();
    return CNCL_RET_SUCCESS;
}

/* One that fails still closes the group. */
cnclResult_t cnclGroupEnd(void)
{
    bool fails = sdk_fails(__func__, group.depth && group.comm ? card_of(group.comm) : ANY_CARD);

    if (group.depth == 0)
        return answer(sdk_refuse(SDK_INVALID, "no group is open"));
    group.depth -= fails;
    return fails ? answer(SDK_FAILED) : close_group();
}

static cnclResult_t add(bool sends, void *memory, size_t count, cnclDataType_t type, int peer,
                        cnclComm_t comm, cnrtQueue_t queue)
{
    open_group();
    if (group.comm && (group.comm != comm || group.queue != queue))
        sdk_misuse("the double takes one communicator and one queue in a group");
    group.comm = comm;
    group.queue = queue;
    if (!group.kernel.fault)
        group.kernel.fault = sdk_queued_fault();
    sdk_verdict verdict = sdk_add_transfer(&group.kernel, sends, memory, count, type_of(type), peer);
    cnclResult_t closed = close_group();
    return verdict ? answer(verdict) : closed;
}

cnclResult_t cnclSend(void *send, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return add(true, send, count, type, peer, comm, queue);
}

cnclResult_t cnclRecv(void *recv, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return add(false, recv, count, type, peer, comm, queue);
}

static cnclResult_t collective(sdk_collective kind, const void *send, void *recv, size_t count,
                               cnclDataType_t type, cnclReduceOp_t op, int root, cnclComm_t comm,
                               cnrtQueue_t queue)
{
    if (group.depth)
        sdk_misuse("the double takes only transfers in a group; was one left open?");
    return launch(&(sdk_kernel){kind, send, recv, count, type_of(type), op_of(op), .root = root}, comm,
                  queue);
}

cnclResult_t cnclBroadcast(const void *send, void *recv, size_t count, cnclDataType_t type, int root,
                           cnclComm_t comm, cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return collective(CALL_BROADCAST, send, recv, count, type, cnclSum, root, comm, queue);
}

cnclResult_t cnclAllGather(const void *send, void *recv, size_t count, cnclDataType_t type, cnclComm_t comm,
                           cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return collective(CALL_ALLGATHER, send, recv, count, type, cnclSum, 0, comm, queue);
}

cnclResult_t cnclAllReduce(const void *send, void *recv, size_t count, cnclDataType_t type, cnclReduceOp_t op,
                           cnclComm_t comm, cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return collective(CALL_ALLREDUCE, send, recv, count, type, op, 0, comm, queue);
}

cnclResult_t cnclReduce(const void *send, void *recv, size_t count, cnclDataType_t type, cnclReduceOp_t op,
                        int root, cnclComm_t comm, cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return collective(CALL_REDUCE, send, recv, count, type, op, root, comm, queue);
}

cnclResult_t cnclReduceScatter(const void *send, void *recv, size_t count, cnclDataType_t type,
                               cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue)
{
    ENTER(card_of(comm));
    return collective(CALL_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, queue);
}
