// OpenCL C's types and conversions. The namespace hides CUDA's own float4 and the like from the program.
namespace tutti {

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef long intptr_t;
typedef ulong uintptr_t;

// Only for storage, as in OpenCL without cl_khr_fp16.
struct half { ushort bits; };

template <class A, class B> constexpr bool tutti_same = false;
template <class A> constexpr bool tutti_same<A, A> = true;
template <class T> constexpr bool tutti_real = tutti_same<T, float> || tutti_same<T, double>;
template <class T> constexpr bool tutti_signed = T(-1) < T(0);
template <class T> constexpr T tutti_most = T(~0UL >> (64 - 8 * sizeof(T) + tutti_signed<T>));
template <class T> constexpr T tutti_least = tutti_signed<T> ? T(~tutti_most<T>) : T(0);

template <bool> struct tutti_when {};
template <> struct tutti_when<true> { typedef int type; };

template <int Bytes> struct tutti_integer;
template <> struct tutti_integer<1> { typedef char with_sign; typedef uchar without; };
template <> struct tutti_integer<2> { typedef short with_sign; typedef ushort without; };
template <> struct tutti_integer<4> { typedef int with_sign; typedef uint without; };
template <> struct tutti_integer<8> { typedef long with_sign; typedef ulong without; };
template <class T> using tutti_mask = typename tutti_integer<sizeof(T)>::with_sign;
template <class T> using tutti_unsigned = typename tutti_integer<sizeof(T)>::without;

template <class T, int N> struct tutti_vector;

// A scalar has one lane, which stands for every lane of the vectors beside it.
template <class T> struct tutti_shape { typedef T lane; static constexpr int lanes = 1; };
template <class T, int N> struct tutti_shape<tutti_vector<T, N>> { typedef T lane; static constexpr int lanes = N; };
template <class T> struct tutti_shape<const T> : tutti_shape<T> {};
template <class T> using tutti_lane_of = typename tutti_shape<T>::lane;
template <class T> constexpr int tutti_lanes = tutti_shape<T>::lanes;
template <class T> constexpr T tutti_lane(T value, int) { return value; }
template <class T, int N> constexpr T tutti_lane(const tutti_vector<T, N> &value, int i) { return value.s[i]; }

template <class... A> constexpr int tutti_widest()
{
    int lanes = 1;
    ((lanes = tutti_lanes<A> > lanes ? tutti_lanes<A> : lanes), ...);
    return lanes;
}

// Applies a function of scalars lane by lane.
template <class F, class... A> __forceinline__ constexpr auto tutti_map(F function, A... a)
{
    constexpr int N = tutti_widest<A...>();
    static_assert(((tutti_lanes<A> == 1 || tutti_lanes<A> == N) && ...), "vectors of different lengths");
    if constexpr (N == 1) {
        return function(a...);
    } else {
        tutti_vector<decltype(function(tutti_lane(a, 0)...)), N> result{0};
#pragma unroll
        for (int i = 0; i < N; i++)
            result.s[i] = function(tutti_lane(a, i)...);
        return result;
    }
}

template <class T, int N> struct tutti_storage;
#define TUTTI_STORAGE(N, ...)                                                  \
    template <class T> struct alignas(N * sizeof(T)) tutti_storage<T, N> {     \
        union { T s[N]; __VA_ARGS__ };                                         \
        tutti_storage() = default;                                             \
        constexpr tutti_storage(int) : s{} {}                                  \
    };
#define TUTTI_LETTERS struct { T x, y, z, w; }; struct { T r, g, b, a; };
TUTTI_STORAGE(2, struct { T x, y; }; struct { T r, g; }; struct { T s0, s1; };)
TUTTI_STORAGE(4, TUTTI_LETTERS struct { T s0, s1, s2, s3; };)
TUTTI_STORAGE(8, TUTTI_LETTERS struct { T s0, s1, s2, s3, s4, s5, s6, s7; };)
TUTTI_STORAGE(16, TUTTI_LETTERS struct { T s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, sa, sb, sc, sd, se, sf; };
              struct { T tutti_digits[10], sA, sB, sC, sD, sE, sF; };)

// The lanes that a swizzle names, for assignment.
template <class T, int N> struct tutti_place {
    T *lanes[N];

    auto get() const
    {
        if constexpr (N == 1) {
            return *lanes[0];
        } else {
            tutti_vector<T, N> value{0};
#pragma unroll
            for (int i = 0; i < N; i++)
                value.s[i] = *lanes[i];
            return value;
        }
    }

    template <class V> auto operator=(V value) const
    {
        static_assert(tutti_lanes<V> == 1 || tutti_lanes<V> == N, "vectors of different lengths");
#pragma unroll
        for (int i = 0; i < N; i++)
            *lanes[i] = tutti_lane(value, i);
        return get();
    }

#define TUTTI_UPDATE(sign) template <class V> auto operator sign##=(V value) const { return *this = get() sign value; }
    TUTTI_UPDATE(+) TUTTI_UPDATE(-) TUTTI_UPDATE(*) TUTTI_UPDATE(/) TUTTI_UPDATE(%)
    TUTTI_UPDATE(&) TUTTI_UPDATE(|) TUTTI_UPDATE(^) TUTTI_UPDATE(<<) TUTTI_UPDATE(>>)
};

enum tutti_half { tutti_lo, tutti_hi, tutti_even, tutti_odd };

template <class T, int N> struct tutti_vector : tutti_storage<T, N == 3 ? 4 : N> {
    typedef tutti_vector vector;
    typedef tutti_storage<T, N == 3 ? 4 : N> storage;
    static constexpr int HALF = (N + 1) / 2;

    tutti_vector() = default;

    template <class A, typename tutti_when<!__is_class(A)>::type = 0>
    constexpr tutti_vector(A value) : storage(0)
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            this->s[i] = T(value);
    }

    template <class A, class B, class... C> constexpr tutti_vector(A first, B second, C... rest) : storage(0)
    {
        static_assert((tutti_lanes<A> + tutti_lanes<B> + (0 + ... + tutti_lanes<C>)) == N,
                      "a vector literal has the wrong number of components");
        int at = fill(fill(0, first), second);
        ((at = fill(at, rest)), ...);
    }

    template <class A> constexpr int fill(int at, A value)
    {
#pragma unroll
        for (int i = 0; i < tutti_lanes<A>; i++)
            this->s[at + i] = T(tutti_lane(value, i));
        return at + tutti_lanes<A>;
    }

    constexpr T &operator[](int i) { return this->s[i]; }
    constexpr T operator[](int i) const { return this->s[i]; }

    // What is read is const, so that assigning to a part of a part is an error and not lost.
    template <int... I> const tutti_vector<T, sizeof...(I)> part() const
    {
        static_assert(((I < N) && ...), "a swizzle names a component beyond its vector");
        return {this->s[I]...};
    }

    template <int... I> tutti_place<T, sizeof...(I)> place()
    {
        static_assert(((I < N) && ...), "a swizzle names a component beyond its vector");
        return {{&this->s[I]...}};
    }

    template <tutti_half H> tutti_place<T, HALF> half_place()
    {
        tutti_place<T, HALF> lanes;
#pragma unroll
        for (int i = 0; i < HALF; i++)
            lanes.lanes[i] = &this->s[H == tutti_lo ? i : H == tutti_hi ? HALF + i : 2 * i + (H == tutti_odd)];
        return lanes;
    }

    template <tutti_half H> const auto half() const { return vector(*this).template half_place<H>().get(); }

#define TUTTI_LANEWISE(Result, sign, lane)                                          \
    friend constexpr tutti_vector<Result, N> operator sign(vector a, vector b)      \
    {                                                                               \
        tutti_vector<Result, N> result{0};                                          \
        _Pragma("unroll") for (int i = 0; i < N; i++) result.s[i] = Result(lane);   \
        return result;                                                              \
    }
#define TUTTI_BINARY(sign, mask)                         \
    TUTTI_LANEWISE(T, sign, a.s[i] sign (b.s[i] mask))   \
    friend constexpr vector &operator sign##=(vector &a, vector b) { return a = a sign b; }
#define TUTTI_TEST(sign) TUTTI_LANEWISE(tutti_mask<T>, sign, -(a.s[i] sign b.s[i]))
    TUTTI_BINARY(+, ) TUTTI_BINARY(-, ) TUTTI_BINARY(*, ) TUTTI_BINARY(/, ) TUTTI_BINARY(%, )
    TUTTI_BINARY(&, ) TUTTI_BINARY(|, ) TUTTI_BINARY(^, )
    TUTTI_BINARY(<<, & (8 * sizeof(T) - 1)) TUTTI_BINARY(>>, & (8 * sizeof(T) - 1))
    TUTTI_TEST(==) TUTTI_TEST(!=) TUTTI_TEST(<) TUTTI_TEST(>) TUTTI_TEST(<=) TUTTI_TEST(>=)
    TUTTI_TEST(&&) TUTTI_TEST(||)

    constexpr vector operator+() const { return *this; }
    constexpr vector operator-() const { return tutti_map([](auto x) { return T(-x); }, *this); }
    constexpr vector operator~() const { return tutti_map([](auto x) { return T(~x); }, *this); }
    constexpr auto operator!() const { return *this == 0; }
    vector &operator++() { return *this += 1; }
    vector &operator--() { return *this -= 1; }
    vector operator++(int) { return ++*this - 1; }
    vector operator--(int) { return --*this + 1; }
};

#define TUTTI_VECTORS(T)                                                                   \
    typedef tutti_vector<T, 2> T##2; typedef tutti_vector<T, 3> T##3; typedef tutti_vector<T, 4> T##4; \
    typedef tutti_vector<T, 8> T##8; typedef tutti_vector<T, 16> T##16;
TUTTI_VECTORS(char) TUTTI_VECTORS(uchar) TUTTI_VECTORS(short) TUTTI_VECTORS(ushort) TUTTI_VECTORS(int)
TUTTI_VECTORS(uint) TUTTI_VECTORS(long) TUTTI_VECTORS(ulong) TUTTI_VECTORS(float) TUTTI_VECTORS(double)

template <class To, class From> __forceinline__ To tutti_as(From value)
{
    static_assert(sizeof(To) == sizeof(From), "as_TYPE needs a value of the type's size");
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// Mode is the last letter of _rte, _rtz, _rtp or _rtn, or else a space.
#define TUTTI_ROUNDED(name, x) \
    (Mode == 'z' ? name##_rz(x) : Mode == 'p' ? name##_ru(x) : Mode == 'n' ? name##_rd(x) : name##_rn(x))

template <class To, bool Saturate, char Mode, class From> __forceinline__ To tutti_convert_lane(From x)
{
    if constexpr (tutti_real<To>) {
        if constexpr (Mode == ' ' || Mode == 'e' || (tutti_real<From> && sizeof(To) >= sizeof(From)))
            return To(x);
        else if constexpr (tutti_real<From>)
            return TUTTI_ROUNDED(__double2float, x);
        else if constexpr (sizeof(To) == 4)
            return tutti_signed<From> ? TUTTI_ROUNDED(__ll2float, x) : TUTTI_ROUNDED(__ull2float, x);
        else
            return tutti_signed<From> ? TUTTI_ROUNDED(__ll2double, x) : TUTTI_ROUNDED(__ull2double, x);
    } else if constexpr (tutti_real<From>) {
        x = Mode == 'e' ? ::rint(x) : Mode == 'p' ? ::ceil(x) : Mode == 'n' ? ::floor(x) : x;
        if (Saturate && !(x > From(tutti_least<To>) && x < From(tutti_most<To>)))
            return x != x ? To(0) : x > 0 ? tutti_most<To> : tutti_least<To>;
        return To(x);
    } else {
        if (Saturate && (x < 0 ? long(x) < long(tutti_least<To>) : ulong(x) > ulong(tutti_most<To>)))
            return x < 0 ? tutti_least<To> : tutti_most<To>;
        return To(x);
    }
}

template <class To, bool Saturate, char Mode, class From> __forceinline__ To tutti_convert(From value)
{
    static_assert(tutti_lanes<To> == tutti_lanes<From>, "convert_TYPE needs as many components as the type");
    return tutti_map([](auto x) { return tutti_convert_lane<tutti_lane_of<To>, Saturate, Mode>(x); }, value);
}

}
