/* Hands calls to Tutti, with NCCL's rules for their streams and buffers. */
#include "call.h"

static tutti_device *device_of(const call *c)
{
    return tutti_comm_device(c->comm->links.data);
}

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

static bool is_to_self(const call *c)
{
    return call_is_transfer(c) && c->root == c->comm->rank;
}

/* The k-th send to the rank itself meets its k-th recv, in the same group or never. */
static ncclResult_t find_twins(call *calls, size_t count)
{
    for (call *c = calls; c < calls + count; c++) {
        if (!is_to_self(c) || c->twin)
            continue;
        for (call *other = c + 1; other < calls + count && !c->twin; other++) {
            if (other->comm == c->comm && other->kind != c->kind && is_to_self(other) && !other->twin) {
                c->twin = other;
                other->twin = c;
            }
        }
        if (!c->twin || c->twin->count != c->count)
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
        TRY(from_tutti(tutti_stream_wrap(device_of(c), c->native, &c->wrapper)));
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

    if (c->twin)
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

static ncclResult_t displace_inputs(call *calls, size_t count, size_t wave)
{
    for (call *c = calls; c < calls + count; c++) {
        if (c->displaced && c->stream && (c->stream != c->lead->stream || place_captures(c->native)))
            c->displaced = false;
        if (c->displaced && c->unit->wave == wave)
            c->lead->room += workspace_room(c->send_bytes);
    }
    for (call *c = calls; c < calls + count; c++) {
        workspace *w = &c->comm->workspace;
        if (c->room)
            TRY(workspace_begin(w, device_of(c), c->room, c->stream));
        if (c->displaced && c->unit->wave == wave)
            TRY(workspace_take(w, device_of(c), &c->send, c->send_bytes, c->dtype, &c->by, c->stream));
    }
    return ncclSuccess;
}

static ncclResult_t run_wave(call *calls, size_t count, size_t wave)
{
    failure first = {0};

    TRY(displace_inputs(calls, count, wave));
    if (count > 1)
        tutti_group_begin();
    /* Tutti's refusals get their words when the group ends. */
    for (const call *c = calls; c < calls + count; c++) {
        tutti_status status = c->unit->wave == wave ? start(c) : TUTTI_OK;
        if (count == 1 || c->twin)
            failure_keep(&first, from_tutti(status));
    }
    if (count > 1)
        failure_keep(&first, from_tutti(tutti_group_end()));
    for (call *c = calls; c < calls + count; c++) {
        if (c->room)
            failure_keep(&first, workspace_end(&c->comm->workspace, c->stream));
        c->room = 0;
    }
    return first.result ? failure_take(&first) : ncclSuccess;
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
    TRY(find_twins(calls, count));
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
    return first.result ? failure_take(&first) : ncclSuccess;
}
