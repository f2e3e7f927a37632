#include "device/cpu/reduce_cases.h"

#include <fenv.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "device/cpu/reduce_trial.h"
#include "device/cpu/simd.h"
#include "support/reference.h"

#define REQUIRE(passed)   \
    do {                  \
        if (!(passed))    \
            return false; \
    } while (0)

static const tutti_dtype small_floats[] = {TUTTI_F8E4M3, TUTTI_F8E5M2, TUTTI_F16, TUTTI_BF16};

static size_t random_below(size_t limit)
{
    static uint64_t state;

    return hash_mix(0, ++state) % limit;
}

static trial final_trial(tutti_dtype dtype, tutti_op op, int inputs, size_t count)
{
    return (trial){.shape = {.dtype = dtype, .op = op, .inputs = inputs, .ranks = inputs, .outputs = 1},
                   .count = count,
                   .seed = random_below(1000000)};
}

/* Draws all that must not change the result. */
static trial scattered(trial test)
{
    test.shape.outputs = 1 + (int)random_below(2);
    test.shape.streaming = random_below(3) == 0;
    test.first = random_below(2) ? random_below(40) : 0;
    for (int i = 0; i < 3; i++)
        test.misalignment[i] = random_below(2) ? random_below(CACHE_LINE) : 0;
    for (int i = 0; i < 2; i++)
        test.in_place[i] = random_below(3) == 0;
    return test;
}

static bool passes(trial test)
{
    return trial_passes(&test);
}

static bool for_every_reduction(bool (*check)(tutti_dtype dtype, tutti_op op))
{
    for (int dtype = TUTTI_I8; dtype < DTYPE_COUNT; dtype++) {
        for (int op = 0; op < OP_COUNT; op++)
            REQUIRE(!op_suits((tutti_op)op, (tutti_dtype)dtype) || check((tutti_dtype)dtype, (tutti_op)op));
    }
    return true;
}

/* Worked out from the definitions, so these hold the reference to account as well. */
static const struct {
    tutti_dtype dtype;
    tutti_op op;
    int inputs;
    uint64_t codes[5], result;
} answers[] = {
    {TUTTI_BF16, TUTTI_SUM, 5, {0x4380, 0x3f80, 0x3f80, 0, 0}, 0x4381}, /* 256 + 1 + 1 = 258 */
    {TUTTI_BF16, TUTTI_SUM, 2, {0x4380, 0x3f80}, 0x4380},               /* 257 ties down */
    {TUTTI_BF16, TUTTI_SUM, 2, {0x4381, 0x3f80}, 0x4382},               /* 259 ties up */
    {TUTTI_BF16, TUTTI_SUM, 2, {0x7f7f, 0x7b00}, 0x7f80},
    {TUTTI_BF16, TUTTI_SUM, 2, {0x7f80, 0xff80}, 0x7fc0},
    {TUTTI_F16, TUTTI_SUM, 2, {0x7bff, 0x4c00}, 0x7c00}, /* 65504 + 16 */
    {TUTTI_F16, TUTTI_AVG, 2, {0x7bff, 0x7bff}, 0x7bff},
    {TUTTI_F16, TUTTI_AVG, 2, {1, 2}, 2},
    {TUTTI_F16, TUTTI_MAX, 1, {0xfc01}, 0x7e00},
    {TUTTI_F8E4M3, TUTTI_SUM, 2, {0xfe, 0xfe}, 0xfe},
    {TUTTI_F8E4M3, TUTTI_PROD, 2, {0x78, 0x01}, 0x30}, /* 256 / 512 */
    {TUTTI_F8E4M3, TUTTI_MIN, 2, {0x01, 0xff}, 0x7f},
    {TUTTI_F8E5M2, TUTTI_SUM, 1, {0xfc}, 0xfb},
    {TUTTI_F8E5M2, TUTTI_SUM, 2, {0x7c, 0xfc}, 0x7e},
    /* (2^24 + 1) + (1 + 1) is 2^24 + 2; from left to right it would stay 2^24. */
    {TUTTI_F32, TUTTI_SUM, 4, {0x4b800000, 0x3f800000, 0x3f800000, 0x3f800000}, 0x4b800001},
    {TUTTI_F32, TUTTI_AVG, 3, {0x40a00000, 0, 0}, 0x3fd55555}, /* 5 times a rounded third ends in 6 */
    {TUTTI_F32, TUTTI_SUM, 2, {1, 1}, 2},
    {TUTTI_F32, TUTTI_SUM, 3, {0x80000000, 0x80000000, 0x80000000}, 0x80000000},
    {TUTTI_F32, TUTTI_MIN, 2, {0, 0x80000000}, 0x80000000},
    {TUTTI_F32, TUTTI_MAX, 2, {0x80000000, 0}, 0},
    {TUTTI_F32, TUTTI_MAX, 2, {0xff800001, 0x7f800000}, 0x7fc00000},
    {TUTTI_F64, TUTTI_PROD, 2, {0, 0x7ff0000000000000}, 0x7ff8000000000000},
    /* (x + xi) squared, for x = 1 + 2^-12: a fused multiply-add would leave 2^-24 as the real part. */
    {TUTTI_COMPLEX_F32, TUTTI_PROD, 2, {0x3f8008003f800800, 0x3f8008003f800800}, 0x4000100000000000},
    {TUTTI_COMPLEX_F32, TUTTI_AVG, 2, {0x40000000ffc00001, 0x4080000000000000}, 0x404000007fc00000},
    {TUTTI_I8, TUTTI_AVG, 2, {100, 101}, 0xe5}, /* 201 wraps to -55, whose half is -27 */
    {TUTTI_U8, TUTTI_AVG, 2, {200, 101}, 22},
    {TUTTI_I16, TUTTI_MIN, 2, {1, 0x8000}, 0x8000},
    {TUTTI_U16, TUTTI_MIN, 2, {1, 0x8000}, 1},
    {TUTTI_I64, TUTTI_AVG, 3, {(uint64_t)-8, 0, 0}, (uint64_t)-2},
};

bool known_answers_pass(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++) {
        const uint64_t *codes = answers[i].codes;
        const void *data[] = {codes, codes + 1, codes + 2, codes + 3, codes + 4};
        trial test = final_trial(answers[i].dtype, answers[i].op, answers[i].inputs, 1);
        test.data = data;
        REQUIRE(passes(test));
        test.expected = &answers[i].result;
        REQUIRE(passes(test));
    }
    return true;
}

static const int input_counts[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 64, 1000, 4099};

static size_t count_for(int inputs)
{
    return inputs > 1000 ? 19 : inputs > 17 ? 131 : 2000 + random_below(300);
}

static bool check_input_counts(tutti_dtype dtype, tutti_op op)
{
    for (size_t i = 0; i < ARRAY_LENGTH(input_counts); i++)
        REQUIRE(passes(scattered(final_trial(dtype, op, input_counts[i], count_for(input_counts[i])))));
    return true;
}

bool every_input_count_pass(void)
{
    return for_every_reduction(check_input_counts);
}

static bool check_partial_sums(tutti_dtype dtype, tutti_op op)
{
    bool wide[17];

    for (int round = 0; round < 60; round++) {
        int inputs = input_counts[round % 10], mix = round / 10 % 3;
        trial test = scattered(final_trial(dtype, op, inputs, random_below(round % 7 ? 300 : 2500)));
        for (int i = 0; i < inputs; i++)
            wide[i] = mix == 2 || (mix == 1 && random_below(2));
        test.shape.wide = mix || random_below(2) ? wide : NULL;
        test.shape.ranks = round < 30 ? 0 : inputs + (int)random_below(20);
        REQUIRE(passes(test));
    }
    return true;
}

bool partial_sums_pass(void)
{
    return for_every_reduction(check_partial_sums);
}

static bool check_lengths(tutti_dtype dtype, tutti_op op)
{
    for (size_t count = 0; count * dtype_table[dtype].bytes <= 2 * CACHE_LINE + 16; count++) {
        trial partial = final_trial(dtype, op, 1 + (int)random_below(3), count);
        partial.shape.ranks = 0;
        REQUIRE(passes(scattered(partial)));
        REQUIRE(passes(scattered(final_trial(dtype, op, 1, count))));
        REQUIRE(passes(scattered(final_trial(dtype, op, 2, count))));
        REQUIRE(passes(scattered(final_trial(dtype, op, 3 + (int)random_below(7), count))));
    }
    return true;
}

bool every_length_pass(void)
{
    return for_every_reduction(check_lengths);
}

bool streaming_offsets_pass(void)
{
    for (int dtype = TUTTI_I8; dtype < DTYPE_COUNT; dtype++) {
        for (size_t round = 0; round < 5 * CACHE_LINE; round++) {
            static const int inputs[] = {1, 1, 2, 5, 9};
            size_t kind = round / CACHE_LINE, count = random_below(400) / dtype_table[dtype].bytes;
            trial test = scattered(final_trial((tutti_dtype)dtype, TUTTI_SUM, inputs[kind], count));
            test.copy = kind == 0;
            test.shape.ranks = random_below(4) ? test.shape.ranks : 0;
            test.shape.streaming = true;
            test.misalignment[0] = round % CACHE_LINE;
            test.in_place[0] = false;
            REQUIRE(passes(test));
        }
    }
    return true;
}

bool copies_pass(void)
{
    static const bool wide = true;

    for (int dtype = TUTTI_I8; dtype < DTYPE_COUNT; dtype++) {
        for (size_t count = 0; count < 5000; count += count < 200 ? 1 : 997) {
            trial test =
                scattered(final_trial((tutti_dtype)dtype, (tutti_op)random_below(OP_COUNT), 1, count));
            test.copy = true;
            test.shape.ranks = (int)random_below(3);
            test.shape.wide = random_below(2) ? &wide : NULL;
            REQUIRE(passes(test));
        }
    }
    return true;
}

bool float8_pairs_pass(void)
{
    static uint8_t a[1 << 16], b[1 << 16];

    for (size_t i = 0; i < sizeof a; i++) {
        a[i] = (uint8_t)i;
        b[i] = (uint8_t)(i >> 8);
    }
    for (int dtype = TUTTI_F8E4M3; dtype <= TUTTI_F8E5M2; dtype++) {
        for (int op = TUTTI_SUM; op <= TUTTI_AVG; op++) {
            trial test = final_trial((tutti_dtype)dtype, (tutti_op)op, 2, sizeof a);
            test.data = (const void *[]){a, b};
            REQUIRE(passes(test));
        }
    }
    return true;
}

/* Every pair from the neighbourhoods of 0, 1, infinity and the sign bit, in whichever format. */
static bool check_special_pairs(tutti_dtype dtype, tutti_op op)
{
    static const uint64_t tops[] = {0x0000, 0x0080, 0x3c00, 0x3f80, 0x7c00, 0x7f80, 0x7fc0, 0x7ff0, 0x7ff8};
    enum { CODES = ARRAY_LENGTH(tops) * 6, PAIRS = CODES * CODES };
    static unsigned char a[PAIRS * 8], b[PAIRS * 8];
    size_t parts = dtype_table[dtype].family == FAMILY_COMPLEX ? 2 : 1,
           bytes = dtype_table[dtype].bytes / parts;
    uint64_t codes[CODES];

    for (size_t i = 0; i < CODES; i++)
        codes[i] = ((tops[i / 6] | i % 2 << 15) << 48 >> (64 - 8 * bytes)) + i / 2 % 3 - 1;
    for (size_t i = 0; i < PAIRS; i++) {
        memcpy(a + i * bytes, &codes[i % CODES], bytes);
        memcpy(b + i * bytes, &codes[i / CODES], bytes);
    }
    trial test = final_trial(dtype, op, 2, PAIRS / parts);
    test.data = (const void *[]){a, b};
    return passes(test);
}

bool special_pairs_pass(void)
{
    return for_every_reduction(check_special_pairs);
}

enum { CODES_16 = 1 << 16 };

/* Every code is widened, finished alone, and combined with seeded partners. */
static bool check_codes(tutti_dtype dtype)
{
    static uint16_t codes[CODES_16], partners[CODES_16];

    for (size_t i = 0; i < CODES_16; i++)
        codes[i] = (uint16_t)i;
    reference_fill(partners, CODES_16, dtype, 1);
    for (int round = 0; round < 6; round++) {
        trial test = final_trial(dtype, round % 2 ? TUTTI_AVG : TUTTI_SUM, 1 + round / 2, CODES_16);
        test.shape.ranks = round ? test.shape.ranks : 0;
        test.data = (const void *[]){codes, partners, codes};
        REQUIRE(passes(test));
    }
    return true;
}

/* Float32 values at, just below and just above every value and every tie of the type. */
static bool check_rounding(tutti_dtype dtype)
{
    static const bool wide = true;
    static uint32_t sums[3 << 20];
    int kept_bits = dtype == TUTTI_F16 ? 20 : 17;
    size_t count = (size_t)3 << kept_bits;

    for (uint32_t i = 0; i < count; i++)
        sums[i] = (i / 3 << (32 - kept_bits)) + i % 3 - 1;
    trial test = final_trial(dtype, TUTTI_SUM, 1, count);
    test.shape.wide = &wide;
    test.data = (const void *[]){sums};
    return passes(test);
}

bool conversions_pass(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(small_floats); i++)
        REQUIRE(check_codes(small_floats[i]) && check_rounding(small_floats[i]));
    return true;
}

/* Integers on both sides of the multiples of `ranks`, where a quotient steps. */
static bool check_multiples(tutti_dtype dtype, int ranks)
{
    enum { COUNT = 900 };
    static unsigned char sums[COUNT * 8];
    size_t bytes = dtype_table[dtype].bytes;

    for (size_t i = 0; i < COUNT; i++) {
        uint64_t magnitude = random_below(SIZE_MAX) >> (64 - 8 * bytes);
        uint64_t sum = magnitude - magnitude % (uint64_t)ranks + i % 3 - 1;
        sum = i % 2 ? sum : -sum;
        memcpy(sums + i * bytes, &sum, bytes);
    }
    trial test = final_trial(dtype, TUTTI_AVG, 1, COUNT);
    test.shape.ranks = ranks;
    test.data = (const void *[]){sums};
    return passes(test);
}

bool divisors_pass(void)
{
    static const int divisors[] = {1,   2,   3,     7,     49,    127,     128,           129,     255,
                                   256, 300, 32768, 65535, 65537, 1 << 24, (1 << 24) + 1, 1 << 30, INT_MAX};

    for (int dtype = TUTTI_I8; dtype < DTYPE_COUNT; dtype++) {
        for (size_t i = 0; i < ARRAY_LENGTH(divisors); i++) {
            for (int inputs = 1; inputs <= 3; inputs++) {
                trial test = final_trial((tutti_dtype)dtype, TUTTI_AVG, inputs, 701);
                test.shape.ranks = divisors[i];
                REQUIRE(passes(test));
            }
            REQUIRE(dtype > TUTTI_U64 || check_multiples((tutti_dtype)dtype, divisors[i]));
        }
    }
    return true;
}

static bool check_float_modes(tutti_dtype dtype, tutti_op op)
{
#if defined(__x86_64__)
    /* The three other roundings; flush to zero and denormals are zero; every trap. */
    static const uint64_t flips[] = {0x2000, 0x4000, 0x6000, 0x8040, 0x1f80};
#elif defined(__aarch64__)
    /* The three other roundings; both flushes to zero; the other float16 format and default NaNs. */
    static const uint64_t flips[] = {1 << 22, 2 << 22, 3 << 22, 1 << 24 | 1 << 19, 3 << 25};
#else
    static const uint64_t flips[] = {FE_TONEAREST ^ FE_UPWARD, FE_TONEAREST ^ FE_TOWARDZERO};
#endif

    for (size_t i = 0; i < 2 * ARRAY_LENGTH(flips); i++) {
        trial test = final_trial(dtype, op, 2 + (int)(i % 2), 500);
        test.mode_flips = flips[i / 2];
        REQUIRE(passes(test));
    }
    return true;
}

bool hostile_float_modes_pass(void)
{
    return for_every_reduction(check_float_modes);
}

static bool check_relay(tutti_dtype dtype, tutti_op op)
{
    enum { BYTES = 3 * RELAY_BURST_BYTES, OURS = 0, SHARED, TARGET, BUFFER, SOURCE, RESULT, ROWS };
    static char before[ROWS][BYTES + 1], want[ROWS][BYTES + 1], got[ROWS][BYTES + 1];
    loop_shape shape = {.dtype = dtype, .op = op, .inputs = 2, .ranks = 2, .outputs = 2};
    size_t burst = RELAY_BURST_BYTES / tutti_dtype_size(dtype), at = 1 + RELAY_BURST_BYTES;
    void *operands[RELAY_OPERANDS] = {got[RESULT] + 1, got[SHARED] + 1, got[OURS] + 1,  got[SHARED] + 1,
                                      got[TARGET] + 1, got[BUFFER] + 1, got[SOURCE] + 1};

    for (int row = 0; row < ROWS; row++)
        reference_fill(before[row] + 1, 3 * burst, dtype, (uint64_t)row);
    memcpy(want, before, sizeof want);
    reference_reduce((const void *[]){before[OURS] + at, before[SHARED] + at}, 2, want[RESULT] + at,
                     2 * burst, dtype, op);
    memcpy(want[SHARED] + at, want[RESULT] + at, BYTES + 1 - at);
    memcpy(want[TARGET] + at, before[BUFFER] + at, BYTES + 1 - at);
    memcpy(want[BUFFER] + at, before[SOURCE] + at, BYTES + 1 - at);
    for (const simd_set *const *set = simd_sets; *set; set++) {
        if (!(*set)->supported() || !(*set)->select_relay)
            continue;
        loop_fn loop = (*set)->select_relay(&shape);
        REQUIRE(loop || dtype != TUTTI_F32 || op != TUTTI_SUM);
        if (!loop)
            continue;
        memcpy(got, before, sizeof got);
        loop(&shape, operands, burst, 2 * burst);
        if (memcmp(got, want, sizeof got) != 0) {
            fprintf(stderr, "%s: the relay of %s for %s is wrong\n", (*set)->name, tutti_op_name(op),
                    tutti_dtype_name(dtype));
            return false;
        }
    }
    return true;
}

bool relays_pass(void)
{
    return for_every_reduction(check_relay);
}
