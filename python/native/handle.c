#include "handle.h"

#include <pthread.h>

/* A stream that nobody waits for is asked if it is idle after every MiB that it is lent, or 64 calls. */
enum { SWEEP_WEIGHT = 1 << 20, CALL_WEIGHT = SWEEP_WEIGHT / 64 };

static const char *const kind_names[] = {"communicator", "stream", "shared memory"};
static PyTypeObject *handle_type;
static PyObject *handle_name;
static unsigned forks;
static handle *postponed;

static void count_fork(void)
{
    forks++;
}

static void free_loans(loan *l)
{
    for (loan *next; l; l = next) {
        next = l->next;
        array_release(&l->arrays[0]);
        array_release(&l->arrays[1]);
        PyMem_Free(l);
    }
}

/* Asks the stream if it is idle, or waits for that. Other threads may add loans meanwhile, which stay. */
static bool stream_settle(handle *h, bool waits, int *idle)
{
    loan *earlier = h->loans;
    excursion away;

    h->loans = NULL;
    h->unswept = 0;
    *idle = waits && !excursion_is_nested();
    bool fine = RUN(&away, waits ? tutti_stream_wait(h->pointer) : tutti_stream_query(h->pointer, idle));
    if (*idle) {
        PyObject *exception = error_take();
        free_loans(earlier);
        error_put(exception);
        return fine;
    }
    loan **end = &h->loans;
    while (*end)
        end = &(*end)->next;
    *end = earlier;
    return fine;
}

/* The library reports a stream's failure once, so a sweep keeps it for whoever asks next. False if a
 * signal's handler has raised. */
static bool sweep(handle *h)
{
    int idle;

    if (stream_settle(h, false, &idle))
        return true;
    if (!error_is_ours(PyErr_Occurred()))
        return false;
    if (h->failure)
        PyErr_Clear();
    else
        h->failure = error_take();
    return true;
}

/* An earlier failure goes before a later one, but not before an interruption. */
static bool report_swept(handle *h, bool fine)
{
    if (!h->failure)
        return fine;
    PyObject *later = error_take();
    if (later && !error_is_ours(later)) {
        error_put(later);
        return false;
    }
    error_put(h->failure);
    h->failure = NULL;
    Py_XDECREF(later);
    return false;
}

static tutti_status destroy_object(handle_kind kind, void *pointer)
{
    if (kind == HANDLE_COMM)
        return tutti_comm_destroy(pointer);
    if (kind == HANDLE_DSM)
        return tutti_dsm_destroy(pointer);
    tutti_status status = tutti_stream_wait(pointer);
    tutti_stream_destroy(pointer);
    return status;
}

/* The handle itself may be dying, so a copy takes over all that it holds. */
static bool postpone(handle *h)
{
    handle *heir = PyMem_Malloc(sizeof *heir);

    if (!heir)
        return PyErr_NoMemory();
    *heir = *h;
    heir->next = postponed;
    postponed = heir;
    h->pointer = NULL;
    h->loans = NULL;
    h->keeps = h->failure = NULL;
    return true;
}

/* A forked child has none of the library's threads, and must leave its parent's objects alone. */
static bool destroy(handle *h)
{
    void *pointer = h->pointer;
    excursion away;

    if (!pointer || h->forks != forks)
        return true;
    if (excursion_is_nested())
        return postpone(h);
    h->pointer = NULL;
    excursion_begin(&away);
    if (h->hurried)
        excursion_hurry(&away);
    bool fine = report_swept(h, excursion_end(&away, destroy_object(h->kind, pointer)));
    PyObject *exception = error_take();
    free_loans(h->loans);
    h->loans = NULL;
    Py_CLEAR(h->keeps);
    error_put(exception);
    return fine;
}

/* Where nobody can catch a failure. */
static void destroy_unasked(handle *h)
{
    PyObject *exception = error_take();

    if (!destroy(h))
        PyErr_WriteUnraisable((PyObject *)handle_type);
    error_put(exception);
}

void handles_destroy_postponed(void)
{
    while (postponed) {
        handle *h = postponed;
        postponed = h->next;
        destroy_unasked(h);
        Py_XDECREF(h->failure);
        PyMem_Free(h);
    }
}

handle *handle_use(PyObject *object, handle_kind kind)
{
    handle *h = (handle *)object;

    if (Py_TYPE(object) != handle_type || h->kind != kind) {
        error_raise(TUTTI_ERR_ARGUMENT, "%.80R is no %s of Tutti's", object, kind_names[kind]);
    } else if (h->closed) {
        error_raise(TUTTI_ERR_ARGUMENT, "the %s is closed", kind_names[kind]);
    } else if (h->forks != forks) {
        error_raise(TUTTI_ERR_ARGUMENT, "the %s belongs to the process that this one was forked from",
                    kind_names[kind]);
    } else {
        h->users++;
        Py_INCREF(object);
        return h;
    }
    return NULL;
}

void handle_leave(handle *h)
{
    if (!h)
        return;
    if (--h->users == 0 && h->closed)
        destroy_unasked(h);
    Py_DECREF((PyObject *)h);
}

void loan_end(loan *l)
{
    array_release(&l->arrays[0]);
    array_release(&l->arrays[1]);
    handle_leave(l->stream);
    handle_leave(l->comm);
}

void loan_settle(loan *l)
{
    handle *comm = l->comm, *stream = l->stream;

    if (!stream) {
        loan_end(l);
        PyMem_Free(l);
        return;
    }
    l->next = stream->loans;
    stream->loans = l;
    stream->unswept += l->bytes + CALL_WEIGHT;
    handle_leave(comm);
    handle_leave(stream);
}

handle *stream_use(PyObject *stream)
{
    PyObject *owned = PyObject_GetAttr(stream, handle_name);

    if (!owned) {
        PyErr_Clear();
        error_raise(TUTTI_ERR_ARGUMENT, "%.80R is no tutti.Stream, though one may wrap it", stream);
        return NULL;
    }
    handle *h = handle_use(owned, HANDLE_STREAM);
    Py_DECREF(owned);
    if (!h || h->unswept < SWEEP_WEIGHT || excursion_is_nested() || sweep(h))
        return h;
    handle_leave(h);
    return NULL;
}

static PyObject *handle_new(PyTypeObject *type, PyObject *given, PyObject *Py_UNUSED(keywords))
{
    unsigned long long pointer;
    PyObject *keeps;
    int kind, on_card;

    if (!PyArg_ParseTuple(given, "iKpO", &kind, &pointer, &on_card, &keeps))
        return NULL;
    handle *h = (handle *)PyType_GenericAlloc(type, 0);
    if (!h)
        return NULL;
    h->kind = (handle_kind)kind;
    h->pointer = (void *)(uintptr_t)pointer;
    h->forks = forks;
    h->keeps = Py_NewRef(keeps);
    h->on_card = on_card;
    if (h->kind == HANDLE_COMM) {
        h->rank = tutti_comm_rank(h->pointer);
        h->size = tutti_comm_size(h->pointer);
    } else if (h->kind == HANDLE_STREAM && on_card) {
        h->card_stream = tutti_stream_native(h->pointer);
    }
    return (PyObject *)h;
}

/* Destroying a shared memory is collective, so the collector may not. What is not destroyed keeps all that
 * it holds. */
static void handle_dealloc(PyObject *self)
{
    handle *h = (handle *)self;

    if (h->kind != HANDLE_DSM || h->closed)
        destroy_unasked(h);
    Py_XDECREF(h->failure);
    PyObject_Free(self);
    Py_DECREF((PyObject *)handle_type);
}

static PyObject *handle_close(PyObject *self, PyObject *hurried)
{
    handle *h = (handle *)self;

    h->closed = true;
    h->hurried |= hurried == Py_True;
    if (!h->users)
        return destroy(h) ? Py_NewRef(Py_None) : NULL;
    if (h->kind == HANDLE_COMM && h->forks == forks)
        tutti_comm_abort(h->pointer);
    Py_RETURN_NONE;
}

static PyObject *handle_abort(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const handle *h = (handle *)self;

    if (h->kind == HANDLE_COMM && h->forks == forks)
        tutti_comm_abort(h->pointer);
    Py_RETURN_NONE;
}

static PyObject *handle_settle(PyObject *self, PyObject *waits)
{
    handle *h = handle_use(self, HANDLE_STREAM);
    int idle;

    if (!h)
        return NULL;
    bool fine = report_swept(h, stream_settle(h, waits == Py_True, &idle));
    handle_leave(h);
    return fine ? PyBool_FromLong(idle) : NULL;
}

static PyObject *handle_enter(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    handle *h = handle_use(self, ((handle *)self)->kind);
    PyObject *pointer = h ? PyLong_FromVoidPtr(h->pointer) : NULL;

    if (!pointer)
        handle_leave(h);
    return pointer;
}

static PyObject *handle_exit(PyObject *self, PyObject *const *Py_UNUSED(given), Py_ssize_t Py_UNUSED(count))
{
    handle_leave((handle *)self);
    Py_RETURN_NONE;
}

static PyObject *handle_is_closed(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((handle *)self)->closed);
}

bool handles_start(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"close", handle_close, METH_O, NULL},     {"abort", handle_abort, METH_NOARGS, NULL},
        {"settle", handle_settle, METH_O, NULL},   {"__enter__", handle_enter, METH_NOARGS, NULL},
        {"__exit__", FASTCALL(handle_exit), NULL}, {0}};
    static PyGetSetDef properties[] = {{.name = "closed", .get = handle_is_closed}, {0}};
    static PyType_Slot slots[] = {{Py_tp_new, (void *)handle_new},
                                  {Py_tp_dealloc, (void *)handle_dealloc},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"tutti._native.Handle", sizeof(handle), 0, Py_TPFLAGS_DEFAULT, slots};

    pthread_atfork(NULL, NULL, count_fork);
    handle_name = PyUnicode_InternFromString("_handle");
    handle_type = handle_name ? (PyTypeObject *)PyType_FromSpec(&spec) : NULL;
    return handle_type && !PyModule_AddType(module, handle_type);
}
