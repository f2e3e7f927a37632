/* Chooses the devices that take part in a product, and whether it is made whole or in tiles. */
#include "compute/gemm.h"

#include "base/util.h"
#include "compute/engine.h"
#include "compute/speed.h"
#include "compute/spread.h"
#include "compute/transfer.h"
#include "device/device.h"
#include "dsm/pool.h"

enum { WORKSPACE = MATRIX_COUNT, BUFFER_COUNT };

/* Smaller copies are over before a pipeline could hide them. */
#define MOST_WHOLE_BYTES (32 * MIB)

/* A device must save more time than its thread and streams cost. And one that is many times slower than the
 * fastest takes more from it, in cores and in memory bandwidth, than it adds. */
#define LEAST_SAVED_SECONDS 1e-3
#define MOST_SLOWNESS 10

/* A shorter product is not cut up merely to show its progress. */
#define LONG_SECONDS 0.5

/* A product on one device in one step. */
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

static void unpin(void *pin, bool sound)
{
    (void)sound;
    registry_unpin(pin);
}

/* Keeps tutti_free from taking the matrix before a device's stream has copied it. */
static tutti_status copy_guarded(const matrix *to, const matrix *from, const matrix *given,
                                 tutti_stream *stream)
{
    TRY(matrix_copy(to, from, stream));
    registry_entry *pin = stream && stream->device != device_cpu() ? registry_pin(given->data) : NULL;
    return pin ? stream_call(stream, unpin, pin) : TUTTI_OK;
}

static tutti_status run_whole(const whole *plan, const product *given, tutti_device *device,
                              tutti_stream *stream)
{
    const matrix *local = plan->local.matrices, *x = given->matrices;
    pool_buffer *workspace = plan->buffers[WORKSPACE];

    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (plan->buffers[i] && (i != MATRIX_C || given->reads_c))
            TRY(copy_guarded(&local[i], &x[i], &x[i], stream));
    }
    TRY(engine_of(device)->multiply(&plan->local, workspace ? workspace->data : NULL, device, stream));
    return plan->buffers[MATRIX_C] ? copy_guarded(&x[MATRIX_C], &local[MATRIX_C], &x[MATRIX_C], stream)
                                   : TUTTI_OK;
}

/* Leaves `done` false for a product that needs tiles. */
static tutti_status try_whole(const product *p, tutti_device *device, tutti_stream *stream, bool *done)
{
    whole plan = {.local = *p};

    TRY(plan_whole(&plan, device, done));
    if (!*done)
        return TUTTI_OK;
    tutti_status status = take_buffers(&plan, device, stream);
    *done = status != TUTTI_ERR_MEMORY;
    if (!status)
        status = run_whole(&plan, p, device, stream);
    for (int i = 0; i < BUFFER_COUNT; i++) {
        /* The host makes a copy from another device, and freeing its buffer would wait for that. */
        bool by_host = stream && i != WORKSPACE && p->matrices[i].memory;
        (by_host ? pool_give : engine_give)(plan.buffers[i], stream);
    }
    return *done ? status : TUTTI_OK;
}

static tutti_status run_alone(const product *p, const spread_member *member, const gemm_options *options,
                              tutti_stream *stream)
{
    bool done = false, watched = options->progress.report && speed_estimate(member->device, p) > LONG_SECONDS;

    if (!options->tile_side && !watched && (!stream || stream->device == member->device))
        TRY(try_whole(p, member->device, stream, &done));
    if (!done)
        return spread_run(p, member, 1, options, stream);
    if (member->share)
        *member->share = 1;
    return TUTTI_OK;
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
    for (size_t i = 0; i < count; i++) {
        double saved = best * best / (best + members[i].seconds);
        if (i == fastest || (saved > LEAST_SAVED_SECONDS && members[i].seconds < MOST_SLOWNESS * best))
            members[chosen++] = members[i];
    }
    return chosen;
}

static tutti_status run_on_many(const product *p, tutti_device *const *devices, size_t count, double *shares,
                                const gemm_options *options, tutti_stream *stream)
{
    spread_member members[GEMM_MOST_DEVICES];

    for (size_t i = 0; i < count; i++)
        members[i] = (spread_member){devices[i], speed_estimate(devices[i], p), shares ? &shares[i] : NULL};
    if (!options->tile_side)
        count = choose_members(members, count);
    if (count > 1)
        return spread_run(p, members, count, options, stream);

    /* If the device is slower than it was thought to be, the others get their turn in a later call. */
    double start = clock_now();
    TRY(run_alone(p, members, options, stream));
    if (!stream)
        speed_note(members[0].device, p, (double)(p->m * p->n), clock_now() - start);
    return TUTTI_OK;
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
    double *shares;
    product p;

    TRY(check_devices(devices, device_count, stream));
    if (!atomic_load_explicit(&device_foreign_memory, memory_order_relaxed))
        device_notice_drivers();
    TRY(product_from_args(args, &p, &shares));
    TRY(check_host_memory("shares", shares, device_count * sizeof *shares));
    for (size_t i = 0; p.m && i < device_count; i++)
        TRY(engine_check(devices[i], p.matrices[MATRIX_A].dtype));
    for (size_t i = 0; shares && i < device_count; i++)
        shares[i] = 0;
    if (!p.m)
        return TUTTI_OK;
    if (!stream)
        TRY(await_default_streams(&p, devices, device_count));
    if (device_count > 1)
        return run_on_many(&p, devices, device_count, shares, options, stream);
    return run_alone(&p, &(spread_member){devices[0], 1, shares}, options, stream);
}

tutti_status tutti_gemm(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                        tutti_stream *stream)
{
    tutti_status status = gemm_run(args, devices, device_count, &(gemm_options){0}, stream);

    return status ? error_set(status, "tutti_gemm: %s", tutti_last_error()) : TUTTI_OK;
}
