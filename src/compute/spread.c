#include "compute/spread.h"

#include <stdlib.h>

#include "base/thread.h"
#include "base/util.h"
#include "compute/pipeline.h"
#include "compute/speed.h"
#include "device/device.h"

/* A device loads one piece while it computes another. More would be promised to it too early. */
enum { PIECES_AHEAD = C_BUFFERS - 1 };

typedef struct spread spread;

typedef struct {
    spread_member member;
    spread *job;
    size_t budget;
    pipeline *line;
    pthread_t thread;
    saved_error failure;
} worker;

struct spread {
    product product;
    tiling tiles;
    progress_hook progress;
    bool kept[MATRIX_COUNT];
    tutti_stream *origin, *keeper;
    dealer *deal;
    size_t count;
    worker workers[];
};

/* OpenCL leaves a buffer undefined if one device writes it while another uses it. So with several devices,
 * all that lies in C's buffer is copied in and out, by one queue. */
static void choose_kept(spread *job)
{
    const matrix *x = job->product.matrices;
    address_range range;

    if (job->count == 1 || !x[MATRIX_C].memory || x[MATRIX_C].memory->info.kind != TUTTI_DEVICE_OPENCL ||
        !registry_find(x[MATRIX_C].data, &range))
        return;
    for (int i = 0; i < MATRIX_COUNT; i++)
        job->kept[i] = ranges_overlap(x[i].data, matrix_bytes(&x[i]), range.start, range.bytes);
}

static tutti_status open_pipeline(worker *self)
{
    spread *job = self->job;
    pipeline_spec spec = {&job->product, self->member.device, .origin = job->origin, .keeper = job->keeper};

    for (int i = 0; i < MATRIX_COUNT; i++)
        spec.kept[i] = job->kept[i];

    /* A lone device's work is all queued at once, unless someone follows its progress. */
    spec.paced = job->count > 1 || job->progress.report;
    spec.held = tiling_footprint(&job->tiles, &job->product, spec.device, job->kept, self->budget);
    tutti_status status = pipeline_open(&spec, &self->line);
    if (status == TUTTI_ERR_MEMORY)
        self->budget = spec.held.least_bytes / 2;
    return status;
}

/* Where a device has less free memory than its budget, everyone starts again with smaller tiles. */
static tutti_status open_pipelines(spread *job)
{
    for (size_t i = 0; i < job->count;) {
        worker *self = &job->workers[i];
        saved_error failure = {0};

        error_save(&failure, open_pipeline(self));
        if (!failure.status) {
            i++;
            continue;
        }
        if (failure.status != TUTTI_ERR_MEMORY || !self->budget ||
            tiling_fit(&job->tiles, &job->product, self->member.device, job->kept, self->budget))
            return error_restore(&failure);
        while (i) {
            pipeline_close(job->workers[--i].line);
            job->workers[i].line = NULL;
        }
    }
    return TUTTI_OK;
}

static tutti_status play(worker *self)
{
    spread *job = self->job;
    size_t who = (size_t)(self - job->workers), begun = 0, ended = 0;
    piece part;

    for (;;) {
        if (begun - ended < PIECES_AHEAD && dealer_take(job->deal, who, &part)) {
            TRY(pipeline_begin(self->line, part));
            if (!begun++)
                dealer_start_clock(job->deal, who);
        } else if (ended++ < begun) {
            TRY(pipeline_end(self->line, &part));
            dealer_finish(job->deal, who, part);
        } else {
            return TUTTI_OK;
        }
    }
}

static void *work(void *argument)
{
    worker *self = argument;

    error_save(&self->failure, play(self));
    if (self->failure.status)
        dealer_stop(self->job->deal);
    return NULL;
}

static tutti_status run_workers(spread *job)
{
    size_t started = 1;
    saved_error failure = {0};

    while (started < job->count && !failure.status) {
        error_save(&failure,
                   thread_start("tutti-gemm", work, &job->workers[started], &job->workers[started].thread));
        started += !failure.status;
    }
    if (failure.status)
        dealer_stop(job->deal);
    work(&job->workers[0]);
    for (size_t i = 0; i < started; i++) {
        if (i)
            pthread_join(job->workers[i].thread, NULL);
        error_save(&failure, error_restore(&job->workers[i].failure));
    }
    return error_restore(&failure);
}

static void tally(spread *job)
{
    for (size_t i = 0; i < job->count; i++) {
        const spread_member *member = &job->workers[i].member;
        double seconds, elements = dealer_tally(job->deal, i, &seconds);
        if (member->share)
            *member->share = elements / (double)(job->product.m * job->product.n);
        if (job->count > 1)
            speed_note(member->device, &job->product, elements, seconds);
    }
}

static tutti_status prepare(spread *job)
{
    if (job->kept[MATRIX_C])
        TRY(tutti_stream_create(job->product.matrices[MATRIX_C].memory, &job->keeper));
    TRY(open_pipelines(job));
    TRY(dealer_create(&job->product, &job->tiles, job->count, job->progress, &job->deal));
    for (size_t i = 0; i < job->count; i++)
        dealer_expect(job->deal, i, job->workers[i].member.seconds);
    return TUTTI_OK;
}

/* Complete on return, unless the job has an origin. */
static tutti_status run(spread *job)
{
    saved_error failure = {0};

    error_save(&failure, prepare(job));
    if (!failure.status)
        error_save(&failure, run_workers(job));
    for (size_t i = 0; i < job->count; i++)
        error_save(&failure, pipeline_close(job->workers[i].line));
    if (!failure.status)
        tally(job);
    tutti_stream_destroy(job->keeper);
    dealer_destroy(job->deal);
    return error_restore(&failure);
}

/* Progress is told by the tile, so it needs as many as several devices would. */
static tiling first_tiling(const product *p, size_t count, const gemm_options *options)
{
    if (options->tile_side)
        return tiling_of_side(p, options->tile_side);
    return tiling_choose(p, options->progress.report ? size_max(count, 8) : count);
}

tutti_status spread_run(const product *p, const spread_member *members, size_t count,
                        const gemm_options *options, tutti_stream *stream)
{
    spread *job = calloc(1, sizeof *job + count * sizeof(worker));
    tutti_status status = TUTTI_OK;

    if (!job)
        return error_no_memory("a product");
    *job = (spread){*p, first_tiling(p, count, options), options->progress, .origin = stream, .count = count};
    choose_kept(job);
    for (size_t i = 0; i < count && !status; i++) {
        worker *self = &job->workers[i];
        self->member = members[i];
        self->job = job;
        status = tiling_budget(members[i].device, &self->budget);
        if (!status)
            status = tiling_fit(&job->tiles, p, members[i].device, job->kept, self->budget);
    }
    if (!status)
        status = run(job);
    free(job);
    return status;
}
