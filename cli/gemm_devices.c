#include "gemm_devices.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "compute/engine.h"
#include "device/device.h"

/* NVIDIA's OpenCL shows the same cards as CUDA, which comes first. */
static bool is_twin(const tutti_device *device, const gemm_devices *opened)
{
    for (size_t i = 0; device->info.kind == TUTTI_DEVICE_OPENCL && i < opened->count; i++) {
        const tutti_device_info *other = &opened->devices[i]->info;
        if (other->kind == TUTTI_DEVICE_CUDA && !strcmp(other->model, device->info.model))
            return true;
    }
    return false;
}

static tutti_status open_all(tutti_dtype dtype, gemm_devices *opened)
{
    for (size_t i = 0; device_at(i) && opened->count < GEMM_MOST_DEVICES; i++) {
        const tutti_device *device = device_at(i);
        if (!is_twin(device, opened) && !engine_check(device, dtype) &&
            !tutti_device_open(device->info.name, &opened->devices[opened->count]))
            opened->count++;
    }
    return opened->count ? TUTTI_OK : engine_check(device_cpu(), dtype);
}

tutti_status gemm_devices_open(const char *list, tutti_dtype dtype, gemm_devices *opened)
{
    char name[64];

    opened->count = 0;
    if (!strcasecmp(list, "all"))
        return open_all(dtype, opened);
    for (const char *at = list;; at++) {
        size_t length = strcspn(at, ",");
        if (!length || length >= sizeof name || opened->count == GEMM_MOST_DEVICES)
            return error_set(
                TUTTI_ERR_ARGUMENT,
                "--devices: \"%.200s\" is no list of up to %d devices; write it as cpu,cuda:0 or all", list,
                GEMM_MOST_DEVICES);
        text_copy(name, length + 1, at);
        TRY(tutti_device_open(name, &opened->devices[opened->count]));
        TRY(engine_check(opened->devices[opened->count++], dtype));
        at += length;
        if (!*at)
            return TUTTI_OK;
    }
}
