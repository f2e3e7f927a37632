/* Compiling CUDA C with NVRTC. */
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "device/cache.h"
#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/cuda/nvrtc.h"

#define NO_CONTRACTION "--fmad=false"
#define IN_TOOLKITS(file) \
    file, "$CUDA_HOME/lib64/" file, "$CUDA_HOME/lib/" file, "/usr/local/cuda/lib64/" file

typedef struct {
    bool native; /* machine code; else PTX, for a card newer than the compiler, which the driver finishes */
    char option[48];
} compile_target;

static struct {
    NVRTC_FUNCTIONS(LIBRARY_MEMBER)
} nvrtc;

/* A driver can't load what a later major version has compiled. */
static bool driver_predates_13(void)
{
    saved_error earlier = {0};
    int version = 0;

    error_save(&earlier, TUTTI_ERR_SYSTEM);
    bool known = driver_load() == TUTTI_OK && cuda_driver.version(&version) == DRIVER_OK;
    error_restore(&earlier);
    return known && version < 13000;
}

tutti_status cuda_compiler_check(void)
{
    static const char *const symbols[] = {NVRTC_FUNCTIONS(LIBRARY_SYMBOL)};
    static const char *const from_12[] = {IN_TOOLKITS("libnvrtc.so.12"), IN_TOOLKITS("libnvrtc.so"), NULL};
    static const char *const from_13[] = {IN_TOOLKITS("libnvrtc.so.13"), IN_TOOLKITS("libnvrtc.so.12"),
                                          IN_TOOLKITS("libnvrtc.so"), NULL};
    static library compiler = LIBRARY("NVRTC, which compiles CUDA kernels",
                                      "install the CUDA toolkit, or set CUDA_HOME to it", symbols, &nvrtc);

    return library_load(&compiler, driver_predates_13() ? from_12 : from_13);
}

static tutti_status choose_target(int architecture, compile_target *target)
{
    int count = 0, known[128], best = 0;

    if (nvrtc.architecture_count(&count) || count > (int)ARRAY_LENGTH(known) || nvrtc.architectures(known))
        return error_set(TUTTI_ERR_DEVICE, "NVRTC does not say which cards it compiles for");
    for (int i = 0; i < count; i++) {
        if (known[i] <= architecture && known[i] > best)
            best = known[i];
    }
    if (!best)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "this NVRTC can't compile for compute capability %d.%d; an older CUDA toolkit may",
                         architecture / 10, architecture % 10);
    target->native = best == architecture;
    snprintf(target->option, sizeof target->option, "--gpu-architecture=%s_%d",
             target->native ? "sm" : "compute", best);
    return TUTTI_OK;
}

static tutti_status refuse_source(nvrtc_program program, unsigned result)
{
    size_t bytes = 0;
    char *log = nvrtc.log_size(program, &bytes) ? NULL : calloc(bytes + 1, 1);

    if (log)
        nvrtc.log(program, log);
    error_describe("a CUDA kernel does not compile (%s): %s", nvrtc.error_text(result), log ? log : "");
    free(log);
    return TUTTI_ERR_ARGUMENT;
}

static tutti_status build(nvrtc_program program, const compile_target *target, void **binary, size_t *bytes)
{
    const char *const options[] = {target->option, NO_CONTRACTION};
    unsigned result = nvrtc.compile(program, ARRAY_LENGTH(options), options);
    size_t size = 0;

    if (result)
        return refuse_source(program, result);
    result = (target->native ? nvrtc.cubin_size : nvrtc.ptx_size)(program, &size);
    char *code = malloc(size + 1);
    if (!code)
        return error_no_memory("a compiled kernel");
    if (!result)
        result = (target->native ? nvrtc.cubin : nvrtc.ptx)(program, code);
    if (result) {
        free(code);
        return error_set(TUTTI_ERR_DEVICE, "NVRTC gives no code for a kernel: %s", nvrtc.error_text(result));
    }
    *binary = code;
    *bytes = size;
    return TUTTI_OK;
}

tutti_status cuda_compile(const char *source, int architecture, void **binary, size_t *bytes)
{
    compile_target target;
    nvrtc_program program;
    char recipe[128];
    int major = 0, minor = 0;

    TRY(cuda_compiler_check());
    TRY(choose_target(architecture, &target));
    nvrtc.version(&major, &minor);
    snprintf(recipe, sizeof recipe, "NVRTC %d.%d %s " NO_CONTRACTION, major, minor, target.option);
    if (cache_read(recipe, source, binary, bytes))
        return TUTTI_OK;

    double start = clock_now();
    unsigned result = nvrtc.create(&program, source, "kernel.cu", 0, NULL, NULL);
    if (result)
        return error_set(TUTTI_ERR_DEVICE, "NVRTC takes no program: %s", nvrtc.error_text(result));
    tutti_status status = build(program, &target, binary, bytes);
    nvrtc.destroy(&program);
    TRY(status);
    log_write(LOG_INFO, "compiled a kernel in %.2f s with %s", clock_now() - start, recipe);
    cache_write(recipe, source, *binary, *bytes);
    return TUTTI_OK;
}
