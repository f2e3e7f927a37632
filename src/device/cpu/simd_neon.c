/* The primitives of NEON, which every AArch64 processor has. */
#include "device/cpu/simd.h"

#if defined(__AARCH64EL__)
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define TARGET
#include "device/cpu/simd_types.inc"

static bool supported(void)
{
    return true;
}

INLINE vector load(const char *from, size_t bytes)
{
    return bytes == 16 ? (vector)vld1q_u8((const uint8_t *)from) : load_word(from, bytes);
}

INLINE void store(char *to, vector value, size_t bytes)
{
    if (bytes == 16)
        vst1q_u8((uint8_t *)to, (uint8x16_t)value);
    else
        store_word(to, value, bytes);
}

/* Arm's cores notice a run of whole lines, and bypass the cache by themselves. */
INLINE void stream(char *to, vector value, size_t bytes)
{
    store(to, value, bytes);
}

INLINE vector extend(vector value, size_t bytes)
{
    if (bytes == 1)
        return (vector)vmovl_u8(vget_low_u8((uint8x16_t)value));
    return (vector)vmovl_u16(vget_low_u16((uint16x8_t)value));
}

INLINE vector shorten(vector value, size_t bytes)
{
    uint16x8_t halves = vuzp1q_u16((uint16x8_t)value, (uint16x8_t)value);

    return bytes == 1 ? (vector)vuzp1q_u8((uint8x16_t)halves, (uint8x16_t)halves) : (vector)halves;
}

INLINE vector f16_to_f32(vector value)
{
    return (vector)vcvt_f32_f16(vget_low_f16((float16x8_t)value));
}

INLINE vector f32_to_f16(vector value)
{
    return (vector)vcombine_u16((uint16x4_t)vcvt_f16_f32((float32x4_t)value), vdup_n_u16(0));
}

/* FMAX passes a NaN on. */
INLINE bool any_nan_f32(vector a, vector b)
{
    return __builtin_isnan(vmaxvq_f32(vmaxq_f32((float32x4_t)a, (float32x4_t)b)));
}

INLINE bool any_nan_f64(vector a, vector b)
{
    return __builtin_isnan(vmaxvq_f64(vmaxq_f64((float64x2_t)a, (float64x2_t)b)));
}

INLINE vector low_halves(vector a, vector b)
{
    return (vector)vtrn1q_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE vector high_halves(vector a, vector b)
{
    return (vector)vtrn2q_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE vector subtract_saturating_u16(vector a, vector b)
{
    return (vector)vqsubq_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE vector swap_u64(vector value)
{
    return (vector)vextq_u8((uint8x16_t)value, (uint8x16_t)value, 8);
}

#include "device/cpu/reduce_vector.inc"

const simd_set simd_neon = {"neon", supported, select_reduce, select_copy, select_relay};
#endif
