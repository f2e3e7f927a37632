/* Finding and opening CUDA cards. */
#include "device/cuda/card.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/kernel/kernel.h"

/* 0 where the driver gives no answer. */
static uint64_t read_limit(const cuda_card *card, unsigned attribute)
{
    int limit = 0;

    cuda_driver.card_attribute(&limit, attribute, card->handle);
    return (uint64_t)limit;
}

static cu_result read_card(tutti_device *device)
{
    cuda_card *card = card_of(device);
    tutti_device_info *info = &device->info;
    cu_uuid uuid = {0};
    size_t memory = 0;
    int major = 0, minor = 0;
    cu_result result = cuda_driver.card_get(&card->handle, device->index);

    if (!result)
        result = cuda_driver.card_name(info->model, sizeof info->model - 1, card->handle);
    if (!result)
        result = cuda_driver.card_uuid(&uuid, card->handle);
    if (!result)
        result = cuda_driver.card_memory(&memory, card->handle);
    if (!result)
        result = cuda_driver.card_attribute(&info->compute_units, CARD_MULTIPROCESSORS, card->handle);
    if (!result)
        result = cuda_driver.card_attribute(&major, CARD_MAJOR, card->handle);
    if (!result)
        result = cuda_driver.card_attribute(&minor, CARD_MINOR, card->handle);
    if (!result)
        result = cuda_driver.card_attribute(&card->cache_bytes, CARD_CACHE_BYTES, card->handle);
    info->kind = TUTTI_DEVICE_CUDA;
    info->memory_bytes = memory;
    info->is_gpu = info->has_float64 = true;
    info->group_items = read_limit(card, CARD_BLOCK_THREADS);
    info->local_bytes = read_limit(card, CARD_BLOCK_SHARED_BYTES);
    info->constant_bytes = read_limit(card, CARD_CONSTANT_BYTES);
    snprintf(info->version, sizeof info->version, "compute capability %d.%d", major, minor);
    memcpy(device->uuid, uuid.bytes, sizeof device->uuid);
    card->architecture = 10 * major + minor;
    return result;
}

static tutti_status start_driver(int *count)
{
    TRY(driver_load());
    cu_result result = cuda_driver.init(0);
    if (result == DRIVER_STUB_LIBRARY)
        return error_set(TUTTI_ERR_DEVICE,
                         "the libcuda.so.1 that was found is the CUDA toolkit's stub, not a driver: install "
                         "NVIDIA's driver, and keep the toolkit's stubs folder out of LD_LIBRARY_PATH");
    if (!result)
        result = cuda_driver.card_count(count);
    if (result == DRIVER_NO_DEVICE || (!result && *count < 1)) {
        const char *visible = getenv("CUDA_VISIBLE_DEVICES");
        return visible
                   ? error_set(TUTTI_ERR_DEVICE, "CUDA_VISIBLE_DEVICES is \"%s\", and shows no card", visible)
                   : error_set(TUTTI_ERR_DEVICE, "NVIDIA's driver finds no card");
    }
    return driver_status(result, "cuda", "start NVIDIA's driver");
}

static tutti_status card_discover(tutti_device **devices, int *count)
{
    int found = 0;

    TRY(start_driver(&found));
    tutti_device *list = calloc((size_t)found, sizeof *list);
    cuda_card *cards = calloc((size_t)found, sizeof *cards);
    tutti_status status = list && cards ? TUTTI_OK : error_no_memory("the list of cards");
    for (int i = 0; i < found && !status; i++) {
        list[i].index = i;
        list[i].state = &cards[i];
        status = driver_status(read_card(&list[i]), "cuda", "describe a card");
    }
    if (status) {
        free(cards);
        free(list);
        return status;
    }
    device_foreign_memory = true;
    *devices = list;
    *count = found;
    return TUTTI_OK;
}

static tutti_status card_open(tutti_device *device)
{
    cuda_card *card = card_of(device);

    return card_status(device, cuda_driver.context_retain(&card->context, card->handle), "open the card");
}

static void card_notice(const char *path)
{
    if (strstr(path, "libcuda.so"))
        device_foreign_memory = true;
}

cu_result card_enter(const tutti_device *device, bool *pushed)
{
    cu_context current = NULL, wanted = card_of(device)->context;
    cu_result result = cuda_driver.context_current(&current);

    *pushed = false;
    if (!result && current != wanted) {
        result = cuda_driver.context_push(wanted);
        *pushed = !result;
    }
    return result;
}

tutti_status cuda_context_push(tutti_device *device, bool *pushed)
{
    return card_status(device, card_enter(device, pushed), "make its context current");
}

size_t cuda_prefetch_capacity(const tutti_device *device)
{
    return card_of(device)->architecture >= 90 ? (size_t)card_of(device)->cache_bytes : 0;
}

void cuda_context_drain(tutti_device *device)
{
    CARD_UNDO(device, cuda_driver.context_wait());
}

void cuda_context_pop(bool pushed)
{
    cu_context popped;

    if (pushed)
        cuda_driver.context_pop(&popped);
}

const device_backend cuda_backend = {
    .name = "cuda",
    .discover = card_discover,
    .open = card_open,
    .allocate = card_allocate,
    .release = card_release,
    .pin = card_pin,
    .unpin = card_unpin,
    .maps = card_maps,
    .allocate_managed = card_allocate_managed,
    .copy = card_copy,
    .notice = card_notice,
    .identify = card_identify,
    .streams = &cuda_stream_ops,
    .vendor = &nccl_library,
    .kernels = &cuda_kernel_ops,
};
