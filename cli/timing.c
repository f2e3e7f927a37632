#include "timing.h"

#include <math.h>
#include <stdlib.h>

#include "base/settings.h"
#include "comm/comm.h"

#define BATCH_SECONDS 1e-3

static tutti_status fill_buffers(stopwatch *watch, size_t bytes)
{
    const bench_spec spec = {.kind = COLLECTIVE_ALLREDUCE};

    for (int i = 0; i < 2; i++)
        TRY(tutti_malloc(tutti_comm_device(watch->world), bytes, (void **)&watch->buffers[i]));
    return trial_fill(&(bench_trial){.spec = &spec,
                                     .rank = watch->rank,
                                     .size = watch->size,
                                     .dtype = TUTTI_F32,
                                     .count = bytes / sizeof(float),
                                     .send = watch->buffers[0],
                                     .recv = watch->buffers[1]});
}

tutti_status stopwatch_open(stopwatch *watch, size_t most_bytes)
{
    tutti_device_info own = {.size = sizeof own};

    *watch = (stopwatch){0};
    unsetenv(setting_table[SETTING_TUNING].name);
    TRY(tutti_init(&(tutti_config){.size = sizeof(tutti_config), .algorithm = "auto"}, &watch->world));
    watch->rank = tutti_comm_rank(watch->world);
    watch->size = tutti_comm_size(watch->world);
    TRY(comm_duplicate(watch->world, "stopwatch", &watch->control));
    TRY(tutti_device_describe(tutti_comm_device(watch->world), &own));
    if (own.kind != TUTTI_DEVICE_CPU)
        TRY(tutti_stream_create(tutti_comm_device(watch->world), &watch->stream));

    const team *t = watch->world->team;
    size_t neighbours = divide_up((size_t)watch->size, t->hosts ? (size_t)t->host_count : 1);
    if (own.kind == TUTTI_DEVICE_CPU && most_bytes > own.memory_bytes / neighbours / 2)
        return error_set(TUTTI_ERR_MEMORY,
                         "%zu ranks with two buffers of %zu bytes need more memory than there is", neighbours,
                         most_bytes);
    return fill_buffers(watch, size_max(most_bytes, (size_t)watch->size * sizeof(float)));
}

void stopwatch_close(stopwatch *watch)
{
    tutti_stream_destroy(watch->stream);
    tutti_comm_destroy(watch->control);
    tutti_comm_destroy(watch->world);
    tutti_free(watch->buffers[0]);
    tutti_free(watch->buffers[1]);
}

size_t block_elements(collective kind, int size, size_t bytes)
{
    const collective_info *info = &collective_table[kind];
    bool many = blocks_per_rank(info->input) || blocks_per_rank(info->output);

    return size_max(1, bytes / sizeof(float) / (many ? (size_t)size : 1));
}

static tutti_status time_batch(const stopwatch *watch, const bench_trial *trial, size_t calls, double *mean)
{
    TRY(tutti_barrier(watch->control, NULL));
    double start = clock_now();
    TRY(trial_repeat(trial, calls));
    *mean = (clock_now() - start) / (double)calls;
    return tutti_allreduce(mean, mean, 1, TUTTI_F64, TUTTI_MAX, watch->control, NULL);
}

tutti_status stopwatch_sample(const stopwatch *watch, timed_call *call)
{
    const bench_spec spec = {.kind = call->kind};
    const bench_trial trial = {.spec = &spec,
                               .comm = call->comm,
                               .stream = watch->stream,
                               .rank = watch->rank,
                               .size = watch->size,
                               .dtype = TUTTI_F32,
                               .count = block_elements(call->kind, watch->size, call->bytes),
                               .send = watch->buffers[0],
                               .recv = watch->buffers[1]};
    double mean;

    /* The first call compiles the plan, and any one finds the caches as another call left them. */
    if (call->calls != 1)
        TRY(trial_repeat(&trial, 1 + call->calls / 4));
    TRY(time_batch(watch, &trial, size_max(call->calls, 1), &mean));
    call->calls = (size_t)fmin(ceil(BATCH_SECONDS / mean), 1e4);
    call->seconds[call->count++] = mean;
    return TUTTI_OK;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_of(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
