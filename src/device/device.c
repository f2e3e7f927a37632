/* Finding, naming and opening devices. */
#include <ctype.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/sized.h"
#include "base/text.h"
#include "base/util.h"
#include "device/backend.h"
#include "device/cpu/cpu.h"
#include "device/cuda/card.h"
#include "device/opencl/unit.h"
#include "device/plugin/plugin.h"

const device_backend *const device_backends[] = {&cpu_backend, &cuda_backend, &opencl_backend, NULL};

enum { BACKEND_CPU = 0, BUILT_IN = ARRAY_LENGTH(device_backends) - 1 };

typedef struct {
    atomic_bool done;
    tutti_device *devices;
    int count;
    saved_error absence;
} discovery;

atomic_bool device_foreign_memory;

static discovery discoveries[BUILT_IN + MOST_PLUGINS];

/* A driver may take seconds to start, which must not hold up the CPU's users. */
static pthread_mutex_t cpu_lock = PTHREAD_MUTEX_INITIALIZER, driver_lock = PTHREAD_MUTEX_INITIALIZER;

/* Null past the last. Only going beyond the built-in ones searches for plug-ins. */
static const device_backend *backend_at(size_t index)
{
    if (index < BUILT_IN)
        return device_backends[index];
    const device_plugin *plugin = plugin_at(index - BUILT_IN);
    return plugin ? &plugin->backend : NULL;
}

static void name_devices(size_t backend, const discovery *found)
{
    for (int i = 0; i < found->count; i++) {
        tutti_device *device = &found->devices[i];
        text name = text_start(device->info.name, sizeof device->info.name);
        device->backend = backend_at(backend);
        device->info.size = sizeof device->info;
        if (!device->info.allocation_bytes)
            device->info.allocation_bytes = device->info.memory_bytes;
        text_add(&name, "%s", device->backend->name);
        if (backend != BACKEND_CPU)
            text_add(&name, ":%d", i);
    }
}

/* An absent back end is no failure of the caller's, so this leaves the thread's error text alone. */
static const discovery *discover(size_t backend)
{
    discovery *found = &discoveries[backend];
    pthread_mutex_t *lock = backend == BACKEND_CPU ? &cpu_lock : &driver_lock;

    if (atomic_load_explicit(&found->done, memory_order_acquire))
        return found;
    pthread_mutex_lock(lock);
    if (!found->done) {
        saved_error earlier = {0};
        error_save(&earlier, TUTTI_ERR_SYSTEM);
        error_save(&found->absence,
                   backend < BUILT_IN
                       ? device_backends[backend]->discover(&found->devices, &found->count)
                       : plugin_discover(plugin_at(backend - BUILT_IN), &found->devices, &found->count));
        error_restore(&earlier);
        name_devices(backend, found);
        found->done = true;
    }
    pthread_mutex_unlock(lock);
    return found;
}

size_t device_backend_count(void)
{
    return BUILT_IN + plugin_count();
}

const char *device_backend_name(size_t index)
{
    return backend_at(index)->name;
}

tutti_status device_backend_check(size_t index, int *device_count)
{
    const discovery *found = discover(index);

    *device_count = found->count;
    return error_restore(&found->absence);
}

tutti_device *device_cpu(void)
{
    return discover(BACKEND_CPU)->devices;
}

tutti_device *device_at(size_t index)
{
    for (size_t backend = 0; backend_at(backend); backend++) {
        const discovery *found = discover(backend);
        if (index < (size_t)found->count)
            return &found->devices[index];
        index -= (size_t)found->count;
    }
    return NULL;
}

size_t tutti_device_count(void)
{
    size_t count = 0;

    for (size_t backend = 0; backend_at(backend); backend++)
        count += (size_t)discover(backend)->count;
    return count;
}

tutti_status tutti_device_list(size_t index, tutti_device_info *info)
{
    const tutti_device *device = device_at(index);

    if (!device)
        return error_set(TUTTI_ERR_ARGUMENT, "no device number %zu: this machine has %zu, counted from 0",
                         index, tutti_device_count());
    return tutti_device_describe(device, info);
}

tutti_status tutti_device_describe(const tutti_device *device, tutti_device_info *info)
{
    if (!device)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_device_describe: the device is null");
    /* Opening a plug-in's device completes its description. */
    bool changing = device->info.kind == TUTTI_DEVICE_PLUGIN && !device->opened;
    if (changing)
        pthread_mutex_lock(&driver_lock);
    tutti_status status = sized_write("tutti_device_info", &device->info, sizeof device->info, info);
    if (changing)
        pthread_mutex_unlock(&driver_lock);
    return status;
}

static tutti_status open_device(tutti_device *found, tutti_device **device)
{
    tutti_status status = TUTTI_OK;

    if (found->backend->open && !atomic_load_explicit(&found->opened, memory_order_acquire)) {
        pthread_mutex_lock(&driver_lock);
        if (!found->opened)
            status = found->backend->open(found);
        found->opened = status == TUTTI_OK;
        pthread_mutex_unlock(&driver_lock);
    }
    if (status == TUTTI_OK)
        *device = found;
    return status;
}

tutti_status device_open_index(const device_backend *backend, int index, tutti_device **device)
{
    size_t position = 0;

    while (backend_at(position) && strcmp(backend_at(position)->name, backend->name) != 0)
        position++;
    if (!backend_at(position) || index < 0 || index >= discover(position)->count)
        return error_set(TUTTI_ERR_DEVICE, "no device \"%s:%d\" (see `tutti info`)", backend->name, index);
    return open_device(&discover(position)->devices[index], device);
}

/* The back end that "cuda" or "cuda:1" names, whatever its case; else the end of the list. */
static size_t backend_of(const char *name)
{
    size_t length = strcspn(name, ":"), backend = 0;

    while (backend_at(backend) && (strlen(backend_at(backend)->name) != length ||
                                   strncasecmp(name, backend_at(backend)->name, length) != 0))
        backend++;
    return backend;
}

/* False for a malformed name. The device is null if this machine lacks it. */
static bool find_device(size_t backend, const char *name, int turn, tutti_device **device)
{
    const char *colon = strchr(name, ':'), *word = colon ? colon + 1 : "0";
    const discovery *found = discover(backend);
    char *end;
    unsigned long index = strtoul(word, &end, 10);

    if (!strcasecmp(word, "auto"))
        index = found->count ? (unsigned long)turn % (unsigned long)found->count : 0;
    else if (!isdigit((unsigned char)*word) || *end)
        return backend_at(backend)->find && backend_at(backend)->find(word, device);
    *device = index < (unsigned long)found->count ? &found->devices[index] : NULL;
    return true;
}

/* A program that tries for a card and settles for the CPU must not start other drivers just for these words.
 */
static void describe_refusal(const char *name, const saved_error *absence)
{
    char data[ERROR_TEXT_BYTES];
    text present = text_start(data, sizeof data);
    bool absent = absence && absence->status;
    char kind_data[ERROR_TEXT_BYTES / 2];
    text kinds = text_start(kind_data, sizeof kind_data);

    for (size_t backend = 0; backend_at(backend); backend++) {
        if (backend >= BUILT_IN && !plugin_at(backend - BUILT_IN)->file)
            continue;
        if (absent && backend_at(backend)->on_request && !discoveries[backend].done) {
            text_add(&kinds, "%s%s", kinds.length ? " or " : "", backend_at(backend)->name);
            continue;
        }
        const discovery *found = discover(backend);
        for (int i = 0; i < found->count; i++)
            text_add(&present, "%s%s", present.length ? ", " : "", found->devices[i].info.name);
    }
    if (kinds.length)
        text_add(&present, ", and may have %s devices", kind_data);
    text_add(&present, " (see `tutti info`)%s%s", absent ? "; " : "", absent ? absence->text : "");
    if (plugins_check_setting())
        text_add(&present, "; %s", tutti_last_error());
    error_describe("no device \"%.200s\": this machine has %s", name, data);
}

tutti_status device_find(const char *name, int turn, tutti_device **device)
{
    size_t backend = backend_of(name);
    tutti_device *found = NULL;
    bool known = backend_at(backend) && find_device(backend, name, turn, &found);

    if (!found) {
        describe_refusal(name, known ? &discover(backend)->absence : NULL);
        return known ? TUTTI_ERR_DEVICE : TUTTI_ERR_ARGUMENT;
    }
    *device = found;
    return TUTTI_OK;
}

static tutti_status open_named(const char *name, int turn, tutti_device **device)
{
    tutti_device *found;

    if (!name || !device)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_device_open: the %s is null",
                         name ? "place for the device" : "name");
    TRY(device_find(name, turn, &found));
    device_notice_drivers();
    TRY(open_device(found, device));
    device_retain(found);
    return TUTTI_OK;
}

tutti_status tutti_device_open(const char *name, tutti_device **device)
{
    return open_named(name, 0, device);
}

tutti_status device_open_for_rank(const char *name, int turn, tutti_device **device)
{
    if (!name || strcasecmp(name, "auto") != 0)
        return open_named(name, turn, device);
    for (size_t backend = BACKEND_CPU + 1; backend < BUILT_IN; backend++) {
        const discovery *found = device_backends[backend]->on_request ? NULL : discover(backend);
        if (found && found->count)
            return open_device(&found->devices[(size_t)turn % (size_t)found->count], device);
    }
    return open_device(device_cpu(), device);
}

void device_retain(tutti_device *device)
{
    if (device->wrapped)
        atomic_fetch_add_explicit(&device->references, 1, memory_order_relaxed);
}

bool device_revive(tutti_device *device)
{
    int references = device->references;

    while (references && !atomic_compare_exchange_weak(&device->references, &references, references + 1))
        continue;
    return references || !device->wrapped;
}

void device_release(tutti_device *device)
{
    if (!device->wrapped || atomic_fetch_sub_explicit(&device->references, 1, memory_order_acq_rel) != 1)
        return;
    for (device_listener *listener = atomic_exchange(&device->listeners, NULL), *next; listener;
         listener = next) {
        next = listener->next;
        listener->closed(listener);
    }
    device->backend->close(device);
}

void device_listen(tutti_device *device, device_listener *listener)
{
    listener->next = device->listeners;
    while (device->wrapped && !atomic_compare_exchange_weak(&device->listeners, &listener->next, listener))
        continue;
}

/* Other devices stay open: loaded kernels and other processes' mapped memory live in their contexts. */
void tutti_device_close(tutti_device *device)
{
    if (device)
        device_release(device);
}

typedef struct {
    unsigned long long known_loads, loads;
} library_scan;

static int visit_library(struct dl_phdr_info *object, size_t size, void *argument)
{
    library_scan *scan = argument;

    (void)size;
    scan->loads = object->dlpi_adds;
    if (scan->loads == scan->known_loads)
        return 1;
    for (size_t backend = 0; backend < BUILT_IN; backend++) {
        if (device_backends[backend]->notice)
            device_backends[backend]->notice(object->dlpi_name);
    }
    plugins_notice(object->dlpi_name);
    return 0;
}

void device_notice_drivers(void)
{
    static atomic_ullong known_loads;
    library_scan scan = {.known_loads = known_loads};

    dl_iterate_phdr(visit_library, &scan);
    if (scan.loads != scan.known_loads)
        known_loads = scan.loads;
}
