#include "base/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool expand(const char *file, text *path)
{
    char name[64];

    if (file[0] == '$') {
        size_t length = strcspn(++file, "/");
        text_copy(name, size_min(length + 1, sizeof name), file);
        const char *value = getenv(name);
        if (!value || !*value)
            return false;
        text_add(path, "%s", value);
        file += length;
    }
    text_add(path, "%s", file);
    return true;
}

static bool try_file(library *vendor, const char *path, text *reasons)
{
    const char *separator = reasons->length ? "; " : "";
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    if (!handle) {
        /* The loader's words for a missing file are long, and the commonest. */
        const char *reason = dlerror();
        if (strstr(reason, path) == reason && strstr(reason, "No such file"))
            text_add(reasons, "%s%s was not found", separator, path);
        else
            text_add(reasons, "%s%s", separator, reason);
        return false;
    }
    if (vendor->own_marker && dlsym(handle, vendor->own_marker)) {
        text_add(reasons, "%s%s is Tutti's own", separator, path);
        dlclose(handle);
        return false;
    }
    for (size_t i = 0; i < vendor->symbol_count; i++) {
        void *function = dlsym(handle, vendor->symbols[i]);
        if (!function) {
            text_add(reasons, "%s%s has no function %s", separator, path, vendor->symbols[i]);
            memset(vendor->functions, 0, i * sizeof function);
            dlclose(handle);
            return false;
        }
        memcpy((char *)vendor->functions + i * sizeof function, (const void *)&function, sizeof function);
    }
    text_copy(vendor->file, sizeof vendor->file, path);
    return true;
}

static tutti_status search(library *vendor, const char *const *files)
{
    char reason_data[ERROR_TEXT_BYTES], path_data[PATH_MAX];
    text reasons = text_start(reason_data, sizeof reason_data);

    for (; *files; files++) {
        text path = text_start(path_data, sizeof path_data);
        if (expand(*files, &path) && try_file(vendor, path.data, &reasons))
            return TUTTI_OK;
    }
    return error_set(TUTTI_ERR_UNSUPPORTED, "can't load %s (%s): %s", vendor->title, reasons.data,
                     vendor->advice);
}

tutti_status library_load(library *vendor, const char *const *files)
{
    if (!atomic_load_explicit(&vendor->tried, memory_order_acquire)) {
        pthread_mutex_lock(&vendor->lock);
        if (!vendor->tried)
            error_save(&vendor->absence, search(vendor, files));
        vendor->tried = true;
        pthread_mutex_unlock(&vendor->lock);
    }
    return error_restore(&vendor->absence);
}
