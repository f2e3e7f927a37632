#include "reference.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* An element is one number, or two if it is complex. */
typedef struct {
    int bits, numbers;
    bool is_signed;
    int mantissa_bits; /* 0 for integers */
    uint64_t largest, nan;
} format;

static const format formats[] = {
    [TUTTI_I8] = {8, 1, true, 0, 0, 0},
    [TUTTI_U8] = {8, 1, false, 0, 0, 0},
    [TUTTI_I16] = {16, 1, true, 0, 0, 0},
    [TUTTI_U16] = {16, 1, false, 0, 0, 0},
    [TUTTI_I32] = {32, 1, true, 0, 0, 0},
    [TUTTI_U32] = {32, 1, false, 0, 0, 0},
    [TUTTI_I64] = {64, 1, true, 0, 0, 0},
    [TUTTI_U64] = {64, 1, false, 0, 0, 0},
    [TUTTI_F8E4M3] = {8, 1, true, 3, 0x7e, 0x7f},
    [TUTTI_F8E5M2] = {8, 1, true, 2, 0x7b, 0x7e},
    [TUTTI_F16] = {16, 1, true, 10, 0x7bff, 0x7e00},
    [TUTTI_BF16] = {16, 1, true, 7, 0x7f7f, 0x7fc0},
    [TUTTI_F32] = {32, 1, true, 23, 0x7f7fffff, 0x7fc00000},
    [TUTTI_F64] = {64, 1, true, 52, 0x7fefffffffffffff, 0x7ff8000000000000},
    [TUTTI_COMPLEX_F32] = {32, 2, true, 23, 0x7f7fffff, 0x7fc00000},
    [TUTTI_COMPLEX_F64] = {64, 2, true, 52, 0x7fefffffffffffff, 0x7ff8000000000000},
};

static uint64_t sign_bit(const format *type)
{
    return (uint64_t)1 << (type->bits - 1);
}

static int exponent_bias(const format *type)
{
    return (1 << (type->bits - type->mantissa_bits - 2)) - 1;
}

/* The bits of a buffer's number `index`, on a little-endian machine. */
static uint64_t read_code(const void *buffer, size_t index, const format *type)
{
    const unsigned char *bytes = (const unsigned char *)buffer + index * (size_t)(type->bits / 8);
    uint64_t code = 0;

    for (int i = 0; i < type->bits / 8; i++)
        code |= (uint64_t)bytes[i] << 8 * i;
    return code;
}

static void write_code(void *buffer, size_t index, const format *type, uint64_t code)
{
    unsigned char *bytes = (unsigned char *)buffer + index * (size_t)(type->bits / 8);

    for (int i = 0; i < type->bits / 8; i++)
        bytes[i] = (unsigned char)(code >> 8 * i);
}

/* For the 8- and 16-bit floats, the value of every code without a sign, which rises with the code.
 * The code after the largest has the value that it would have if the exponents went on. */
static double magnitudes[4][1 << 15];

static void list_magnitudes(void)
{
    for (int i = 0; i < 4; i++) {
        const format *type = &formats[TUTTI_F8E4M3 + i];
        int one = 1 << type->mantissa_bits;
        for (int code = 0; code <= (int)type->largest + 1; code++) {
            int exponent = code / one;
            double fraction = (double)(code % one) / one;
            magnitudes[i][code] = exponent ? ldexp(1 + fraction, exponent - exponent_bias(type))
                                           : ldexp(fraction, 1 - exponent_bias(type));
        }
    }
}

static const double *magnitudes_of(const format *type)
{
    return magnitudes[type - &formats[TUTTI_F8E4M3]];
}

static void prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, list_magnitudes);
}

typedef union {
    uint64_t code64;
    uint32_t code32;
    double real64;
    float real32;
} pun;

static double decode(uint64_t code, const format *type)
{
    if (type->bits == 64)
        return (pun){.code64 = code}.real64;
    if (type->bits == 32)
        return (pun){.code32 = (uint32_t)code}.real32;

    uint64_t rest = code & ~sign_bit(type);
    double magnitude = NAN;
    if (rest <= type->largest)
        magnitude = magnitudes_of(type)[rest];
    else if (rest == type->largest + 1 && rest != type->nan)
        magnitude = INFINITY;
    return code == rest ? magnitude : -magnitude;
}

static uint64_t encode(double real, const format *type)
{
    if (isnan(real))
        return type->nan;
    if (type->bits == 64)
        return (pun){.real64 = real}.code64;
    if (type->bits == 32)
        return (pun){.real32 = (float)real}.code32;

    /* Finds the two neighbours. Float8 saturates; the others have infinity after the largest code. */
    const double *values = magnitudes_of(type);
    uint64_t below = 0, above = type->bits == 8 ? type->largest : type->largest + 1;
    while (above - below > 1) {
        uint64_t middle = (below + above) / 2;
        if (values[middle] <= fabs(real))
            below = middle;
        else
            above = middle;
    }
    double halfway = (values[below] + values[above]) / 2;
    bool down = fabs(real) < halfway || (fabs(real) == halfway && below % 2 == 0);
    return (down ? below : above) | (signbit(real) ? sign_bit(type) : 0);
}

/* Everything up to 32 bits is computed in float32. A double holds more than twice its digits, so one
 * operation in double and this rounding give float32's own result. */
static double working_precision(double real, const format *type)
{
    return type->bits == 64 ? real : (float)real;
}

static uint64_t wrap(uint64_t integer, const format *type)
{
    uint64_t upper = ~(2 * sign_bit(type) - 1);

    return type->is_signed && (integer & sign_bit(type)) ? integer | upper : integer & ~upper;
}

static uint64_t combine_integers(uint64_t a, uint64_t b, const format *type, tutti_op op)
{
    bool less = type->is_signed ? (int64_t)a < (int64_t)b : a < b;
    const uint64_t results[] = {
        [TUTTI_SUM] = a + b,        [TUTTI_AVG] = a + b, [TUTTI_PROD] = a * b, [TUTTI_MIN] = less ? a : b,
        [TUTTI_MAX] = less ? b : a, [TUTTI_AND] = a & b, [TUTTI_OR] = a | b,   [TUTTI_XOR] = a ^ b};

    return wrap(results[op], type);
}

static double combine_reals(double a, double b, const format *type, tutti_op op)
{
    bool less = a < b || (a == b && signbit(a));

    if (isnan(a) || isnan(b))
        return NAN;
    switch (op) {
    case TUTTI_PROD:
        return working_precision(a * b, type);
    case TUTTI_MIN:
        return less ? a : b;
    case TUTTI_MAX:
        return less ? b : a;
    default:
        return working_precision(a + b, type);
    }
}

typedef union {
    uint64_t integer;
    double part[2];
} element;

static element combine(element x, element y, const format *type, tutti_op op)
{
    if (!type->mantissa_bits) {
        x.integer = combine_integers(x.integer, y.integer, type, op);
    } else if (type->numbers == 2 && op == TUTTI_PROD) {
        double ac = combine_reals(x.part[0], y.part[0], type, op);
        double bd = combine_reals(x.part[1], y.part[1], type, op);
        double ad = combine_reals(x.part[0], y.part[1], type, op);
        double bc = combine_reals(x.part[1], y.part[0], type, op);
        x.part[0] = combine_reals(ac, -bd, type, TUTTI_SUM);
        x.part[1] = combine_reals(ad, bc, type, TUTTI_SUM);
    } else {
        for (int i = 0; i < type->numbers; i++)
            x.part[i] = combine_reals(x.part[i], y.part[i], type, op);
    }
    return x;
}

static element read_element(const void *buffer, size_t index, const format *type)
{
    element value = {.part = {0, 0}};
    size_t numbers = (size_t)type->numbers;

    if (!type->mantissa_bits)
        return (element){.integer = wrap(read_code(buffer, index, type), type)};
    for (size_t i = 0; i < numbers; i++)
        value.part[i] = decode(read_code(buffer, index * numbers + i, type), type);
    return value;
}

static void write_quotient(void *buffer, size_t index, const format *type, element value, int divisor)
{
    size_t numbers = (size_t)type->numbers;

    if (type->mantissa_bits) {
        for (size_t i = 0; i < numbers; i++) {
            double quotient = working_precision(value.part[i] / working_precision(divisor, type), type);
            write_code(buffer, index * numbers + i, type, encode(quotient, type));
        }
    } else if (type->is_signed) {
        write_code(buffer, index, type, (uint64_t)((int64_t)value.integer / divisor));
    } else {
        write_code(buffer, index, type, value.integer / (uint64_t)divisor);
    }
}

static void reduce(const void *const *inputs, size_t input_count, void *output, size_t count,
                   const format *type, tutti_op op, int divisor)
{
    element *values = calloc(input_count, sizeof *values);

    if (!values)
        abort();
    prepare();
    for (size_t index = 0; index < count; index++) {
        for (size_t i = 0; i < input_count; i++)
            values[i] = read_element(inputs[i], index, type);
        /* Round after round: 0 with 1, 2 with 3, and an odd last one carried over. */
        for (size_t left = input_count; left > 1; left = (left + 1) / 2) {
            for (size_t i = 0; i < left; i += 2)
                values[i / 2] = i + 1 < left ? combine(values[i], values[i + 1], type, op) : values[i];
        }
        write_quotient(output, index, type, values[0], divisor);
    }
    free(values);
}

void reference_reduce(const void *const *inputs, int input_count, void *output, size_t count,
                      tutti_dtype dtype, tutti_op op)
{
    reduce(inputs, (size_t)input_count, output, count, &formats[dtype], op,
           op == TUTTI_AVG ? input_count : 1);
}

void reference_average(const void *const *inputs, int input_count, void *output, size_t count,
                       tutti_dtype dtype, int ranks)
{
    reduce(inputs, (size_t)input_count, output, count, &formats[dtype], TUTTI_SUM, ranks);
}

void reference_convert(const void *input, tutti_dtype input_dtype, void *output, tutti_dtype output_dtype,
                       size_t count)
{
    const format *from = &formats[input_dtype], *to = &formats[output_dtype];

    prepare();
    for (size_t i = 0; i < count; i++)
        write_code(output, i, to, encode(decode(read_code(input, i, from), from), to));
}

static uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 3; round++)
        value = (value ^ value >> 31) * 0xd1342543de82ef95 + 1;
    return value ^ value >> 32;
}

static uint64_t random_integer(const format *type, uint64_t choice, uint64_t noise)
{
    const uint64_t extremes[] = {0, 1, UINT64_MAX, sign_bit(type), sign_bit(type) - 1};

    return choice % 16 ? noise : extremes[noise % 5];
}

/* `column` is the same for all seeds, so that rare values meet their like. */
static uint64_t random_magnitude(const format *type, uint64_t column, uint64_t choice, uint64_t noise)
{
    uint64_t unit = (uint64_t)1 << type->mantissa_bits, mantissa = noise % unit;
    uint64_t bias = (uint64_t)exponent_bias(type);

    if (choice % 64 == 0) {
        uint64_t any_nan = (type->largest + 1) | mantissa | 1;
        const uint64_t rare[] = {0, 1, unit - 1, unit, type->largest, type->largest + 1, any_nan, noise};
        return rare[choice / 64 % 8];
    }
    if (column % 32 == 0)
        return 0;
    if (column % 32 == 1)
        return noise % (2 * unit);
    /* Large values that cancel, among small ones, show the order even after rounding to a few bits. */
    if (column % 32 < 6 && choice / 64 % 2)
        return (bias + (bias < 24 ? bias : 24)) * unit;
    if (column % 32 < 6)
        return (bias > 12 ? bias - 12 : 1) * unit + mantissa;
    return (bias - 4 + choice / 128 % 7) * unit + mantissa;
}

void reference_fill(void *buffer, size_t count, tutti_dtype dtype, uint64_t seed)
{
    const format *type = &formats[dtype];
    uint64_t stream = scramble(seed), sign = sign_bit(type);

    for (size_t i = 0; i < count * (size_t)type->numbers; i++) {
        uint64_t choice = scramble(stream + i), noise = scramble(choice);
        if (type->mantissa_bits)
            write_code(buffer, i, type, random_magnitude(type, scramble(i), choice, noise) | (noise & sign));
        else
            write_code(buffer, i, type, random_integer(type, choice, noise));
    }
}
