// OpenCL C's mathematical, integer, common, geometric and relational functions, for scalars and vectors.
namespace tutti {

// The type in which a function's arguments meet: a vector's lanes decide, then C's conversions.
template <class A, class... B> constexpr auto tutti_meet(A a, B... b)
{
    if constexpr (tutti_lanes<A> > 1 || (tutti_same<A, B> && ...))
        return tutti_lane(a, 0);
    else if constexpr (tutti_widest<B...>() > 1)
        return tutti_meet(b...);
    else
        return (a + ... + b);
}

// Defines `name` by an expression in `parameters`, whose type is T.
#define TUTTI_DEFINE(type, name, parameters, ...)                                  \
    template <class... A> __forceinline__ auto name(A... arguments)                \
    {                                                                              \
        typedef decltype(type) T;                                                  \
        return tutti_map([] parameters { return __VA_ARGS__; }, arguments...);     \
    }
#define TUTTI_ANY(name, parameters, ...) TUTTI_DEFINE(tutti_meet(arguments...), name, parameters, __VA_ARGS__)
#define TUTTI_REAL(name, parameters, ...) \
    TUTTI_DEFINE(1.0f * tutti_meet(arguments...), name, parameters, T(__VA_ARGS__))
#define TUTTI_SAME1(name) TUTTI_REAL(name, (T x), ::name(x))
#define TUTTI_SAME2(name) TUTTI_REAL(name, (T x, T y), ::name(x, y))

TUTTI_SAME1(acos) TUTTI_SAME1(acosh) TUTTI_SAME1(asin) TUTTI_SAME1(asinh) TUTTI_SAME1(atan) TUTTI_SAME1(atanh)
TUTTI_SAME1(cbrt) TUTTI_SAME1(ceil) TUTTI_SAME1(cos) TUTTI_SAME1(cosh) TUTTI_SAME1(cospi) TUTTI_SAME1(erf)
TUTTI_SAME1(erfc) TUTTI_SAME1(exp) TUTTI_SAME1(exp2) TUTTI_SAME1(exp10) TUTTI_SAME1(expm1) TUTTI_SAME1(fabs)
TUTTI_SAME1(floor) TUTTI_SAME1(lgamma) TUTTI_SAME1(log) TUTTI_SAME1(log2) TUTTI_SAME1(log10) TUTTI_SAME1(log1p)
TUTTI_SAME1(logb) TUTTI_SAME1(rint) TUTTI_SAME1(round) TUTTI_SAME1(rsqrt) TUTTI_SAME1(sin) TUTTI_SAME1(sinh)
TUTTI_SAME1(sinpi) TUTTI_SAME1(sqrt) TUTTI_SAME1(tan) TUTTI_SAME1(tanh) TUTTI_SAME1(tgamma) TUTTI_SAME1(trunc)
TUTTI_SAME2(atan2) TUTTI_SAME2(copysign) TUTTI_SAME2(fdim) TUTTI_SAME2(fmax) TUTTI_SAME2(fmin) TUTTI_SAME2(fmod)
TUTTI_SAME2(hypot) TUTTI_SAME2(nextafter) TUTTI_SAME2(pow) TUTTI_SAME2(remainder)

constexpr double tutti_pi = 3.14159265358979323846;

TUTTI_REAL(acospi, (T x), ::acos(x) * T(1 / tutti_pi))
TUTTI_REAL(asinpi, (T x), ::asin(x) * T(1 / tutti_pi))
TUTTI_REAL(atanpi, (T x), ::atan(x) * T(1 / tutti_pi))
TUTTI_REAL(atan2pi, (T y, T x), ::atan2(y, x) * T(1 / tutti_pi))
TUTTI_REAL(tanpi, (T x), ::sinpi(x) / ::cospi(x))
TUTTI_REAL(fma, (T x, T y, T z), ::fma(x, y, z))
TUTTI_REAL(mad, (T x, T y, T z), x * y + z)
TUTTI_REAL(powr, (T x, T y), ::pow(x, y))
TUTTI_REAL(pown, (T x, int n), ::pow(x, T(n)))
TUTTI_REAL(rootn, (T x, int n), n & 1 ? ::copysign(::pow(::fabs(double(x)), 1.0 / n), double(x)) : ::pow(double(x), 1.0 / n))
TUTTI_REAL(ldexp, (T x, int n), ::ldexp(x, n))
TUTTI_REAL(maxmag, (T x, T y), ::fabs(x) > ::fabs(y) ? x : ::fabs(y) > ::fabs(x) ? y : ::fmax(x, y))
TUTTI_REAL(minmag, (T x, T y), ::fabs(x) < ::fabs(y) ? x : ::fabs(y) < ::fabs(x) ? y : ::fmin(x, y))
TUTTI_ANY(ilogb, (T x), ::ilogb(x))

template <class V> __forceinline__ V sincos(V x, V *cosine) { return *cosine = cos(x), sin(x); }
template <class V> __forceinline__ V modf(V x, V *whole) { return *whole = trunc(x), copysign(fdim(fabs(x), fabs(*whole)), x); }

template <class V> __forceinline__ V fract(V x, V *whole)
{
    typedef tutti_lane_of<V> T;
    *whole = floor(x);
    return tutti_map([](T y) { return y != y ? y : ::fmin(::fdim(y, ::floor(y)), ::nextafter(T(1), T(0))); }, x);
}

template <class V, class I> __forceinline__ V frexp(V x, I *exponent)
{
    *exponent = tutti_map([](auto y) { int e; ::frexp(y, &e); return e; }, x);
    return tutti_map([](auto y) { int e; return ::frexp(y, &e); }, x);
}

#define TUTTI_QUICK(name, parameters, ...) \
    TUTTI_REAL(native_##name, parameters, __VA_ARGS__) TUTTI_REAL(half_##name, parameters, __VA_ARGS__)
TUTTI_QUICK(cos, (T x), __cosf(x)) TUTTI_QUICK(sin, (T x), __sinf(x)) TUTTI_QUICK(tan, (T x), __tanf(x))
TUTTI_QUICK(exp, (T x), __expf(x)) TUTTI_QUICK(exp2, (T x), ::exp2(x)) TUTTI_QUICK(exp10, (T x), __exp10f(x))
TUTTI_QUICK(log, (T x), __logf(x)) TUTTI_QUICK(log2, (T x), __log2f(x)) TUTTI_QUICK(log10, (T x), __log10f(x))
TUTTI_QUICK(powr, (T x, T y), __powf(x, y)) TUTTI_QUICK(divide, (T x, T y), __fdividef(x, y))
TUTTI_QUICK(recip, (T x), __fdividef(1, x)) TUTTI_QUICK(rsqrt, (T x), ::rsqrt(x)) TUTTI_QUICK(sqrt, (T x), ::sqrt(x))

TUTTI_ANY(min, (T x, T y), y < x ? y : x)
TUTTI_ANY(max, (T x, T y), x < y ? y : x)
TUTTI_ANY(clamp, (T x, T least, T most), tutti_real<T> ? T(fmin(fmax(x, least), most)) : min(max(x, least), most))
TUTTI_REAL(degrees, (T x), x * T(180 / tutti_pi))
TUTTI_REAL(radians, (T x), x * T(tutti_pi / 180))
TUTTI_REAL(mix, (T x, T y, T share), x + (y - x) * share)
TUTTI_REAL(step, (T edge, T x), x < edge ? 0 : 1)
TUTTI_REAL(sign, (T x), x > 0 ? 1 : x < 0 ? -1 : x == 0 ? x : 0)
TUTTI_REAL(smoothstep, (T from, T to, T x), (x = clamp((x - from) / (to - from), T(0), T(1)), x * x * (3 - 2 * x)))

template <class T> __forceinline__ T tutti_high_product(T x, T y)
{
    if constexpr (sizeof(T) == 8)
        return tutti_signed<T> ? T(__mul64hi(x, y)) : T(__umul64hi(x, y));
    else
        return T((ulong(x) * ulong(y)) >> 8 * sizeof(T));
}

template <class T> __forceinline__ T tutti_rotate(T x, int by)
{
    constexpr int last = 8 * sizeof(T) - 1;
    return T(x << (by & last) | x >> (-by & last));
}

template <class T> __forceinline__ tutti_unsigned<T> tutti_magnitude(T x)
{
    static_assert(!tutti_real<T>, "abs is for integers; use fabs");
    return x < 0 ? -tutti_unsigned<T>(x) : x;
}

#define TUTTI_BITS(x) ulong(tutti_unsigned<T>(x))
TUTTI_ANY(abs, (T x), tutti_magnitude(x))
TUTTI_ANY(abs_diff, (T x, T y), tutti_unsigned<T>(x > y ? ulong(x) - ulong(y) : ulong(y) - ulong(x)))
TUTTI_ANY(add_sat, (T x, T y), T(y > 0 ? min(x, T(tutti_most<T> - y)) + y : max(x, T(tutti_least<T> - y)) + y))
TUTTI_ANY(sub_sat, (T x, T y), T(y > 0 ? max(x, T(tutti_least<T> + y)) - y : min(x, T(tutti_most<T> + y)) - y))
TUTTI_ANY(hadd, (T x, T y), T((x >> 1) + (y >> 1) + (x & y & 1)))
TUTTI_ANY(rhadd, (T x, T y), T((x >> 1) + (y >> 1) + ((x | y) & 1)))
TUTTI_ANY(clz, (T x), T(sizeof(T) == 8 ? __clzll(x) : __clz(TUTTI_BITS(x)) - 32 + 8 * sizeof(T)))
TUTTI_ANY(ctz, (T x), T(x ? __ffsll(x) - 1 : 8 * sizeof(T)))
TUTTI_ANY(popcount, (T x), T(sizeof(T) == 8 ? __popcll(x) : __popc(TUTTI_BITS(x))))
TUTTI_ANY(mul_hi, (T x, T y), tutti_high_product(x, y))
TUTTI_ANY(mad_hi, (T x, T y, T z), T(tutti_high_product(x, y) + z))
TUTTI_ANY(mul24, (T x, T y), T(x * y))
TUTTI_ANY(mad24, (T x, T y, T z), T(x * y + z))
TUTTI_ANY(rotate, (T x, T by), T(tutti_rotate(tutti_unsigned<T>(x), int(by))))

template <class H, class L> __forceinline__ auto upsample(H high, L low)
{
    typedef tutti_integer<2 * sizeof(tutti_lane_of<H>)> wide;
    return tutti_map([](auto x, auto y) {
        ulong bits = ulong(x) << 8 * sizeof x | y;
        if constexpr (tutti_signed<decltype(x)>)
            return typename wide::with_sign(bits);
        else
            return typename wide::without(bits);
    }, high, low);
}

template <class V, class W> __forceinline__ auto dot(V a, W b)
{
    auto products = a * b;
    auto sum = tutti_lane(products, 0);
#pragma unroll
    for (int i = 1; i < tutti_lanes<decltype(products)>; i++)
        sum += tutti_lane(products, i);
    return sum;
}

template <class T, int N> __forceinline__ tutti_vector<T, N> cross(tutti_vector<T, N> a, tutti_vector<T, N> b)
{
    tutti_vector<T, N> result{0};
#pragma unroll
    for (int i = 0; i < 3; i++)
        result.s[i] = a.s[(i + 1) % 3] * b.s[(i + 2) % 3] - a.s[(i + 2) % 3] * b.s[(i + 1) % 3];
    return result;
}

template <class V> __forceinline__ auto length(V v) { return sqrt(dot(v, v)); }
template <class V> __forceinline__ auto distance(V a, V b) { return length(a - b); }
template <class V> __forceinline__ V normalize(V v) { return dot(v, v) == 0 ? v : v * rsqrt(dot(v, v)); }
template <class V> __forceinline__ auto fast_length(V v) { return length(v); }
template <class V> __forceinline__ auto fast_distance(V a, V b) { return distance(a, b); }
template <class V> __forceinline__ V fast_normalize(V v) { return normalize(v); }

// True is 1 for scalars, and -1 in a vector's lane.
template <class T, int Lanes> __forceinline__ auto tutti_truth(bool holds)
{
    if constexpr (Lanes == 1)
        return int(holds);
    else
        return tutti_mask<T>(-holds);
}

#define TUTTI_RELATION(name, parameters, ...) \
    TUTTI_ANY(name, parameters, tutti_truth<T, tutti_widest<A...>()>(__VA_ARGS__))
TUTTI_RELATION(isequal, (T x, T y), x == y) TUTTI_RELATION(isnotequal, (T x, T y), x != y)
TUTTI_RELATION(isgreater, (T x, T y), x > y) TUTTI_RELATION(isgreaterequal, (T x, T y), x >= y)
TUTTI_RELATION(isless, (T x, T y), x < y) TUTTI_RELATION(islessequal, (T x, T y), x <= y)
TUTTI_RELATION(islessgreater, (T x, T y), x < y || x > y)
TUTTI_RELATION(isordered, (T x, T y), x == x && y == y) TUTTI_RELATION(isunordered, (T x, T y), x != x || y != y)
TUTTI_RELATION(isfinite, (T x), ::isfinite(x)) TUTTI_RELATION(isinf, (T x), ::isinf(x))
TUTTI_RELATION(isnan, (T x), ::isnan(x)) TUTTI_RELATION(signbit, (T x), ::signbit(x))
TUTTI_RELATION(isnormal, (T x), ::isfinite(x) && ::fabs(x) >= T(sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022))

template <class V> __forceinline__ int any(V v)
{
    bool found = false;
#pragma unroll
    for (int i = 0; i < tutti_lanes<V>; i++)
        found |= tutti_lane(v, i) < 0;
    return found;
}

template <class V> __forceinline__ int all(V v) { return !any(~v); }

template <class V, class W, class C> __forceinline__ auto select(V no, W yes, C choice)
{
    typedef decltype(tutti_meet(no, yes)) T;
    return tutti_map([](T x, T y, auto c) { return (tutti_lanes<C> == 1 ? c != 0 : tutti_mask<T>(c) < 0) ? y : x; },
                     no, yes, choice);
}

#define TUTTI_RAW(x) tutti_as<tutti_unsigned<T>>(x)
TUTTI_ANY(bitselect, (T x, T y, T mask),
          tutti_as<T>(tutti_unsigned<T>((TUTTI_RAW(x) & ~TUTTI_RAW(mask)) | (TUTTI_RAW(y) & TUTTI_RAW(mask)))))

template <class T, int N, class M> __forceinline__ auto shuffle2(tutti_vector<T, N> a, tutti_vector<T, N> b, M mask)
{
    return tutti_map([&](auto i) { return i & N ? b.s[i & (N - 1)] : a.s[i & (N - 1)]; }, mask);
}

template <class V, class M> __forceinline__ auto shuffle(V a, M mask) { return shuffle2(a, a, mask); }

}
