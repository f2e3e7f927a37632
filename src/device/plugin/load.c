/* Loading a plug-in, and refusing one that is malformed. */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "device/plugin/plugin.h"

#define ENTRY "tutti_plugin_device"

enum { MOST_STRUCT_BYTES = 4096, MOST_ID_BYTES = 1 << 20 };

/* `least` ends the last member that is needed. Members of a later release are ignored. */
static tutti_status read_struct(const char *type, const void *theirs, size_t least, void *ours, size_t bytes)
{
    size_t size;

    memcpy(&size, theirs, sizeof size);
    if (size < least || size > MOST_STRUCT_BYTES || size % sizeof(void *))
        return error_set(TUTTI_ERR_DEVICE, "its %s.size is %zu; set it to sizeof(%s)", type, size, type);
    memcpy(ours, theirs, size_min(size, bytes));
    return TUTTI_OK;
}

#define READ_STRUCT(type, theirs, last_needed, ours) \
    read_struct(#type, theirs, offsetof(type, last_needed) + sizeof(void *), ours, sizeof(type))

typedef struct {
    bool missing;
    const char *name;
} need;

#define NEEDS(holder, member)      \
    {                              \
        !(holder)->member, #member \
    }
#define NEEDS_PAIR(holder, one, other)            \
    {(holder)->other && !(holder)->one, #one},    \
    {                                             \
        (holder)->one && !(holder)->other, #other \
    }

static tutti_status check_needs(const char *type, const need *needs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (needs[i].missing)
            return error_set(TUTTI_ERR_DEVICE, "its %s lacks `%s`", type, needs[i].name);
    }
    return TUTTI_OK;
}

static tutti_status read_streams(const tutti_plugin_streams *theirs, tutti_plugin_streams *s)
{
    TRY(READ_STRUCT(tutti_plugin_streams, theirs, event_destroy, s));
    const need needs[] = {NEEDS(s, create),       NEEDS(s, wrap),        NEEDS(s, native),
                          NEEDS(s, destroy),      NEEDS(s, wait),        NEEDS(s, query),
                          NEEDS(s, copy),         NEEDS(s, follow),      NEEDS(s, event_record),
                          NEEDS(s, event_wait),   NEEDS(s, event_query), NEEDS(s, event_elapsed),
                          NEEDS(s, event_destroy)};
    return check_needs("tutti_plugin_streams", needs, ARRAY_LENGTH(needs));
}

static tutti_status read_vendor(const tutti_plugin_vendor *theirs, tutti_plugin_vendor *v)
{
    TRY(READ_STRUCT(tutti_plugin_vendor, theirs, load, v));
    const need needs[] = {NEEDS(v, name),     NEEDS(v, load), NEEDS(v, id_bytes), NEEDS(v, make_id),
                          NEEDS(v, transfer), NEEDS(v, poll), NEEDS(v, part),     NEEDS_PAIR(v, offers, run)};
    if (v->id_bytes > MOST_ID_BYTES)
        return error_set(TUTTI_ERR_DEVICE, "its tutti_plugin_vendor.id_bytes is %zu, more than %d",
                         v->id_bytes, MOST_ID_BYTES);
    return check_needs("tutti_plugin_vendor", needs, v->join ? ARRAY_LENGTH(needs) : 2);
}

static tutti_status read_entry(const tutti_device_plugin *entry, device_plugin *plugin)
{
    tutti_device_plugin *calls = &plugin->calls;

    if (entry->version != TUTTI_DEVICE_PLUGIN_VERSION)
        return error_set(
            TUTTI_ERR_DEVICE,
            "it is for version %d of the plug-in interface, and Tutti %s has version %d; rebuild it",
            entry->version, tutti_version(), TUTTI_DEVICE_PLUGIN_VERSION);
    TRY(READ_STRUCT(tutti_device_plugin, entry, copy, calls));
    const need needs[] = {NEEDS(calls, count),
                          NEEDS(calls, describe),
                          NEEDS(calls, allocate),
                          NEEDS(calls, release),
                          NEEDS(calls, copy),
                          NEEDS_PAIR(calls, enter, leave),
                          NEEDS_PAIR(calls, allocate_pinned, release_pinned)};
    TRY(check_needs("tutti_device_plugin", needs, ARRAY_LENGTH(needs)));
    if (calls->streams)
        TRY(read_streams(calls->streams, &plugin->streams));
    return calls->vendor ? read_vendor(calls->vendor, &plugin->vendor) : TUTTI_OK;
}

/* The dynamic loader waits for ever on a pipe, and dies of SIGBUS on a library whose copying was cut short.
 */
static tutti_status check_file(const char *file)
{
    int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ElfW(Ehdr) header = {0};
    struct stat facts;

    if (fd < 0)
        return error_from_errno("can't open it");
    bool regular = fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode);
    bool is_elf = regular && read(fd, &header, sizeof header) == sizeof header &&
                  !memcmp(header.e_ident, ELFMAG, SELFMAG);
    close(fd);
    if (!is_elf)
        return error_set(TUTTI_ERR_DEVICE, "it is no shared library");
    if (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shoff > (uint64_t)facts.st_size)
        return error_set(TUTTI_ERR_DEVICE, "it is cut short, at %lld bytes", (long long)facts.st_size);
    return TUTTI_OK;
}

/* An SDK starts threads as it loads, so nothing is ever unloaded. */
static tutti_status open_file(device_plugin *plugin)
{
    TRY(check_file(plugin->file));
    void *handle = dlopen(plugin->file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(TUTTI_ERR_DEVICE, "%s", dlerror());
    const tutti_device_plugin *entry = dlsym(handle, ENTRY);
    if (!entry)
        return error_set(TUTTI_ERR_DEVICE, "it does not export " ENTRY);
    return read_entry(entry, plugin);
}

static tutti_status load(device_plugin *plugin)
{
    if (!plugin->file)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "there is no plug-in %s.so: build Tutti with %s set to %s, or name the file in "
                         "TUTTI_DEVICE_PLUGINS",
                         plugin->name, plugin->shipped->variable, plugin->shipped->sdk);
    if (open_file(plugin))
        return error_set(TUTTI_ERR_UNSUPPORTED, "can't load the plug-in %.500s: %s", plugin->file,
                         tutti_last_error());
    plugin_equip(plugin);
    return TUTTI_OK;
}

tutti_status plugin_load(device_plugin *plugin)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    if (!atomic_load_explicit(&plugin->tried, memory_order_acquire)) {
        pthread_mutex_lock(&lock);
        if (!plugin->tried)
            error_save(&plugin->absence, load(plugin));
        plugin->tried = true;
        pthread_mutex_unlock(&lock);
    }
    return error_restore(&plugin->absence);
}
