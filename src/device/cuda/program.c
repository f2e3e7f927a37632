/* Compiling a program's CUDA C or OpenCL C. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "device/cuda/compiler.h"
#include "device/cuda/cuda.h"

static const char limits[] = {
#include "device/cuda/prelude/limits.cuh.inc"
};
static const char standard[] = {
#include "device/cuda/prelude/standard.cuh.inc"
};
static const char opencl_macros[] = {
#include "device/cuda/prelude/opencl_macros.cuh.inc"
};
static const char opencl_types[] = {
#include "device/cuda/prelude/opencl_types.cuh.inc"
};
static const char opencl_maths[] = {
#include "device/cuda/prelude/opencl_maths.cuh.inc"
};
static const char opencl_work[] = {
#include "device/cuda/prelude/opencl_work.cuh.inc"
};

/* NVRTC has none of the host's headers, though it knows most of what kernels want from them. */
static const char *const host_headers[] = {"assert.h",       "float.h",
                                           "limits.h",       "math.h",
                                           "stdbool.h",      "stddef.h",
                                           "stdint.h",       "stdio.h",
                                           "stdlib.h",       "string.h",
                                           "cassert",        "cfloat",
                                           "climits",        "cmath",
                                           "cstddef",        "cstdint",
                                           "cstdio",         "cstdlib",
                                           "cstring",        "cuda.h",
                                           "cuda_runtime.h", "device_launch_parameters.h"};

enum { HOST_HEADERS = ARRAY_LENGTH(host_headers) };

void cuda_recipe(int architecture, text *out)
{
    static const char *const preludes[] = {limits,       standard,     opencl_macros,
                                           opencl_types, opencl_maths, opencl_work};
    uint64_t hash = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(preludes); i++)
        hash = hash_bytes(hash, preludes[i], strlen(preludes[i]));
    compiler_name(architecture, out);
    text_add(out, " prelude %llx", (unsigned long long)hash);
}

/* OpenCL's own options only permit liberties, but for these. */
static const char *nvrtc_option(const char *option)
{
    if (strcmp(option, "-cl-fast-relaxed-math") == 0)
        return "--use_fast_math";
    if (strcmp(option, "-cl-denorms-are-zero") == 0)
        return "--ftz=true";
    return strncmp(option, "-cl-", 4) == 0 || strcmp(option, "-Werror") == 0 || strcmp(option, "-w") == 0
               ? NULL
               : option;
}

/* Warnings are off, since they would crowd the errors out of the message. */
static tutti_status run_job(const kernel_code *code, compile_job *job, compile_result *result)
{
    char *options = strdup(code->options), *cursor = options;
    tutti_status status = options ? TUTTI_OK : error_no_memory("a kernel");

    job->wants_ptx = true;
    job->options[job->option_count++] = "--device-as-default-execution-space";
    job->options[job->option_count++] = "--disable-warnings";
    for (const char *option; !status && (option = strsep(&cursor, "\n"));) {
        if (job->option_count == MOST_COMPILE_OPTIONS)
            status = error_set(TUTTI_ERR_ARGUMENT, "it has too many options");
        else if (*option && nvrtc_option(option))
            job->options[job->option_count++] = nvrtc_option(option);
    }
    if (!status)
        status = compiler_run(job, result);
    free(options);
    return status;
}

static tutti_status describe(const compile_result *result, char **manifest)
{
    draft out;

    TRY(draft_open(&out));
    ptx_describe(result->ptx, out.file);
    return draft_close(&out, TUTTI_OK, manifest);
}

static tutti_status compile_cuda(const kernel_code *code, int architecture, FILE *manifest,
                                 compile_result *result)
{
    const char *names[HOST_HEADERS + 1] = {"tutti_limits.h"}, *headers[HOST_HEADERS + 1] = {limits};
    char toolkit[PATH_MAX], cccl[PATH_MAX + sizeof "/cccl"], *found;
    text option = text_start(toolkit, sizeof toolkit);
    compile_job job = {.source = code->text,
                       .architecture = architecture,
                       .options = {toolkit, cccl},
                       .option_count = 2,
                       .header_names = names,
                       .headers = headers,
                       .header_count = HOST_HEADERS + 1,
                       .instance = *code->instance ? code->instance : NULL};
    manifest_entry entry;

    text_add(&option, "--include-path=");
    compiler_add_header_folder(&option);
    snprintf(cccl, sizeof cccl, "%s/cccl", toolkit);
    for (size_t i = 0; i < HOST_HEADERS; i++) {
        names[i + 1] = host_headers[i];
        headers[i + 1] = standard;
    }
    TRY(run_job(code, &job, result));
    TRY(describe(result, &found));
    for (const char *lines = found; manifest_next(&lines, &entry);) {
        bool is_instance = job.instance && strcmp(entry.symbol, result->instance_symbol) == 0;
        manifest_add(manifest, entry.kind, entry.number, is_instance ? job.instance : entry.name,
                     entry.symbol);
    }
    free(found);
    return TUTTI_OK;
}

static tutti_status translate(const kernel_code *code, FILE *kernels, bool *contracts, char **source)
{
    char definitions[sizeof limits + sizeof opencl_macros + 64];
    draft out;

    snprintf(definitions, sizeof definitions, "%s%s%s", limits, opencl_macros,
             strstr(code->options, "-cl-fast-relaxed-math") ? "#define __FAST_RELAXED_MATH__ 1\n" : "");
    TRY(draft_open(&out));
    fprintf(out.file, "#line 1 \"built-in\"\n%s%s%s", opencl_types, opencl_maths, opencl_work);
    return draft_close(&out, translate_opencl(definitions, code->text, out.file, kernels, contracts), source);
}

/* Each kernel's first parameter in the PTX is its range. */
static tutti_status add_sizes(const char *kernels, const compile_result *result, FILE *manifest)
{
    manifest_entry entry, compiled = {0};
    const char *parameters = "";
    char *found;

    TRY(describe(result, &found));
    while (manifest_next(&kernels, &entry)) {
        if (entry.kind == ENTRY_KERNEL)
            manifest_find(found, ENTRY_KERNEL, entry.symbol, &compiled, &parameters);
        if (entry.kind != ENTRY_GROUP)
            manifest_next(&parameters, &compiled);
        manifest_add(manifest, entry.kind, entry.kind == PARAMETER_VALUE ? compiled.number : entry.number,
                     entry.name, entry.symbol);
    }
    free(found);
    return TUTTI_OK;
}

static tutti_status compile_opencl(const kernel_code *code, int architecture, FILE *manifest,
                                   compile_result *result)
{
    char *source = NULL, *kernels = NULL;
    bool contracts = true;
    draft list;

    TRY(draft_open(&list));
    tutti_status status = draft_close(&list, translate(code, list.file, &contracts, &source), &kernels);
    compile_job job = {.source = source,
                       .architecture = architecture,
                       .options = {"--std=c++20", NO_CONTRACTION},
                       .option_count = contracts ? 1 : 2};
    if (!status)
        status = run_job(code, &job, result);
    if (!status)
        status = add_sizes(kernels, result, manifest);
    free(kernels);
    free(source);
    return status;
}

tutti_status cuda_compile_code(const kernel_code *code, const char *device_name, int architecture,
                               FILE *manifest, void **binary, size_t *bytes)
{
    compile_result result = {0};

    TRY(cuda_compiler_check());
    tutti_status status = (code->language == TUTTI_CUDA_C ? compile_cuda : compile_opencl)(code, architecture,
                                                                                           manifest, &result);
    free(result.ptx);
    if (status) {
        free(result.binary);
        return status == TUTTI_ERR_ARGUMENT ? kernel_refuse_code(code, device_name, tutti_last_error())
                                            : status;
    }
    *binary = result.binary;
    *bytes = result.bytes;
    return TUTTI_OK;
}
