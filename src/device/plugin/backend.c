/* A plug-in as a back end: its devices and their memory. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "device/plugin/plugin.h"

#define LOCATE "tell whose an address is"

enum { MOST_DEVICES = 1024 };

/* Whether any plug-in can recognise memory yet; until then, nothing is searched for. */
static atomic_bool any_locates;

tutti_status plugin_status(const device_plugin *plugin, const char *who, tutti_status status,
                           const char *action)
{
    if (status == TUTTI_OK)
        return TUTTI_OK;
    const char *reason = plugin->calls.explain ? plugin->calls.explain() : NULL;
    return error_set(
        status == TUTTI_ERR_MEMORY || status == TUTTI_ERR_UNSUPPORTED ? status : TUTTI_ERR_DEVICE,
        "%s can't %s: %.1000s", who, action, reason && *reason ? reason : "its plug-in gave no reason");
}

bool plugin_enter(plugin_visit *visit)
{
    const tutti_device_plugin *calls = &plugin_of(visit->device)->calls;

    visit->status = calls->enter ? calls->enter(visit->device->index, &visit->previous) : TUTTI_OK;
    visit->entered = calls->enter && !visit->status;
    return !visit->status;
}

tutti_status plugin_leave(plugin_visit *visit, const char *action)
{
    const tutti_device *device = visit->device;
    const device_plugin *plugin = plugin_of(device);
    tutti_status status = plugin_status(plugin, device->info.name, visit->status, action);
    tutti_status left = visit->entered ? plugin->calls.leave(device->index, visit->previous) : TUTTI_OK;

    return status ? status : plugin_status(plugin, device->info.name, left, "put back the current device");
}

/* The plug-in's texts need not end. */
static void take_card(tutti_device *device)
{
    tutti_plugin_card *card = device->state;
    tutti_device_info *info = &device->info;
    size_t named = strnlen(card->identity, sizeof card->identity);
    uint64_t identity = named ? hash_bytes(0, card->identity, named) : (uint64_t)device->index + 1;

    card->model[sizeof card->model - 1] = card->version[sizeof card->version - 1] = '\0';
    text_copy(info->model, sizeof info->model, *card->model ? card->model : plugin_of(device)->name);
    text_copy(info->version, sizeof info->version, card->version);
    info->compute_units = card->compute_units;
    info->memory_bytes = info->allocation_bytes = card->memory_bytes;
    memcpy(device->uuid, &identity, sizeof identity);
}

static tutti_status describe_all(device_plugin *plugin, tutti_device *devices, tutti_plugin_card *cards,
                                 int count)
{
    for (int i = 0; i < count; i++) {
        tutti_device *device = &devices[i];
        cards[i].size = sizeof *cards;
        TRY(plugin_status(plugin, plugin->name, plugin->calls.describe(i, &cards[i]), "describe a device"));
        device->backend = &plugin->backend;
        device->index = i;
        device->state = &cards[i];
        device->domain = device;
        device->info.kind = TUTTI_DEVICE_PLUGIN;
        take_card(device);
    }
    return TUTTI_OK;
}

tutti_status plugin_discover(device_plugin *plugin, tutti_device **devices, int *count)
{
    int found = 0;

    TRY(plugin_load(plugin));
    TRY(plugin_status(plugin, plugin->name, plugin->calls.count(&found), "look for devices"));
    if (found == 0)
        return error_set(TUTTI_ERR_UNSUPPORTED, "the plug-in %.500s finds no device", plugin->file);
    if (found < 0 || found > MOST_DEVICES)
        return error_set(TUTTI_ERR_DEVICE, "the plug-in %.500s counts %d devices, and Tutti takes up to %d",
                         plugin->file, found, MOST_DEVICES);
    tutti_device *made = calloc((size_t)found, sizeof *made + sizeof(tutti_plugin_card));
    tutti_status status = made ? describe_all(plugin, made, (tutti_plugin_card *)(made + found), found)
                               : error_no_memory("a list of devices");
    if (status) {
        free(made);
        return status;
    }
    *devices = made;
    *count = found;
    return TUTTI_OK;
}

static tutti_status open_card(tutti_device *device)
{
    device_plugin *plugin = plugin_of(device);

    if (plugin->calls.open) {
        TRY(plugin_status(plugin, device->info.name, plugin->calls.open(device->index, device->state),
                          "open"));
        take_card(device);
    }
    if (!plugin->first_opened)
        plugin->first_opened = device;
    if (plugin->calls.locate)
        device_foreign_memory = any_locates = true;
    return TUTTI_OK;
}

typedef tutti_status (*taker)(int device, size_t bytes, void **pointer);
typedef tutti_status (*giver)(int device, void *pointer);

static void give(tutti_device *device, giver release, void *pointer, size_t bytes)
{
    plugin_await_copies(device, pointer, bytes);
    PLUGIN_UNDO(device, "free memory", release(device->index, pointer));
}

static tutti_status take(tutti_device *device, taker allocate, giver release, size_t bytes, void **pointer)
{
    void *start = NULL;
    tutti_status status = PLUGIN_CALL(device, "allocate memory", allocate(device->index, bytes, &start));

    if (!status && (!start || (uintptr_t)start % CACHE_LINE))
        status =
            error_set(TUTTI_ERR_DEVICE, "%s gave the address %p, which is null or not aligned to 64 bytes",
                      device->info.name, start);
    if (!status)
        *pointer = start;
    else if (start)
        give(device, release, start, bytes);
    return status;
}

static tutti_status allocate(tutti_device *device, size_t bytes, void **pointer)
{
    const tutti_device_plugin *calls = &plugin_of(device)->calls;

    if (device->info.memory_bytes && bytes > device->info.memory_bytes)
        return TUTTI_ERR_MEMORY;
    return take(device, calls->allocate, calls->release, bytes, pointer);
}

static void release(tutti_device *device, void *pointer, size_t bytes)
{
    give(device, plugin_of(device)->calls.release, pointer, bytes);
}

static tutti_status allocate_pinned(tutti_device *device, size_t bytes, void **pointer)
{
    const tutti_device_plugin *calls = &plugin_of(device)->calls;

    return take(device, calls->allocate_pinned, calls->release_pinned, bytes, pointer);
}

static void release_pinned(tutti_device *device, void *pointer, size_t bytes)
{
    give(device, plugin_of(device)->calls.release_pinned, pointer, bytes);
}

static tutti_status copy(tutti_device *device, const copy_end *to, const copy_end *from, size_t bytes)
{
    return PLUGIN_CALL(device, "copy",
                       plugin_of(device)->calls.copy(device->index, to->address, from->address, bytes,
                                                     plugin_copy_way(to, from)));
}

void plugin_equip(device_plugin *plugin)
{
    device_backend *backend = &plugin->backend;

    backend->open = open_card;
    backend->allocate = allocate;
    backend->release = release;
    backend->forget = plugin_await_copies;
    backend->copy_ends = copy;
    if (plugin->calls.allocate_pinned) {
        backend->allocate_pinned = allocate_pinned;
        backend->release_pinned = release_pinned;
    }
    if (plugin->calls.streams)
        backend->streams = &plugin_stream_ops;
    if (plugin->calls.vendor) {
        plugin->library = plugin_vendor_library(plugin);
        backend->vendor = &plugin->library;
    }
}

tutti_status plugin_locate(const device_plugin *plugin, const void *address, tutti_plugin_place *place)
{
    *place = (tutti_plugin_place){.size = sizeof *place, .device = -1, .room = SIZE_MAX};
    if (!plugin->calls.locate)
        return TUTTI_OK;
    if (plugin->first_opened)
        return PLUGIN_CALL(plugin->first_opened, LOCATE, plugin->calls.locate(address, place));
    return plugin_status(plugin, plugin->name, plugin->calls.locate(address, place), LOCATE);
}

/* A program that is only linked with an SDK must keep running where that has no card. */
static bool locates_unopened(device_plugin *plugin, const void *address, tutti_plugin_place *place)
{
    saved_error earlier = {0};

    error_save(&earlier, TUTTI_ERR_SYSTEM);
    bool located = !plugin_load(plugin) && !plugin_locate(plugin, address, place);
    error_restore(&earlier);
    return located;
}

tutti_status plugins_identify(copy_end *end, size_t *room)
{
    if (!any_locates && !plugins_are_noticed())
        return TUTTI_OK;
    for (size_t i = 0; i < plugin_count(); i++) {
        device_plugin *plugin = plugin_at(i);
        tutti_plugin_place place;
        if (plugin->first_opened)
            TRY(plugin_locate(plugin, end->address, &place));
        else if (!plugin_is_noticed(plugin) || !locates_unopened(plugin, end->address, &place))
            continue;
        if (place.device >= 0) {
            *room = place.room;
            return device_open_index(&plugin->backend, place.device, &end->device);
        }
    }
    return TUTTI_OK;
}
