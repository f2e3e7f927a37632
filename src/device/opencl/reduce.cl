/* The canonical order over up to eight inputs. A macro such as BF16 names the type.
 * The operation is an argument: memory sets the pace, and each build takes a second. */
#pragma OPENCL FP_CONTRACT OFF

enum { SUM, PROD, MIN, MAX, AVG, AND, OR, XOR };

/* A type says how its elements are `stored`, and what `wide` value they are combined as. */
#if defined(I8) || defined(U8)
#define INTEGER char
#define UNSIGNED uchar
#elif defined(I16) || defined(U16)
#define INTEGER short
#define UNSIGNED ushort
#elif defined(I32) || defined(U32)
#define INTEGER int
#define UNSIGNED uint
#elif defined(I64) || defined(U64)
#define INTEGER long
#define UNSIGNED ulong
#elif defined(F64) || defined(COMPLEX_F64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double2 real2;
#define bits_of as_ulong
#define real_of as_double
#define FIXED_NAN 0x7ff8000000000000UL
#else
typedef float real;
typedef float2 real2;
#define bits_of as_uint
#define real_of as_float
#define FIXED_NAN 0x7fc00000U
#endif

/* LARGEST is the code that an overflow gives, and SPECIAL the least code that is no finite number. */
#if defined(F8E4M3)
#define NARROW uchar
enum { MANTISSA = 3, BIAS = 7, LARGEST = 0x7e, SPECIAL = 0x7f, NARROW_NAN = 0x7f };
#elif defined(F8E5M2)
#define NARROW uchar
enum { MANTISSA = 2, BIAS = 15, LARGEST = 0x7b, SPECIAL = 0x7c, NARROW_NAN = 0x7e };
#elif defined(F16)
#define NARROW ushort
enum { MANTISSA = 10, BIAS = 15, LARGEST = 0x7c00, SPECIAL = 0x7c00, NARROW_NAN = 0x7e00 };
#elif defined(BF16)
#define NARROW ushort
enum { MANTISSA = 7, BIAS = 127, LARGEST = 0x7f80, SPECIAL = 0x7f80, NARROW_NAN = 0x7fc0 };
#endif

#ifdef INTEGER

typedef UNSIGNED stored;
typedef UNSIGNED wide;
#if defined(I8) || defined(I16) || defined(I32) || defined(I64)
typedef INTEGER ordered;
#else
typedef UNSIGNED ordered;
#endif

wide combine(wide a, wide b, int op, uint zero)
{
    switch (op) {
    case PROD:
        return (wide)(1U * a * b);
    case MIN:
        return (ordered)a < (ordered)b ? a : b;
    case MAX:
        return (ordered)a > (ordered)b ? a : b;
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    default:
        return (wide)(a + b);
    }
}

stored finish(wide x, int op, int ranks)
{
    return op == AVG ? (stored)((ordered)x / ranks) : x;
}

#else

/* Some compilers fuse a product into a sum whatever the pragma says. None can once it has passed through an
 * integer operation with `zero`, which is known only at run time. */
real multiply(real a, real b, uint zero)
{
    return real_of(bits_of(a * b) ^ zero);
}

real settle(real x, int op, int ranks)
{
    x = op == AVG ? x / (real)ranks : x;
    return real_of(x != x ? FIXED_NAN : bits_of(x));
}

#if defined(COMPLEX_F32) || defined(COMPLEX_F64)

typedef real2 stored;
typedef real2 wide;

wide combine(wide a, wide b, int op, uint zero)
{
    if (op != PROD)
        return a + b;
    return (wide)(multiply(a.x, b.x, zero) - multiply(a.y, b.y, zero),
                  multiply(a.x, b.y, zero) + multiply(a.y, b.x, zero));
}

stored finish(wide x, int op, int ranks)
{
    return (stored)(settle(x.x, op, ranks), settle(x.y, op, ranks));
}

#else

typedef real wide;

wide combine(wide a, wide b, int op, uint zero)
{
    if (op == PROD)
        return a * b;
    if (op != MIN && op != MAX)
        return a + b;
    if (a == b) /* only zeros can differ, by their signs */
        return real_of(op == MIN ? bits_of(a) | bits_of(b) : bits_of(a) & bits_of(b));
    return a != a || (op == MIN ? a < b : a > b) ? a : b;
}

#ifdef NARROW

typedef NARROW stored;
enum { SIGN_SHIFT = 32 - 8 * sizeof(stored), DROPPED = 23 - MANTISSA };

wide widen(stored x)
{
    uint sign = (uint)x << SIGN_SHIFT & 0x80000000U, size = x & 0x7fffffffU >> SIGN_SHIFT;
    uint finite = as_uint(as_float(size << DROPPED) * as_float((uint)(254 - BIAS) << 23));

    return as_float(sign | (size < SPECIAL ? finite : size & ((1 << MANTISSA) - 1) ? FIXED_NAN : 0x7f800000U));
}

stored finish(wide x, int op, int ranks)
{
    const uint least_normal = (uint)(128 - BIAS) << 23, unit = (uint)(151 - BIAS - MANTISSA) << 23;
    uint whole = as_uint(settle(x, op, ranks)), size = whole & 0x7fffffffU, rebased = size - ((uint)(127 - BIAS) << 23);

    /* Adding `unit`, whose last place is the least subnormal, makes the hardware round. */
    uint code = size < least_normal ? as_uint(as_float(size) + as_float(unit)) - unit
                                    : (rebased + (1U << (DROPPED - 1)) - 1 + (rebased >> DROPPED & 1)) >> DROPPED;
    return whole == FIXED_NAN ? NARROW_NAN : (whole & 0x80000000U) >> SIGN_SHIFT | min(code, (uint)LARGEST);
}

#else

typedef real stored;
#define finish settle

#endif
#endif
#endif

#ifndef NARROW
#define widen(x) (x)
#endif

typedef __global const uchar *input;

wide take(input buffer, ulong offset, size_t i, int is_wide)
{
    input from = buffer + offset;

    if (is_wide)
        return ((__global const wide *)from)[i];
    return widen(((__global const stored *)from)[i]);
}

/* `inputs_wide` says that the inputs are partial results, and `ranks` of 0 that the output is to be one. */
__kernel void reduce(__global uchar *output, input x0, input x1, input x2, input x3, input x4, input x5, input x6,
                     input x7, ulong8 offsets, ulong output_offset, uint count, int inputs, int inputs_wide, int op,
                     int ranks, uint zero)
{
    size_t i = get_global_id(0);

    if (i >= count)
        return;

    /* All loads come first, so that they are in flight together. */
    wide a = take(x0, offsets.s0, i, inputs_wide), b = a, c = a, d = a, e = a, f = a, g = a, h = a;
    if (inputs > 1)
        b = take(x1, offsets.s1, i, inputs_wide);
    if (inputs > 2) {
        c = take(x2, offsets.s2, i, inputs_wide);
        d = take(x3, offsets.s3, i, inputs_wide);
    }
    if (inputs > 4) {
        e = take(x4, offsets.s4, i, inputs_wide);
        f = take(x5, offsets.s5, i, inputs_wide);
        g = take(x6, offsets.s6, i, inputs_wide);
        h = take(x7, offsets.s7, i, inputs_wide);
    }

#define JOIN(left, right, place) \
    if (inputs > (place))        \
        left = combine(left, right, op, zero)
    JOIN(a, b, 1);
    JOIN(c, d, 3);
    JOIN(e, f, 5);
    JOIN(g, h, 7);
    JOIN(a, c, 2);
    JOIN(e, g, 6);
    JOIN(a, e, 4);
    output += output_offset;
    if (ranks)
        ((__global stored *)output)[i] = finish(a, op, ranks);
    else
        ((__global wide *)output)[i] = a;
}
