/* The fixed part of every generated kernel. Before it stand DTYPE, OP and the table's size; after it, the
 * kernel with one formula per shape of task. */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE static __device__ __forceinline__

enum Op { SUM, PROD, MIN, MAX, AVG, AND, OR, XOR };

/* A type says how its elements are Stored, what Wide value they are combined as, and how that is finished. */

template <class Unsigned, class Ordered> struct Integer {
    typedef Unsigned Stored;
    typedef Unsigned Wide;

    DEVICE Wide widen(Stored x)
    {
        return x;
    }
    DEVICE Wide combine(Wide a, Wide b)
    {
        switch (OP) {
        case PROD:
            return Wide(1U * a * b);
        case MIN:
            return Ordered(a) < Ordered(b) ? a : b;
        case MAX:
            return Ordered(a) > Ordered(b) ? a : b;
        case AND:
            return a & b;
        case OR:
            return a | b;
        case XOR:
            return a ^ b;
        default:
            return Wide(a + b);
        }
    }
    DEVICE Stored finish(Wide x, int ranks)
    {
        return OP == AVG ? Stored(Ordered(x) / ranks) : x;
    }
};

DEVICE u32 bits(float x)
{
    return __float_as_uint(x);
}
DEVICE u64 bits(double x)
{
    return __double_as_longlong(x);
}
DEVICE float real(u32 x)
{
    return __uint_as_float(x);
}
DEVICE double real(u64 x)
{
    return __longlong_as_double(x);
}
DEVICE float settle(float x)
{
    return x != x ? real(0x7fc00000U) : x;
}
DEVICE double settle(double x)
{
    return x != x ? real(0x7ff8000000000000ULL) : x;
}

template <class Real> struct Arithmetic {
    typedef Real Wide;

    DEVICE Real combine(Real a, Real b)
    {
        if (OP == PROD)
            return a * b;
        if (OP != MIN && OP != MAX)
            return a + b;
        if (a == b) /* only zeros can differ, by their signs */
            return real(OP == MIN ? bits(a) | bits(b) : bits(a) & bits(b));
        return a != a || (OP == MIN ? a < b : a > b) ? a : b;
    }
    DEVICE Real divide(Real x, int ranks)
    {
        return OP == AVG ? x / Real(ranks) : x;
    }
};

template <class Real> struct Float : Arithmetic<Real> {
    typedef Real Stored;

    DEVICE Real widen(Real x)
    {
        return x;
    }
    DEVICE Real finish(Real x, int ranks)
    {
        return settle(Arithmetic<Real>::divide(x, ranks));
    }
};

DEVICE float from_half(u16 x)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
    return wide;
}

/* Drops the lowest `shift` bits, rounding to nearest even. */
DEVICE u32 round_off(u32 x, int shift)
{
    return (x + (1U << (shift - 1)) - 1 + (x >> shift & 1)) >> shift;
}

struct F16 : Arithmetic<float> {
    typedef u16 Stored;

    DEVICE float widen(u16 x)
    {
        return from_half(x);
    }
    DEVICE u16 finish(float x, int ranks)
    {
        u16 narrow;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(divide(x, ranks)));
        return x != x ? 0x7e00 : narrow;
    }
};

struct BF16 : Arithmetic<float> {
    typedef u16 Stored;

    DEVICE float widen(u16 x)
    {
        return real(u32(x) << 16);
    }
    DEVICE u16 finish(float x, int ranks)
    {
        return x != x ? 0x7fc0 : round_off(bits(divide(x, ranks)), 16);
    }
};

template <int Mantissa, int Bias, u32 Largest, u32 Nan> struct Float8 : Arithmetic<float> {
    typedef u8 Stored;

    DEVICE float widen(u8 x)
    {
        if (Mantissa == 2)
            return from_half(u16(x << 8));
        return (x & 0x7f) == Nan ? real(0x7fc00000U)
                                 : from_half(u16((x & 0x80) << 8 | (x & 0x7f) << 7)) * 256;
    }
    DEVICE u8 finish(float x, int ranks)
    {
        const u32 least_normal = (128 - Bias) << 23, unit = (151 - Bias - Mantissa) << 23;
        u32 whole = bits(divide(x, ranks)), size = whole & 0x7fffffff;
        /* Adding `unit`, whose last place is the least subnormal, makes the hardware round. */
        u32 code = size < least_normal ? bits(real(size) + real(unit)) - unit
                                       : round_off(size - ((127 - Bias) << 23), 23 - Mantissa);
        return x != x ? Nan : (whole >> 24 & 0x80) | min(code, Largest);
    }
};

template <class Real> struct Complex {
    struct Stored {
        Real re, im;
    };
    typedef Stored Wide;

    DEVICE Wide widen(Stored x)
    {
        return x;
    }
    DEVICE Wide combine(Wide a, Wide b)
    {
        return OP == PROD ? Wide{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}
                          : Wide{a.re + b.re, a.im + b.im};
    }
    DEVICE Stored finish(Wide x, int ranks)
    {
        return {Float<Real>::finish(x.re, ranks), Float<Real>::finish(x.im, ranks)};
    }
};

typedef Integer<u8, signed char> I8;
typedef Integer<u8, u8> U8;
typedef Integer<u16, short> I16;
typedef Integer<u16, u16> U16;
typedef Integer<u32, int> I32;
typedef Integer<u32, u32> U32;
typedef Integer<u64, long long> I64;
typedef Integer<u64, u64> U64;
typedef Float8<3, 7, 0x7e, 0x7f> F8E4M3;
typedef Float8<2, 15, 0x7b, 0x7e> F8E5M2;
typedef Float<float> F32;
typedef Float<double> F64;
typedef Complex<float> COMPLEX_F32;
typedef Complex<double> COMPLEX_F64;

typedef DTYPE::Stored Stored;
typedef DTYPE::Wide Wide;

struct Table {
    const volatile u64 *cancelled_from; /* in host memory; null if the launch can't be cancelled */
    volatile u64 *verdict;              /* on the card: twice `serial`, plus one if it is cancelled */
    u64 call, serial, ranks, prefetches;
    u64 words[TABLE_WORDS]; /* per task: its shape, its count, its sources, its targets (0 for none) */
};

/* A call can be cancelled while its kernel is still queued. Its ranks may by then have other uses for their
 * buffers, so the kernel must write nothing. Reads of one host word take a microsecond each, in turn; so the
 * grid's first column only scouts, and the others learn its verdict while their first loads are in flight. */
DEVICE u64 judge(const Table &table)
{
    u64 from = *table.cancelled_from;

    return 2 * table.serial + (from != 0 && from <= table.call);
}

DEVICE bool scout(const Table &table)
{
    if (blockIdx.x == 0 && blockIdx.y == 0 && threadIdx.x == 0 && table.cancelled_from && !table.prefetches)
        *table.verdict = judge(table);
    return blockIdx.x == 0;
}

struct Permission {
    const Table &table;
    u64 verdict; /* thread 0's latest reading */
    bool asked, refused;

    /* All threads of a block ask together. */
    __device__ __forceinline__ bool granted()
    {
        if (!asked && table.cancelled_from) {
            /* Nothing promises that the scout is scheduled first. */
            for (int tries = 0; threadIdx.x == 0 && verdict / 2 != table.serial; tries++)
                verdict = tries < 1000 ? *table.verdict : judge(table);
            refused = __syncthreads_or(verdict & 1);
        }
        asked = true;
        return !refused;
    }
};

/* What a thread loads or stores at once: `Count` pieces of `Word`, holding whole elements. */
template <class Word, int Count> struct Unit {
    static const int count = Count, elements = sizeof(Word) * Count / sizeof(Stored);
    Word words[Count];
};

/* Every byte is touched once, so loads and stores both tell the cache not to keep it. */
template <class U> DEVICE void store(U *to, const U &unit)
{
#pragma unroll
    for (int i = 0; i < U::count; i++)
        __stcs(to->words + i, unit.words[i]);
}

template <int N> struct Values {
    Wide lane[N];
};

template <int N> DEVICE Values<N> C(Values<N> a, Values<N> b)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        a.lane[i] = DTYPE::combine(a.lane[i], b.lane[i]);
    return a;
}

/* Formulas call this as S(source). */
template <class U> struct Loader {
    const u64 *sources;
    u64 offset;

    __device__ __forceinline__ Values<U::elements> operator()(int source) const
    {
        U unit;
        Stored stored[U::elements];
        Values<U::elements> values;

#pragma unroll
        for (int i = 0; i < U::count; i++)
            unit.words[i] = __ldcs(((const U *)(sources[source] + offset))->words + i);
        memcpy(stored, &unit, sizeof unit);
#pragma unroll
        for (int i = 0; i < U::elements; i++)
            values.lane[i] = DTYPE::widen(stored[i]);
        return values;
    }
};

template <class U, class Formula>
DEVICE U evaluate(const u64 *sources, u64 offset, int ranks, Formula formula)
{
    Values<U::elements> values = formula.of(Loader<U>{sources, offset});
    Stored stored[U::elements];
    U unit;

#pragma unroll
    for (int i = 0; i < U::elements; i++)
        stored[i] = DTYPE::finish(values.lane[i], ranks);
    memcpy(&unit, stored, sizeof unit);
    return unit;
}

/* Bytes [from, to) of every operand. A thread reads all its sources before it writes, so a target may be one.
 */
template <class U, int Sources, int Targets, int Unroll, class Formula>
DEVICE void sweep(const u64 *operands, u64 from, u64 to, Permission &permission, Formula formula)
{
    const u64 step = THREADS * sizeof(U), tile = Unroll * step;

    for (u64 start = from + (blockIdx.x - 1) * tile; start < to; start += (gridDim.x - 1) * tile) {
        u64 first = start + threadIdx.x * sizeof(U);
        U results[Unroll];
#pragma unroll
        for (int i = 0; i < Unroll; i++) {
            if (first + i * step < to)
                results[i] = evaluate<U>(operands, first + i * step, permission.table.ranks, formula);
        }
        if (!permission.granted())
            return;
#pragma unroll
        for (int target = Sources; target < Sources + Targets; target++) {
#pragma unroll
            for (int i = 0; i < Unroll; i++) {
                if (operands[target] && first + i * step < to)
                    store((U *)(operands[target] + first + i * step), results[i]);
            }
        }
    }
}

template <int Sources> DEVICE void prefetch(const u64 *sources, u64 bytes)
{
#if __CUDA_ARCH__ >= 900
    const u64 page = 4096, step = (gridDim.x - 1) * blockDim.x * page;

    for (u64 offset = ((blockIdx.x - 1) * blockDim.x + threadIdx.x) * page; offset + page <= bytes;
         offset += step) {
        for (int i = 0; i < Sources; i++)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], 4096;" : : "l"((sources[i] + offset) & -16));
    }
#endif
}

/* Takes the widest accesses at which the operands agree, and single elements at the ends. */
template <int Sources, int Targets, int Unroll, class Formula>
DEVICE void run(const u64 *task, const Table &table, Formula formula)
{
    const int word_count = sizeof(Stored) > 4 ? sizeof(Stored) / 4 : 1;
    const u64 *operands = task + 2, bytes = task[1] * sizeof(Stored);
    u32 skew = 0;

    if (table.prefetches)
        return prefetch<Sources>(operands, bytes);
    Permission permission = {table, threadIdx.x == 0 && table.cancelled_from ? *table.verdict : 0};
#pragma unroll
    for (int i = 1; i < Sources + Targets; i++)
        skew |= operands[i] ? u32(operands[i] ^ operands[0]) : 0;
    u64 width = skew % 16 == 0 && -operands[0] % 16 % sizeof(Stored) == 0 ? 16 : 4;
    u64 head = min(-operands[0] & (width - 1), bytes), tail = head + ((bytes - head) & -width);
    if (width == 16)
        sweep<Unit<uint4, 1>, Sources, Targets, Unroll>(operands, head, tail, permission, formula);
    else if (skew % 4 == 0 && head % sizeof(Stored) == 0)
        sweep<Unit<u32, word_count>, Sources, Targets, 4 * Unroll / word_count>(operands, head, tail,
                                                                                permission, formula);
    else
        head = tail = 0;
#pragma unroll 1
    for (int end = 0; end < 2; end++)
        sweep<Unit<u8, sizeof(Stored)>, Sources, Targets, 1>(operands, end ? tail : 0, end ? bytes : head,
                                                             permission, formula);
}
