#include "native.h"

static PyObject *classes;

bool errors_start(void)
{
    classes = import_name("tutti._errors", "BY_STATUS");
    return classes;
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

bool error_is_ours(PyObject *exception)
{
    return PyErr_GivenExceptionMatches(exception, PyTuple_GetItem(classes, 0));
}

PyObject *error_take(void)
{
    PyObject *type, *exception, *traceback;

    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

PyObject *error_put(PyObject *exception)
{
    if (exception)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception,
                      PyException_GetTraceback(exception));
    return NULL;
}
