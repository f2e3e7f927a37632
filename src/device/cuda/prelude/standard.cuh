// Stands for each of the C library's headers in CUDA C. NVRTC itself declares the functions.
#ifndef TUTTI_STANDARD
#define TUTTI_STANDARD

#include <tutti_limits.h>

#define TUTTI_INTEGERS                                                                                \
    typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t; \
    typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;        \
    typedef unsigned long long uint64_t; typedef long long intptr_t; typedef unsigned long long uintptr_t;

TUTTI_INTEGERS
typedef unsigned uint;

namespace std {
TUTTI_INTEGERS
using ::ptrdiff_t;
using ::size_t;
}

#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX

#endif
