#include "compute/blas.h"

#include "base/util.h"
#include "compute/engine.h"
#include "device/device.h"

static const gemm_engine *const engines[] = {
    [TUTTI_DEVICE_CPU] = &cblas_engine, [TUTTI_DEVICE_CUDA] = &cublas_engine};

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

tutti_status engine_for(const tutti_device *device, const gemm_engine **engine)
{
    const char *file;

    if (device->info.kind >= ARRAY_LENGTH(engines))
        return error_set(TUTTI_ERR_UNSUPPORTED, "Tutti knows no BLAS for %s", device->info.name);
    TRY(blas_check(device->info.kind, &file));
    *engine = engines[device->info.kind];
    return TUTTI_OK;
}
