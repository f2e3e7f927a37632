/* What the files of the extension module tutti._native share. Everything here needs the GIL. */
#ifndef NATIVE_H
#define NATIVE_H

#define Py_LIMITED_API 0x030b0000 /* the first with the buffer protocol */
#include <Python.h>

#include <stdbool.h>
#include <string.h>
#include <tutti.h>

/* A method table holds every function as a PyCFunction. */
#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

/* module.c: a new reference to an attribute of a module, which is imported. */
PyObject *import_name(const char *module, const char *name);

/* errors.c. Those that return an object set an exception, and return null. */
bool errors_start(void);
PyObject *error_raise(tutti_status status, const char *format, ...) __attribute__((cold));
PyObject *error_raise_last(tutti_status status) __attribute__((cold));
bool error_is_ours(PyObject *exception);

/* Raises an ArgumentError, and has false as its value. */
#define REFUSE(...) (error_raise(TUTTI_ERR_ARGUMENT, __VA_ARGS__), false)

/* Takes the current exception, if there is one; and makes one current again. */
PyObject *error_take(void);
PyObject *error_put(PyObject *exception);

/* excursion.c: brackets a call of the library, which runs without the GIL, and whose waits run the handlers
 * of signals. With false there is an exception. */
typedef struct {
    PyThreadState *thread;
    bool hooked;      /* the library has its function */
    bool asked;       /* so handlers may have run */
    bool interrupted; /* by a handler, whose exception is set */
    bool hurried;     /* every wait that stalls is interrupted */
} excursion;

bool excursions_start(void);
bool excursion_begin(excursion *e);
bool excursion_end(excursion *e, tutti_status status);

/* Follows excursion_begin. Needs no GIL. */
void excursion_hurry(excursion *e);

/* Whether this thread is running a signal's handler within a wait, where no excursion can begin. */
bool excursion_is_nested(void);
PyObject *excursion_refuse_nested(void);

/* handle.c: destroys what was closed or dropped there. Keeps any exception. */
void handles_destroy_postponed(void);

/* Whether `call` succeeded; if not, there is an exception. */
#define RUN(e, call) (excursion_begin(e) && excursion_end((e), (call)))

/* table.c: counts or offsets, one for each rank. */
typedef struct {
    size_t *values; /* null for None, and after a failure */
    size_t few[16];
} table;

bool table_read(table *t, PyObject *sequence, int ranks, const char *name);
void table_release(table *t);

extern PyMethodDef raw_functions[], call_functions[], array_functions[], group_functions[];

#endif
