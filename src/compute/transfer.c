#include "compute/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/registry.h"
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

/* A driver call for each column would cost far more than this extra pass. */
static tutti_status copy_packed(const matrix *loose, const matrix *tight, bool to_tight, tutti_stream *stream)
{
    size_t bytes = matrix_column_bytes(tight) * tight->columns;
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

tutti_status matrix_copy(const matrix *to, const matrix *from, tutti_stream *stream)
{
    bool to_tight = to->stride == to->rows;
    const matrix *loose = to_tight ? from : to;
    size_t bytes = matrix_column_bytes(from);

    if (loose->stride == loose->rows)
        return tutti_memcpy(to->data, from->data, bytes * from->columns, stream);
    if (!loose->memory)
        return copy_packed(loose, to_tight ? to : from, to_tight, stream);
    for (size_t j = 0; j < from->columns; j++)
        TRY(tutti_memcpy(matrix_at(to, 0, j), matrix_at(from, 0, j), bytes, stream));
    return TUTTI_OK;
}
