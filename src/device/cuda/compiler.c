/* Compiling CUDA C with NVRTC. */
#include "device/cuda/compiler.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "device/cache.h"
#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/cuda/nvrtc.h"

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
    error_describe("%s", log && *log ? log : nvrtc.error_text(result));
    free(log);
    return TUTTI_ERR_ARGUMENT;
}

static tutti_status fetch_code(nvrtc_program program, bool native, char **code, size_t *bytes)
{
    unsigned result = (native ? nvrtc.cubin_size : nvrtc.ptx_size)(program, bytes);

    *code = result ? NULL : calloc(*bytes + 1, 1);
    if (!result && !*code)
        return error_no_memory("a compiled kernel");
    if (!result)
        result = (native ? nvrtc.cubin : nvrtc.ptx)(program, *code);
    return result
               ? error_set(TUTTI_ERR_DEVICE, "NVRTC gives no code for a kernel: %s", nvrtc.error_text(result))
               : TUTTI_OK;
}

static tutti_status build(nvrtc_program program, const compile_job *job, compile_result *made)
{
    const char *options[MOST_COMPILE_OPTIONS + 1], *symbol = "";
    compile_target target;
    size_t ptx_bytes;

    TRY(choose_target(job->architecture, &target));
    options[0] = target.option;
    memcpy(options + 1, job->options, job->option_count * sizeof *options);
    unsigned result = job->instance ? nvrtc.add_name(program, job->instance) : 0;
    if (!result)
        result = nvrtc.compile(program, (int)job->option_count + 1, options);
    if (!result && job->instance)
        result = nvrtc.lowered_name(program, job->instance, &symbol);
    if (result)
        return refuse_source(program, result);
    text_copy(made->instance_symbol, sizeof made->instance_symbol, symbol);
    if (job->wants_ptx)
        TRY(fetch_code(program, false, &made->ptx, &ptx_bytes));
    return fetch_code(program, target.native, &made->binary, &made->bytes);
}

tutti_status compiler_run(const compile_job *job, compile_result *result)
{
    compile_result made = {0};
    nvrtc_program program;

    TRY(cuda_compiler_check());
    unsigned failure =
        nvrtc.create(&program, job->source, "kernel.cu", job->header_count, job->headers, job->header_names);
    if (failure)
        return error_set(TUTTI_ERR_DEVICE, "NVRTC takes no program: %s", nvrtc.error_text(failure));
    tutti_status status = build(program, job, &made);
    nvrtc.destroy(&program);
    if (status) {
        free(made.binary);
        free(made.ptx);
    } else {
        *result = made;
    }
    return status;
}

void compiler_name(int architecture, text *out)
{
    compile_target target = {0};
    int major = 0, minor = 0;

    choose_target(architecture, &target);
    nvrtc.version(&major, &minor);
    text_add(out, "NVRTC %d.%d %s", major, minor, target.option);
}

void compiler_add_header_folder(text *out)
{
    Dl_info place;
    const char *slash =
        dladdr(__extension__(void *) nvrtc.version, &place) ? strrchr(place.dli_fname, '/') : NULL;

    if (slash)
        text_add(out, "%.*s/../include", (int)(slash - place.dli_fname), place.dli_fname);
    else
        text_add(out, "/usr/local/cuda/include");
}

tutti_status cuda_compile(const char *source, int architecture, void **binary, size_t *bytes)
{
    compile_job job = {
        .source = source, .architecture = architecture, .options = {NO_CONTRACTION}, .option_count = 1};
    compile_result result;
    char data[128];
    text recipe = text_start(data, sizeof data);

    TRY(cuda_compiler_check());
    compiler_name(architecture, &recipe);
    text_add(&recipe, " " NO_CONTRACTION);
    if (cache_read(data, source, binary, bytes))
        return TUTTI_OK;

    double start = clock_now();
    tutti_status status = compiler_run(&job, &result);
    if (status == TUTTI_ERR_ARGUMENT)
        return error_set(status, "a CUDA kernel does not compile: %s", tutti_last_error());
    TRY(status);
    log_write(LOG_INFO, "compiled a kernel in %.2f s with %s", clock_now() - start, data);
    cache_write(data, source, result.binary, result.bytes);
    *binary = result.binary;
    *bytes = result.bytes;
    return TUTTI_OK;
}
