/* The start of a vector set, which has defined VECTOR_BYTES and the attribute TARGET.
 *
 * The set then defines these primitives, and includes reduce_vector.inc. `bytes` is a constant power of two,
 * at most VECTOR_BYTES, and means a vector's lowest bytes.
 *
 *   load(from, bytes)               the rest of the vector is zero
 *   store(to, value, bytes)
 *   stream(to, value, bytes)        bypasses the cache; aligned, and at least a quarter of a vector
 *   extend(value, bytes)            the first lanes of 1 or 2 bytes to twice that width, unsigned
 *   shorten(value, bytes)           32-bit lanes to 1 or 2 bytes, for values that fit
 *   f16_to_f32(value)               the first float16 lanes
 *   f32_to_f16(value)               the reverse, to nearest even
 *   any_nan_f32(a, b), any_nan_f64(a, b)
 *   low_halves(a, b)                in each 32-bit lane: a's low half, and b's low half above it
 *   high_halves(a, b)               the same for the high halves
 *   subtract_saturating_u16(a, b)
 *   swap_u64(value)                 exchanges neighbouring 64-bit lanes
 *
 * Loads and stores touch no byte beyond `bytes`, not even under a mask: the next line may be another core's,
 * and a load that is wider than the store before it has to wait for that store. */
#include "base/util.h"
#include "device/cpu/reduce_formats.h"
#include "device/cpu/reduce_kernels.h"

/* A kernel is generic code, inlined with constant arguments. Unoptimised, nothing would fold away. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline)) TARGET
#else
#define INLINE static inline TARGET
#endif

/* GCC's -Og folds too little of them to end in minutes, and its -O3 only multiplies their loops. */
#if defined(__OPTIMIZE__) && !defined(__clang__)
#pragma GCC optimize("O2", "fp-contract=off")
#endif

#define LANES __attribute__((vector_size(VECTOR_BYTES)))
typedef int8_t i8s LANES;
typedef uint8_t u8s LANES;
typedef int16_t i16s LANES;
typedef uint16_t u16s LANES;
typedef int32_t i32s LANES;
typedef uint32_t u32s LANES;
typedef int64_t i64s LANES;
typedef uint64_t u64s LANES;
typedef float f32s LANES;
typedef double f64s LANES;

/* Bits, of whichever type. */
typedef u32s vector;

typedef uint16_t unaligned_u16 __attribute__((aligned(1), may_alias));
typedef uint32_t unaligned_u32 __attribute__((aligned(1), may_alias));
typedef uint64_t unaligned_u64 __attribute__((aligned(1), may_alias));

/* Loads and stores of up to 8 bytes, for the primitives. */
INLINE vector load_word(const char *from, size_t bytes)
{
    if (bytes == 8)
        return (vector)(u64s){*(const unaligned_u64 *)from};
    if (bytes == 4)
        return (vector){*(const unaligned_u32 *)from};
    return (vector){bytes == 2 ? *(const unaligned_u16 *)from : *(const uint8_t *)from};
}

INLINE void store_word(char *to, vector value, size_t bytes)
{
    if (bytes == 8)
        *(unaligned_u64 *)to = ((u64s)value)[0];
    else if (bytes == 4)
        *(unaligned_u32 *)to = value[0];
    else if (bytes == 2)
        *(unaligned_u16 *)to = (uint16_t)value[0];
    else
        *to = (char)value[0];
}
