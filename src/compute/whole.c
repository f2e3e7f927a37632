#include "compute/whole.h"

#include "base/util.h"
#include "compute/engine.h"
#include "compute/tiling.h"
#include "compute/transfer.h"
#include "device/device.h"

enum { WORKSPACE = MATRIX_COUNT, BUFFER_COUNT };

/* Smaller copies are over before a pipeline could hide them. */
#define MOST_WHOLE_BYTES (32 * MIB)

typedef struct {
    product local;
    size_t bytes[BUFFER_COUNT];
    pool_buffer *buffers[BUFFER_COUNT];
} whole;

/* Says whether the device should make the product whole. */
static tutti_status plan_whole(whole *plan, tutti_device *device, bool *suits)
{
    size_t copied = 0, budget = device->info.memory_bytes / 2, most = device->info.allocation_bytes;

    for (int i = 0; i < MATRIX_COUNT; i++)
        copied += plan->bytes[i] =
            size_min(engine_copy_bytes(device, &plan->local.matrices[i]), SIZE_MAX / 4);
    plan->bytes[WORKSPACE] = engine_of(device)->workspace_bytes(&plan->local, device);
    if (copied || plan->bytes[WORKSPACE] > MOST_WHOLE_BYTES)
        TRY(tiling_budget(device, &budget));
    *suits = copied <= MOST_WHOLE_BYTES && copied + plan->bytes[WORKSPACE] <= budget &&
             (!most || plan->bytes[WORKSPACE] <= most);
    return TUTTI_OK;
}

static tutti_status take_buffers(whole *plan, tutti_device *device, tutti_stream *stream)
{
    for (int i = 0; i < BUFFER_COUNT; i++) {
        if (!plan->bytes[i])
            continue;
        TRY(pool_take(device, plan->bytes[i], stream, &plan->buffers[i]));
        if (i != WORKSPACE)
            plan->local.matrices[i] = matrix_moved(&plan->local.matrices[i], plan->buffers[i]->data, device);
    }
    return TUTTI_OK;
}

static tutti_status run_whole(const whole *plan, const product *given, tutti_device *device,
                              tutti_stream *stream)
{
    const matrix *local = plan->local.matrices, *x = given->matrices;
    pool_buffer *workspace = plan->buffers[WORKSPACE];

    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (plan->buffers[i] && (i != MATRIX_C || given->reads_c))
            TRY(matrix_copy(&local[i], &x[i], stream));
    }
    TRY(engine_of(device)->multiply(&plan->local, workspace ? workspace->data : NULL, device, stream));
    return plan->buffers[MATRIX_C] ? matrix_copy(&x[MATRIX_C], &local[MATRIX_C], stream) : TUTTI_OK;
}

tutti_status whole_try(const product *p, tutti_device *device, tutti_stream *stream, bool *done)
{
    whole plan = {.local = *p};

    TRY(plan_whole(&plan, device, done));
    if (!*done)
        return TUTTI_OK;
    tutti_status status = take_buffers(&plan, device, stream);
    *done = status != TUTTI_ERR_MEMORY;
    if (!status)
        status = run_whole(&plan, p, device, stream);
    for (int i = 0; i < BUFFER_COUNT; i++)
        engine_give(plan.buffers[i], stream);
    return *done ? status : TUTTI_OK;
}
