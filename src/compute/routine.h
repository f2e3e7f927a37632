/* A call of a routine, and the two ways to run it. */
#ifndef COMPUTE_ROUTINE_H
#define COMPUTE_ROUTINE_H

#include "base/types.h"
#include "device/device.h"

typedef enum {
    ROUTINE_ADD,
    ROUTINE_AXPY,
    ROUTINE_SCALE,
    ROUTINE_DOT,
    ROUTINE_TRANSPOSE,
    ROUTINE_COUNT
} routine_kind;

/* Every routine reads X, perhaps Y, and writes OUT, which may be one of them. */
enum { OPERAND_X, OPERAND_Y, OPERAND_OUT, OPERAND_COUNT };

typedef struct {
    const char *name; /* null if the routine has no such operand */
    char *start;
    size_t rows, columns, stride; /* a vector is one row */
    tutti_device *home;           /* as memory_locate gives it */
} routine_operand;

typedef struct {
    routine_kind kind;
    tutti_dtype dtype;
    double alpha;
    routine_operand operands[OPERAND_COUNT];
    tutti_device *device;
} routine_call;

/* Both take a call that has been checked. The first finishes before it returns, and waits for no stream. */
tutti_status routine_run_on_host(const routine_call *call);
tutti_status routine_launch(const routine_call *call, tutti_stream *stream);

#endif
