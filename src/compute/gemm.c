/* One product on one device, with copies of the matrices that the device can't reach. */
#include "compute/engine.h"
#include "compute/transfer.h"
#include "device/device.h"
#include "dsm/pool.h"

enum { WORKSPACE = MATRIX_COUNT, BUFFER_COUNT };

/* Points `local` at a buffer for each matrix that needs one. */
static tutti_status take_buffers(const gemm_engine *engine, product *local, tutti_device *device,
                                 tutti_stream *stream, pool_buffer **buffers)
{
    tutti_device *reached = device == device_cpu() ? NULL : device;
    size_t workspace = engine->workspace_bytes(local);

    for (int i = 0; i < MATRIX_COUNT; i++) {
        matrix *x = &local->matrices[i];
        if (!x->columns || x->memory == reached)
            continue;
        TRY(pool_take(device, matrix_column_bytes(x) * x->columns, stream, &buffers[i]));
        x->data = buffers[i]->data;
        x->stride = x->rows;
        x->memory = reached;
    }
    return workspace ? pool_take(device, workspace, stream, &buffers[WORKSPACE]) : TUTTI_OK;
}

static tutti_status run(const gemm_engine *engine, const product *given, tutti_device *device,
                        tutti_stream *stream, pool_buffer **buffers)
{
    product local = *given;

    TRY(take_buffers(engine, &local, device, stream, buffers));

    /* The default stream may still be writing a matrix in pinned memory. */
    if (!stream)
        TRY(stream_drain(device, NULL));
    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (buffers[i] && (i != MATRIX_C || given->reads_c))
            TRY(matrix_copy(&local.matrices[i], &given->matrices[i], stream));
    }
    TRY(engine->multiply(&local, buffers[WORKSPACE] ? buffers[WORKSPACE]->data : NULL, device, stream));
    if (buffers[MATRIX_C])
        TRY(matrix_copy(&given->matrices[MATRIX_C], &local.matrices[MATRIX_C], stream));
    return TUTTI_OK;
}

static tutti_status check_devices(tutti_device *const *devices, size_t count, tutti_stream *stream)
{
    if (!devices || !count)
        return error_set(TUTTI_ERR_ARGUMENT, "the list of devices is %s", devices ? "empty" : "null");
    if (count > 1)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%zu devices were given, but a product runs on one device",
                         count);
    if (!devices[0])
        return error_set(TUTTI_ERR_ARGUMENT, "the device is null");
    if (stream && stream->device != devices[0])
        return error_set(TUTTI_ERR_ARGUMENT, "the stream belongs to %s, but the device is %s",
                         stream->device->info.name, devices[0]->info.name);
    return stream_check_live(stream);
}

static tutti_status gemm(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                         tutti_stream *stream)
{
    pool_buffer *buffers[BUFFER_COUNT] = {0};
    const gemm_engine *engine;
    product given;

    TRY(check_devices(devices, device_count, stream));
    if (!atomic_load_explicit(&device_foreign_memory, memory_order_relaxed))
        device_notice_drivers();
    TRY(product_from_args(args, &given));
    if (!given.m)
        return TUTTI_OK;
    TRY(engine_for(devices[0], &engine));
    tutti_status status = run(engine, &given, devices[0], stream, buffers);
    for (int i = 0; i < BUFFER_COUNT; i++)
        pool_give(buffers[i], stream);
    return status;
}

tutti_status tutti_gemm(const tutti_gemm_args *args, tutti_device *const *devices, size_t device_count,
                        tutti_stream *stream)
{
    tutti_status status = gemm(args, devices, device_count, stream);

    return status ? error_set(status, "tutti_gemm: %s", tutti_last_error()) : TUTTI_OK;
}
