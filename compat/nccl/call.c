/* The collectives, send and recv: their arguments, as NCCL checks and understands them. */
#include "group.h"
#include "operation.h"

/* How many blocks of `count` a buffer has. */
typedef enum { NO_BLOCK, ONE_BLOCK, ONE_AT_ROOT, ALL_BLOCKS, ALL_AT_ROOT } shape;

static const struct {
    shape send, recv;
    bool reduces, rooted;
} forms[] = {
    [CALL_ALLREDUCE] = {ONE_BLOCK, ONE_BLOCK, .reduces = true},
    [CALL_REDUCE] = {ONE_BLOCK, ONE_AT_ROOT, .reduces = true, .rooted = true},
    [CALL_REDUCE_SCATTER] = {ALL_BLOCKS, ONE_BLOCK, .reduces = true},
    [CALL_BROADCAST] = {ONE_AT_ROOT, ONE_BLOCK, .rooted = true},
    [CALL_ALLGATHER] = {ONE_BLOCK, ALL_BLOCKS, .rooted = false},
    [CALL_ALLTOALL] = {ALL_BLOCKS, ALL_BLOCKS, .rooted = false},
    [CALL_GATHER] = {ONE_BLOCK, ALL_AT_ROOT, .rooted = true},
    [CALL_SCATTER] = {ALL_AT_ROOT, ONE_BLOCK, .rooted = true},
    [CALL_SEND] = {ONE_BLOCK, NO_BLOCK, .rooted = true},
    [CALL_RECV] = {NO_BLOCK, ONE_BLOCK, .rooted = true},
};

static size_t blocks_of(shape s, const call *c)
{
    if (s == NO_BLOCK || ((s == ONE_AT_ROOT || s == ALL_AT_ROOT) && c->comm->rank != c->root))
        return 0;
    return s >= ALL_BLOCKS ? (size_t)c->comm->size : 1;
}

static uintptr_t own_block(shape s, const call *c, const char *buffer, size_t block)
{
    return (uintptr_t)buffer + (s >= ALL_BLOCKS ? (size_t)c->comm->rank * block : 0);
}

static ncclResult_t measure(call *c)
{
    shape send = forms[c->kind].send, recv = forms[c->kind].recv;
    size_t element = tutti_dtype_size(c->dtype), block = c->count * element;

    if (c->count > PTRDIFF_MAX / element / (size_t)c->comm->size)
        return fail(ncclInvalidArgument, "%s: count %zu of %s overflows the address space", c->function,
                    c->count, tutti_dtype_name(c->dtype));
    c->send_bytes = blocks_of(send, c) * block;
    c->recv_bytes = blocks_of(recv, c) * block;
    if ((c->send_bytes && !c->send) || (c->recv_bytes && !c->recv))
        return fail_for_null(c->function,
                             c->send_bytes && !c->send ? "the send buffer" : "the receive buffer");
    bool in_place =
        c->kind != CALL_ALLTOALL && own_block(send, c, c->send, block) == own_block(recv, c, c->recv, block);
    c->needs_copy =
        c->by.bytes || (!in_place && ranges_overlap(c->send, c->send_bytes, c->recv, c->recv_bytes));
    /* Ranks need only agree on the bytes of a copy. */
    if (!forms[c->kind].reduces) {
        c->count = block;
        c->dtype = TUTTI_U8;
    }
    return ncclSuccess;
}

static ncclResult_t check(call *c, ncclDataType_t type, ncclRedOp_t op)
{
    TRY(handle_await_size(c->function, c->comm));
    TRY(operation_dtype(c->function, type, &c->dtype));
    if (forms[c->kind].reduces)
        TRY(operation_find(c->function, c->comm, op, c->dtype, &c->op, &c->by));
    if (forms[c->kind].rooted && (c->root < 0 || c->root >= c->comm->size))
        return fail(ncclInvalidArgument, "%s on \"%s\": %s %d is not from 0 to %d", c->function,
                    c->comm->terms.name, call_is_transfer(c) ? "peer" : "root", c->root, c->comm->size - 1);
    return measure(c);
}

/* An empty call is no call, so a rank may leave it out. */
static ncclResult_t submit(const char *function, call_kind kind, const void *send, void *recv, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm,
                           cudaStream_t stream)
{
    call c = {function, kind, comm, stream, send, recv, .count = count, .root = root};

    TRY(group_note_refusal(check(&c, type, op)));
    return count > 0 ? group_add_call(&c) : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_ALLREDUCE, sendbuff, recvbuff, count, datatype, op, 0, comm, stream);
}
PROFILED(ncclAllReduce);

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_REDUCE, sendbuff, recvbuff, count, datatype, op, root, comm, stream);
}
PROFILED(ncclReduce);

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_REDUCE_SCATTER, sendbuff, recvbuff, recvcount, datatype, op, 0, comm,
                  stream);
}
PROFILED(ncclReduceScatter);

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_BROADCAST, sendbuff, recvbuff, count, datatype, ncclSum, root, comm, stream);
}
PROFILED(ncclBroadcast);

ncclResult_t ncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return submit(__func__, CALL_BROADCAST, buff, buff, count, datatype, ncclSum, root, comm, stream);
}
PROFILED(ncclBcast);

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_ALLGATHER, sendbuff, recvbuff, sendcount, datatype, ncclSum, 0, comm,
                  stream);
}
PROFILED(ncclAllGather);

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_ALLTOALL, sendbuff, recvbuff, count, datatype, ncclSum, 0, comm, stream);
}
PROFILED(ncclAlltoAll);

ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_GATHER, sendbuff, recvbuff, count, datatype, ncclSum, root, comm, stream);
}
PROFILED(ncclGather);

ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, cudaStream_t stream)
{
    return submit(__func__, CALL_SCATTER, sendbuff, recvbuff, count, datatype, ncclSum, root, comm, stream);
}
PROFILED(ncclScatter);

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return submit(__func__, CALL_SEND, sendbuff, NULL, count, datatype, ncclSum, peer, comm, stream);
}
PROFILED(ncclSend);

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return submit(__func__, CALL_RECV, NULL, recvbuff, count, datatype, ncclSum, peer, comm, stream);
}
PROFILED(ncclRecv);
