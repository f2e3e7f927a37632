#include "components.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/json_tree.h"
#include "base/library.h"
#include "base/text.h"
#include "compute/blas.h"
#include "device/cuda/card.h"
#include "device/plugin/plugin.h"
#include "plan/msccl.h"
#include "transport/net.h"

/* Loaded on demand, since linking it would slow every `tutti run`. */
struct hwloc_topology;
#define HWLOC_FUNCTIONS(X)                                              \
    X(init, hwloc_topology_init, int, (struct hwloc_topology **))       \
    X(load, hwloc_topology_load, int, (struct hwloc_topology *))        \
    X(destroy, hwloc_topology_destroy, void, (struct hwloc_topology *)) \
    X(describe, hwloc_topology_export_synthetic, int,                   \
      (struct hwloc_topology *, char *, size_t, unsigned long))

static struct {
    HWLOC_FUNCTIONS(LIBRARY_MEMBER)
} hwloc;
static const char *const hwloc_symbols[] = {HWLOC_FUNCTIONS(LIBRARY_SYMBOL)};
static library hwloc_library =
    LIBRARY("hwloc", "install libhwloc15 to see caches here", hwloc_symbols, &hwloc);

static tutti_status hwloc_check(void)
{
    return library_load(&hwloc_library, (const char *const[]){"libhwloc.so.15", NULL});
}

bool hwloc_describe(char *layout, size_t capacity)
{
    struct hwloc_topology *machine;

    /* Its plugins would load every graphics driver, to find what is not asked for. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0);
    if (hwloc_check() != TUTTI_OK || hwloc.init(&machine) != 0)
        return false;
    bool described = hwloc.load(machine) == 0 && hwloc.describe(machine, layout, capacity, 0) > 0;
    hwloc.destroy(machine);
    return described;
}

static bool record(component *found, const char *name, tutti_status status, const char *detail)
{
    found->name = name;
    found->present = status == TUTTI_OK;
    found->caveat = device_caveat(name);
    found->file = NULL;
    text_copy(found->detail, sizeof found->detail, found->present ? detail : tutti_last_error());
    return true;
}

bool probe_backend(size_t index, component *found)
{
    char detail[32];
    int count = 0;

    if (index >= device_backend_count())
        return false;
    tutti_status status = device_backend_check(index, &count);
    snprintf(detail, sizeof detail, "%d device%s", count, count == 1 ? "" : "s");
    record(found, device_backend_name(index), status, detail);
    size_t first_plugin = device_backend_count() - plugin_count();
    if (index >= first_plugin)
        found->file = plugin_at(index - first_plugin)->file;
    return true;
}

static bool probe_vendor_of(device_plugin *plugin, component *found)
{
    const char *version = "";

    if (plugin_load(plugin) || !plugin->backend.vendor)
        return plugin->shipped &&
               record(found, plugin->shipped->vendor,
                      error_set(TUTTI_ERR_UNSUPPORTED, "it comes with the plug-in %s", plugin->name), "");
    tutti_status status = plugin->library.load(&plugin->library, &version);
    return record(found, plugin->shipped ? plugin->shipped->vendor : plugin->library.name, status, version);
}

bool probe_backend_library(size_t backend, component *found)
{
    size_t first_plugin = device_backend_count() - plugin_count();

    return backend >= first_plugin && probe_vendor_of(plugin_at(backend - first_plugin), found);
}

/* Among the plug-ins that have a vendor's library. */
static bool probe_plugin_library(size_t index, component *found)
{
    for (size_t i = 0; i < plugin_count(); i++) {
        if (probe_vendor_of(plugin_at(i), found) && index-- == 0)
            return true;
    }
    return false;
}

/* These follow each kind of device's BLAS. */
enum {
    LIBRARY_NVRTC,
    LIBRARY_HWLOC,
    LIBRARY_NCCL,
    LIBRARY_UCX,
    LIBRARY_EXPAT,
    LIBRARY_JANSSON,
    LIBRARY_OF_PLUGINS
};

size_t own_library_count(void)
{
    return blas_count() + LIBRARY_OF_PLUGINS;
}

const char *library_user(size_t index)
{
    if (index < blas_count())
        return index == TUTTI_DEVICE_CPU ? NULL : device_backend_name(index);
    return index == blas_count() + LIBRARY_NVRTC || index == blas_count() + LIBRARY_NCCL ? "cuda" : NULL;
}

bool probe_library(size_t index, component *found)
{
    if (index < blas_count()) {
        const char *file = "";
        tutti_status status = blas_check(index, &file);
        return record(found, blas_name(index), status, file);
    }
    if (index == blas_count() + LIBRARY_NVRTC)
        return record(found, "nvrtc", cuda_compiler_check(), "present");
    if (index == blas_count() + LIBRARY_HWLOC)
        return record(found, "hwloc", hwloc_check(), hwloc_library.file);
    if (index == blas_count() + LIBRARY_NCCL) {
        const char *version = "";
        tutti_status status = nccl_library.load(&nccl_library, &version);
        return record(found, "nccl", status, version);
    }
    if (index == blas_count() + LIBRARY_UCX) {
        const char *version = "";
        tutti_status status = net_check(&version);
        return record(found, "ucx", status, version);
    }
    if (index == blas_count() + LIBRARY_EXPAT) {
        const char *file = "";
        tutti_status status = msccl_available(&file);
        return record(found, "expat", status, file);
    }
    if (index == blas_count() + LIBRARY_JANSSON)
        return record(found, "jansson", json_tree_check(), json_tree_library());
    return probe_plugin_library(index - own_library_count(), found);
}
