/* The memory of a Python object, through the buffer protocol or DLPack. */
#ifndef ARRAY_H
#define ARRAY_H

#include "native.h"

typedef struct {
    Py_buffer view;    /* holds the memory if its `obj` is set */
    PyObject *capsule; /* or else this does */
    void *data;
    size_t count;
    int dimensions;
    const Py_ssize_t *shape;
    tutti_dtype dtype;
    bool boolean; /* with TUTTI_U8 */
    bool read_only, on_card;
} array;

bool arrays_start(void);

static inline void array_init(array *a)
{
    a->view.obj = a->capsule = NULL;
    a->data = NULL;
}

/* Takes hold of contiguous memory of one of Tutti's types, which is ready for the CUDA stream `stream`.
 * `name` is the argument's. The array must not move, and must be released even after a failure. */
bool array_borrow(array *a, PyObject *object, const char *name, void *stream);
void array_release(array *a);

const char *array_type_name(const array *a);

/* A new array of `object`'s kind and type. Takes the reference to `shape`, which may be null. */
PyObject *array_allocate(const array *a, PyObject *object, PyObject *shape);

/* For the two protocols. Null strides are those of C's order; others are in units of `element`. */
bool array_measure(array *a, const Py_ssize_t *strides, Py_ssize_t element, const char *name);
tutti_dtype array_sized_type(char kind, size_t bytes);

/* dlpack.c: describes `a->capsule`. */
bool dlpack_read(array *a, const char *name);

bool op_read(PyObject *name, const array *a, tutti_op *op);

#endif
