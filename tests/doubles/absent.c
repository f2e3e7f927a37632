/* The functions that no other file defines. Their callers pass arguments, which every ABI lets them ignore.
 */
#include "device/cuda/driver.h"
#include "device/cuda/nvrtc.h"

#define ABSENT(member, symbol, result, parameters) \
    __attribute__((weak)) long symbol(void);       \
    long symbol(void)                              \
    {                                              \
        return 801;                                \
    }
DRIVER_FUNCTIONS(ABSENT)
NVRTC_FUNCTIONS(ABSENT)
