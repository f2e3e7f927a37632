/* The memory of a Python object, through the buffer protocol or DLPack. */
#ifndef ARRAY_H
#define ARRAY_H

#include "native.h"

typedef struct {
    Py_buffer view;     /* holds the memory if its `obj` is set */
    PyObject *capsule;  /* or else this does */
    PyObject *stand_in; /* if the memory is a copy: that, and None or what delivers it */
    void *data;
    size_t count;
    int dimensions;
    const Py_ssize_t *shape;
    tutti_dtype dtype;
    bool boolean; /* with TUTTI_U8 */
    bool read_only, on_card;
    bool copyable; /* it was refused, but a copy would do */
} array;

/* What a call does with an argument. */
typedef enum { ARRAY_READ, ARRAY_REPLACED, ARRAY_FILLED } array_use;

bool arrays_start(void);

static inline void array_init(array *a)
{
    a->view.obj = a->capsule = a->stand_in = NULL;
    a->data = NULL;
    a->read_only = a->copyable = false;
}

/* Takes hold of contiguous memory of one of Tutti's types, which is ready for the CUDA stream `stream`.
 * `name` is the argument's. The array must not move, and must be released even after a failure. */
bool array_borrow(array *a, PyObject *object, const char *name, void *stream);
void array_release(array *a);

/* Follows array_borrow, and takes hold of a copy instead. The flags say if the call is made later. */
bool array_borrow_copy(array *a, PyObject *object, const char *name, array_use use, bool grouped,
                       bool streamed);

/* Passes what a finished call wrote to a copy on to the original. Unless it is null, `*result` is replaced,
 * since a value that can't change is made anew. */
bool array_deliver(const array *a, PyObject **result);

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
