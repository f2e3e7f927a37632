/* Finding the devices of every platform. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "device/cache.h"
#include "device/kernel/kernel.h"
#include "device/opencl/unit.h"

#define DRIVER_ADVICE                                                                          \
    "install the GPU vendor's OpenCL driver (Debian's nvidia-opencl-icd, intel-opencl-icd or " \
    "mesa-opencl-icd), "                                                                       \
    "or pocl-opencl-icd for the CPU"

#define DEVICE_TYPES (OCL_DEVICE_TYPE_CPU | OCL_DEVICE_TYPE_GPU | OCL_DEVICE_TYPE_ACCELERATOR)

enum { MOST_PLATFORMS = 32, MOST_DEVICES = 256, ANSWER_BYTES = 1024, MOST_DIMENSIONS = 16 };

static tutti_device *found_devices;
static int found_count;

/* Drivers pad their names with spaces. */
static void copy_trimmed(char *to, size_t capacity, const char *from)
{
    from += strspn(from, " ");
    size_t length = strlen(from);
    while (length && from[length - 1] == ' ')
        length--;
    text_copy(to, size_min(capacity, length + 1), from);
}

static void ask_text(ocl_device id, unsigned question, char *to, size_t capacity)
{
    char answer[ANSWER_BYTES] = "";

    opencl_driver.device_info(id, question, sizeof answer - 1, answer, NULL);
    copy_trimmed(to, capacity, answer);
}

static void ask_platform(ocl_platform platform, unsigned question, char *to, size_t capacity)
{
    char answer[ANSWER_BYTES] = "";

    opencl_driver.platform_info(platform, question, sizeof answer - 1, answer, NULL);
    copy_trimmed(to, capacity, answer);
}

/* For an answer of 4 or 8 bytes; 0 where the driver gives none. */
static uint64_t ask_number(ocl_device id, unsigned question)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } answer = {.wide = 0};
    size_t bytes = 0;

    if (opencl_driver.device_info(id, question, sizeof answer, &answer, &bytes))
        return 0;
    return bytes == sizeof answer.narrow ? answer.narrow : answer.wide;
}

static tutti_status check_usable(const tutti_device *device)
{
    const tutti_device_info *info = &device->info;
    ocl_device id = opencl_of(device)->id;

    if (strncmp(info->version, "OpenCL ", strlen("OpenCL ")) != 0 ||
        strverscmp(info->version, "OpenCL 1.2") < 0)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s has \"%s\", and Tutti needs OpenCL 1.2 or later",
                         info->model, info->version);
    if (!ask_number(id, OCL_DEVICE_AVAILABLE))
        return error_set(TUTTI_ERR_DEVICE, "%s is not available, says its driver", info->model);
    if (!ask_number(id, OCL_DEVICE_ENDIAN_LITTLE) != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s orders bytes unlike the host", info->model);
    return TUTTI_OK;
}

tutti_status unit_describe(tutti_device *device)
{
    opencl_unit *unit = opencl_of(device);
    tutti_device_info *info = &device->info;
    ocl_device id = unit->id;
    size_t most_items[MOST_DIMENSIONS] = {1, 1, 1};

    TRY(opencl_result_status(
        opencl_driver.device_info(id, OCL_DEVICE_PLATFORM, sizeof(void *), (void *)&unit->platform, NULL),
        "opencl", "describe a device"));
    ask_platform(unit->platform, OCL_PLATFORM_NAME, info->platform, sizeof info->platform);
    ask_text(id, OCL_DEVICE_NAME, info->model, sizeof info->model);
    ask_text(id, OCL_DEVICE_VERSION, info->version, sizeof info->version);
    ask_text(id, OCL_DRIVER_VERSION, unit->driver_version, sizeof unit->driver_version);
    opencl_driver.device_info(id, OCL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof most_items, most_items, NULL);
    memcpy(unit->most_items, most_items, sizeof unit->most_items);
    unit->type = ask_number(id, OCL_DEVICE_TYPE);
    unit->float_config = ask_number(id, OCL_DEVICE_SINGLE_FP_CONFIG);
    unit->double_config = ask_number(id, OCL_DEVICE_DOUBLE_FP_CONFIG);
    unit->alignment = size_max(1, ask_number(id, OCL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8);
    unit->has_compiler = ask_number(id, OCL_DEVICE_COMPILER_AVAILABLE);
    info->kind = TUTTI_DEVICE_OPENCL;
    info->is_gpu = (unit->type & OCL_DEVICE_TYPE_GPU) != 0;
    info->has_float64 = unit->double_config != 0;
    info->compute_units = (int)ask_number(id, OCL_DEVICE_MAX_COMPUTE_UNITS);
    info->memory_bytes = ask_number(id, OCL_DEVICE_GLOBAL_MEM_SIZE);
    info->allocation_bytes = ask_number(id, OCL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->group_items = ask_number(id, OCL_DEVICE_MAX_WORK_GROUP_SIZE);
    info->local_bytes = ask_number(id, OCL_DEVICE_LOCAL_MEM_SIZE);
    info->constant_bytes = ask_number(id, OCL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
    unit->works_in_place =
        (unit->type & OCL_DEVICE_TYPE_CPU) && !info->is_gpu && ask_number(id, OCL_DEVICE_HOST_UNIFIED_MEMORY);
    unit->submits_when_ready = unit->works_in_place && !strcmp(info->platform, "Portable Computing Language");
    device->one_thread = !strcmp(info->platform, "Oclgrind");
    return check_usable(device);
}

bool opencl_platform_list(size_t index, opencl_platform_facts *facts)
{
    ocl_platform platforms[MOST_PLATFORMS];
    unsigned count = 0;

    if (opencl_load() || opencl_driver.platforms(MOST_PLATFORMS, platforms, &count) ||
        index >= size_min(count, MOST_PLATFORMS))
        return false;
    ask_platform(platforms[index], OCL_PLATFORM_NAME, facts->name, sizeof facts->name);
    ask_platform(platforms[index], OCL_PLATFORM_VENDOR, facts->vendor, sizeof facts->vendor);
    ask_platform(platforms[index], OCL_PLATFORM_VERSION, facts->version, sizeof facts->version);
    if (opencl_driver.devices(platforms[index], DEVICE_TYPES, 0, NULL, &facts->device_count))
        facts->device_count = 0;
    return true;
}

/* In the loader's order of platforms. One that fails to answer hides no other's devices. */
static tutti_status list_ids(ocl_device ids[MOST_DEVICES], size_t *count)
{
    ocl_platform platforms[MOST_PLATFORMS];
    unsigned platform_count = 0;
    ocl_result result = opencl_driver.platforms(MOST_PLATFORMS, platforms, &platform_count);

    if (result == OCL_PLATFORM_NOT_FOUND_KHR || (!result && !platform_count))
        return error_set(TUTTI_ERR_DEVICE, "OpenCL's loader finds no driver: " DRIVER_ADVICE);
    TRY(opencl_result_status(result, "opencl", "list the platforms"));
    *count = 0;
    for (size_t i = 0; i < size_min(platform_count, MOST_PLATFORMS) && *count < MOST_DEVICES; i++) {
        unsigned room = MOST_DEVICES - (unsigned)*count, more = 0;
        if (opencl_driver.devices(platforms[i], DEVICE_TYPES, room, ids + *count, &more) == OCL_SUCCESS)
            *count += size_min(more, room);
    }
    if (!*count)
        return error_set(TUTTI_ERR_DEVICE,
                         "no OpenCL driver of the %u installed finds a device: " DRIVER_ADVICE,
                         platform_count);
    return TUTTI_OK;
}

static tutti_status unit_discover(tutti_device **devices, int *count)
{
    ocl_device ids[MOST_DEVICES];
    size_t listed;
    int usable = 0;

    TRY(opencl_load());
    cache_shelter_pocl();
    TRY(list_ids(ids, &listed));
    tutti_device *list = calloc(listed, sizeof *list);
    opencl_unit *units = calloc(listed, sizeof *units);
    tutti_status status = list && units ? TUTTI_OK : error_no_memory("the list of OpenCL devices");
    for (size_t i = 0; list && units && i < listed; i++) {
        units[usable] = (opencl_unit){.id = ids[i]};
        list[usable].index = usable;
        list[usable].state = &units[usable];
        status = unit_describe(&list[usable]);
        if (status)
            log_write(LOG_INFO, "an OpenCL device is left out: %s", tutti_last_error());
        else
            usable++;
    }
    if (!usable) {
        free(units);
        free(list);
        return status;
    }
    *devices = found_devices = list;
    *count = found_count = usable;
    return TUTTI_OK;
}

static bool unit_find(const char *word, tutti_device **device)
{
    uint64_t type = !strcasecmp(word, "gpu")   ? OCL_DEVICE_TYPE_GPU
                    : !strcasecmp(word, "cpu") ? OCL_DEVICE_TYPE_CPU
                                               : 0;

    *device = type ? NULL : unit_find_wrapped(word);
    for (int i = 0; i < found_count && !*device; i++) {
        if (opencl_of(&found_devices[i])->type & type)
            *device = &found_devices[i];
    }
    return type || *device;
}

const device_backend opencl_backend = {
    .name = "opencl",
    .on_request = true,
    .discover = unit_discover,
    .find = unit_find,
    .open = unit_open,
    .close = unit_close,
    .allocate = unit_allocate,
    .release = unit_release,
    .pin = unit_pin,
    .unpin = unit_release,
    .maps = unit_maps,
    .copy = unit_copy,
    .streams = &opencl_stream_ops,
    .kernels = &opencl_kernel_ops,
};
