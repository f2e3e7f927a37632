/* The routines' arguments, and the choice between a device's kernel and the host's loop. */
#include "compute/routine.h"

#include <stdlib.h>

#include "base/util.h"
#include "device/backend.h"
#include "tutti/kernel.h"
#include "tutti/routines.h"

typedef struct {
    routine_call call;
    registry_entry *pins[OPERAND_COUNT];
} queued_call;

static tutti_status check_type(const routine_call *call)
{
    tutti_dtype dtype = call->dtype;

    TRY(dtype_check(dtype));
    size_t bytes = dtype_table[dtype].bytes;
    if (call->kind == ROUTINE_TRANSPOSE)
        return bytes == 4 || bytes == 8
                   ? TUTTI_OK
                   : error_set(TUTTI_ERR_UNSUPPORTED, "it takes types of 4 or 8 bytes, not %s",
                               tutti_dtype_name(dtype));
    if (dtype == TUTTI_F32 || dtype == TUTTI_F64 || (dtype == TUTTI_I32 && call->kind == ROUTINE_ADD))
        return TUTTI_OK;
    return error_set(TUTTI_ERR_UNSUPPORTED, "it takes %sfloat32 and float64, not %s",
                     call->kind == ROUTINE_ADD ? "int32, " : "", tutti_dtype_name(dtype));
}

/* From the operand's first element to the end of its last. */
static tutti_status measure(const routine_operand *operand, size_t element, size_t *bytes)
{
    *bytes = 0;
    if (operand->stride < operand->columns)
        return error_set(TUTTI_ERR_ARGUMENT, "%s has rows of %zu elements, but a stride of %zu",
                         operand->name, operand->columns, operand->stride);
    if (operand->rows && operand->columns &&
        (__builtin_mul_overflow(operand->rows - 1, operand->stride, bytes) ||
         __builtin_add_overflow(*bytes, operand->columns, bytes) ||
         __builtin_mul_overflow(*bytes, element, bytes) || *bytes > PTRDIFF_MAX))
        return error_set(TUTTI_ERR_ARGUMENT, "%s, of %zu x %zu elements, overflows the address space",
                         operand->name, operand->rows, operand->columns);
    return TUTTI_OK;
}

static tutti_status locate(const routine_call *call, routine_operand *operand, size_t *bytes)
{
    size_t element = dtype_table[call->dtype].bytes;
    bool is_copied = call->kind == ROUTINE_DOT && operand == &call->operands[OPERAND_OUT];

    TRY(measure(operand, element, bytes));
    if (!*bytes)
        return TUTTI_OK;
    if (!operand->start)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is null, but must hold %zu bytes", operand->name, *bytes);
    if ((uintptr_t)operand->start % element)
        return error_set(TUTTI_ERR_ARGUMENT, "%s (%p) is not aligned to its elements of %zu bytes",
                         operand->name, (void *)operand->start, element);
    TRY(memory_locate(operand->name, operand->start, *bytes, &operand->home));
    if (operand->home && !is_copied && !device_reaches(call->device, operand->home))
        return error_set(TUTTI_ERR_ARGUMENT, "%s is memory of %s, but the device is %s", operand->name,
                         operand->home->info.name, call->device->info.name);
    return TUTTI_OK;
}

static tutti_status check(routine_call *call, const tutti_stream *stream, size_t bytes[OPERAND_COUNT])
{
    const routine_operand *out = &call->operands[OPERAND_OUT];

    if (!call->device)
        return error_set(TUTTI_ERR_ARGUMENT, "the device is null");
    if (stream && stream->device != call->device)
        return error_set(TUTTI_ERR_ARGUMENT, "the stream is one of %s, but the device is %s",
                         stream->device->info.name, call->device->info.name);
    TRY(check_type(call));
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (call->operands[i].name)
            TRY(locate(call, &call->operands[i], &bytes[i]));
    }
    for (int i = 0; i < OPERAND_OUT && call->kind != ROUTINE_DOT; i++) {
        const routine_operand *in = &call->operands[i];
        if (ranges_overlap(in->start, bytes[i], out->start, bytes[OPERAND_OUT]) &&
            (in->start != out->start || call->kind == ROUTINE_TRANSPOSE))
            return error_set(TUTTI_ERR_ARGUMENT, "%s (%p) overlaps %s (%p)", in->name, (void *)in->start,
                             out->name, (void *)out->start);
    }
    return TUTTI_OK;
}

static bool suits_kernel(const routine_call *call)
{
    tutti_device *device = call->device;
    int reached = call->kind == ROUTINE_DOT ? OPERAND_OUT : OPERAND_COUNT;

    if (device == device_cpu() || !call->operands[OPERAND_X].columns ||
        (call->dtype == TUTTI_F64 && call->kind != ROUTINE_TRANSPOSE && !device->info.has_float64))
        return false;
    for (int i = 0; i < reached; i++) {
        const routine_operand *operand = &call->operands[i];
        if (operand->name && !operand->home &&
            !(device->backend->maps && device->backend->maps(device, operand->start)))
            return false;
    }
    return tutti_kernel_supported(device, TUTTI_OPENCL_C) == TUTTI_OK;
}

static void release(queued_call *queued)
{
    for (int i = 0; i < OPERAND_COUNT; i++)
        registry_unpin(queued->pins[i]);
    free(queued);
}

static tutti_status run_queued(void *queued)
{
    tutti_status status = routine_run_on_host(&((queued_call *)queued)->call);

    release(queued);
    return status;
}

static tutti_status queue_for_host(const routine_call *call, tutti_stream *stream)
{
    queued_call *queued = malloc(sizeof *queued);
    bool calls_driver = false;

    if (!queued)
        return error_no_memory("a queued call");
    queued->call = *call;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        queued->pins[i] = registry_pin(call->operands[i].start);
        calls_driver |= call->operands[i].home != NULL;
    }
    tutti_status status = stream_submit(stream, run_queued, queued);
    if (status)
        release(queued);
    else if (calls_driver)
        stream_note_driver_call(stream);
    return status;
}

static tutti_status dispatch(const routine_call *call, tutti_stream *stream)
{
    if (suits_kernel(call))
        return routine_launch(call, stream);
    if (stream_takes_tasks(stream))
        return queue_for_host(call, stream);
    TRY(stream_drain(call->device, stream));
    return routine_run_on_host(call);
}

static tutti_status run(routine_call *call, tutti_stream *stream)
{
    size_t bytes[OPERAND_COUNT] = {0};
    range_hold *holds[OPERAND_COUNT] = {0};
    tutti_status status = check(call, stream, bytes);

    if (status || !bytes[OPERAND_OUT])
        return status;
    for (int i = 0; i < OPERAND_COUNT && !status; i++)
        status = registry_hold(call->operands[i].start, bytes[i], i == OPERAND_OUT, &holds[i]);
    if (!status)
        status = dispatch(call, stream);
    for (int i = 0; i < OPERAND_COUNT; i++)
        registry_let_go(holds[i], stream);
    return status;
}

static tutti_status run_as(const char *name, routine_call call, tutti_stream *stream)
{
    tutti_status status = run(&call, stream);

    return status ? error_set(status, "%s: %s", name, tutti_last_error()) : TUTTI_OK;
}

static routine_operand matrix(const char *name, const void *start, size_t rows, size_t columns, size_t stride)
{
    return (routine_operand){name, (char *)start, rows, columns, stride ? stride : columns, NULL};
}

static routine_operand vector(const char *name, const void *start, size_t count)
{
    return matrix(name, start, 1, count, 0);
}

tutti_status tutti_add(const void *x, const void *y, void *sum, size_t count, tutti_dtype dtype,
                       tutti_device *device, tutti_stream *stream)
{
    routine_call call = {ROUTINE_ADD,
                         dtype,
                         0,
                         {vector("x", x, count), vector("y", y, count), vector("the sum", sum, count)},
                         device};

    return run_as("tutti_add", call, stream);
}

tutti_status tutti_axpy(double alpha, const void *x, void *y, size_t count, tutti_dtype dtype,
                        tutti_device *device, tutti_stream *stream)
{
    routine_call call = {ROUTINE_AXPY,
                         dtype,
                         alpha,
                         {vector("x", x, count), vector("y", y, count), vector("y", y, count)},
                         device};

    return run_as("tutti_axpy", call, stream);
}

tutti_status tutti_scale(double alpha, void *x, size_t count, tutti_dtype dtype, tutti_device *device,
                         tutti_stream *stream)
{
    routine_call call = {
        ROUTINE_SCALE, dtype, alpha, {vector("x", x, count), {0}, vector("x", x, count)}, device};

    return run_as("tutti_scale", call, stream);
}

tutti_status tutti_dot(const void *x, const void *y, void *result, size_t count, tutti_dtype dtype,
                       tutti_device *device, tutti_stream *stream)
{
    routine_call call = {ROUTINE_DOT,
                         dtype,
                         0,
                         {vector("x", x, count), vector("y", y, count), vector("the result", result, 1)},
                         device};

    return run_as("tutti_dot", call, stream);
}

tutti_status tutti_transpose(const void *from, size_t from_stride, void *to, size_t to_stride, size_t rows,
                             size_t columns, tutti_dtype dtype, tutti_device *device, tutti_stream *stream)
{
    routine_call call = {.kind = ROUTINE_TRANSPOSE, .dtype = dtype, .device = device};

    call.operands[OPERAND_X] = matrix("the source", from, rows, columns, from_stride);
    call.operands[OPERAND_OUT] = matrix("the destination", to, columns, rows, to_stride);
    return run_as("tutti_transpose", call, stream);
}
