/* Kinds of device that shared libraries provide, through tutti/device_plugin.h. */
#ifndef DEVICE_PLUGIN_PLUGIN_H
#define DEVICE_PLUGIN_PLUGIN_H

#include "base/log.h"
#include "device/backend.h"
#include "device/vendor_library.h"
#include "tutti/device_plugin.h"

enum { MOST_PLUGINS = 32, PLUGIN_NAME_BYTES = 16 };

/* What is known of a plug-in that comes with Tutti's sources, built or not. */
typedef struct {
    const char *name;
    const char *sdk, *variable; /* what it is built against, and what says where that is */
    const char *vendor;         /* its vendor's library, as `tutti info` lists it */
    const char *runtime;        /* the SDK's file, if the plug-in recognises that one's memory */
} shipped_plugin;

typedef struct {
    device_backend backend; /* first, so that a device leads here */
    char name[PLUGIN_NAME_BYTES];
    char *file; /* null for a shipped one that was not found */
    const shipped_plugin *shipped;

    /* Set by plugin_load. Members that the plug-in's own structs lack are null. */
    atomic_bool tried;
    saved_error absence;
    tutti_device_plugin calls;
    tutti_plugin_streams streams;
    tutti_plugin_vendor vendor;
    vendor_library library;

    tutti_device *_Atomic first_opened;

    /* Set by the library's first load. */
    bool vendor_tried;
    saved_error vendor_absence;
    const char *vendor_version;
} device_plugin;

/* search.c. The first call looks through the folders, and loads nothing. The shipped kinds come first. */
size_t plugin_count(void);
device_plugin *plugin_at(size_t index);

/* Refuses a TUTTI_DEVICE_PLUGINS that names what can't be a plug-in. */
tutti_status plugins_check_setting(void);

/* As a back end's `notice`; and whether it has found the SDK of any plug-in, or of one. */
void plugins_notice(const char *path);
bool plugins_are_noticed(void);
bool plugin_is_noticed(const device_plugin *plugin);

/* load.c. Only the first call loads; later ones repeat its outcome. */
tutti_status plugin_load(device_plugin *plugin);

/* backend.c. As a back end's `discover` and `identify`. */
tutti_status plugin_discover(device_plugin *plugin, tutti_device **devices, int *count);
tutti_status plugins_identify(copy_end *end, size_t *room);

/* Fills in the back end of a plug-in that has been loaded. */
void plugin_equip(device_plugin *plugin);

/* Without a `locate`, all is ordinary host memory. */
tutti_status plugin_locate(const device_plugin *plugin, const void *address, tutti_plugin_place *place);

static inline tutti_copy_way plugin_copy_way(const copy_end *to, const copy_end *from)
{
    return !from->device ? TUTTI_COPY_TO_DEVICE : to->device ? TUTTI_COPY_WITHIN_DEVICE : TUTTI_COPY_TO_HOST;
}

static inline device_plugin *plugin_of(const tutti_device *device)
{
    return (device_plugin *)device->backend;
}

/* Gives the outcome of a plug-in's function its words: "WHO can't ACTION: ...". */
tutti_status plugin_status(const device_plugin *plugin, const char *who, tutti_status status,
                           const char *action);

/* A stay on a device, which puts the thread's current one back at its end. */
typedef struct {
    const tutti_device *device;
    uintptr_t previous;
    bool entered;
    tutti_status status;
} plugin_visit;

bool plugin_enter(plugin_visit *visit);
tutti_status plugin_leave(plugin_visit *visit, const char *action);

/* Whether the call left its work to the host, which is then no failure. */
static inline bool plugin_declines(plugin_visit *visit)
{
    bool declined = visit->status == TUTTI_ERR_UNSUPPORTED;

    if (declined)
        visit->status = TUTTI_OK;
    return declined;
}

/* Makes `call`, of a plug-in's function, on `device`. */
#define PLUGIN_CALL(on, action, call)         \
    __extension__({                           \
        plugin_visit stay = {.device = (on)}; \
        if (plugin_enter(&stay))              \
            stay.status = (call);             \
        plugin_leave(&stay, (action));        \
    })

/* Logs a failure that has no caller to go to. The thread's error text may be another failure's, and stays. */
#define PLUGIN_UNDO(on, action, call)                      \
    do {                                                   \
        saved_error earlier = {0};                         \
        error_save(&earlier, TUTTI_ERR_SYSTEM);            \
        if (PLUGIN_CALL(on, action, call))                 \
            log_write(LOG_WARN, "%s", tutti_last_error()); \
        error_restore(&earlier);                           \
    } while (0)

/* stream.c. The second waits for the copies that the device's own queues have yet to make on the range. */
extern const stream_ops plugin_stream_ops;
void plugin_await_copies(tutti_device *device, const void *start, size_t bytes);

/* vendor.c. */
vendor_library plugin_vendor_library(const device_plugin *plugin);

#endif
