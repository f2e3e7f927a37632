#include "compute/blas.h"

#include "base/util.h"
#include "compute/engine.h"
#include "device/device.h"

static const gemm_engine *const engines[] = {[TUTTI_DEVICE_CPU] = &cblas_engine,
                                             [TUTTI_DEVICE_CUDA] = &cublas_engine,
                                             [TUTTI_DEVICE_OPENCL] = &clblast_engine};

size_t blas_count(void)
{
    return ARRAY_LENGTH(engines);
}

const char *blas_name(size_t index)
{
    return engines[index]->name;
}

tutti_status blas_check(size_t index, const char **file)
{
    return engines[index]->load(file);
}

const gemm_engine *engine_of(const tutti_device *device)
{
    return device->info.kind < ARRAY_LENGTH(engines) ? engines[device->info.kind] : NULL;
}

tutti_status engine_check(const tutti_device *device, tutti_dtype dtype)
{
    const gemm_engine *engine = engine_of(device);
    const char *file;

    if (!engine)
        return error_set(TUTTI_ERR_UNSUPPORTED, "Tutti knows no BLAS for %s", device->info.name);
    TRY(engine->load(&file));
    return engine->check ? engine->check(device, dtype) : TUTTI_OK;
}

void engine_give(pool_buffer *buffer, tutti_stream *stream)
{
    if (buffer && buffer->device->wrapped)
        pool_drop(buffer);
    else
        pool_give(buffer, stream);
}
