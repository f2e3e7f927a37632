/* The primitives of AVX-512, as every processor since Skylake-SP and Zen 4 has it. */
#include "device/cpu/simd.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#include "device/cpu/simd_types.inc"

#define HIGH_HALVES 0xaaaaaaaaU

static bool supported(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

INLINE __m128i low_128(vector value)
{
    return _mm512_castsi512_si128((__m512i)value);
}

INLINE __m256i low_256(vector value)
{
    return _mm512_castsi512_si256((__m512i)value);
}

INLINE vector load(const char *from, size_t bytes)
{
    if (bytes == 64)
        return (vector)_mm512_loadu_si512(from);
    if (bytes == 32)
        return (vector)_mm512_zextsi256_si512(_mm256_loadu_si256((const void *)from));
    if (bytes == 16)
        return (vector)_mm512_zextsi128_si512(_mm_loadu_si128((const void *)from));
    return load_word(from, bytes);
}

INLINE void store(char *to, vector value, size_t bytes)
{
    if (bytes == 64)
        _mm512_storeu_si512(to, (__m512i)value);
    else if (bytes == 32)
        _mm256_storeu_si256((void *)to, low_256(value));
    else if (bytes == 16)
        _mm_storeu_si128((void *)to, low_128(value));
    else
        store_word(to, value, bytes);
}

INLINE void stream(char *to, vector value, size_t bytes)
{
    if (bytes == 64)
        _mm512_stream_si512((void *)to, (__m512i)value);
    else if (bytes == 32)
        _mm256_stream_si256((void *)to, low_256(value));
    else
        _mm_stream_si128((void *)to, low_128(value));
}

INLINE vector extend(vector value, size_t bytes)
{
    return (vector)(bytes == 1 ? _mm512_castsi256_si512(_mm256_cvtepu8_epi16(low_128(value)))
                               : _mm512_cvtepu16_epi32(low_256(value)));
}

INLINE vector shorten(vector value, size_t bytes)
{
    if (bytes == 1)
        return (vector)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)value));
    return (vector)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)value));
}

INLINE vector f16_to_f32(vector value)
{
    return (vector)_mm512_cvtph_ps(low_256(value));
}

INLINE vector f32_to_f16(vector value)
{
    return (vector)_mm512_castsi256_si512(
        _mm512_maskz_cvtps_ph(0xffff, (__m512)value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE bool any_nan_f32(vector a, vector b)
{
    return _mm512_mask_cmp_ps_mask(0xffff, (__m512)a, (__m512)b, _CMP_UNORD_Q);
}

INLINE bool any_nan_f64(vector a, vector b)
{
    return _mm512_mask_cmp_pd_mask(0xff, (__m512d)a, (__m512d)b, _CMP_UNORD_Q);
}

INLINE vector low_halves(vector a, vector b)
{
    return (vector)_mm512_mask_mov_epi16((__m512i)a, HIGH_HALVES, (__m512i)(b << 16));
}

INLINE vector high_halves(vector a, vector b)
{
    return (vector)_mm512_mask_mov_epi16((__m512i)(a >> 16), HIGH_HALVES, (__m512i)b);
}

INLINE vector subtract_saturating_u16(vector a, vector b)
{
    return (vector)_mm512_subs_epu16((__m512i)a, (__m512i)b);
}

INLINE vector swap_u64(vector value)
{
    return (vector)_mm512_shuffle_epi32((__m512i)value, _MM_PERM_BADC);
}

#include "device/cpu/reduce_vector.inc"

const simd_set simd_avx512 = {"avx512", supported, select_reduce, select_copy, select_relay};
#endif
