#include "device/opencl/driver.h"

#include <dlfcn.h>

opencl_functions opencl_driver;

tutti_status opencl_load(void)
{
    static const char *const symbols[] = {OPENCL_FUNCTIONS(LIBRARY_SYMBOL)};
    static library loader =
        LIBRARY("OpenCL's ICD loader",
                "install it (Debian's ocl-icd-libopencl1) and a driver: the GPU vendor's, or pocl-opencl-icd "
                "for the CPU",
                symbols, &opencl_driver);
    const char *files[] = {NULL, "libOpenCL.so.1", "$CUDA_HOME/lib64/libOpenCL.so.1", NULL};
    Dl_info linked = {0};

    /* The program's handles belong to the OpenCL that it calls, which a tool like Oclgrind may have
     * preloaded. */
    void *function = loader.tried ? NULL : dlsym(RTLD_DEFAULT, symbols[0]);
    if (function && dladdr(function, &linked))
        files[0] = linked.dli_fname;
    return library_load(&loader, files[0] ? files : files + 1);
}

const char *opencl_error_name(ocl_result result)
{
    switch (result) {
#define X(name, value) \
    case (value):      \
        return "CL_" #name;
        OPENCL_ERRORS(X)
#undef X
    default:
        return NULL;
    }
}

void opencl_describe(ocl_result result, const char *who, const char *action)
{
    const char *name = opencl_error_name(result);

    if (name)
        error_describe("%s: can't %s: %s", who, action, name);
    else
        error_describe("%s: can't %s: OpenCL error %d", who, action, result);
}
