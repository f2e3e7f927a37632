/* From source to a card's code. Only loading needs a card. */
#ifndef DEVICE_CUDA_COMPILER_H
#define DEVICE_CUDA_COMPILER_H

#include "device/cuda/driver.h"
#include "device/kernel/kernel.h"

#define NO_CONTRACTION "--fmad=false"

enum { MOST_COMPILE_OPTIONS = 64 };

typedef struct {
    const char *source;
    int architecture; /* 90 for compute capability 9.0 */
    const char *options[MOST_COMPILE_OPTIONS];
    size_t option_count;
    const char *const *header_names, *const *headers;
    int header_count;
    bool wants_ptx;
    const char *instance; /* a kernel template to instantiate, or null */
} compile_job;

typedef struct {
    char *binary, *ptx; /* the caller frees both */
    size_t bytes;
    char instance_symbol[512];
} compile_result;

/* compiler.c. For TUTTI_ERR_ARGUMENT the error's text is the compiler's log alone. */
tutti_status compiler_run(const compile_job *job, compile_result *result);

/* These two need cuda_compiler_check to have succeeded. */
void compiler_name(int architecture, text *out);
void compiler_add_header_folder(text *out);

/* ptx.c. Lists the kernels with their parameters' sizes, and the variables. */
void ptx_describe(const char *ptx, FILE *manifest);

/* translate.c. Rewrites OpenCL C as CUDA C++ that needs the prelude, and lists its kernels without the sizes
 * of their values. `contracts` says whether multiplications and additions may be fused. */
tutti_status translate_opencl(const char *definitions, const char *source, FILE *out, FILE *manifest,
                              bool *contracts);

/* program.c. As kernel_ops' compile and recipe. */
tutti_status cuda_compile_code(const kernel_code *code, const char *device_name, int architecture,
                               FILE *manifest, void **binary, size_t *bytes);
void cuda_recipe(int architecture, text *out);

/* kernel.c. Both need the context current. */
cu_result card_load_binary(cu_module *module, const void *binary);
cu_result card_load_function(cu_function *function, cu_module module, const char *name);

#endif
