#include "native.h"

#include <pthread.h>

/* Python runs handlers on this thread alone, so no other ever takes the GIL within a wait. */
static unsigned long main_thread;
static bool in_handler;

static void adopt_child(void)
{
    main_thread = (unsigned long)pthread_self();
    in_handler = false;
}

bool excursions_start(void)
{
    PyObject *find = import_name("threading", "main_thread");
    PyObject *thread = find ? PyObject_CallNoArgs(find) : NULL;
    PyObject *number = thread ? PyObject_GetAttrString(thread, "ident") : NULL;

    main_thread = number ? PyLong_AsUnsignedLong(number) : 0;
    Py_XDECREF(number);
    Py_XDECREF(thread);
    Py_XDECREF(find);
    pthread_atfork(NULL, NULL, adopt_child);
    return !PyErr_Occurred();
}

static bool on_main_thread(void)
{
    return (unsigned long)pthread_self() == main_thread;
}

bool excursion_is_nested(void)
{
    return in_handler && on_main_thread();
}

PyObject *excursion_refuse_nested(void)
{
    return error_raise(TUTTI_ERR_ARGUMENT,
                       "a signal's handler that runs while Tutti waits may only abort or close");
}

static int run_handlers(void *context)
{
    excursion *e = context;

    if (e->interrupted || e->hurried)
        return true;
    PyEval_RestoreThread(e->thread);
    in_handler = e->asked = true;
    e->interrupted = PyErr_CheckSignals() != 0;
    in_handler = false;
    e->thread = PyEval_SaveThread();
    return e->interrupted;
}

bool excursion_begin(excursion *e)
{
    *e = (excursion){.hooked = on_main_thread()};
    if (e->hooked && in_handler)
        return excursion_refuse_nested();
    if (e->hooked)
        tutti_set_interrupt(run_handlers, e);
    e->thread = PyEval_SaveThread();
    return true;
}

void excursion_hurry(excursion *e)
{
    e->hooked = e->hurried = true;
    tutti_set_interrupt(run_handlers, e);
}

/* Ctrl-C at a terminal reaches every rank, and each should raise KeyboardInterrupt, even if it hears of
 * another's first. */
static void raise_failure(tutti_status status)
{
    error_raise_last(status);
    PyObject *failure = error_take();
    if (PyErr_CheckSignals())
        Py_DECREF(failure);
    else
        error_put(failure);
}

bool excursion_end(excursion *e, tutti_status status)
{
    if (e->hooked)
        tutti_set_interrupt(NULL, NULL);
    PyEval_RestoreThread(e->thread);
    if (status && !e->interrupted)
        raise_failure(status);
    if (e->asked)
        handles_destroy_postponed();
    return !status && !e->interrupted;
}
