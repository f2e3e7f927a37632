/* Loading code, and launching the library's own kernels. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/compiler.h"
#include "device/cuda/hold.h"

typedef struct loaded_module {
    tutti_device *device;
    cu_module native;
    cuda_kernel *_Atomic kernels;
    struct loaded_module *next;
    char source[];
} loaded_module;

struct cuda_kernel {
    tutti_device *device;
    cu_function function;
    cuda_kernel *next;
    char name[];
};

/* The lists only grow, at the front and under the lock, so finding a loaded kernel never waits for another
 * thread's compiler. */
static loaded_module *_Atomic modules;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

static loaded_module *find_module(const tutti_device *device, const char *source)
{
    loaded_module *module = modules;

    while (module && (module->device != device || strcmp(module->source, source) != 0))
        module = module->next;
    return module;
}

static cuda_kernel *find_kernel(loaded_module *module, const char *name)
{
    cuda_kernel *kernel = module ? module->kernels : NULL;

    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    return kernel;
}

cu_result card_load_binary(cu_module *module, const void *binary)
{
    bool quiet = quiet_await();
    cu_result result = cuda_driver.module_load(module, binary);

    if (quiet)
        quiet_end();
    return result;
}

/* The driver may have left the loading of the kernel's code until now. */
cu_result card_load_function(cu_function *function, cu_module module, const char *name)
{
    bool quiet = quiet_await();
    cu_result result = cuda_driver.module_function(function, module, name);

    if (quiet)
        quiet_end();
    return result;
}

static tutti_status load_module(tutti_device *device, const char *source, loaded_module **module)
{
    size_t source_bytes = strlen(source) + 1, bytes;
    void *binary;

    TRY(cuda_compile(source, card_of(device)->architecture, &binary, &bytes));
    loaded_module *made = calloc(1, sizeof *made + source_bytes);
    tutti_status status = made ? CARD_CALL(device, "load a kernel", card_load_binary(&made->native, binary))
                               : error_no_memory("a kernel");
    free(binary);
    if (status) {
        free(made);
        return status;
    }
    made->device = device;
    memcpy(made->source, source, source_bytes);
    made->next = modules;
    modules = made;
    *module = made;
    return TUTTI_OK;
}

static tutti_status load_kernel(tutti_device *device, const char *source, const char *name,
                                cuda_kernel **kernel)
{
    loaded_module *module = find_module(device, source);
    cuda_kernel *found = find_kernel(module, name);
    size_t name_bytes = strlen(name) + 1;
    cu_function function = NULL;

    if (!found) {
        if (!module)
            TRY(load_module(device, source, &module));
        tutti_status status =
            CARD_CALL(device, "load it", card_load_function(&function, module->native, name));
        if (status)
            return error_set(status, "the extern \"C\" kernel \"%s\" on %s", name, tutti_last_error());
        found = malloc(sizeof *found + name_bytes);
        if (!found)
            return error_no_memory("a kernel");
        found->device = device;
        found->function = function;
        memcpy(found->name, name, name_bytes);
        found->next = module->kernels;
        module->kernels = found;
    }
    *kernel = found;
    return TUTTI_OK;
}

tutti_status cuda_kernel_get(tutti_device *device, const char *source, const char *name, cuda_kernel **kernel)
{
    cuda_kernel *found = find_kernel(find_module(device, source), name);

    if (found) {
        *kernel = found;
        return TUTTI_OK;
    }
    pthread_mutex_lock(&load_lock);
    tutti_status status = load_kernel(device, source, name, kernel);
    pthread_mutex_unlock(&load_lock);
    return status;
}

tutti_status cuda_kernel_launch(cuda_kernel *kernel, unsigned blocks_x, unsigned blocks_y, unsigned threads,
                                void *parameter, tutti_stream *stream)
{
    return CARD_CALL(kernel->device, "launch a kernel",
                     cuda_driver.launch(kernel->function, blocks_x, blocks_y, 1, threads, 1, 1, 0,
                                        native_of(stream), &parameter, NULL));
}
