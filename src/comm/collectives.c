/* The public calls. Each only names its arguments. */
#include <string.h>

#include "comm/arguments.h"

/* A refusal is published in its turn, which on a CPU stream comes later; its caller is told at once. */
static __attribute__((noinline)) tutti_status submit_refused(call *c, tutti_status refusal)
{
    char reason[ERROR_TEXT_BYTES], words[256];
    text name = text_start(words, sizeof words);
    const channel *ch = &c->route->channel;

    text_copy(reason, sizeof reason, tutti_last_error());
    c->refusal = refusal;
    c->reason = reason;
    c->ticket = 0;
    c->told = stream_takes_tasks(c->request.stream);
    if (!c->told)
        c->request.stream = NULL;
    tutti_status status = call_submit(c);
    c->reason = NULL;
    if (!c->told || (status && status != refusal))
        return status;
    channel_name_call_as(ch, &c->key, c->ticket, &name);
    return call_refuse_outright(error_set(refusal, "%s: %s", words, reason));
}

static __attribute__((noinline)) tutti_status submit_holding(call *c, tutti_status refusal)
{
    request given = c->request;

    c->refusal = TUTTI_OK;
    tutti_status status = refusal ? submit_refused(c, refusal) : call_submit(c);
    for (plan_buffer buffer = PLAN_INPUT; buffer <= PLAN_OUTPUT; buffer++)
        call_let_go(given.holds[buffer], refusal ? NULL : given.stream);
    return status;
}

static ALWAYS_INLINE tutti_status submit_as(call *c, const tutti_operator *which)
{
    tutti_status refusal = arguments_check(c, c->request.kind, c->request.variant, which);

    if (UNLIKELY(c->request.holds[PLAN_INPUT] || c->request.holds[PLAN_OUTPUT]))
        return submit_holding(c, refusal);
    if (UNLIKELY(refusal))
        return submit_refused(c, refusal);
    c->refusal = TUTTI_OK;
    return call_submit(c);
}

static ALWAYS_INLINE tutti_status submit(call *c)
{
    return submit_as(c, NULL);
}

static tutti_status refuse_null_comm(collective kind)
{
    return call_refuse_outright(
        error_set(TUTTI_ERR_ARGUMENT, "%s: the communicator is null", collective_table[kind].name));
}

/* A call is large and mostly set later, so it is not cleared. */
static ALWAYS_INLINE void describe(call *c, collective kind, const void *send, void *recv, size_t count,
                                   tutti_dtype dtype, tutti_op op, int root, tutti_stream *stream)
{
    c->request = (request){.kind = kind,
                           .dtype = dtype,
                           .op = op,
                           .root = root,
                           .count = count,
                           .buffers = {(char *)send, recv},
                           .stream = stream};
}

static ALWAYS_INLINE tutti_status equal(collective kind, const void *send, void *recv, size_t count,
                                        tutti_dtype dtype, tutti_op op, int root, tutti_comm *comm,
                                        tutti_stream *stream)
{
    call c;

    if (UNLIKELY(!comm))
        return refuse_null_comm(kind);
    c.route = comm->collectives;
    describe(&c, kind, send, recv, count, dtype, op, root, stream);
    return submit(&c);
}

static tutti_status unequal(collective kind, const void *send, void *recv,
                            const size_t *const tables[TABLE_COUNT], tutti_dtype dtype, tutti_op op, int root,
                            tutti_comm *comm, tutti_stream *stream)
{
    call c;

    if (!comm)
        return refuse_null_comm(kind);
    c.route = comm->collectives;
    describe(&c, kind, send, recv, 0, dtype, op, root, stream);
    c.request.variant = VARIANT_UNEQUAL;
    for (int i = 0; i < TABLE_COUNT; i++)
        c.tables[i] = tables[i];
    return submit(&c);
}

static inline tutti_status check_peer(bool sending, int peer, const tutti_comm *comm)
{
    const char *name = sending ? "send" : "recv";

    if (!comm)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: the communicator is null", name);
    if (peer < 0 || peer >= comm->size)
        return error_set(TUTTI_ERR_ARGUMENT, "%s on \"%s\": peer %d is not from 0 to %d", name,
                         comm->team->terms.name, peer, comm->size - 1);
    if (peer == comm->rank && !call_group_open())
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "%s on \"%s\": rank %d is its own peer, which needs a group around the send and the recv", name,
            comm->team->terms.name, peer);
    return TUTTI_OK;
}

static tutti_status transfer(bool sending, const void *send, void *recv, size_t count, tutti_dtype dtype,
                             int peer, tutti_comm *comm, tutti_stream *stream)
{
    call c;

    if (check_peer(sending, peer, comm))
        return call_refuse_outright(TUTTI_ERR_ARGUMENT);
    TRY(route_for_pair(comm, peer, sending, &c.route));
    describe(&c, COLLECTIVE_SEND, send, recv, count, dtype, TUTTI_SUM, 0, stream);
    return submit(&c);
}

tutti_status call_gather_for_split(tutti_comm *comm, tutti_status refusal, const void *send, void *recv,
                                   size_t bytes)
{
    call c = {.route = comm->collectives, .key.kind = fingerprint_put(FIELD_VARIANT, VARIANT_SPLIT)};

    if (call_group_open())
        return call_refuse_outright(
            error_set(TUTTI_ERR_ARGUMENT, "a communicator can't be split inside a group"));
    describe(&c, COLLECTIVE_ALLGATHER, send, recv, bytes, TUTTI_U8, TUTTI_SUM, 0, NULL);
    c.request.variant = VARIANT_SPLIT;
    return refusal ? submit_refused(&c, refusal) : submit(&c);
}

/* Finds the call that fingerprint_name gives this name. */
static bool find_named(const char *name, fingerprint *key)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        const collective_info *info = &collective_table[kind];
        bool has_unequal_form = blocks_per_rank(info->input) || blocks_per_rank(info->output);
        for (call_variant variant = VARIANT_PLAIN; variant <= VARIANT_UNEQUAL * has_unequal_form; variant++) {
            char words[32];
            text known = text_start(words, sizeof words);
            *key = (fingerprint){.kind = fingerprint_put(FIELD_COLLECTIVE, kind) |
                                         fingerprint_put(FIELD_VARIANT, variant)};
            fingerprint_name(*key, false, &known);
            if (!strcmp(name, words))
                return true;
        }
    }
    return false;
}

tutti_status tutti_refuse(const char *name, const char *reason, int peer, tutti_comm *comm,
                          tutti_stream *stream)
{
    call c = {0};

    if (!name || !reason || !comm)
        return call_refuse_outright(error_set(TUTTI_ERR_ARGUMENT, "tutti_refuse: the %s is null",
                                              !name     ? "name"
                                              : !reason ? "reason"
                                                        : "communicator"));
    if (!strcmp(name, "comm_split"))
        return call_gather_for_split(comm, error_set(TUTTI_ERR_ARGUMENT, "%s", reason), NULL, NULL, 0);
    bool receiving = !strcmp(name, "recv");
    if (!find_named(receiving ? "send" : name, &c.key))
        return call_refuse_outright(
            error_set(TUTTI_ERR_ARGUMENT, "tutti_refuse: no call is named \"%s\"", name));
    collective kind = (collective)fingerprint_get(c.key, FIELD_COLLECTIVE);
    c.route = comm->collectives;
    if (kind == COLLECTIVE_SEND) {
        if (check_peer(!receiving, peer, comm))
            return call_refuse_outright(TUTTI_ERR_ARGUMENT);
        TRY(route_for_pair(comm, peer, !receiving, &c.route));
    }
    describe(&c, kind, NULL, NULL, 0, TUTTI_U8, TUTTI_SUM, 0, stream);
    return submit_refused(&c, error_set(TUTTI_ERR_ARGUMENT, "%s", reason));
}

tutti_status tutti_allreduce(const void *send, void *recv, size_t count, tutti_dtype dtype, tutti_op op,
                             tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_ALLREDUCE, send, recv, count, dtype, op, 0, comm, stream);
}

tutti_status tutti_reduce(const void *send, void *recv, size_t count, tutti_dtype dtype, tutti_op op,
                          int root, tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_REDUCE, send, recv, count, dtype, op, root, comm, stream);
}

tutti_status tutti_reduce_scatter(const void *send, void *recv, size_t count, tutti_dtype dtype, tutti_op op,
                                  tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_REDUCE_SCATTER, send, recv, count, dtype, op, 0, comm, stream);
}

tutti_status tutti_broadcast(const void *send, void *recv, size_t count, tutti_dtype dtype, int root,
                             tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_BROADCAST, send, recv, count, dtype, TUTTI_SUM, root, comm, stream);
}

tutti_status tutti_allgather(const void *send, void *recv, size_t count, tutti_dtype dtype, tutti_comm *comm,
                             tutti_stream *stream)
{
    return equal(COLLECTIVE_ALLGATHER, send, recv, count, dtype, TUTTI_SUM, 0, comm, stream);
}

tutti_status tutti_gather(const void *send, void *recv, size_t count, tutti_dtype dtype, int root,
                          tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_GATHER, send, recv, count, dtype, TUTTI_SUM, root, comm, stream);
}

tutti_status tutti_scatter(const void *send, void *recv, size_t count, tutti_dtype dtype, int root,
                           tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_SCATTER, send, recv, count, dtype, TUTTI_SUM, root, comm, stream);
}

tutti_status tutti_alltoall(const void *send, void *recv, size_t count, tutti_dtype dtype, tutti_comm *comm,
                            tutti_stream *stream)
{
    return equal(COLLECTIVE_ALLTOALL, send, recv, count, dtype, TUTTI_SUM, 0, comm, stream);
}

tutti_status tutti_barrier(tutti_comm *comm, tutti_stream *stream)
{
    return equal(COLLECTIVE_BARRIER, NULL, NULL, 0, TUTTI_U8, TUTTI_SUM, 0, comm, stream);
}

tutti_status tutti_allgatherv(const void *send, void *recv, const size_t *counts, const size_t *offsets,
                              tutti_dtype dtype, tutti_comm *comm, tutti_stream *stream)
{
    const size_t *tables[TABLE_COUNT] = {[TABLE_SEND_COUNTS] = counts, [TABLE_RECV_OFFSETS] = offsets};

    return unequal(COLLECTIVE_ALLGATHER, send, recv, tables, dtype, TUTTI_SUM, 0, comm, stream);
}

tutti_status tutti_reduce_scatterv(const void *send, void *recv, const size_t *counts, const size_t *offsets,
                                   tutti_dtype dtype, tutti_op op, tutti_comm *comm, tutti_stream *stream)
{
    const size_t *tables[TABLE_COUNT] = {[TABLE_SEND_COUNTS] = counts, [TABLE_SEND_OFFSETS] = offsets};

    return unequal(COLLECTIVE_REDUCE_SCATTER, send, recv, tables, dtype, op, 0, comm, stream);
}

tutti_status tutti_gatherv(const void *send, void *recv, const size_t *counts, const size_t *offsets,
                           tutti_dtype dtype, int root, tutti_comm *comm, tutti_stream *stream)
{
    const size_t *tables[TABLE_COUNT] = {
        [TABLE_SEND_COUNTS] = counts, [TABLE_RECV_OFFSETS] = tutti_comm_rank(comm) == root ? offsets : NULL};

    return unequal(COLLECTIVE_GATHER, send, recv, tables, dtype, TUTTI_SUM, root, comm, stream);
}

tutti_status tutti_scatterv(const void *send, void *recv, const size_t *counts, const size_t *offsets,
                            tutti_dtype dtype, int root, tutti_comm *comm, tutti_stream *stream)
{
    const size_t *tables[TABLE_COUNT] = {
        [TABLE_SEND_COUNTS] = counts, [TABLE_SEND_OFFSETS] = tutti_comm_rank(comm) == root ? offsets : NULL};

    return unequal(COLLECTIVE_SCATTER, send, recv, tables, dtype, TUTTI_SUM, root, comm, stream);
}

tutti_status tutti_alltoallv(const void *send, const size_t *send_counts, const size_t *send_offsets,
                             void *recv, const size_t *recv_counts, const size_t *recv_offsets,
                             tutti_dtype dtype, tutti_comm *comm, tutti_stream *stream)
{
    const size_t *tables[TABLE_COUNT] = {[TABLE_SEND_COUNTS] = send_counts,
                                         [TABLE_RECV_COUNTS] = recv_counts,
                                         [TABLE_SEND_OFFSETS] = send_offsets,
                                         [TABLE_RECV_OFFSETS] = recv_offsets};

    return unequal(COLLECTIVE_ALLTOALL, send, recv, tables, dtype, TUTTI_SUM, 0, comm, stream);
}

tutti_status tutti_operator_call(const tutti_operator *which, const void *send, void *recv, size_t count,
                                 tutti_dtype dtype, tutti_op op, int root, tutti_comm *comm,
                                 tutti_stream *stream)
{
    call c;

    if (!comm)
        return refuse_null_comm(COLLECTIVE_OPERATOR);
    c.route = comm->collectives;
    describe(&c, COLLECTIVE_OPERATOR, send, recv, count, dtype, op,
             which && operator_rooted(which) ? root : 0, stream);
    return submit_as(&c, which);
}

tutti_status tutti_send(const void *send, size_t count, tutti_dtype dtype, int peer, tutti_comm *comm,
                        tutti_stream *stream)
{
    return transfer(true, send, NULL, count, dtype, peer, comm, stream);
}

tutti_status tutti_recv(void *recv, size_t count, tutti_dtype dtype, int peer, tutti_comm *comm,
                        tutti_stream *stream)
{
    return transfer(false, NULL, recv, count, dtype, peer, comm, stream);
}
