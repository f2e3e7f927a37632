/* Finding plug-ins. A kind is named after its file, so none has to be loaded to learn that it exists. */
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "device/plugin/plugin.h"

#define FOLDER "tutti-plugins"
#define ENDING ".so"

static const shipped_plugin shipped[] = {
    {"mlu", "Cambricon's Neuware", "NEUWARE_HOME", "cncl", "libcnrt.so"},
    {"ascend", "Huawei's CANN", "ASCEND_HOME_PATH", "hccl", NULL},
};

static atomic_bool noticed[ARRAY_LENGTH(shipped)];

static pthread_once_t searched = PTHREAD_ONCE_INIT;
static device_plugin plugins[MOST_PLUGINS];
static size_t count;
static saved_error problem;

const char *device_caveat(const char *kind)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shipped); i++) {
        if (!strcmp(kind, shipped[i].name) || !strcmp(kind, shipped[i].vendor))
            return "has run only against test doubles, not on hardware";
    }
    return NULL;
}

void plugins_notice(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shipped); i++) {
        if (shipped[i].runtime && strstr(path, shipped[i].runtime))
            device_foreign_memory = noticed[i] = true;
    }
}

bool plugins_are_noticed(void)
{
    bool any = false;

    for (size_t i = 0; i < ARRAY_LENGTH(shipped); i++)
        any |= noticed[i];
    return any;
}

bool plugin_is_noticed(const device_plugin *plugin)
{
    return plugin->shipped && plugin->file && noticed[plugin->shipped - shipped];
}

static device_plugin *add_kind(const char *name)
{
    device_plugin *plugin = &plugins[count++];

    text_copy(plugin->name, sizeof plugin->name, name);
    plugin->backend = (device_backend){.name = plugin->name, .on_request = true};
    return plugin;
}

static bool has_ending(const char *file)
{
    size_t length = strlen(file);

    return length >= strlen(ENDING) && !strcmp(file + length - strlen(ENDING), ENDING);
}

static tutti_status read_kind(const char *path, char name[PLUGIN_NAME_BYTES])
{
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    size_t length = strspn(file, "abcdefghijklmnopqrstuvwxyz0123456789_");

    if (*file < 'a' || length >= PLUGIN_NAME_BYTES || strcmp(file + length, ENDING) != 0)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%.300s must be called KIND" ENDING
                         ", where KIND is a small letter and up to %d more, digits or underscores",
                         path, PLUGIN_NAME_BYTES - 2);
    text_copy(name, length + 1, file);
    bool taken = !strcmp(name, "auto") || !strcmp(name, "all");
    for (const device_backend *const *backend = device_backends; *backend; backend++)
        taken |= !strcmp(name, (*backend)->name);
    return taken ? error_set(TUTTI_ERR_ARGUMENT, "%.300s can't be a plug-in: the name \"%s\" is taken", path,
                             name)
                 : TUTTI_OK;
}

/* The first file of a kind wins. Its path is made absolute, since the program may change its folder. */
static tutti_status add_file(const char *path)
{
    char name[PLUGIN_NAME_BYTES];
    device_plugin *plugin = plugins;

    TRY(read_kind(path, name));
    while (plugin < plugins + count && strcmp(plugin->name, name) != 0)
        plugin++;
    if (plugin == plugins + MOST_PLUGINS)
        return error_set(TUTTI_ERR_ARGUMENT, "%.300s is one plug-in more than the %d that Tutti takes", path,
                         MOST_PLUGINS);
    if (plugin < plugins + count && plugin->file)
        return TUTTI_OK;
    char *file = realpath(path, NULL);
    if (!file)
        return error_from_errno("can't find %.300s", path);
    (plugin < plugins + count ? plugin : add_kind(name))->file = file;
    return TUTTI_OK;
}

static int is_library(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && has_ending(entry->d_name);
}

/* Not by the locale, so that devices have the same numbers in every program. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static tutti_status add_folder(const char *folder)
{
    saved_error first = {0};
    struct dirent **entries;
    char path[PATH_MAX];
    int found = scandir(folder, &entries, is_library, compare_names);

    if (found < 0)
        return error_from_errno("can't read %.300s", folder);
    for (int i = 0; i < found; i++) {
        text out = text_start(path, sizeof path);
        text_add(&out, "%s/%s", folder, entries[i]->d_name);
        error_save(&first, add_file(path));
        free(entries[i]);
    }
    free((void *)entries);
    return error_restore(&first);
}

static void add_setting(void)
{
    char *list = strdup(setting_text(SETTING_DEVICE_PLUGINS));
    struct stat facts;

    if (!list)
        error_save(&problem, error_no_memory("the list"));
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        if (!*entry)
            continue;
        if (stat(entry, &facts) != 0)
            error_save(&problem, error_from_errno("can't find %.300s", entry));
        else
            error_save(&problem, S_ISDIR(facts.st_mode) ? add_folder(entry) : add_file(entry));
    }
    free(list);
}

/* The folder of the library or of the command. A program that has the static library in it has none: what
 * lies around that need not be its owner's. */
static bool find_home(char home[PATH_MAX], bool *is_command)
{
    struct link_map *object = NULL;
    char path[PATH_MAX + NAME_MAX + 2] = "/proc/self/exe";
    Dl_info facts;

    if (!dladdr1(shipped, &facts, (void **)&object, RTLD_DL_LINKMAP) || !object)
        return false;
    *is_command = !*object->l_name;
    if (!*is_command) {
        const char *slash = strrchr(object->l_name, '/');
        if (!slash || dlinfo(object, RTLD_DI_ORIGIN, home) != 0)
            return false;
        snprintf(path, sizeof path, "%s%s", home, slash);
    }
    if (!realpath(path, home))
        return false;
    char *slash = strrchr(home, '/');
    *slash = '\0';
    return !*is_command || !strcmp(slash + 1, "tutti");
}

static void add_own_folders(void)
{
    static const char *const beside[] = {".", "../lib", LIBRARIES_FROM_COMMAND};
    char home[PATH_MAX], folder[PATH_MAX];
    bool is_command;

    if (!find_home(home, &is_command))
        return;
    for (size_t i = 0; i < (is_command ? ARRAY_LENGTH(beside) : 1); i++) {
        text out = text_start(folder, sizeof folder);
        text_add(&out, "%s/%s/" FOLDER, home, beside[i]);
        (void)add_folder(folder);
    }
}

static void search(void)
{
    saved_error earlier = {0};

    error_save(&earlier, TUTTI_ERR_SYSTEM);
    for (size_t i = 0; i < ARRAY_LENGTH(shipped); i++)
        add_kind(shipped[i].name)->shipped = &shipped[i];
    add_setting();
    add_own_folders();
    error_restore(&earlier);
}

size_t plugin_count(void)
{
    pthread_once(&searched, search);
    return count;
}

device_plugin *plugin_at(size_t index)
{
    return index < plugin_count() ? &plugins[index] : NULL;
}

tutti_status plugins_check_setting(void)
{
    pthread_once(&searched, search);
    return problem.status ? error_set(TUTTI_ERR_ARGUMENT, "TUTTI_DEVICE_PLUGINS: %s", problem.text)
                          : TUTTI_OK;
}
