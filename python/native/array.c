#include "array.h"

static PyObject *export, *allocate, *stand_in;

bool arrays_start(void)
{
    return (export = import_name("tutti._arrays", "export")) &&
           (allocate = import_name("tutti._arrays", "allocate")) &&
           (stand_in = import_name("tutti._copies", "stand_in"));
}

/* The kinds are NumPy's letters. */
tutti_dtype array_sized_type(char kind, size_t bytes)
{
    static const char kinds[] = "iufc";
    static const tutti_dtype types[][17] = {
        {[1] = TUTTI_I8, [2] = TUTTI_I16, [4] = TUTTI_I32, [8] = TUTTI_I64},
        {[1] = TUTTI_U8, [2] = TUTTI_U16, [4] = TUTTI_U32, [8] = TUTTI_U64},
        {[2] = TUTTI_F16, [4] = TUTTI_F32, [8] = TUTTI_F64},
        {[8] = TUTTI_COMPLEX_F32, [16] = TUTTI_COMPLEX_F64}};

    for (int i = 0; kinds[i] && bytes <= 16; i++) {
        if (kinds[i] == kind)
            return types[i][bytes];
    }
    return TUTTI_DTYPE_NONE;
}

/* Of a format of the struct module, without its byte order. */
static char format_kind(const char *format)
{
    if (format[0] == 'Z')
        return format[1] && strchr("fd", format[1]) && !format[2] ? 'c' : 0;
    if (!format[0] || format[1])
        return 0;
    if (strchr("fde", *format))
        return 'f';
    if (strchr("lqihbn", *format))
        return 'i';
    return strchr("BLQIHN?c", *format) ? 'u' : 0;
}

bool array_measure(array *a, const Py_ssize_t *strides, Py_ssize_t element, const char *name)
{
    bool contiguous = true;

    a->count = 1;
    for (int axis = a->dimensions - 1; axis >= 0; axis--) {
        contiguous &= !strides || a->shape[axis] == 1 || (size_t)strides[axis] == a->count * (size_t)element;
        a->count *= (size_t)a->shape[axis];
    }
    a->copyable = !contiguous && a->count != 0;
    return !a->copyable || REFUSE("`%s` is not contiguous in C order", name);
}

static bool read_view(array *a, const char *name)
{
    const char *whole = a->view.format ? a->view.format : "B";
    const char *format = whole + (*whole && strchr("@=^<>!", *whole));

    a->data = a->view.buf;
    a->dimensions = a->view.ndim;
    a->shape = a->view.shape;
    a->dtype = array_sized_type(format_kind(format), (size_t)a->view.itemsize);
    a->boolean = *format == '?';
    a->read_only = a->view.readonly;
    a->on_card = false;
    if (!a->dtype && *format == 'O')
        return REFUSE("`%s` holds Python objects, not numbers", name);
    if (!a->dtype)
        return REFUSE("`%s` has elements of the format \"%.80s\", which is none of Tutti's types; to move "
                      "them, view them as uint8",
                      name, whole);
    a->copyable = (*whole == '>' || *whole == '!') && a->view.itemsize > 1;
    if (a->copyable)
        return REFUSE("`%s` is byte-swapped; convert it to this machine's order", name);
    return array_measure(a, a->view.strides, a->view.itemsize, name);
}

/* Python finds a capsule, or else a buffer and its true type. */
static bool read_export(array *a, PyObject *object, const char *name, void *stream)
{
    PyObject *exported = PyObject_CallFunction(export, "OsN", object, name, PyLong_FromVoidPtr(stream)),
             *memory;
    int dtype, read_only;
    bool done = exported && PyArg_ParseTuple(exported, "Oip", &memory, &dtype, &read_only);

    if (done && dtype) {
        done = !PyObject_GetBuffer(memory, &a->view, PyBUF_RECORDS_RO) && read_view(a, name);
        a->dtype = (tutti_dtype)dtype;
    } else if (done) {
        a->capsule = Py_NewRef(memory);
        done = dlpack_read(a, name);
        a->read_only |= read_only;
    } else {
        a->copyable = PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object) ||
                      PyList_Check(object) || PyTuple_Check(object);
    }
    Py_XDECREF(exported);
    return done;
}

bool array_borrow(array *a, PyObject *object, const char *name, void *stream)
{
    if (!PyObject_CheckBuffer(object))
        return read_export(a, object, name, stream);
    if (!PyObject_GetBuffer(object, &a->view, PyBUF_RECORDS_RO))
        return read_view(a, name);
    /* That protocol has no format for the short floats, and can't reach a card. */
    a->view.obj = NULL;
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    return read_export(a, object, name, stream);
}

void array_release(array *a)
{
    if (a->view.obj)
        PyBuffer_Release(&a->view);
    Py_CLEAR(a->capsule);
    Py_CLEAR(a->stand_in);
}

bool array_borrow_copy(array *a, PyObject *object, const char *name, array_use use, bool grouped,
                       bool streamed)
{
    array_release(a);
    a->stand_in =
        PyObject_CallFunction(stand_in, "Osiiii", object, name, use, a->read_only, grouped, streamed);
    return a->stand_in && array_borrow(a, PyTuple_GetItem(a->stand_in, 0), name, NULL);
}

bool array_deliver(const array *a, PyObject **result)
{
    PyObject *deliver = a->stand_in ? PyTuple_GetItem(a->stand_in, 1) : Py_None;

    if (deliver == Py_None)
        return true;
    PyObject *delivered = PyObject_CallNoArgs(deliver);
    if (!delivered)
        return false;
    Py_DECREF(result ? *result : delivered);
    if (result)
        *result = delivered;
    return true;
}

const char *array_type_name(const array *a)
{
    return a->boolean ? "bool" : tutti_dtype_name(a->dtype);
}

PyObject *array_allocate(const array *a, PyObject *object, PyObject *shape)
{
    PyObject *like = a->stand_in ? PyTuple_GetItem(a->stand_in, 0) : object;

    return shape ? PyObject_CallFunction(allocate, "ONs", like, shape, array_type_name(a)) : NULL;
}

/* As in NumPy, a sum of bools is their `or`. */
static bool adapt_to_bools(tutti_op *op)
{
    *op = *op == TUTTI_SUM ? TUTTI_MAX : *op == TUTTI_PROD ? TUTTI_MIN : *op;
    return *op != TUTTI_AVG || REFUSE("operation avg is not defined for type bool");
}

bool op_read(PyObject *name, const array *a, tutti_op *op)
{
    bool is_text = PyUnicode_CheckExact(name) || PyUnicode_Check(name);

    for (*op = TUTTI_SUM; is_text && *op <= TUTTI_XOR; ++*op) {
        if (!PyUnicode_CompareWithASCIIString(name, tutti_op_name(*op)))
            return !a->boolean || adapt_to_bools(op);
    }
    return REFUSE("no operation %.80R; there are 'sum', 'prod', 'min', 'max', 'avg', 'and', 'or' and 'xor'",
                  name);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *given)
{
    PyObject *object, *op_name, *description = NULL;
    const char *name;
    tutti_op op;
    array a;

    array_init(&a);
    if (PyArg_ParseTuple(given, "OsO", &object, &name, &op_name) && array_borrow(&a, object, name, NULL) &&
        op_read(op_name, &a, &op))
        description = Py_BuildValue("Nii", PyLong_FromVoidPtr(a.data), a.dtype, op);
    array_release(&a);
    return description;
}

PyMethodDef array_functions[] = {{"describe", describe, METH_VARARGS, NULL}, {0}};
