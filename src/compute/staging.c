#include "compute/staging.h"

#include <stdlib.h>
#include <string.h>

#include "device/cuda/rows.h"
#include "dsm/order.h"

#define BITE_BYTES (256 * KIB)

enum { MOST_HELPERS = 15 };

typedef struct {
    matrix loose;
    char *packed;
    bool packs;
    atomic_size_t taken; /* of the packed bytes */
} packing;

static pthread_once_t helpers_once = PTHREAD_ONCE_INIT;
static tutti_stream *helpers[MOST_HELPERS];
static size_t helper_count;

static void start_helpers(void)
{
    size_t wanted = size_min(MOST_HELPERS, (size_t)device_cpu()->info.compute_units * 7 / 8);

    while (helper_count < wanted && !tutti_stream_create(device_cpu(), &helpers[helper_count]))
        helper_count++;
}

static tutti_status take_bites(void *argument)
{
    packing *job = argument;
    size_t column = matrix_column_bytes(&job->loose), total = matrix_bytes(&job->loose), at;

    while ((at = atomic_fetch_add_explicit(&job->taken, BITE_BYTES, memory_order_relaxed)) < total) {
        for (size_t end = size_min(at + BITE_BYTES, total), bytes; at < end; at += bytes) {
            char *loose = matrix_at(&job->loose, 0, at / column) + at % column;
            bytes = size_min(end - at, column - at % column);
            memcpy(job->packs ? job->packed + at : loose, job->packs ? loose : job->packed + at, bytes);
        }
    }
    return TUTTI_OK;
}

/* The helpers only copy, so waiting for them on the driver's thread is safe. */
static void run_packing(void *argument, bool sound)
{
    packing *job = argument;
    size_t wanted = sound ? size_min(helper_count, matrix_bytes(&job->loose) / (2 * BITE_BYTES)) : 0,
           asked = 0;

    while (asked < wanted && !stream_submit(helpers[asked], take_bites, job))
        asked++;
    if (sound)
        take_bites(job);
    while (asked)
        stream_drain(device_cpu(), helpers[--asked]);
    free(job);
}

static tutti_status queue_packing(const matrix *loose, char *packed, bool packs, tutti_stream *stream)
{
    packing *job = malloc(sizeof *job);

    if (!job)
        return error_no_memory("a queued copy");
    *job = (packing){.loose = *loose, .packed = packed, .packs = packs};
    return stream_call(stream, run_packing, job);
}

static tutti_status copy_part(char *slot, const matrix *to, const matrix *from, tutti_stream *stream)
{
    size_t bytes = matrix_column_bytes(from);

    if (to->memory) {
        TRY(queue_packing(from, slot, true, stream));
        return cuda_copy_rows(to->data, matrix_pitch(to), slot, bytes, bytes, from->columns, stream);
    }
    TRY(cuda_copy_rows(slot, bytes, from->data, matrix_pitch(from), bytes, from->columns, stream));
    return queue_packing(to, slot, false, stream);
}

tutti_status staging_copy(char *slot, const matrix *to, const matrix *from, tutti_stream *stream)
{
    size_t room = STAGING_BYTES / tutti_dtype_size(from->dtype);
    size_t most_rows = size_min(from->rows, room), most_columns = room / most_rows;

    pthread_once(&helpers_once, start_helpers);
    for (size_t j = 0; j < from->columns; j += most_columns) {
        for (size_t i = 0; i < from->rows; i += most_rows) {
            size_t rows = size_min(most_rows, from->rows - i),
                   columns = size_min(most_columns, from->columns - j);
            matrix target = matrix_block(to, i, j, rows, columns),
                   source = matrix_block(from, i, j, rows, columns);
            TRY(copy_part(slot, &target, &source, stream));
        }
    }
    return TUTTI_OK;
}
