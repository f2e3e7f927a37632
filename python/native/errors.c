#include "native.h"

static PyObject *classes;

int errors_start(void)
{
    PyObject *module = PyImport_ImportModule("tutti._errors");

    classes = module ? PyObject_GetAttrString(module, "BY_STATUS") : NULL;
    Py_XDECREF(module);
    return classes ? 0 : -1;
}

PyObject *error_raise(tutti_status status, const char *format, ...)
{
    Py_ssize_t index = (Py_ssize_t)status < PyTuple_Size(classes) ? (Py_ssize_t)status : 0;
    va_list arguments;

    va_start(arguments, format);
    PyErr_FormatV(PyTuple_GetItem(classes, index), format, arguments);
    va_end(arguments);
    return NULL;
}

PyObject *error_raise_last(tutti_status status)
{
    return error_raise(status, "%s", tutti_last_error());
}
