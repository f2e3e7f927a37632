/* Hands calls to Tutti, with NCCL's rules for their streams and buffers. */
#include "call.h"

static void find_leads(call *calls, size_t count)
{
    for (call *c = calls; c < calls + count; c++) {
        c->lead = c;
        for (size_t i = (size_t)(c - calls); i-- > 0 && c->lead == c;) {
            if (calls[i].comm == c->comm) {
                c->lead = calls[i].lead;
                c->ordinal = calls[i].ordinal + !call_is_transfer(&calls[i]);
            }
        }
    }
}

static ncclResult_t check_own_transfers(call *calls, size_t count)
{
    waves_pair(calls, count, true);
    for (const call *c = calls; c < calls + count; c++) {
        if (call_is_to_self(c) && (!c->twin || c->twin->count != c->count))
            return fail(
                ncclInvalidUsage,
                "%s on \"%s\": rank %d is its own peer, which needs a %s of the same %zu bytes in the "
                "same group",
                c->function, c->comm->terms.name, c->root, c->kind == CALL_SEND ? "recv" : "send", c->count);
    }
    return ncclSuccess;
}

/* A wrapper lasts only for the batch, since the program may destroy its stream and get the handle again.
 * A communicator's calls all run on its lead's stream, after the work of their own. One that is being
 * captured keeps its own, for Tutti to refuse it. */
static ncclResult_t open_stream(call *c)
{
    const call *lead = c->lead;

    if (!c->comm->terms.place.is_card)
        return ncclSuccess;
    if (c == lead || c->native != lead->native)
        TRY(from_tutti(tutti_stream_wrap(call_device(c), c->native, &c->wrapper)));
    c->stream = lead->wrapper;
    if (c == lead || !c->wrapper)
        return ncclSuccess;
    if (place_captures(c->native) || place_captures(lead->native))
        c->stream = c->wrapper;
    return from_tutti(tutti_stream_after(c->stream, c->wrapper));
}

static ncclResult_t close_streams(call *calls, size_t count)
{
    tutti_status status = TUTTI_OK;

    for (call *c = calls; c < calls + count && !status; c++) {
        if (c->wrapper)
            status = tutti_stream_after(c->wrapper, c->stream);
    }
    for (call *c = calls; c < calls + count; c++)
        tutti_stream_destroy(c->wrapper);
    return from_tutti(status);
}

static tutti_status start(const call *c)
{
    tutti_comm *comm = c->comm->links.data;

    if (call_is_to_self(c))
        return c->kind == CALL_RECV || c->send == c->twin->recv
                   ? TUTTI_OK
                   : tutti_memcpy(c->twin->recv, c->send, c->count, c->stream);
    switch (c->kind) {
    case CALL_ALLREDUCE:
        return tutti_allreduce(c->send, c->recv, c->count, c->dtype, c->op, comm, c->stream);
    case CALL_REDUCE:
        return tutti_reduce(c->send, c->recv, c->count, c->dtype, c->op, c->root, comm, c->stream);
    case CALL_REDUCE_SCATTER:
        return tutti_reduce_scatter(c->send, c->recv, c->count, c->dtype, c->op, comm, c->stream);
    case CALL_BROADCAST:
        return tutti_broadcast(c->send, c->recv, c->count, c->dtype, c->root, comm, c->stream);
    case CALL_ALLGATHER:
        return tutti_allgather(c->send, c->recv, c->count, c->dtype, comm, c->stream);
    case CALL_ALLTOALL:
        return tutti_alltoall(c->send, c->recv, c->count, c->dtype, comm, c->stream);
    case CALL_GATHER:
        return tutti_gather(c->send, c->recv, c->count, c->dtype, c->root, comm, c->stream);
    case CALL_SCATTER:
        return tutti_scatter(c->send, c->recv, c->count, c->dtype, c->root, comm, c->stream);
    case CALL_SEND:
        return tutti_send(c->send, c->count, c->dtype, c->root, comm, c->stream);
    default:
        return tutti_recv(c->recv, c->count, c->dtype, c->root, comm, c->stream);
    }
}

static ncclResult_t start_wave(const call *calls, size_t count, size_t wave)
{
    failure first = {0};

    if (count == 1)
        return from_tutti(start(calls));
    tutti_group_begin();
    /* Tutti's refusals get their words when the group ends. */
    for (const call *c = calls; c < calls + count; c++) {
        tutti_status status = c->unit->wave == wave ? start(c) : TUTTI_OK;
        if (call_is_to_self(c))
            failure_keep(&first, from_tutti(status));
    }
    failure_keep(&first, from_tutti(tutti_group_end()));
    return failure_take(&first);
}

static ncclResult_t run_wave(call *calls, size_t count, size_t wave)
{
    failure first = {0};

    if (!failure_keep(&first, detours_begin(calls, count, wave)))
        failure_keep(&first, start_wave(calls, count, wave));
    failure_keep(&first, detours_end(calls, count, !first.result));
    return failure_take(&first);
}

/* The first from `least` on, or SIZE_MAX. */
static size_t next_wave(const call *calls, size_t count, size_t least)
{
    size_t next = SIZE_MAX;

    for (const call *c = calls; c < calls + count; c++) {
        if (c->unit->wave >= least && c->unit->wave < next)
            next = c->unit->wave;
    }
    return next;
}

static ncclResult_t run_waves(call *calls, size_t count)
{
    find_leads(calls, count);
    TRY(check_own_transfers(calls, count));
    TRY(waves_assign(calls, count));
    for (call *c = calls; c < calls + count; c++)
        TRY(open_stream(c));
    for (size_t wave = 0; (wave = next_wave(calls, count, wave)) != SIZE_MAX; wave++)
        TRY(run_wave(calls, count, wave));
    return ncclSuccess;
}

ncclResult_t batch_run(call *calls, size_t count)
{
    failure first = {0};

    failure_keep(&first, run_waves(calls, count));
    failure_keep(&first, close_streams(calls, count));
    return failure_take(&first);
}
