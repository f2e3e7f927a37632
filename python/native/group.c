/* Groups, which keep their calls' loans until they end. The context manager is C, so that no
 * KeyboardInterrupt can come between a `with` statement and the group's beginning or end. */
#include "handle.h"

static _Thread_local struct {
    int depth;
    loan *loans;
} own;

bool group_is_open(void)
{
    return own.depth > 0;
}

void group_keep(loan *l)
{
    l->next = own.loans;
    own.loans = l;
}

static PyObject *begin(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing))
{
    if (excursion_is_nested())
        return excursion_refuse_nested();
    tutti_group_begin();
    own.depth++;
    Py_RETURN_NONE;
}

static PyObject *end(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing))
{
    loan *loans = NULL;
    excursion away;

    if (!excursion_begin(&away))
        return NULL;
    if (own.depth > 0 && --own.depth == 0) {
        loans = own.loans;
        own.loans = NULL;
    }
    bool fine = excursion_end(&away, tutti_group_end());
    for (const loan *l = loans; l && fine; l = l->next)
        fine = !l->accepted || loan_deliver(l, NULL);
    PyObject *exception = fine ? NULL : error_take();
    for (loan *next; loans; loans = next) {
        next = loans->next;
        loan_settle(loans);
    }
    return fine ? Py_NewRef(Py_None) : error_put(exception);
}

/* Half of a group could wait for ever for the other half, so an exception aborts what it has noted. */
static PyObject *leave(PyObject *self, PyObject *const *given, Py_ssize_t count)
{
    if (count == 0 || given[0] == Py_None)
        return end(self, NULL);
    for (const loan *l = own.loans; l && own.depth == 1; l = l->next) {
        if (l->accepted)
            tutti_comm_abort(l->comm->pointer);
    }
    PyObject *result = end(self, NULL);
    if (result || !error_is_ours(PyErr_Occurred()))
        return result;
    PyErr_Clear();
    Py_RETURN_NONE;
}

PyMethodDef group_functions[] = {
    {"group_begin", begin, METH_NOARGS, NULL}, {"group_end", end, METH_NOARGS, NULL}, {0}};

bool groups_start(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"__enter__", begin, METH_NOARGS, NULL}, {"__exit__", FASTCALL(leave), NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"tutti._native.Group", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *type = PyType_FromSpec(&spec);
    bool added = type && !PyModule_AddType(module, (PyTypeObject *)type);

    Py_XDECREF(type);
    return added;
}
