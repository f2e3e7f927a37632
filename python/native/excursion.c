#include "native.h"

bool excursion_begin(excursion *e)
{
    e->thread = PyEval_SaveThread();
    return true;
}

bool excursion_end(excursion *e, tutti_status status)
{
    PyEval_RestoreThread(e->thread);
    if (status)
        error_raise_last(status);
    return !status;
}
