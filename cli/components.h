/* The parts of Tutti that depend on what a machine has: back ends and libraries. */
#ifndef CLI_COMPONENTS_H
#define CLI_COMPONENTS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct {
    const char *name;
    bool present;
    char detail[ERROR_TEXT_BYTES]; /* what was found, or why nothing was */
    const char *caveat;            /* as device_caveat gives it */
    const char *file;              /* a plug-in's, or null */
} component;

/* Each loads component `index` and describes it, or returns false past the last. */
typedef bool (*component_probe)(size_t index, component *found);
bool probe_backend(size_t index, component *found);
bool probe_library(size_t index, component *found);

/* The plug-ins' libraries follow this many. */
size_t own_library_count(void);

/* The vendor's library of a plug-in's back end; false if there is none. */
bool probe_backend_library(size_t backend, component *found);

/* The kind of device that alone has a use for library `index`, or null. It loads nothing. */
const char *library_user(size_t index);

/* The whole machine as hwloc sees it, "Package:1 L3Cache:1(size=33554432) ...". False where hwloc is absent,
 * or the machine too uneven for that form. */
bool hwloc_describe(char *layout, size_t capacity);

#endif
