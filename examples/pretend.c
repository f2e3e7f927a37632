/* A whole device plug-in, with only what is needed: two pretend cards, "pretend:0" and "pretend:1".
 *
 *     cc -shared -fPIC -I include examples/pretend.c -o pretend.so
 *     TUTTI_DEVICE_PLUGINS=./pretend.so tutti selftest --devices pretend:auto
 *
 * A card's memory is the host's, at an address that faults, as a real card's would. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tutti/device_plugin.h>

/* The pretend SDK: an address is that of host memory with this bit set, which no process can map. */
#define ON_CARD ((uintptr_t)1 << 55)

static void *contents(const void *address)
{
    return (void *)((uintptr_t)address & ~ON_CARD);
}

static const char *explain(void)
{
    return "the card is full";
}

static tutti_status count(int *devices)
{
    *devices = 2;
    return TUTTI_OK;
}

static tutti_status describe(int device, tutti_plugin_card *card)
{
    snprintf(card->model, sizeof card->model, "Pretend card %c", 'A' + device);
    card->memory_bytes = (uint64_t)1 << 30;
    return TUTTI_OK;
}

static tutti_status allocate(int device, size_t bytes, void **pointer)
{
    void *memory = aligned_alloc(64, (bytes + 63) / 64 * 64);

    (void)device;
    if (!memory)
        return TUTTI_ERR_MEMORY;
    *pointer = (void *)((uintptr_t)memory | ON_CARD);
    return TUTTI_OK;
}

static tutti_status release(int device, void *pointer)
{
    (void)device;
    free(contents(pointer));
    return TUTTI_OK;
}

static tutti_status copy(int device, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    (void)device;
    memcpy(way == TUTTI_COPY_TO_HOST ? to : contents(to), way == TUTTI_COPY_TO_DEVICE ? from : contents(from),
           bytes);
    return TUTTI_OK;
}

const tutti_device_plugin tutti_plugin_device = {
    .size = sizeof tutti_plugin_device,
    .version = TUTTI_DEVICE_PLUGIN_VERSION,
    .count = count,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .explain = explain,
};
