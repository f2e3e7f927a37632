/* Refusals, with clBLAS's statuses. */
#include <limits.h>
#include <stdint.h>

#include "call.h"

/* A matrix's place in the buffer that holds it, or that its sub-buffer is part of. In bytes. */
typedef struct {
    cl_mem root;
    size_t start, line_bytes, pitch, lines;
} extent;

static cl_int check_queue(const gemm_call *call, cl_command_queue queue, cl_context *context)
{
    bool wide = call->dtype == TUTTI_F64 || call->dtype == TUTTI_COMPLEX_F64;
    cl_device_fp_config doubles = 0;
    cl_device_id device;
    cl_context own;

    if (!queue || clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), (void *)&own, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), (void *)&device, NULL))
        return clblasInvalidCommandQueue;
    if (*context && own != *context)
        return clblasInvalidContext;
    *context = own;
    if (wide &&
        (clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL) || !doubles))
        return clblasInvalidDevice;
    return clblasSuccess;
}

static cl_int check_waits(const gemm_call *call, cl_context context)
{
    cl_context own;

    if (call->wait_count && !call->waits)
        return clblasInvalidEventWaitList;
    for (cl_uint i = 0; i < call->wait_count; i++) {
        if (!call->waits[i] ||
            clGetEventInfo(call->waits[i], CL_EVENT_CONTEXT, sizeof(cl_context), (void *)&own, NULL))
            return clblasInvalidEventWaitList;
        if (own != context)
            return clblasInvalidContext;
    }
    return clblasSuccess;
}

/* op(matrix) is `height` by `width`. The statuses for A, B and C are consecutive. */
static cl_int check_matrix(const gemm_call *call, int which, size_t height, size_t width, cl_context context,
                           extent *place)
{
    const operand *x = &call->matrices[which];
    bool by_columns = (call->order == clblasColumnMajor) == (x->trans == clblasNoTrans);
    size_t length = by_columns ? height : width, lines = by_columns ? width : height;
    size_t element = tutti_dtype_size(call->dtype), bytes, end, base = 0;
    cl_mem_object_type type;
    cl_mem parent = NULL;
    cl_context own;

    if (!x->buffer || clGetMemObjectInfo(x->buffer, CL_MEM_TYPE, sizeof type, &type, NULL) ||
        type != CL_MEM_OBJECT_BUFFER ||
        clGetMemObjectInfo(x->buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL) ||
        clGetMemObjectInfo(x->buffer, CL_MEM_CONTEXT, sizeof(cl_context), (void *)&own, NULL))
        return clblasInvalidMatA + which;
    if (own != context)
        return clblasInvalidContext;
    if (x->stride < length)
        return clblasInvalidLeadDimA + which;
    if (__builtin_mul_overflow(lines - 1, x->stride, &end) || __builtin_add_overflow(end, length, &end) ||
        __builtin_add_overflow(end, x->offset, &end) || end > bytes / element)
        return clblasInsufficientMemMatA + which;
    if (lines > 1 && x->stride > INT_MAX)
        return clblasInvalidLeadDimA + which;
    clGetMemObjectInfo(x->buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), (void *)&parent, NULL);
    clGetMemObjectInfo(x->buffer, CL_MEM_OFFSET, sizeof base, &base, NULL);
    *place = (extent){parent ? parent : x->buffer, base + x->offset * element, length * element,
                      (lines > 1 ? x->stride : length) * element, lines};
    return clblasSuccess;
}

/* Walks both matrices' lines in the order of their addresses. */
static bool overlap(extent c, extent x)
{
    while (c.root == x.root && c.lines && x.lines) {
        extent *first = c.start < x.start ? &c : &x, *second = first == &c ? &x : &c;
        if (first->start + first->line_bytes > second->start)
            return true;
        first->start += first->pitch;
        first->lines--;
    }
    return false;
}

cl_int call_check(const gemm_call *call, cl_context *context)
{
    extent places[MATRIX_COUNT] = {0};

    if (!is_set_up())
        return clblasNotInitialized;
    if ((unsigned)call->order > clblasColumnMajor ||
        (unsigned)call->matrices[MATRIX_A].trans > clblasConjTrans ||
        (unsigned)call->matrices[MATRIX_B].trans > clblasConjTrans || !call->queue_count || !call->queues)
        return clblasInvalidValue;
    *context = NULL;
    for (cl_uint i = 0; i < call->queue_count; i++)
        TRY(check_queue(call, call->queues[i], context));
    TRY(check_waits(call, *context));
    if (!call->m || !call->n || call->m > INT_MAX || call->n > INT_MAX || call->k > INT_MAX)
        return clblasInvalidDim;
    if (call->k) {
        TRY(check_matrix(call, MATRIX_A, call->m, call->k, *context, &places[MATRIX_A]));
        TRY(check_matrix(call, MATRIX_B, call->k, call->n, *context, &places[MATRIX_B]));
    }
    TRY(check_matrix(call, MATRIX_C, call->m, call->n, *context, &places[MATRIX_C]));
    if (overlap(places[MATRIX_C], places[MATRIX_A]) || overlap(places[MATRIX_C], places[MATRIX_B]))
        return clblasInvalidValue;
    return clblasSuccess;
}
