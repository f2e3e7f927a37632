#include "plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The command exports the library's functions, so a plug-in registers here even if it was linked with
 * -ltutti. A bare name is a file here, not one for the loader to search for. */
static tutti_status load(const char *file)
{
    char path[PATH_MAX];
    text out = text_start(path, sizeof path);
    tutti_status (*init)(void);

    text_add(&out, "%s%s", strchr(file, '/') ? "" : "./", file);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(TUTTI_ERR_ARGUMENT, "--plugin: %s (a plug-in is built with `cc -shared -fPIC`)",
                         dlerror());
    void *symbol = dlsym(handle, "tutti_plugin_init");
    if (!symbol)
        return error_set(TUTTI_ERR_ARGUMENT, "--plugin: %s has no function tutti_plugin_init", file);
    memcpy((void *)&init, (const void *)&symbol, sizeof init);
    error_describe("it gave no reason");
    if (init() != TUTTI_OK)
        return error_set(TUTTI_ERR_ARGUMENT, "--plugin: tutti_plugin_init of %s failed: %s", file,
                         tutti_last_error());
    if (algorithm_total() == algorithm_count)
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "--plugin: %s registered nothing here (it must not be linked with the static library)", file);
    return TUTTI_OK;
}

tutti_status plugins_load(const char *files)
{
    char *copy = files ? strdup(files) : NULL, *rest = copy;
    tutti_status status = copy || !files ? TUTTI_OK : error_no_memory("the list of plug-ins");

    while (rest && !status)
        status = load(strsep(&rest, ":"));
    free(copy);
    return status;
}

const char *plugins_sole_algorithm(collective kind)
{
    const char *name = NULL;
    int found = 0;

    for (int i = algorithm_count; i < algorithm_total() && kind != COLLECTIVE_OPERATOR; i++) {
        if (custom_kind(algorithm_at(i)) == kind) {
            name = algorithm_at(i)->name;
            found++;
        }
    }
    return found == 1 ? name : NULL;
}

bool names_plan_file(const char *argument)
{
    const char *dot = strrchr(argument, '.');

    return strchr(argument, '/') || (dot && !strcasecmp(dot, ".xml"));
}

tutti_status plugin_resolve(const char *name, plan_call *call, const algorithm **found)
{
    int number = custom_find(name, COLLECTIVE_OPERATOR);

    if (number < 0 && names_plan_file(name))
        TRY(custom_load_unproven(name, &number));
    if (number >= 0) {
        *found = algorithm_at(number);
        call->kind = custom_kind(*found);
    } else {
        TRY(algorithm_named(name, call->kind, found));
    }
    if (custom_file(*found))
        call->size = custom_file(*found)->size;
    return TUTTI_OK;
}
