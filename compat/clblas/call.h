/* A call of one of the four GEMM functions. */
#ifndef CLBLAS_CALL_H
#define CLBLAS_CALL_H

#include <stdbool.h>

#include <clBLAS.h>
#include <tutti.h>

/* Returns from the calling function if `call` fails. Statuses are clBLAS's, which include OpenCL's. */
#define TRY(call)                   \
    do {                            \
        cl_int try_status = (call); \
        if (try_status)             \
            return try_status;      \
    } while (0)

enum { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_COUNT };

typedef struct {
    cl_mem buffer;
    size_t offset, stride; /* in elements */
    clblasTranspose trans;
} operand;

typedef struct {
    tutti_dtype dtype;
    clblasOrder order;
    size_t m, n, k;
    const void *alpha, *beta;
    bool reads_c;
    operand matrices[MATRIX_COUNT];
    cl_uint queue_count, wait_count;
    const cl_command_queue *queues;
    const cl_event *waits;
    cl_event *events;
} gemm_call;

/* check.c. Gives the context of the queues and buffers. */
cl_int call_check(const gemm_call *call, cl_context *context);

/* split.c. Queues a column-major call that has been checked. */
cl_int call_split(const gemm_call *call, cl_context context);

/* setup.c */
bool is_set_up(void);

/* The caller closes the device. */
cl_int device_open(cl_context context, cl_device_id id, tutti_device **device);

/* Also prints Tutti's account of a failure, which no status can carry, unless TUTTI_LOG is off. */
cl_int from_tutti(tutti_status status);

#endif
