/* Compiles only if our declarations of OpenCL agree with Khronos'. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>

#include "device/opencl/driver.h"

#define SAME_VALUE(name, value) _Static_assert(OCL_##name == CL_##name, #name);
OPENCL_ERRORS(SAME_VALUE)
OPENCL_CONSTANTS(SAME_VALUE)

#define SAME_SIGNATURE(member, symbol, result, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&symbol), result(*) parameters), #symbol);
OPENCL_FUNCTIONS(SAME_SIGNATURE)
