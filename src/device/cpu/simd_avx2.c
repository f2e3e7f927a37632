/* The primitives of AVX2 with F16C. */
#include "device/cpu/simd.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "device/cpu/simd_types.inc"

static bool supported(void)
{
    unsigned eax, ebx, ecx, edx;

    /* Older compilers' __builtin_cpu_supports has no name for F16C. */
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

INLINE __m128i low_128(vector value)
{
    return _mm256_castsi256_si128((__m256i)value);
}

INLINE vector load(const char *from, size_t bytes)
{
    if (bytes == 32)
        return (vector)_mm256_loadu_si256((const void *)from);
    if (bytes == 16)
        return (vector)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
    return load_word(from, bytes);
}

INLINE void store(char *to, vector value, size_t bytes)
{
    if (bytes == 32)
        _mm256_storeu_si256((void *)to, (__m256i)value);
    else if (bytes == 16)
        _mm_storeu_si128((void *)to, low_128(value));
    else
        store_word(to, value, bytes);
}

INLINE void stream(char *to, vector value, size_t bytes)
{
    if (bytes == 32)
        _mm256_stream_si256((void *)to, (__m256i)value);
    else if (bytes == 16)
        _mm_stream_si128((void *)to, low_128(value));
    else
        _mm_stream_si64((void *)to, ((i64s)value)[0]);
}

INLINE vector extend(vector value, size_t bytes)
{
    return (vector)(bytes == 1 ? _mm256_castsi128_si256(_mm_cvtepu8_epi16(low_128(value)))
                               : _mm256_cvtepu16_epi32(low_128(value)));
}

INLINE vector shorten(vector value, size_t bytes)
{
    __m128i halves = _mm_packus_epi32(low_128(value), _mm256_extracti128_si256((__m256i)value, 1));

    return (vector)_mm256_castsi128_si256(bytes == 1 ? _mm_packus_epi16(halves, halves) : halves);
}

INLINE vector f16_to_f32(vector value)
{
    return (vector)_mm256_cvtph_ps(low_128(value));
}

INLINE vector f32_to_f16(vector value)
{
    return (vector)_mm256_castsi128_si256(_mm256_cvtps_ph((__m256)value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE bool any_nan_f32(vector a, vector b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q));
}

INLINE bool any_nan_f64(vector a, vector b)
{
    return _mm256_movemask_pd(_mm256_cmp_pd((__m256d)a, (__m256d)b, _CMP_UNORD_Q));
}

INLINE vector low_halves(vector a, vector b)
{
    return (vector)_mm256_blend_epi16((__m256i)a, (__m256i)(b << 16), 0xaa);
}

INLINE vector high_halves(vector a, vector b)
{
    return (vector)_mm256_blend_epi16((__m256i)(a >> 16), (__m256i)b, 0xaa);
}

INLINE vector subtract_saturating_u16(vector a, vector b)
{
    return (vector)_mm256_subs_epu16((__m256i)a, (__m256i)b);
}

INLINE vector swap_u64(vector value)
{
    return (vector)_mm256_shuffle_epi32((__m256i)value, _MM_SHUFFLE(1, 0, 3, 2));
}

#include "device/cpu/reduce_vector.inc"

const simd_set simd_avx2 = {"avx2", supported, select_reduce, select_copy, select_relay};
#endif
