/* One product over the caller's queues.
 *
 * The wait list may hold an event that the caller sets only after the call, so everything is queued at once,
 * and each queue's part follows from the size of its device. OpenCL leaves a buffer undefined if one device
 * writes it while another uses it. So each queue computes into a buffer of its own, and when all have
 * finished, the first copies the parts into C. */
#include <stdlib.h>

#include "call.h"

/* CLBlast pads a part to a multiple of at most about this. */
enum { GRAIN = 64 };

typedef struct {
    cl_command_queue given;
    cl_command_queue queue; /* the same, unless that runs out of order */
    tutti_device *device;
    tutti_stream *stream;
    double strength;
    size_t row, column, height, width;
    cl_mem buffer; /* null if the part is empty, or computed in place */
    void *result;
} part;

typedef struct {
    const gemm_call *call;
    cl_context context;
    size_t element;
    void *matrices[MATRIX_COUNT];
    cl_event *markers; /* one for each part, or nulls */
    part parts[];
} split;

/* A GPU's compute unit has several times the lanes of a CPU's core, and uses them better. */
static double strength_of(cl_device_id id)
{
    cl_uint units = 0, megahertz = 0;
    cl_device_type type = 0;

    clGetDeviceInfo(id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    clGetDeviceInfo(id, CL_DEVICE_MAX_CLOCK_FREQUENCY, sizeof megahertz, &megahertz, NULL);
    clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return (double)(units ? units : 1) * (megahertz ? megahertz : 1000) *
           (type & CL_DEVICE_TYPE_CPU ? 1 : 50);
}

static cl_int open_part(split *job, part *one, cl_command_queue given)
{
    cl_command_queue_properties properties;
    cl_device_id id;
    cl_int status = CL_SUCCESS;

    TRY(clGetCommandQueueInfo(given, CL_QUEUE_DEVICE, sizeof(cl_device_id), (void *)&id, NULL));
    TRY(clGetCommandQueueInfo(given, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    one->given = one->queue = given;
    one->strength = strength_of(id);
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        one->queue = clCreateCommandQueue(job->context, id, 0, &status);
    TRY(status);
    TRY(device_open(job->context, id, &one->device));
    return from_tutti(tutti_stream_wrap(one->device, one->queue, &one->stream));
}

static void close_part(part *one)
{
    tutti_free(one->result);
    if (one->buffer)
        clReleaseMemObject(one->buffer);
    tutti_stream_destroy(one->stream);
    tutti_device_close(one->device);
    if (one->queue && one->queue != one->given)
        clReleaseCommandQueue(one->queue);
}

/* Cuts the longer side of C. Queues of one device divide its strength. */
static void cut(split *job)
{
    const gemm_call *call = job->call;
    size_t count = call->queue_count, length = call->n >= call->m ? call->n : call->m, start = 0;
    size_t grain = length >= (size_t)4 * GRAIN * count ? GRAIN : 1;
    double total = 0, sum = 0;

    for (size_t i = 0; i < count; i++) {
        size_t sharers = 0;
        for (size_t j = 0; j < count; j++)
            sharers += job->parts[j].device == job->parts[i].device;
        job->parts[i].strength /= (double)sharers;
        total += job->parts[i].strength;
    }
    for (part *one = job->parts; one < job->parts + count; one++) {
        sum += one->strength;
        size_t end = (size_t)((double)length * sum / total / (double)grain + 0.5) * grain;
        if (end > length || one == job->parts + count - 1)
            end = length;
        bool by_columns = length == call->n;
        one->row = by_columns ? 0 : start;
        one->column = by_columns ? start : 0;
        one->height = by_columns ? call->m : end - start;
        one->width = by_columns ? end - start : call->n;
        start = end;
    }
}

static cl_int wrap(const split *job, cl_mem buffer, void **pointer)
{
    return from_tutti(tutti_memory_wrap(job->parts[0].device, buffer, pointer));
}

static cl_int prepare(split *job)
{
    const gemm_call *call = job->call;
    cl_int status;

    for (cl_uint i = 0; i < call->queue_count; i++)
        TRY(open_part(job, &job->parts[i], call->queues[i]));
    cut(job);
    for (int i = call->k ? 0 : MATRIX_C; i < MATRIX_COUNT; i++)
        TRY(wrap(job, call->matrices[i].buffer, &job->matrices[i]));
    for (part *one = job->parts; call->queue_count > 1 && one < job->parts + call->queue_count; one++) {
        if (!one->height || !one->width)
            continue;
        one->buffer = clCreateBuffer(job->context, CL_MEM_READ_WRITE, one->height * one->width * job->element,
                                     NULL, &status);
        TRY(status);
        TRY(wrap(job, one->buffer, &one->result));
    }
    return clblasSuccess;
}

/* Replaces a part's marker with one at the end of `queue`. Other queues may wait for it only once it is
 * flushed. */
static cl_int mark(split *job, size_t index, cl_command_queue queue)
{
    if (job->markers[index])
        clReleaseEvent(job->markers[index]);
    job->markers[index] = NULL;
    TRY(clEnqueueMarkerWithWaitList(queue, 0, NULL, &job->markers[index]));
    return clFlush(queue);
}

/* The elements before (row, column) of op(matrix) in its buffer. */
static size_t offset_of(const operand *x, size_t row, size_t column)
{
    return x->offset + (x->trans == clblasNoTrans ? column * x->stride + row : row * x->stride + column);
}

/* Between a part's buffer and its place in C. The last column goes by itself, since some drivers want a
 * rectangle's buffer to hold the gap after that too. */
static cl_int copy_part(const split *job, const part *one, bool into_c, cl_command_queue queue)
{
    const operand *c = &job->call->matrices[MATRIX_C];
    size_t bytes = one->height * job->element, last = one->width - 1;
    cl_mem buffers[] = {one->buffer, c->buffer};
    size_t starts[] = {0, offset_of(c, one->row, one->column) * job->element};
    size_t pitches[] = {bytes, last ? c->stride * job->element : bytes};
    size_t origins[][3] = {{0, 0, 0}, {starts[1] % pitches[1], starts[1] / pitches[1], 0}};
    int to = into_c, from = !into_c;

    if (last)
        TRY(clEnqueueCopyBufferRect(queue, buffers[from], buffers[to], origins[from], origins[to],
                                    (size_t[]){bytes, last, 1}, pitches[from], 0, pitches[to], 0, 0, NULL,
                                    NULL));
    return clEnqueueCopyBuffer(queue, buffers[from], buffers[to], starts[from] + last * pitches[from],
                               starts[to] + last * pitches[to], bytes, 0, NULL, NULL);
}

static void *address_of(const split *job, int which, size_t row, size_t column)
{
    char *start = job->matrices[which];

    return start ? start + offset_of(&job->call->matrices[which], row, column) * job->element : NULL;
}

static cl_int compute_part(const split *job, const part *one)
{
    const gemm_call *call = job->call;
    const operand *x = call->matrices;
    tutti_gemm_args args = {
        .size = sizeof args,
        .dtype = call->dtype,
        .order = TUTTI_COLUMN_MAJOR,
        .trans_a = (tutti_trans)x[MATRIX_A].trans,
        .trans_b = (tutti_trans)x[MATRIX_B].trans,
        .m = one->height,
        .n = one->width,
        .k = call->k,
        .alpha = call->alpha,
        .beta = call->beta,
        .a = address_of(job, MATRIX_A, one->row, 0),
        .b = address_of(job, MATRIX_B, 0, one->column),
        .c = one->buffer ? one->result : address_of(job, MATRIX_C, 0, 0),
        .lda = call->k ? x[MATRIX_A].stride : 0,
        .ldb = call->k ? x[MATRIX_B].stride : 0,
        .ldc = one->buffer ? 0 : x[MATRIX_C].stride,
    };

    if (one->buffer && call->reads_c)
        TRY(copy_part(job, one, false, one->queue));
    return from_tutti(tutti_gemm(&args, &one->device, 1, one->stream));
}

static cl_int enqueue(split *job)
{
    const gemm_call *call = job->call;
    cl_uint count = call->queue_count;
    const part *parts = job->parts;

    for (cl_uint i = 0; i < count; i++)
        TRY(mark(job, i, parts[i].given));
    for (cl_uint i = 0; i < count; i++) {
        if (call->wait_count)
            TRY(clEnqueueBarrierWithWaitList(parts[i].queue, call->wait_count, call->waits, NULL));
        TRY(clEnqueueBarrierWithWaitList(parts[i].queue, count, job->markers, NULL));
        TRY(compute_part(job, &parts[i]));
    }
    for (cl_uint i = 0; i < count; i++)
        TRY(mark(job, i, parts[i].queue));
    TRY(clEnqueueBarrierWithWaitList(parts[0].queue, count, job->markers, NULL));
    for (cl_uint i = 0; i < count; i++) {
        if (parts[i].buffer)
            TRY(copy_part(job, &parts[i], true, parts[0].queue));
    }
    TRY(mark(job, 0, parts[0].queue));
    for (cl_uint i = 0; i < count; i++)
        TRY(clEnqueueBarrierWithWaitList(parts[i].given, 1, job->markers, NULL));
    for (cl_uint i = 0; i < count; i++)
        TRY(mark(job, i, parts[i].given));
    return clblasSuccess;
}

cl_int call_split(const gemm_call *call, cl_context context)
{
    split *job = calloc(1, sizeof *job + call->queue_count * sizeof(part));
    cl_event *markers = (cl_event *)calloc(call->queue_count, sizeof(cl_event));
    cl_int status = clblasOutOfHostMemory;

    if (!job || !markers)
        goto free_memory;
    *job = (split){call, context, tutti_dtype_size(call->dtype), .markers = markers};
    status = prepare(job);
    if (!status)
        status = enqueue(job);
    for (int i = 0; i < MATRIX_COUNT; i++)
        tutti_free(job->matrices[i]);
    for (cl_uint i = 0; i < call->queue_count; i++) {
        close_part(&job->parts[i]);
        if (!status && call->events)
            call->events[i] = markers[i];
        else if (markers[i])
            clReleaseEvent(markers[i]);
    }
free_memory:
    free((void *)markers);
    free(job);
    return status;
}
