/* As much of NVIDIA's run-time compiler as Tutti uses. Each function returns 0 for success. */
#ifndef DEVICE_CUDA_NVRTC_H
#define DEVICE_CUDA_NVRTC_H

#include <stddef.h>

typedef struct _nvrtcProgram *nvrtc_program;

#define NVRTC_FUNCTIONS(X)                                                                          \
    X(version, nvrtcVersion, unsigned, (int *, int *))                                              \
    X(error_text, nvrtcGetErrorString, const char *, (unsigned))                                    \
    X(architecture_count, nvrtcGetNumSupportedArchs, unsigned, (int *))                             \
    X(architectures, nvrtcGetSupportedArchs, unsigned, (int *))                                     \
    X(create, nvrtcCreateProgram, unsigned,                                                         \
      (nvrtc_program *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(destroy, nvrtcDestroyProgram, unsigned, (nvrtc_program *))                                    \
    X(add_name, nvrtcAddNameExpression, unsigned, (nvrtc_program, const char *))                    \
    X(lowered_name, nvrtcGetLoweredName, unsigned, (nvrtc_program, const char *, const char **))    \
    X(compile, nvrtcCompileProgram, unsigned, (nvrtc_program, int, const char *const *))            \
    X(log_size, nvrtcGetProgramLogSize, unsigned, (nvrtc_program, size_t *))                        \
    X(log, nvrtcGetProgramLog, unsigned, (nvrtc_program, char *))                                   \
    X(cubin_size, nvrtcGetCUBINSize, unsigned, (nvrtc_program, size_t *))                           \
    X(cubin, nvrtcGetCUBIN, unsigned, (nvrtc_program, char *))                                      \
    X(ptx_size, nvrtcGetPTXSize, unsigned, (nvrtc_program, size_t *))                               \
    X(ptx, nvrtcGetPTX, unsigned, (nvrtc_program, char *))

#endif
