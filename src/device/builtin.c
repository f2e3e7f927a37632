#include "device/builtin.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "device/opencl/opencl.h"

enum { USUAL_GROUP = 256 };

const builtin_kernel *builtin_find(builtin_slot *slot, const tutti_device *device)
{
    const builtin_kernel *built = atomic_load_explicit(&slot->first, memory_order_acquire);

    while (built && built->device != device)
        built = built->next;
    return built;
}

static tutti_status build_largest(tutti_device *device, tutti_source source, const char *name,
                                  builtin_kernel *built)
{
    tutti_kernel_info info = {.size = sizeof info, .most_group_items = device->info.group_items};
    const char *given = source.options;
    char options[256];

    source.size = sizeof source;
    source.language = TUTTI_OPENCL_C;
    source.options = options;
    built->group = USUAL_GROUP;
    do {
        while (built->group > size_max(info.most_group_items, 1))
            built->group /= 2;
        snprintf(options, sizeof options, "%s -DGROUP=%zu", given, built->group);
        TRY(tutti_kernel_build(device, &source, name, &built->kernel));
        /* The kernel lasts as long as its device, which a slot must not keep open. */
        device_release(device);
        TRY(tutti_kernel_describe(built->kernel, &info));
    } while (built->group > size_max(info.most_group_items, 1));
    return TUTTI_OK;
}

/* Threads that come at once may each add a build, and any of them serves. */
tutti_status builtin_build(builtin_slot *slot, tutti_device *device, tutti_source source, const char *name,
                           const builtin_kernel **built)
{
    builtin_kernel *made = calloc(1, sizeof *made);
    tutti_status status = made ? build_largest(device, source, name, made) : error_no_memory("a kernel");

    if (status) {
        free(made);
        return status;
    }
    made->device = device;
    made->next = slot->first;
    while (!atomic_compare_exchange_weak(&slot->first, &made->next, made))
        continue;
    *built = made;
    return TUTTI_OK;
}

tutti_arg builtin_pointer(const tutti_device *device, const void *pointer, uint64_t *offset)
{
    opencl_place place;

    *offset = device->info.kind == TUTTI_DEVICE_OPENCL && opencl_place_find(device, pointer, &place)
                  ? place.offset
                  : 0;
    return TUTTI_ARG_POINTER((const char *)pointer - *offset);
}
