#include "compute/staging.h"

#include <stdlib.h>
#include <string.h>

#include "device/cuda/card.h"
#include "device/cuda/rows.h"
#include "dsm/order.h"

/* A slot takes long enough to fill that waking the driver's thread and the helpers costs little. */
#define SLOT_BYTES (32 * MIB)
#define BITE_BYTES (256 * KIB)

enum { MOST_HELPERS = 11 };

/* Never freed, since freeing pinned memory waits for all of the card's streams. */
struct staging {
    char *slots;
    fence *returned;
    staging *next;
};

typedef struct {
    matrix loose;
    char *packed;
    bool packs;
    atomic_size_t taken; /* of the packed bytes */
} packing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static staging *spare;

static pthread_once_t helpers_once = PTHREAD_ONCE_INIT;
static tutti_stream *helpers[MOST_HELPERS];
static size_t helper_count;

static void start_helpers(void)
{
    size_t wanted = size_min(MOST_HELPERS, (size_t)device_cpu()->info.compute_units * 3 / 4);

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
    size_t bytes = matrix_bytes(from);

    if (to->memory) {
        TRY(queue_packing(from, slot, true, stream));
        return cuda_copy_rows(to->data, bytes, slot, bytes, bytes, 1, stream);
    }
    TRY(cuda_copy_rows(slot, bytes, from->data, bytes, bytes, 1, stream));
    return queue_packing(to, slot, false, stream);
}

tutti_status staging_copy(staging *stage, size_t slot, const matrix *to, const matrix *from,
                          tutti_stream *stream)
{
    size_t room = SLOT_BYTES / tutti_dtype_size(from->dtype);
    size_t most_rows = size_min(from->rows, room), most_columns = room / most_rows;

    for (size_t j = 0; j < from->columns; j += most_columns) {
        for (size_t i = 0; i < from->rows; i += most_rows) {
            size_t rows = size_min(most_rows, from->rows - i),
                   columns = size_min(most_columns, from->columns - j);
            matrix target = matrix_block(to, i, j, rows, columns),
                   source = matrix_block(from, i, j, rows, columns);
            TRY(copy_part(stage->slots + slot * SLOT_BYTES, &target, &source, stream));
        }
    }
    return TUTTI_OK;
}

static tutti_status make_staging(tutti_device *card, staging **made)
{
    void *slots = NULL;
    staging *stage = calloc(1, sizeof *stage);

    if (!stage)
        return error_no_memory("staging");
    tutti_status status =
        CARD_CALL(card, "allocate pinned memory",
                  cuda_driver.host_allocate(&slots, STAGING_SLOTS * SLOT_BYTES, HOST_ALLOC_PORTABLE));
    if (status) {
        free(stage);
        return status;
    }
    stage->slots = slots;
    *made = stage;
    return TUTTI_OK;
}

tutti_status staging_take(tutti_device *card, tutti_stream *stream, staging **taken)
{
    pthread_once(&helpers_once, start_helpers);
    pthread_mutex_lock(&lock);
    staging **link = &spare;
    while (*link && !fence_precedes((*link)->returned, stream) && !fence_passed((*link)->returned))
        link = &(*link)->next;
    staging *stage = *link;
    if (stage)
        *link = stage->next;
    pthread_mutex_unlock(&lock);
    if (!stage)
        return make_staging(card, taken);
    *taken = stage;
    return fence_wait(stage->returned, stream);
}

void staging_give(staging *stage, tutti_stream *stream)
{
    if (!stage)
        return;
    fence_release(stage->returned);
    fence_place(stream, &stage->returned);
    pthread_mutex_lock(&lock);
    stage->next = spare;
    spare = stage;
    pthread_mutex_unlock(&lock);
}
