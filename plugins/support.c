#include "support.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char failure[1024];

void describe_failure(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
}

const char *explain(void)
{
    return failure;
}

tutti_status load_functions(const char *file, const char *const *symbols, void *functions)
{
    char path[PATH_MAX];
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);

    snprintf(path, sizeof path, "%s/%s", SDK_LIBRARIES, file);
    if (!handle && !(handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        return FAIL(TUTTI_ERR_UNSUPPORTED, "%s", dlerror());
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(handle, symbols[i]);
        if (!function)
            return FAIL(TUTTI_ERR_UNSUPPORTED, "%s has no function %s", file, symbols[i]);
        memcpy((char *)functions + i * sizeof function, (const void *)&function, sizeof function);
    }
    return TUTTI_OK;
}
