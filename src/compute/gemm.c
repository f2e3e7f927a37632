/* Chooses the devices that take part in a product, and the thread that drives them. */
#include "compute/gemm.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/engine.h"
#include "compute/speed.h"
#include "compute/spread.h"
#include "compute/whole.h"
#include "device/device.h"

/* A device must save more time than its thread and streams cost. And one that is many times slower than the
 * fastest takes more from it, in cores and in memory bandwidth, than it adds. */
#define LEAST_SAVED_SECONDS 1e-3
#define MOST_SLOWNESS 10

/* An OpenCL CPU device runs on the very cores that the CPU's own BLAS would use better. */
#define MOST_SLOWNESS_ON_SAME_CORES 2

/* A shorter product is not cut up merely to show its progress. */
#define LONG_SECONDS 0.5

typedef struct {
    product product;
    gemm_options options;
    bool measures; /* the lone member, whose slowness would bring others back into later calls */
    spread_member *members;
    size_t count;
} call;

/* A call that outlives its caller, and keeps its matrices and devices from being freed. */
typedef struct {
    call work;
    registry_entry *pins[MATRIX_COUNT];
    spread_member members[];
} queued_call;

static bool share_cores(const tutti_device *one, const tutti_device *other)
{
    return (one == device_cpu()) != (other == device_cpu()) && !one->info.is_gpu && !other->info.is_gpu;
}

/* Moves those that are worth their place to the front, and returns their number. */
static size_t choose_members(spread_member *members, size_t count)
{
    size_t fastest = 0, chosen = 0;

    for (size_t i = 1; i < count; i++) {
        if (members[i].seconds < members[fastest].seconds)
            fastest = i;
    }
    double best = members[fastest].seconds;
    const tutti_device *leader = members[fastest].device;
    for (size_t i = 0; i < count; i++) {
        double saved = best * best / (best + members[i].seconds);
        double most = share_cores(members[i].device, leader) ? MOST_SLOWNESS_ON_SAME_CORES : MOST_SLOWNESS;
        if (i == fastest || (saved > LEAST_SAVED_SECONDS && members[i].seconds < most * best))
            members[chosen++] = members[i];
    }
    return chosen;
}

static tutti_status try_whole(const call *work, tutti_stream *stream, bool *done)
{
    const spread_member *member = work->members;
    const gemm_options *options = &work->options;

    *done = false;
    if (work->count > 1 || options->tile_side ||
        (options->progress.report && speed_estimate(member->device, &work->product) > LONG_SECONDS))
        return TUTTI_OK;
    TRY(whole_try(&work->product, member->device, stream, done));
    if (*done && member->share)
        *member->share = 1;
    return TUTTI_OK;
}

static tutti_status run(const call *work, tutti_stream *stream)
{
    const product *p = &work->product;
    double start = work->measures ? clock_now() : 0;
    bool done;

    TRY(try_whole(work, stream, &done));
    if (!done)
        TRY(spread_run(p, work->members, work->count, &work->options, stream));
    if (work->measures && !stream)
        speed_note(work->members->device, p, (double)(p->m * p->n), clock_now() - start);
    return TUTTI_OK;
}

static tutti_status hold_call(const call *work, queued_call **held)
{
    queued_call *copy = malloc(sizeof *copy + work->count * sizeof(spread_member));

    if (!copy)
        return error_no_memory("a queued product");
    copy->work = *work;
    copy->work.members = memcpy(copy->members, work->members, work->count * sizeof(spread_member));
    for (int i = 0; i < MATRIX_COUNT; i++)
        copy->pins[i] = registry_pin(work->product.matrices[i].data);
    for (size_t i = 0; i < work->count; i++)
        device_retain(work->members[i].device);
    *held = copy;
    return TUTTI_OK;
}

static void release_call(void *argument, bool sound)
{
    queued_call *held = argument;

    (void)sound;
    for (size_t i = 0; i < held->work.count; i++)
        device_release(held->members[i].device);
    for (int i = 0; i < MATRIX_COUNT; i++)
        registry_unpin(held->pins[i]);
    free(held);
}

static tutti_status name_failure(tutti_status status)
{
    return status ? error_set(status, "tutti_gemm: %s", tutti_last_error()) : TUTTI_OK;
}

static tutti_status run_queued(void *argument)
{
    queued_call *held = argument;
    tutti_status status = run(&held->work, NULL);

    release_call(held, true);
    return name_failure(status);
}

static tutti_status run_in_background(const call *work, tutti_stream *stream)
{
    bool calls_driver = false;
    queued_call *held;

    for (size_t i = 0; i < work->count; i++)
        calls_driver |= work->members[i].device != device_cpu();
    for (int i = 0; i < MATRIX_COUNT; i++)
        calls_driver |= work->product.matrices[i].memory != NULL;
    TRY(hold_call(work, &held));
    tutti_status status = stream_submit(stream, run_queued, held);
    if (status)
        release_call(held, false);
    else if (calls_driver)
        stream_note_driver_call(stream);
    return status;
}

/* Freeing the card's own memory waits for its queued work. Other memory of Tutti's needs pins. */
static tutti_status run_on_card(const call *work, tutti_stream *stream)
{
    bool needs_pins = false;
    address_range range;
    queued_call *held;

    for (int i = 0; i < MATRIX_COUNT; i++) {
        const matrix *x = &work->product.matrices[i];
        needs_pins |= x->memory != stream->device && registry_find(x->data, &range);
    }
    if (!needs_pins)
        return run(work, stream);
    TRY(hold_call(work, &held));
    tutti_status status = run(work, stream), released = stream_call(stream, release_call, held);
    return status ? status : released;
}

static tutti_status run_on_stream(const call *work, tutti_stream *stream)
{
    bool own = work->count == 1 && work->members->device == stream->device && !work->options.progress.report;
    bool done = false;

    /* A card's stream can't be held for a thread that calls the driver: the program's next cudaFree would
     * lock that thread out for ever. So work that needs a thread is done now. */
    if (!stream_takes_tasks(stream)) {
        if (own)
            return run_on_card(work, stream);
        TRY(stream_drain(stream->device, stream));
        return run(work, NULL);
    }
    for (int i = 0; i < MATRIX_COUNT; i++)
        own = own && !engine_copy_bytes(stream->device, &work->product.matrices[i]);
    if (own)
        TRY(try_whole(work, stream, &done));
    return done ? TUTTI_OK : run_in_background(work, stream);
}

/* Neither drivers nor Tutti's own threads can fault in the pages of shared memory. */
static tutti_status run_holding(const call *work, tutti_stream *stream)
{
    range_hold *holds[MATRIX_COUNT] = {NULL};
    tutti_status status = TUTTI_OK;

    for (int i = 0; i < MATRIX_COUNT && !status; i++) {
        const matrix *x = &work->product.matrices[i];
        status = registry_hold(x->data, matrix_span_bytes(x), i == MATRIX_C, &holds[i]);
    }
    if (!status)
        status = stream ? run_on_stream(work, stream) : run(work, NULL);
    for (int i = 0; i < MATRIX_COUNT; i++)
        registry_let_go(holds[i], stream);
    return status;
}

static tutti_status check_devices(tutti_device *const *devices, size_t count, tutti_stream *stream)
{
    bool owned = !stream;

    if (!devices || !count)
        return error_set(TUTTI_ERR_ARGUMENT, "the list of devices is %s", devices ? "empty" : "null");
    if (count > GEMM_MOST_DEVICES)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%zu devices were given, but a product takes at most %d",
                         count, GEMM_MOST_DEVICES);
    for (size_t i = 0; i < count; i++) {
        if (!devices[i])
            return error_set(TUTTI_ERR_ARGUMENT, "the device is null at place %zu of the list", i);
        owned = owned || stream->device == devices[i];
    }
    if (!owned)
        return error_set(TUTTI_ERR_ARGUMENT, "the stream belongs to %s, which is not in the list of devices",
                         stream->device->info.name);
    return stream_check_live(stream);
}

/* A null stream follows the default streams, which may still be writing a matrix. */
static tutti_status await_default_streams(const product *p, tutti_device *const *devices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(stream_drain(devices[i], NULL));
    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (p->matrices[i].memory != devices[0])
            TRY(stream_drain(p->matrices[i].memory, NULL));
    }
    return TUTTI_OK;
}

tutti_status gemm_run(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                      const gemm_options *options, tutti_stream *stream)
{
    spread_member members[GEMM_MOST_DEVICES];
    call work = {.options = *options, .members = members, .count = device_count};
    const product *p = &work.product;
    double *shares;

    TRY(check_devices(devices, device_count, stream));
    if (!atomic_load_explicit(&device_foreign_memory, memory_order_relaxed))
        device_notice_drivers();
    TRY(product_from_args(args, &work.product, &shares));
    TRY(check_host_memory("shares", shares, device_count * sizeof *shares));
    for (size_t i = 0; p->m && i < device_count; i++)
        TRY(engine_check(devices[i], p->matrices[MATRIX_A].dtype));
    for (size_t i = 0; shares && i < device_count; i++)
        shares[i] = 0;
    if (!p->m)
        return TUTTI_OK;
    for (size_t i = 0; i < device_count; i++)
        members[i] = (spread_member){devices[i], device_count > 1 ? speed_estimate(devices[i], p) : 1,
                                     shares ? &shares[i] : NULL};
    if (device_count > 1 && !options->tile_side) {
        work.count = choose_members(members, device_count);
        work.measures = work.count == 1;
    }
    if (!stream)
        TRY(await_default_streams(p, devices, device_count));
    return run_holding(&work, stream);
}

tutti_status tutti_gemm(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                        tutti_stream *stream)
{
    return name_failure(gemm_run(args, devices, device_count, &(gemm_options){0}, stream));
}
