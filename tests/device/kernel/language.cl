// OpenCL C's syntax and built-in functions. Each check that fails leaves its line number. The inputs come from
// the host, so that the device computes: n is 1, 2, 3..., and x the same as floats.
#define CHECK(...) if (!(__VA_ARGS__)) failures[++failures[0]] = __LINE__
#define NEAR(a, b) CHECK(fabs((float)(a) - (float)(b)) <= 2e-3f * fabs((float)(b)))
#define SAME(a, b) CHECK(all((a) == (b)))
#define JOIN(a, b) a##b
#define WIDE(type, n) JOIN(type, n)
#define SPACE __local
#define CHECKS(name) kernel void check_##name(global int *failures, global const int *n, global const float *x, global float *room)

#if defined(cl_khr_fp64) && (1 << 4) / 3 == 5 && !defined NOTHING && -1 < 0 && -1 > 0u
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double precise;
#elif 1
typedef float precise;
#else
#error "not reached"
#endif

typedef WIDE(float, 4) colour;
typedef global float *floats;
typedef struct __attribute__((aligned(16))) { float3 position; int xy, bar; } body;
enum { FIRST = 2, SECOND };

constant colour palette[2] = {(colour)(1, 2, 3, 4), (float4)(5)};
__constant const int LENGTH = 3;
constant float far = MAXFLOAT;

int later(void);
inline float sum_of(const private float *values, int count) { return count ? values[0] + values[count - 1] : 0; }
void double_it(SPACE int *p) { *p *= 2; }

CHECKS(syntax)
{
    SPACE int shared[2], other;
    float class[2] = {x[0], x[1]}, new = x[2];
    floats this = room + 1;
    body b = {(float3)(x[0], x[1], x[2]), n[3], n[4]};
    body c = (body){.position = b.position, .xy = 1, .bar = 2};
    event_t copied = async_work_group_copy(shared, n, 2, 0);

    wait_group_events(1, &copied);
    other = shared[1];
    double_it(&other);
    CHECK(other == 4 && sum_of(class, 2) == new && later() == SECOND * LENGTH);
    CHECK(b.xy == 4 && b.bar == 5 && b.position.z == 3 && c.position.y == 2 && c.bar == 2);
    CHECK(sizeof(body) == 32 && sizeof(float3) == 16 && sizeof(long) == 8 && sizeof(uchar16) == 16);
    CHECK(palette[n[0] - 1].z == 3 && palette[n[0]].w == 5 && (char)(n[0] * 200) < 0);
    *this = 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        *this += x[i];
    CHECK(room[1] == 10 && (precise)1 / n[2] < 0.34f && INT_MAX > n[0] && FLT_EPSILON < x[0] && far < x[0] * INFINITY);
}

int later(void) { return 9 + (int)get_global_id(0); }

CHECKS(vectors)
{
    float4 v = vload4(0, x), w = (float4)(v.wz, v.s1, 1.0f);
    int8 e = (int8)(vload4(0, n), vload3(1, n + 1), 8);
    float2 braces = {x[0], x[1]};

    SAME(v.wzyx, w);
    SAME(2 * v - w / 2.0f, (float4)(0, 2.5f, 5, 7.5f));
    CHECK((v < w).y == -1 && (v < w).z == 0);
    SAME(e.lo + e.hi, (int4)(6, 8, 10, 12));
    SAME(e.even * e.odd % 7, (int4)(2, 5, 2, 0));
    SAME((e.s0246 << 33 | 1) ^ ~e.s7777, (int4)(3, 7, 11, 15) ^ -9);
    CHECK(e.hi.lo.y == 6 && braces.hi == 2 && any(e > 7) && !all(e > 1) && (-v).x == -1 && (!e).s3 == 0);
    w.xz = v.yy;
    w.odd += 10;
    e.s01 = e.s10;
    e++;
    SAME(w, (float4)(2, 13, 2, 11));
    SAME(e.s012, (int3)(3, 2, 4));
    vstore4(v, 0, room + 1);
    vstore3(w.xyz, 2, room);
    vstore4(w, 3, room);
    SAME(vload4(0, room + 1), v);
    CHECK(room[6] == 2 && room[7] == 13 && room[15] == 11 && ((global float4 *)room)[3].y == 13);
    vstore_half(x[2] / 2, 1, (global half *)room);
    CHECK(vload_half(1, (global half *)room) == 1.5f && ((global ushort *)room)[1] == 0x3e00);
    SAME(select(v, w, (int4)(0, -1, 1, -1)), (float4)(1, 13, 3, 11));
    SAME(shuffle(v, (uint2)(3, 0)), (float2)(4, 1));
    SAME(shuffle2(v, w, (uint2)(5, 2)), (float2)(13, 3));
    SAME(convert_uchar4_sat(v * 100 - 150), (uchar4)(0, 50, 150, 250));
    SAME(convert_int4_rte(v + 0.5f), (int4)(2, 2, 4, 4));
    SAME(convert_float2(convert_char2_sat(e.s01 * (int2)(100, -100))), (float2)(127, -128));
#if !OCLGRIND // which always truncates
    CHECK(convert_int_rtp(x[0] / 4) == 1 && convert_int_rtn(-x[0] / 4) == -1);
#endif
    CHECK(convert_short_sat(x[0] * 1e6f) == SHRT_MAX);
    CHECK(as_uint(x[0]) == 0x3f800000 && as_uchar4(n[1] << 8).y == 2 && convert_float_rtz(n[0] * INT_MAX) < 0x1p31f);
}

CHECKS(maths)
{
    float3 v = vload3(0, x);
    float whole, part = fract(-x[0] / 4, &whole), cosine, sine = sincos(x[0], &cosine);
    int exponent;

    CHECK(part == 0.75f && whole == -1 && frexp(x[5], &exponent) == 0.75f && exponent == 3);
    NEAR(sine + 2 * cosine, 1.9220756f);
    NEAR(sqrt(v).y + rsqrt(x[3]) + cbrt(x[7]) + hypot(x[2], x[3]), 8.9142136f);
    NEAR(exp(x[0]) + exp2(x[1]) + log(x[1]) + log10(x[9]) + pow(v, x[1]).z + pown(x[1], n[2]), 25.411429f);
    NEAR(tan(x[0]) + atan2(x[0], x[0]) + tanh(x[0]) + erf(x[0]) + sinpi(x[0] / 2), 4.9471008f);
    NEAR(native_sin(x[0]) + native_exp(x[0]) + native_divide(x[0], x[3]) + half_sqrt(x[3]), 5.8097528f);
    NEAR(degrees(x[0] * M_PI_F) + smoothstep(0.0f, x[3], x[0]), 180.15625f);
    NEAR(length(v) + distance(v, v.zyx) + normalize(v).z, 7.3718682f);
    CHECK(dot(v, v) == 14 && fma(x[1], x[2], x[3]) == 10 && mad(v, v, v).z == 12 && fmod(x[6], x[3]) == 3);
    CHECK(floor(-x[0] / 2) == -1 && ceil(x[0] / 2) == 1 && round(x[4] / 2) == 3 && rint(x[4] / 2) == 2);
    CHECK(sign(-x[1]) == -1 && step(x[1], x[0]) == 0 && mix(x[0], x[4], 0.25f) == 2 && ldexp(x[2], n[1]) == 12);
    CHECK(copysign(x[1], -x[0]) == -2 && fmax(x[0], x[0] * NAN) == 1 && isnan(x[0] * NAN) == 1 && signbit(-v).x == -1);
    SAME(cross(v, v.zxy), (float3)(1, 7, -5));
    SAME(clamp(v, 1.5f, 2.5f), (float3)(1.5f, 2, 2.5f));
    SAME(fmin(v, 2.0f) + max(v, v.zyx), (float3)(4, 4, 5));
    CHECK(abs(-n[2]) == 3u && abs_diff(n[0], n[4]) == 4u && min(n[0], -1) == -1 && clamp(n[8], 0, 5) == 5);
    CHECK(clz(n[0]) == 31 && clz((uchar)n[1]) == 6 && popcount(-n[0]) == 32 && popcount((char)-n[0]) == 8);
    CHECK(rotate((uint)n[2], 31u) == 0x80000001u && mul_hi(n[3] << 28, -n[7]) == -2 && mad24(n[1], n[2], n[3]) == 10);
    CHECK(add_sat(INT_MAX, n[0]) == INT_MAX && sub_sat((uint)n[0], 2u) == 0 && add_sat((char)-128, (char)-n[0]) == -128);
    CHECK(hadd(INT_MAX, n[0]) == 1 << 30 && rhadd(n[0], n[1]) == 2 && upsample((uchar)n[0], (uchar)n[1]) == 258);
    CHECK(bitselect(n[4], n[9], n[2]) == 6 && select(n[0], n[1], n[2]) == 2 && mul_hi((ulong)n[3], 1UL << 63) == 2);
}
