#include "native.h"

static bool read_entry(PyObject *sequence, int rank, const char *name, size_t *value)
{
    PyObject *item = PySequence_GetItem(sequence, rank);
    long long number = item ? PyLong_AsLongLong(item) : -1;

    Py_XDECREF(item);
    if (number < 0 && !PyErr_Occurred())
        error_raise(TUTTI_ERR_ARGUMENT, "%s[%d] is %lld, but may not be negative", name, rank, number);
    *value = (size_t)number;
    return number >= 0;
}

bool table_read(table *t, PyObject *sequence, int ranks, const char *name)
{
    t->values = NULL;
    if (sequence == Py_None)
        return true;
    Py_ssize_t length = PySequence_Size(sequence);
    if (length != ranks || length < 0) {
        if (length >= 0)
            error_raise(TUTTI_ERR_ARGUMENT, "%s has %zd entries, but there are %d ranks", name, length,
                        ranks);
        return false;
    }
    size_t bytes = (size_t)ranks * sizeof *t->values;
    t->values = bytes <= sizeof t->few ? t->few : PyMem_Malloc(bytes);
    if (!t->values) {
        PyErr_NoMemory();
        return false;
    }
    for (int rank = 0; rank < ranks; rank++) {
        if (!read_entry(sequence, rank, name, &t->values[rank])) {
            table_release(t);
            return false;
        }
    }
    return true;
}

void table_release(table *t)
{
    if (t->values != t->few)
        PyMem_Free(t->values);
    t->values = NULL;
}
