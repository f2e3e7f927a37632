/* The C calls one to one, with ints for addresses, enums and handles. */
#include "native.h"

#include <sys/mman.h>

enum { MOST_ARGUMENTS = 9, MOST_TABLES = 4 };

typedef struct {
    void *pointer;
    size_t count;
    int number;
    const size_t *table;
} argument;

typedef struct {
    argument at[MOST_ARGUMENTS];
    table tables[MOST_TABLES];
    int table_count;
    excursion away;
} arguments;

static PyObject *finish(arguments *a, bool succeeded)
{
    for (int i = 0; i < a->table_count; i++)
        table_release(&a->tables[i]);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

/* Bit i of `tables` marks argument i as a table. A call with tables ends with its communicator and stream. */
static inline bool parse(arguments *a, PyObject *const *given, Py_ssize_t count, int wanted, unsigned tables)
{
    a->table_count = 0;
    if (count != wanted) {
        PyErr_Format(PyExc_TypeError, "expected %d arguments, got %zd", wanted, count);
        return false;
    }
    for (int i = wanted - 1; i >= 0; i--) {
        if (tables >> i & 1) {
            table *t = &a->tables[a->table_count++];
            if (!table_read(t, given[i], tutti_comm_size(a->at[wanted - 2].pointer), "a list of blocks"))
                return false;
            a->at[i].table = t->values;
            continue;
        }
        long long value = PyLong_AsLongLong(given[i]);
        if (value == -1 && PyErr_Occurred())
            return false;
        a->at[i] = (argument){.pointer = (void *)(intptr_t)value,
                              .count = (size_t)value,
                              .number = value == (int)value ? (int)value : INT_MIN};
    }
    return true;
}

#define POINTER(i) a.at[i].pointer
#define COUNT(i) a.at[i].count
#define NUMBER(i) a.at[i].number
#define DTYPE(i) (tutti_dtype) NUMBER(i)
#define OP(i) (tutti_op) NUMBER(i)
#define TABLE(i) a.at[i].table

#define FUNCTION(name) \
    static PyObject *raw_##name(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count)

/* A call that has only a status to give. */
#define MIRROR(name, wanted, tables, ...)                                                                  \
    FUNCTION(name)                                                                                         \
    {                                                                                                      \
        arguments a;                                                                                       \
        return finish(&a,                                                                                  \
                      parse(&a, given, count, wanted, tables) && RUN(&a.away, tutti_##name(__VA_ARGS__))); \
    }

/* One whose last argument receives a handle. */
#define MAKER(name, wanted, type, ...)                                                              \
    FUNCTION(name)                                                                                  \
    {                                                                                               \
        arguments a;                                                                                \
        type *made = NULL;                                                                          \
        if (!parse(&a, given, count, wanted, 0) || !RUN(&a.away, tutti_##name(__VA_ARGS__, &made))) \
            return NULL;                                                                            \
        return PyLong_FromVoidPtr(made);                                                            \
    }

/* One whose last argument receives a word. */
#define ATOMIC(name, wanted, ...)                                                                     \
    FUNCTION(name)                                                                                    \
    {                                                                                                 \
        arguments a;                                                                                  \
        uint64_t before = 0;                                                                          \
        if (!parse(&a, given, count, wanted, 0) || !RUN(&a.away, tutti_##name(__VA_ARGS__, &before))) \
            return NULL;                                                                              \
        return PyLong_FromUnsignedLongLong(before);                                                   \
    }

/* One that reads a handle's field. */
#define READER(name, convert)                                                            \
    FUNCTION(name)                                                                       \
    {                                                                                    \
        arguments a;                                                                     \
        return parse(&a, given, count, 1, 0) ? convert(tutti_##name(POINTER(0))) : NULL; \
    }

/* One that frees a handle, and can't fail. */
#define CLOSER(name)                                                                                        \
    FUNCTION(name)                                                                                          \
    {                                                                                                       \
        arguments a;                                                                                        \
        return finish(&a,                                                                                   \
                      parse(&a, given, count, 1, 0) && RUN(&a.away, (tutti_##name(POINTER(0)), TUTTI_OK))); \
    }

MIRROR(allreduce, 7, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), OP(4), POINTER(5), POINTER(6))
MIRROR(reduce, 8, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), OP(4), NUMBER(5), POINTER(6), POINTER(7))
MIRROR(reduce_scatter, 7, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), OP(4), POINTER(5), POINTER(6))
MIRROR(broadcast, 7, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), NUMBER(4), POINTER(5), POINTER(6))
MIRROR(allgather, 6, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), POINTER(4), POINTER(5))
MIRROR(gather, 7, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), NUMBER(4), POINTER(5), POINTER(6))
MIRROR(scatter, 7, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), NUMBER(4), POINTER(5), POINTER(6))
MIRROR(alltoall, 6, 0, POINTER(0), POINTER(1), COUNT(2), DTYPE(3), POINTER(4), POINTER(5))
MIRROR(allgatherv, 7, 0xc, POINTER(0), POINTER(1), TABLE(2), TABLE(3), DTYPE(4), POINTER(5), POINTER(6))
MIRROR(reduce_scatterv, 8, 0xc, POINTER(0), POINTER(1), TABLE(2), TABLE(3), DTYPE(4), OP(5), POINTER(6),
       POINTER(7))
MIRROR(alltoallv, 9, 0x36, POINTER(0), TABLE(1), TABLE(2), POINTER(3), TABLE(4), TABLE(5), DTYPE(6),
       POINTER(7), POINTER(8))
MIRROR(barrier, 2, 0, POINTER(0), POINTER(1))
MIRROR(send, 6, 0, POINTER(0), COUNT(1), DTYPE(2), NUMBER(3), POINTER(4), POINTER(5))
MIRROR(recv, 6, 0, POINTER(0), COUNT(1), DTYPE(2), NUMBER(3), POINTER(4), POINTER(5))
MIRROR(comm_destroy, 1, 0, POINTER(0))
MIRROR(stream_after, 2, 0, POINTER(0), POINTER(1))
MIRROR(stream_wait, 1, 0, POINTER(0))
MIRROR(dsm_free, 2, 0, POINTER(0), POINTER(1))
MIRROR(dsm_barrier, 1, 0, POINTER(0))
MIRROR(dsm_lock, 2, 0, POINTER(0), COUNT(1))
MIRROR(dsm_unlock, 2, 0, POINTER(0), COUNT(1))
MIRROR(dsm_accumulate, 6, 0, POINTER(0), POINTER(1), POINTER(2), COUNT(3), DTYPE(4), OP(5))
ATOMIC(dsm_fetch_add, 3, POINTER(0), POINTER(1), COUNT(2))
ATOMIC(dsm_swap, 3, POINTER(0), POINTER(1), COUNT(2))
ATOMIC(dsm_compare_swap, 4, POINTER(0), POINTER(1), COUNT(2), COUNT(3))
MAKER(dsm_create, 1, tutti_dsm, POINTER(0))
MAKER(comm_split, 3, tutti_comm, POINTER(0), NUMBER(1), NUMBER(2))
MAKER(comm_shrink, 1, tutti_comm, POINTER(0))
MAKER(stream_create, 1, tutti_stream, POINTER(0))
MAKER(stream_wrap, 2, tutti_stream, POINTER(0), POINTER(1))
READER(comm_rank, PyLong_FromLong)
READER(comm_size, PyLong_FromLong)
READER(comm_device, PyLong_FromVoidPtr)
CLOSER(device_close)
CLOSER(stream_destroy)

/* This and the next never wait, so they keep the GIL, and a signal's handler may call them. */
FUNCTION(comm_abort)
{
    arguments a;

    if (!parse(&a, given, count, 1, 0))
        return NULL;
    tutti_comm_abort(POINTER(0));
    Py_RETURN_NONE;
}

FUNCTION(comm_query)
{
    arguments a;

    if (!parse(&a, given, count, 1, 0))
        return NULL;
    tutti_status status = tutti_comm_query(POINTER(0));
    return status ? error_raise_last(status) : Py_NewRef(Py_None);
}

FUNCTION(device_name)
{
    arguments a;
    tutti_device_info info = {.size = sizeof info};

    if (!parse(&a, given, count, 1, 0))
        return NULL;
    tutti_status status = tutti_device_describe(POINTER(0), &info);
    return status ? error_raise_last(status) : PyUnicode_FromString(info.name);
}

static tutti_status allocate_kept(tutti_dsm *dsm, size_t bytes, const tutti_dsm_layout *layout,
                                  void **address)
{
    tutti_status status = tutti_dsm_alloc(dsm, bytes, layout, address);

    return status || !*address ? status : tutti_dsm_keep_addresses(dsm, *address);
}

FUNCTION(dsm_alloc)
{
    arguments a;
    void *address = NULL;

    if (!parse(&a, given, count, 6, 0))
        return NULL;
    tutti_dsm_layout layout = {sizeof layout, (tutti_spread)NUMBER(2), COUNT(3), NUMBER(4), NUMBER(5)};
    return RUN(&a.away, allocate_kept(POINTER(0), COUNT(1), &layout, &address)) ? PyLong_FromVoidPtr(address)
                                                                                : NULL;
}

FUNCTION(dsm_part)
{
    arguments a;
    void *start = NULL;
    size_t bytes = 0;

    if (!parse(&a, given, count, 4, 0) ||
        !RUN(&a.away, tutti_dsm_part(POINTER(0), POINTER(1), NUMBER(2), COUNT(3), &start, &bytes)))
        return NULL;
    return Py_BuildValue("Nn", PyLong_FromVoidPtr(start), (Py_ssize_t)bytes);
}

FUNCTION(unmap)
{
    arguments a;

    if (!parse(&a, given, count, 2, 0))
        return NULL;
    return munmap(POINTER(0), COUNT(1)) ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static PyObject *raw_device_open(PyObject *Py_UNUSED(module), PyObject *given)
{
    const char *name;
    tutti_device *device = NULL;
    excursion away;

    if (!PyArg_ParseTuple(given, "s", &name) || !RUN(&away, tutti_device_open(name, &device)))
        return NULL;
    return PyLong_FromVoidPtr(device);
}

static PyObject *raw_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyUnicode_FromString(tutti_version());
}

static PyObject *raw_id_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    tutti_id id;
    excursion away;

    return RUN(&away, tutti_id_create(&id)) ? PyBytes_FromStringAndSize((char *)id.bytes, sizeof id) : NULL;
}

static PyObject *raw_init(PyObject *Py_UNUSED(module), PyObject *given)
{
    tutti_config c = {.size = sizeof c};
    tutti_comm *comm = NULL;
    excursion away;

    if (!PyArg_ParseTuple(given, "zzzd:init", &c.device, &c.name, &c.algorithm, &c.timeout_seconds) ||
        !RUN(&away, tutti_init(&c, &comm)))
        return NULL;
    return PyLong_FromVoidPtr(comm);
}

static PyObject *raw_init_with_id(PyObject *Py_UNUSED(module), PyObject *given)
{
    tutti_config c = {.size = sizeof c};
    tutti_comm *comm = NULL;
    tutti_id id;
    PyObject *bytes;
    int rank, size;
    excursion away;

    if (!PyArg_ParseTuple(given, "iiSzzzd:init_with_id", &rank, &size, &bytes, &c.device, &c.name,
                          &c.algorithm, &c.timeout_seconds))
        return NULL;
    if (PyBytes_Size(bytes) != sizeof id)
        return error_raise(TUTTI_ERR_ARGUMENT, "the id has %zd bytes, but create_id() gives %zu",
                           PyBytes_Size(bytes), sizeof id);
    memcpy(&id, PyBytes_AsString(bytes), sizeof id);
    return RUN(&away, tutti_init_with_id(rank, size, &id, &c, &comm)) ? PyLong_FromVoidPtr(comm) : NULL;
}

FUNCTION(probe)
{
    arguments a;
    int waiting = 0;

    if (!parse(&a, given, count, 2, 0) || !RUN(&a.away, tutti_probe(NUMBER(0), POINTER(1), &waiting)))
        return NULL;
    return PyBool_FromLong(waiting);
}

READER(comm_timeout, PyFloat_FromDouble)

static PyObject *raw_comm_set_timeout(PyObject *Py_UNUSED(module), PyObject *given)
{
    long long comm;
    double seconds;

    if (!PyArg_ParseTuple(given, "Ld:comm_set_timeout", &comm, &seconds))
        return NULL;
    tutti_status status = tutti_comm_set_timeout((tutti_comm *)(intptr_t)comm, seconds);
    return status ? error_raise_last(status) : Py_NewRef(Py_None);
}

static PyObject *raw_refuse(PyObject *Py_UNUSED(module), PyObject *given)
{
    const char *name, *reason;
    long long comm, stream;
    int peer;
    excursion away;

    if (!PyArg_ParseTuple(given, "ssiLL:refuse", &name, &reason, &peer, &comm, &stream))
        return NULL;
    tutti_comm *on = (tutti_comm *)(intptr_t)comm;
    return RUN(&away, tutti_refuse(name, reason, peer, on, (tutti_stream *)(intptr_t)stream))
               ? Py_NewRef(Py_None)
               : NULL;
}

#define ENTRY(name)                       \
    {                                     \
#name, FASTCALL(raw_##name), NULL \
    }

PyMethodDef raw_functions[] = {
    ENTRY(allreduce),
    ENTRY(reduce),
    ENTRY(reduce_scatter),
    ENTRY(broadcast),
    ENTRY(allgather),
    ENTRY(gather),
    ENTRY(scatter),
    ENTRY(alltoall),
    ENTRY(allgatherv),
    ENTRY(reduce_scatterv),
    ENTRY(alltoallv),
    ENTRY(barrier),
    ENTRY(send),
    ENTRY(recv),
    ENTRY(probe),
    ENTRY(comm_destroy),
    ENTRY(stream_after),
    ENTRY(stream_wait),
    ENTRY(comm_split),
    ENTRY(comm_shrink),
    ENTRY(comm_abort),
    ENTRY(comm_query),
    ENTRY(comm_rank),
    ENTRY(comm_size),
    ENTRY(comm_timeout),
    ENTRY(comm_device),
    ENTRY(device_name),
    ENTRY(device_close),
    ENTRY(stream_create),
    ENTRY(stream_wrap),
    ENTRY(stream_destroy),
    {"comm_set_timeout", raw_comm_set_timeout, METH_VARARGS, NULL},
    {"refuse", raw_refuse, METH_VARARGS, NULL},
    ENTRY(dsm_create),
    ENTRY(dsm_alloc),
    ENTRY(dsm_free),
    ENTRY(dsm_part),
    ENTRY(dsm_barrier),
    ENTRY(dsm_lock),
    ENTRY(dsm_unlock),
    ENTRY(dsm_fetch_add),
    ENTRY(dsm_swap),
    ENTRY(dsm_compare_swap),
    ENTRY(dsm_accumulate),
    ENTRY(unmap),
    {"device_open", raw_device_open, METH_VARARGS, NULL},
    {"init", raw_init, METH_VARARGS, NULL},
    {"init_with_id", raw_init_with_id, METH_VARARGS, NULL},
    {"id_create", raw_id_create, METH_NOARGS, NULL},
    {"version", raw_version, METH_NOARGS, NULL},
    {0},
};
