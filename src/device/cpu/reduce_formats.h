/* The bit layouts of the floating-point types. */
#ifndef DEVICE_CPU_REDUCE_FORMATS_H
#define DEVICE_CPU_REDUCE_FORMATS_H

#include <stdint.h>

#include "tutti/types.h"

#define F32_SIGN 0x80000000U
#define F32_INFINITY 0x7f800000U
#define F32_NAN 0x7fc00000U
#define F64_SIGN UINT64_C(0x8000000000000000)
#define F64_NAN UINT64_C(0x7ff8000000000000)

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127 };

/* A type with fewer exponents than float32. Its codes are given without their sign. */
typedef struct {
    uint32_t bits, mantissa_bits, bias;
    uint32_t largest;  /* the codes above are infinity, if their mantissa is 0, or NaN */
    uint32_t overflow; /* what a value too large becomes */
    uint32_t nan;
} small_float;

static inline small_float small_float_of(tutti_dtype dtype)
{
    if (dtype == TUTTI_F8E4M3)
        return (small_float){8, 3, 7, .largest = 0x7e, .overflow = 0x7e, .nan = 0x7f};
    if (dtype == TUTTI_F8E5M2)
        return (small_float){8, 2, 15, .largest = 0x7b, .overflow = 0x7b, .nan = 0x7e};
    return (small_float){16, 10, 15, .largest = 0x7bff, .overflow = 0x7c00, .nan = 0x7e00};
}

/* How many of float32's mantissa bits the type lacks. */
static inline uint32_t small_float_shift(small_float format)
{
    return F32_MANTISSA_BITS - format.mantissa_bits;
}

/* What a normal number's shifted code lacks to be its float32 code. */
static inline uint32_t small_float_rebias(small_float format)
{
    return (F32_BIAS - format.bias) << F32_MANTISSA_BITS;
}

/* The float32 code of the least normal number. */
static inline uint32_t small_float_least_normal(small_float format)
{
    return small_float_rebias(format) + (1U << F32_MANTISSA_BITS);
}

/* The code of the power of two at which float32 is spaced like the type's subnormals. Adding it to a
 * subnormal rounds that to nearest even, and leaves the type's code in the sum's low bits. */
static inline uint32_t small_float_anchor(small_float format)
{
    return small_float_least_normal(format) + (small_float_shift(format) << F32_MANTISSA_BITS);
}

#endif
