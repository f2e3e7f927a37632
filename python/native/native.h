/* What the files of the extension module tutti._native share. */
#ifndef NATIVE_H
#define NATIVE_H

#define Py_LIMITED_API 0x030b0000 /* the first with the buffer protocol */
#include <Python.h>

#include <stdbool.h>
#include <string.h>
#include <tutti.h>

/* A method table holds every function as a PyCFunction. */
#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

/* errors.c. The last two set an exception and return null. */
int errors_start(void);
PyObject *error_raise(tutti_status status, const char *format, ...) __attribute__((cold));
PyObject *error_raise_last(tutti_status status) __attribute__((cold));

/* Brackets a call of the library, which runs without the GIL. With false, there is an exception. */
typedef struct {
    PyThreadState *thread;
} excursion;

bool excursion_begin(excursion *e);
bool excursion_end(excursion *e, tutti_status status);

/* Whether `call` succeeded; if not, there is an exception. */
#define RUN(e, call) (excursion_begin(e) && excursion_end((e), (call)))

/* Counts or offsets, one for each rank. */
typedef struct {
    size_t *values; /* null for None */
    size_t few[16];
} table;

/* A table that failed is null. Every table must be released. */
bool table_read(table *t, PyObject *sequence, int ranks, const char *name);
void table_release(table *t);

extern PyMethodDef raw_functions[];

#endif
