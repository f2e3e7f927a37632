/* Arithmetic on the lanes of one vector. `bytes` is a lane's width. */

INLINE vector choose(vector mask, vector where_set, vector where_clear)
{
    return (where_set & mask) | (where_clear & ~mask);
}

INLINE vector splat(uint32_t bits)
{
    return (vector){0} + bits;
}

INLINE vector splat_u64(uint64_t bits)
{
    return (vector)((u64s){0} + bits);
}

/* An operator on lanes of `bytes`, which are i(nteger), u(nsigned) or f(loat). */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WIDE_LANES(kind, bytes, a, symbol, b)                    \
    ((bytes) == 4 ? (vector)((kind##32s)(a)symbol(kind##32s)(b)) \
                  : (vector)((kind##64s)(a)symbol(kind##64s)(b)))
#define ALL_LANES(kind, bytes, a, symbol, b)                       \
    ((bytes) == 1   ? (vector)((kind##8s)(a)symbol(kind##8s)(b))   \
     : (bytes) == 2 ? (vector)((kind##16s)(a)symbol(kind##16s)(b)) \
                    : WIDE_LANES(kind, bytes, a, symbol, b))
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE vector combine_integers(vector a, vector b, tutti_op op, size_t bytes, bool is_signed)
{
    if (op == TUTTI_MIN || op == TUTTI_MAX) {
        vector less = is_signed ? ALL_LANES(i, bytes, a, <, b) : ALL_LANES(u, bytes, a, <, b);
        return op == TUTTI_MIN ? choose(less, a, b) : choose(less, b, a);
    }
    if (op == TUTTI_AND || op == TUTTI_OR || op == TUTTI_XOR)
        return op == TUTTI_AND ? a & b : op == TUTTI_OR ? a | b : a ^ b;
    return op == TUTTI_PROD ? ALL_LANES(u, bytes, a, *, b) : ALL_LANES(u, bytes, a, +, b);
}

/* Where neither is greater the two are ORed, which prefers -0 to +0 and leaves a NaN a NaN. */
INLINE vector least_reals(vector a, vector b, size_t bytes)
{
    return (a & ~WIDE_LANES(f, bytes, a, >, b)) | (b & ~WIDE_LANES(f, bytes, b, >, a));
}

INLINE vector combine_reals(vector a, vector b, tutti_op op, size_t bytes)
{
    vector sign = bytes == 4 ? splat(F32_SIGN) : splat_u64(F64_SIGN);

    if (op == TUTTI_MIN)
        return least_reals(a, b, bytes);
    if (op == TUTTI_MAX)
        return least_reals(a ^ sign, b ^ sign, bytes) ^ sign;
    return op == TUTTI_PROD ? WIDE_LANES(f, bytes, a, *, b) : WIDE_LANES(f, bytes, a, +, b);
}

INLINE vector swap_parts(vector value, size_t bytes)
{
    return bytes == 4 ? (vector)((u64s)value << 32 | (u64s)value >> 32) : swap_u64(value);
}

INLINE vector multiply_complex(vector x, vector y, size_t bytes)
{
    vector ac_bd = WIDE_LANES(f, bytes, x, *, y), ad_bc = WIDE_LANES(f, bytes, x, *, swap_parts(y, bytes));
    vector real_lanes = {0};

#pragma GCC unroll 16
    for (size_t i = 0; i < VECTOR_BYTES / 4; i++)
        real_lanes[i] = i * 4 / bytes % 2 ? 0 : UINT32_MAX;
    return choose(real_lanes, WIDE_LANES(f, bytes, ac_bd, -, swap_parts(ac_bd, bytes)),
                  WIDE_LANES(f, bytes, ad_bc, +, swap_parts(ad_bc, bytes)));
}

/* Unsigned lanes of up to 32 bits, divided in double precision, one from each 64 bits at a time.
 * (x - (ranks - 1) / 2) / ranks is nearer to the truncated quotient than to any other integer, by a margin of
 * 1 / ranks that is 2^19 times the arithmetic's error. */
INLINE vector divide_short_integers(vector value, int ranks, size_t bytes)
{
    /* Doubles around this one are a unit apart, and show their distance from it in their low bits. */
    const f64s anchor = (f64s){0} + 0x1.8p52;
    double centre = (ranks - 1) * 0.5, reciprocal = 1.0 / ranks;
    uint64_t mask = UINT32_MAX >> (32 - 8 * bytes);
    u64s quotients = {0};

#pragma GCC unroll 8
    for (size_t shift = 0; shift < 64; shift += 8 * bytes) {
        f64s x = (f64s)(((u64s)value >> shift & mask) | (u64s)anchor) - anchor;
        quotients |= ((u64s)((x - centre) * reciprocal + anchor) & mask) << shift;
    }
    return (vector)quotients;
}

INLINE vector divide_long_integers(vector value, int ranks)
{
    if (ranks & (ranks - 1))
        return (vector)((u64s)value / (uint64_t)ranks);
    return (vector)((u64s)value >> __builtin_ctz((unsigned)ranks));
}

INLINE vector divide_integers(vector value, int ranks, size_t bytes, bool is_signed)
{
    vector zero = {0}, negative = is_signed ? ALL_LANES(i, bytes, value, <, zero) : zero;
    vector magnitude = ALL_LANES(u, bytes, value ^ negative, -, negative);
    vector quotient =
        bytes == 8 ? divide_long_integers(magnitude, ranks) : divide_short_integers(magnitude, ranks, bytes);

    return ALL_LANES(u, bytes, quotient ^ negative, -, negative);
}

INLINE vector divide_reals(vector value, int ranks, size_t bytes)
{
    return bytes == 4 ? (vector)((f32s)value / (float)ranks) : (vector)((f64s)value / (double)ranks);
}

INLINE vector fix_nans(vector value, size_t bytes)
{
    return choose(WIDE_LANES(f, bytes, value, !=, value), bytes == 4 ? splat(F32_NAN) : splat_u64(F64_NAN),
                  value);
}

/* For values below 2^31, since AVX2 compares only signed lanes. */
INLINE vector exceeds(vector a, vector b)
{
    return (vector)((i32s)a > (i32s)b);
}

INLINE vector shift_to_nearest_even(vector bits, uint32_t shift)
{
    return (bits + ((1U << (shift - 1)) - 1) + (bits >> shift & 1)) >> shift;
}

/* With a fifth exponent bit, a code is the float16 of a 256th of its value. Only its NaN is not one there. */
INLINE vector widen_e4m3(vector codes)
{
    u16s magnitude = ((u16s)codes & 0x7f) << 7, sign = (u16s)codes >> 7 << 15;

    return (vector)((f32s)f16_to_f32((vector)(sign | magnitude | (u16s)(magnitude == 0x7f << 7))) * 256);
}

INLINE vector narrow_float8(vector value, small_float format)
{
    vector magnitude = value & ~F32_SIGN, anchor = splat(small_float_anchor(format));
    vector normal = shift_to_nearest_even(magnitude - small_float_rebias(format), small_float_shift(format));
    vector subnormal = (vector)((f32s)magnitude + (f32s)anchor) - anchor;
    vector codes = choose(exceeds(splat(small_float_least_normal(format)), magnitude), subnormal, normal);

    codes = choose(exceeds(codes, splat(format.largest)), splat(format.overflow), codes);
    return choose(exceeds(magnitude, splat(F32_INFINITY)), splat(format.nan),
                  (value ^ magnitude) >> 24 | codes);
}

/* The first elements of an 8- or 16-bit float, as float32. */
INLINE vector widen(vector codes, tutti_dtype dtype)
{
    if (dtype == TUTTI_BF16)
        return extend(codes, 2) << 16;
    if (dtype == TUTTI_F8E4M3)
        return widen_e4m3(extend(codes, 1));
    return f16_to_f32(dtype == TUTTI_F8E5M2 ? extend(codes, 1) << 8 : codes);
}

/* The reverse, for values whose NaNs are fixed. */
INLINE vector narrow(vector value, tutti_dtype dtype)
{
    if (dtype == TUTTI_BF16)
        return shorten(shift_to_nearest_even(value, 16), 2);
    return dtype == TUTTI_F16 ? f32_to_f16(value) : shorten(narrow_float8(value, small_float_of(dtype)), 1);
}

/* Rounds two vectors to bfloat16 at once, in 16-bit lanes. A value goes up if the half that it loses is
 * 0x8000 or more; that half is lowered by one first where the half that stays is even. */
INLINE vector narrow_even_and_odd(vector even, vector odd)
{
    vector kept = high_halves(even, odd);
    vector lost = subtract_saturating_u16(low_halves(even, odd), ~kept & 0x10001);

    return (vector)((u16s)kept + ((u16s)lost >> 15));
}
