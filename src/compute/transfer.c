#include "compute/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/engine.h"
#include "device/backend.h"
#include "device/cuda/rows.h"
#include "dsm/order.h"

/* A matrix in host memory, and room for its columns without their gaps. */
typedef struct {
    matrix loose;
    registry_entry *pin;
    char packed[];
} packing;

static void pack(void *argument, bool sound)
{
    packing *job = argument;
    size_t bytes = matrix_column_bytes(&job->loose);

    for (size_t j = 0; sound && j < job->loose.columns; j++)
        memcpy(job->packed + j * bytes, matrix_at(&job->loose, 0, j), bytes);
}

static void finish(void *argument, bool sound)
{
    packing *job = argument;

    (void)sound;
    registry_unpin(job->pin);
    free(job);
}

static void unpack_and_finish(void *argument, bool sound)
{
    packing *job = argument;
    size_t bytes = matrix_column_bytes(&job->loose);

    for (size_t j = 0; sound && j < job->loose.columns; j++)
        memcpy(matrix_at(&job->loose, 0, j), job->packed + j * bytes, bytes);
    finish(job, sound);
}

static tutti_status copy_packed(const matrix *loose, const matrix *tight, bool to_tight, tutti_stream *stream)
{
    size_t bytes = matrix_bytes(tight);
    packing *job = malloc(sizeof *job + bytes);
    tutti_status status;

    if (!job)
        return error_set(TUTTI_ERR_MEMORY, "out of host memory to pack a matrix of %zu bytes", bytes);
    job->loose = *loose;
    job->pin = registry_pin(loose->data);
    if (to_tight) {
        status = stream_call(stream, pack, job);
        if (!status)
            status = tutti_memcpy(tight->data, job->packed, bytes, stream);
    } else {
        status = tutti_memcpy(job->packed, tight->data, bytes, stream);
    }
    tutti_status finished = stream_call(stream, status || to_tight ? finish : unpack_and_finish, job);
    return status ? status : finished;
}

bool matrix_needs_staging(const matrix *x, const tutti_device *device)
{
    return device->info.kind == TUTTI_DEVICE_CUDA && !x->memory &&
           !cuda_is_pinned(x->data, matrix_span_bytes(x));
}

/* Whether the device's streams can make the copy by themselves. */
static bool carries(const tutti_device *device, const matrix *to, const matrix *from)
{
    const gemm_engine *engine = engine_of(device);

    return engine && engine->copy_rows && (to->memory || from->memory) &&
           (!to->memory || engine->addresses(device, to->memory)) &&
           (!from->memory || engine->addresses(device, from->memory));
}

static tutti_status queue_copy(const matrix *to, const matrix *from, tutti_stream *stream)
{
    return engine_of(stream->device)
        ->copy_rows(to->data, matrix_pitch(to), from->data, matrix_pitch(from), matrix_column_bytes(to),
                    to->columns, stream);
}

/* A stream of its own, since the default one may hold other work. */
static tutti_status copy_on_new_stream(tutti_device *device, const matrix *to, const matrix *from)
{
    tutti_stream *stream;

    TRY(tutti_stream_create(device, &stream));
    tutti_status status = queue_copy(to, from, stream), waited = tutti_stream_wait(stream);
    tutti_stream_destroy(stream);
    return status ? status : waited;
}

/* One end is in host memory, or else one device addresses both. */
static tutti_status copy_directly(const matrix *to, const matrix *from)
{
    tutti_device *device = to->memory ? to->memory : from->memory;

    if (!matrix_has_gaps(to) && !matrix_has_gaps(from))
        return memory_copy(to->data, to->memory, from->data, from->memory, matrix_bytes(from));
    if (device && carries(device, to, from))
        return copy_on_new_stream(device, to, from);
    for (size_t j = 0; j < from->columns; j++)
        TRY(memory_copy(matrix_at(to, 0, j), to->memory, matrix_at(from, 0, j), from->memory,
                        matrix_column_bytes(from)));
    return TUTTI_OK;
}

static tutti_status copy_now(const matrix *to, const matrix *from)
{
    if (!to->memory || !from->memory || carries(to->memory, to, from))
        return copy_directly(to, from);
    matrix between = matrix_moved(from, malloc(matrix_bytes(from)), NULL);
    tutti_status status =
        between.data ? copy_directly(&between, from) : error_no_memory("a copy between two devices");
    if (!status)
        status = copy_directly(to, &between);
    free(between.data);
    return status;
}

typedef struct {
    matrix to, from;
    registry_entry *pins[2];
} queued_copy;

static void free_copy(queued_copy *job)
{
    registry_unpin(job->pins[0]);
    registry_unpin(job->pins[1]);
    free(job);
}

static tutti_status run_copy(void *argument)
{
    queued_copy *job = argument;
    tutti_status status = copy_now(&job->to, &job->from);

    free_copy(job);
    return status;
}

static tutti_status copy_by_host(const matrix *to, const matrix *from, tutti_stream *stream)
{
    queued_copy *job = malloc(sizeof *job);

    if (!job)
        return error_no_memory("a queued copy");
    *job = (queued_copy){*to, *from, {registry_pin(to->data), registry_pin(from->data)}};
    tutti_status status = stream_submit(stream, run_copy, job);
    if (status)
        free_copy(job);
    else if (to->memory || from->memory)
        stream_note_driver_call(stream);
    return status;
}

tutti_status matrix_copy(const matrix *to, const matrix *from, tutti_stream *stream)
{
    if (!stream)
        return copy_now(to, from);
    tutti_device *device = stream->device;
    if (!device->backend->streams || !carries(device, to, from)) {
        if (stream_takes_tasks(stream))
            return copy_by_host(to, from, stream);
        TRY(stream_drain(device, stream));
        return copy_now(to, from);
    }
    const matrix *host = to->memory ? from : to;
    if (!matrix_needs_staging(host, device))
        return queue_copy(to, from, stream);
    if (matrix_has_gaps(host))
        return copy_packed(host, host == to ? from : to, host == from, stream);
    return tutti_memcpy(to->data, from->data, matrix_bytes(from), stream);
}
