/* Compiles only if our declarations of the driver and NVRTC agree with the toolkit's. */
#include <cuda.h>
#include <nvrtc.h>

#include "device/cuda/driver.h"
#include "device/cuda/nvrtc.h"

#define SAME_VALUE(ours, theirs, value) _Static_assert((int)(ours) == (int)(theirs), #theirs);
DRIVER_CONSTANTS(SAME_VALUE)
SAME_VALUE(0, NVRTC_SUCCESS, 0)

#define SAME_SIZE(ours, theirs) \
    _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs)
SAME_SIZE(cu_uuid, CUuuid);
SAME_SIZE(cu_ipc_handle, CUipcMemHandle);
SAME_SIZE(cu_word_operation, CUstreamBatchMemOpParams);

#define SAME_FIELD(ours, theirs)                                                                            \
    _Static_assert(offsetof(cu_word_operation, ours) == offsetof(CUstreamBatchMemOpParams, theirs) &&       \
                       sizeof((cu_word_operation){0}.ours) == sizeof((CUstreamBatchMemOpParams){0}.theirs), \
                   #theirs)
SAME_FIELD(operation, operation);
SAME_FIELD(address, waitValue.address);
SAME_FIELD(value, waitValue.value64);
SAME_FIELD(flags, waitValue.flags);
SAME_FIELD(address, writeValue.address);
SAME_FIELD(value, writeValue.value64);
SAME_FIELD(flags, writeValue.flags);

SAME_SIZE(cu_rows_copy, CUDA_MEMCPY2D);
#define SAME_PLACE(ours, theirs) \
    _Static_assert(offsetof(cu_rows_copy, ours) == offsetof(CUDA_MEMCPY2D, theirs), #theirs)
SAME_PLACE(from.memory_type, srcMemoryType);
SAME_PLACE(from.address, srcDevice);
SAME_PLACE(from.pitch, srcPitch);
SAME_PLACE(to.memory_type, dstMemoryType);
SAME_PLACE(to.address, dstDevice);
SAME_PLACE(to.pitch, dstPitch);
SAME_PLACE(bytes, WidthInBytes);
SAME_PLACE(rows, Height);

#define cu_rows_copy CUDA_MEMCPY2D
#define cu_uuid CUuuid
#define cu_ipc_handle CUipcMemHandle
#define cu_word_operation CUstreamBatchMemOpParams
#define SAME_SIGNATURE(member, symbol, result, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&symbol), result(*) parameters), #symbol);
DRIVER_FUNCTIONS(SAME_SIGNATURE)
NVRTC_FUNCTIONS(SAME_SIGNATURE)

/* cuda.h turns a function's plain name into that of its present version, so none of ours may change. The
 * exception has the same signature in both versions, and early CUDA 12 drivers lack the second. */
#undef cuEventElapsedTime
#define EXPANDED(symbol) #symbol
#define PRESENT_VERSION(member, symbol, result, parameters) \
    _Static_assert(sizeof #symbol == sizeof EXPANDED(symbol), #symbol " is " EXPANDED(symbol));
DRIVER_FUNCTIONS(PRESENT_VERSION)
