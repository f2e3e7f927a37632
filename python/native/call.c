#include "call.h"

static const call_info infos[CALL_KINDS] = {
#define X(id, name, input, output, traits) {#name, {input, output}, traits},
    CALL_LIST(X)
#undef X
};

static tutti_status run_unequal(const call *c, tutti_comm *comm, tutti_stream *stream)
{
    void *x = c->buffers[IN], *out = c->buffers[OUT];
    const size_t *counts = c->tables[COUNTS].values, *offsets = c->tables[OFFSETS].values;

    switch (c->kind) {
    case CALL_ALLGATHERV:
        return tutti_allgatherv(x, out, counts, offsets, c->dtype, comm, stream);
    case CALL_REDUCE_SCATTERV:
        return tutti_reduce_scatterv(x, out, counts, offsets, c->dtype, c->op, comm, stream);
    case CALL_GATHERV:
        return tutti_gatherv(x, out, counts, offsets, c->dtype, c->rank, comm, stream);
    case CALL_SCATTERV:
        return tutti_scatterv(x, out, counts, offsets, c->dtype, c->rank, comm, stream);
    default:
        return tutti_alltoallv(x, counts, offsets, out, c->tables[RECV_COUNTS].values,
                               c->tables[RECV_OFFSETS].values, c->dtype, comm, stream);
    }
}

static tutti_status run(const call *c, tutti_comm *comm, tutti_stream *stream)
{
    void *x = c->buffers[IN], *out = c->buffers[OUT];

    switch (c->kind) {
    case CALL_ALLREDUCE:
        return tutti_allreduce(x, out, c->count, c->dtype, c->op, comm, stream);
    case CALL_REDUCE:
        return tutti_reduce(x, out, c->count, c->dtype, c->op, c->rank, comm, stream);
    case CALL_REDUCE_SCATTER:
        return tutti_reduce_scatter(x, out, c->count, c->dtype, c->op, comm, stream);
    case CALL_BROADCAST:
        return tutti_broadcast(x, out, c->count, c->dtype, c->rank, comm, stream);
    case CALL_ALLGATHER:
        return tutti_allgather(x, out, c->count, c->dtype, comm, stream);
    case CALL_GATHER:
        return tutti_gather(x, out, c->count, c->dtype, c->rank, comm, stream);
    case CALL_SCATTER:
        return tutti_scatter(x, out, c->count, c->dtype, c->rank, comm, stream);
    case CALL_ALLTOALL:
        return tutti_alltoall(x, out, c->count, c->dtype, comm, stream);
    case CALL_BARRIER:
        return tutti_barrier(comm, stream);
    case CALL_SEND:
        return tutti_send(x, c->count, c->dtype, c->rank, comm, stream);
    case CALL_RECV:
        return tutti_recv(out, c->count, c->dtype, c->rank, comm, stream);
    default:
        return run_unequal(c, comm, stream);
    }
}

/* Makes the current exception the reason for which the call is refused, so that no rank waits for it. */
static void refuse(const call *c, tutti_stream *stream)
{
    PyObject *cause = error_take();
    bool ours = error_is_ours(cause);
    bool stays = !PyErr_GivenExceptionMatches(cause, PyExc_Exception) ||
                 PyErr_GivenExceptionMatches(cause, PyExc_MemoryError);
    PyObject *words = ours ? PyObject_Str(cause) : PyObject_Repr(cause);
    const char *reason = words ? PyUnicode_AsUTF8AndSize(words, NULL) : NULL;
    excursion away;

    PyErr_Clear();
    (void)RUN(&away, tutti_refuse(c->info->name, reason ? reason : "its arguments can't be read", c->rank,
                                  c->loan->comm->pointer, stream));
    PyObject *refusal = error_take();
    Py_XDECREF(words);
    if (stays || !refusal || (c->info->traits & PAIRED && c->rank < 0)) {
        Py_XDECREF(refusal);
        error_put(cause);
        return;
    }
    if (ours)
        Py_DECREF(cause);
    else
        PyException_SetCause(refusal, cause);
    error_put(refusal);
}

static bool submit(call *c)
{
    loan *l = c->loan;
    PyObject *given = c->given[GIVEN_STREAM];
    excursion away;

    l->stream = given == Py_None ? NULL : stream_use(given);
    tutti_stream *stream = l->stream ? l->stream->pointer : NULL;
    if ((stream || given == Py_None) && call_read_arguments(c))
        return RUN(&away, run(c, l->comm->pointer, stream));
    refuse(c, stream);
    return false;
}

static void loan_init(loan *l, handle *comm)
{
    array_init(&l->arrays[IN]);
    array_init(&l->arrays[OUT]);
    l->comm = comm;
    l->stream = NULL;
    l->bytes = 0;
}

/* A call is large and mostly set later, so it is not cleared. */
static void call_init(call *c, call_kind kind, PyObject *const *given, loan *l)
{
    c->kind = kind;
    c->info = &infos[kind];
    c->given = given;
    c->loan = l;
    c->rank = -1;
    c->table_count = 0;
    c->buffers[IN] = c->buffers[OUT] = NULL;
    c->result = NULL;
}

static Py_ssize_t arguments_of(long kind)
{
    return GIVEN_TABLES + (kind == CALL_ALLTOALLV         ? TABLE_COUNT
                           : infos[kind].traits & UNEQUAL ? RECV_COUNTS
                                                          : 0);
}

static PyObject *make_call(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count)
{
    long kind = count ? PyLong_AsLong(given[GIVEN_KIND]) : -1;
    loan brief;
    call c;

    if (kind < 0 || kind >= CALL_KINDS || count != arguments_of(kind))
        return PyErr_Format(PyExc_TypeError, "no call of kind %ld takes %zd arguments", kind, count);
    handle *comm = handle_use(given[GIVEN_COMM], HANDLE_COMM);
    if (!comm)
        return NULL;
    bool grouped = group_is_open();
    loan *l = grouped || given[GIVEN_STREAM] != Py_None ? PyMem_Malloc(sizeof *l) : &brief;
    if (!l) {
        tutti_comm_abort(comm->pointer);
        handle_leave(comm);
        return PyErr_NoMemory();
    }
    loan_init(l, comm);
    call_init(&c, (call_kind)kind, given, l);
    bool accepted = l->accepted = submit(&c);
    if (accepted && l == &brief)
        accepted = loan_deliver(l, &c.result);
    PyObject *exception = accepted ? NULL : error_take();
    for (int i = 0; i < c.table_count; i++)
        table_release(&c.tables[i]);
    if (l == &brief)
        loan_end(l);
    else if (grouped)
        group_keep(l);
    else
        loan_settle(l);
    if (accepted)
        return c.result ? c.result : Py_NewRef(Py_None);
    Py_XDECREF(c.result);
    return error_put(exception);
}

PyMethodDef call_functions[] = {{"call", FASTCALL(make_call), NULL}, {0}};

bool calls_start(PyObject *module)
{
    static const char *const constants[CALL_KINDS] = {
#define X(id, ...) #id,
        CALL_LIST(X)
#undef X
    };

    for (int kind = 0; kind < CALL_KINDS; kind++) {
        if (PyModule_AddIntConstant(module, constants[kind], kind))
            return false;
    }
    return true;
}
