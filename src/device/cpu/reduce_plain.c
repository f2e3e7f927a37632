/* The loops in portable C: what the vector sets must match, and what runs where there is none. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "device/cpu/reduce_formats.h"
#include "device/cpu/simd.h"

enum { BLOCK_NUMBERS = 32 };

/* Numbers while they are combined; a complex element is two. Integers fill the upper bits of their word,
 * where they wrap and compare as their own type does. */
typedef union {
    uint64_t integer[BLOCK_NUMBERS];
    float f32[BLOCK_NUMBERS];
    double f64[BLOCK_NUMBERS];
} block;

static float float_from_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t float_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint64_t double_bits(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t shift_to_nearest_even(uint32_t bits, uint32_t shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static float widen(uint32_t code, tutti_dtype dtype)
{
    if (dtype == TUTTI_BF16)
        return float_from_bits(code << 16);

    small_float format = small_float_of(dtype);
    uint32_t sign = code << (32 - format.bits) & F32_SIGN, magnitude = code & ((1U << (format.bits - 1)) - 1);
    uint32_t bits = (magnitude << small_float_shift(format)) + small_float_rebias(format);
    uint32_t anchor = small_float_anchor(format);

    if (magnitude > format.largest)
        bits |= F32_INFINITY;
    else if (bits < small_float_least_normal(format))
        bits = float_bits(float_from_bits(anchor + magnitude) - float_from_bits(anchor));
    return float_from_bits(sign | bits);
}

static uint32_t narrow(float value, tutti_dtype dtype)
{
    uint32_t bits = isnan(value) ? F32_NAN : float_bits(value);

    if (dtype == TUTTI_F32 || dtype == TUTTI_COMPLEX_F32)
        return bits;
    if (dtype == TUTTI_BF16)
        return shift_to_nearest_even(bits, 16);

    small_float format = small_float_of(dtype);
    uint32_t sign = (bits & F32_SIGN) >> (32 - format.bits), magnitude = bits & ~F32_SIGN;
    uint32_t anchor = small_float_anchor(format);

    if (bits == F32_NAN)
        return format.nan;
    if (magnitude < small_float_least_normal(format))
        return sign | (float_bits(fabsf(value) + float_from_bits(anchor)) - anchor);
    uint32_t code = shift_to_nearest_even(magnitude - small_float_rebias(format), small_float_shift(format));
    return sign | (code > format.largest ? format.overflow : code);
}

static inline uint64_t read_code(const char *from, size_t bytes)
{
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;

    switch (bytes) {
    case 1:
        return (uint8_t)*from;
    case 2:
        memcpy(&u16, from, 2);
        return u16;
    case 4:
        memcpy(&u32, from, 4);
        return u32;
    default:
        memcpy(&u64, from, 8);
        return u64;
    }
}

static inline void write_code(char *to, size_t bytes, uint64_t code)
{
    switch (bytes) {
    case 1:
        *to = (char)code;
        break;
    case 2:
        memcpy(to, &(uint16_t){(uint16_t)code}, 2);
        break;
    case 4:
        memcpy(to, &(uint32_t){(uint32_t)code}, 4);
        break;
    default:
        memcpy(to, &code, 8);
    }
}

static bool is_integer(const dtype_info *type)
{
    return type->family == FAMILY_SIGNED || type->family == FAMILY_UNSIGNED;
}

static size_t numbers_per_element(const dtype_info *type)
{
    return type->family == FAMILY_COMPLEX ? 2 : 1;
}

static size_t number_bytes(const dtype_info *type, bool wide)
{
    return (wide ? type->wide_bytes : type->bytes) / numbers_per_element(type);
}

static void read_block(block *to, const char *input, size_t first, size_t count, tutti_dtype dtype, bool wide)
{
    const dtype_info *type = &dtype_table[dtype];
    size_t bytes = number_bytes(type, wide);
    const char *from = input + first * bytes;

    if (is_integer(type)) {
        for (size_t i = 0; i < count; i++)
            to->integer[i] = read_code(from + i * bytes, bytes) << (64 - 8 * bytes);
    } else if (bytes < sizeof(float)) {
        for (size_t i = 0; i < count; i++)
            to->f32[i] = widen((uint32_t)read_code(from + i * bytes, bytes), dtype);
    } else {
        memcpy(to, from, count * bytes);
    }
}

static uint64_t finish_integer(uint64_t upper_bits, const dtype_info *type, int divisor)
{
    size_t shift = 64 - 8 * type->bytes;

    if (divisor == 1)
        return upper_bits >> shift;
    if (type->family == FAMILY_SIGNED)
        return (uint64_t)(((int64_t)upper_bits >> shift) / divisor);
    return (upper_bits >> shift) / (uint64_t)divisor;
}

static void write_block(char *output, const block *from, size_t first, size_t count, const loop_shape *shape)
{
    const dtype_info *type = &dtype_table[shape->dtype];
    size_t bytes = number_bytes(type, !shape->ranks);
    char *to = output + first * bytes;
    int divisor = shape->op == TUTTI_AVG && shape->ranks ? shape->ranks : 1;

    if (is_integer(type)) {
        for (size_t i = 0; i < count; i++)
            write_code(to + i * bytes, bytes, finish_integer(from->integer[i], type, divisor));
    } else if (!shape->ranks) {
        memcpy(to, from, count * bytes);
    } else if (bytes == sizeof(double)) {
        for (size_t i = 0; i < count; i++) {
            double value = from->f64[i] / divisor;
            write_code(to + i * bytes, bytes, isnan(value) ? F64_NAN : double_bits(value));
        }
    } else {
        for (size_t i = 0; i < count; i++)
            write_code(to + i * bytes, bytes, narrow(from->f32[i] / (float)divisor, shape->dtype));
    }
}

static inline uint64_t combine_integer(uint64_t a, uint64_t b, const dtype_info *type, tutti_op op)
{
    bool less = type->family == FAMILY_SIGNED ? (int64_t)a < (int64_t)b : a < b;

    switch (op) {
    case TUTTI_PROD:
        return a * (b >> (64 - 8 * type->bytes));
    case TUTTI_MIN:
        return less ? a : b;
    case TUTTI_MAX:
        return less ? b : a;
    case TUTTI_AND:
        return a & b;
    case TUTTI_OR:
        return a | b;
    case TUTTI_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

#define REAL float
#define COMBINE_REALS combine_floats
#include "device/cpu/reduce_plain_real.inc"

#define REAL double
#define COMBINE_REALS combine_doubles
#include "device/cpu/reduce_plain_real.inc"

static void combine_blocks(block *a, const block *b, size_t count, const dtype_info *type, tutti_op op)
{
    if (is_integer(type)) {
        for (size_t i = 0; i < count; i++)
            a->integer[i] = combine_integer(a->integer[i], b->integer[i], type, op);
    } else if (number_bytes(type, true) == sizeof(float)) {
        combine_floats(a->f32, b->f32, count, type->family, op);
    } else {
        combine_doubles(a->f64, b->f64, count, type->family, op);
    }
}

static void reduce_loop(const loop_shape *shape, void *const *operands, size_t first, size_t count)
{
    const dtype_info *type = &dtype_table[shape->dtype];
    void *const *inputs = operands + shape->outputs;
    size_t end = (first + count) * numbers_per_element(type);
    block stack[MAX_TREE_DEPTH];

    stack[0] = (block){0};
    for (size_t at = first * numbers_per_element(type); at < end; at += BLOCK_NUMBERS) {
        size_t numbers = size_min(end - at, BLOCK_NUMBERS);
        block *top = stack;
        for (int i = 0; i < shape->inputs; i++, top++) {
            read_block(top, inputs[i], at, numbers, shape->dtype, shape->wide && shape->wide[i]);
            for (int merges = merges_after(i, shape->inputs); merges > 0; merges--, top--)
                combine_blocks(top - 1, top, numbers, type, shape->op);
        }
        for (int i = 0; i < shape->outputs; i++)
            write_block(operands[i], stack, at, numbers, shape);
    }
}

static void copy_loop(const loop_shape *shape, void *const *operands, size_t first, size_t count)
{
    size_t bytes = dtype_table[shape->dtype].bytes;

    for (int i = 0; count && i < shape->outputs; i++)
        memmove((char *)operands[i] + first * bytes, (char *)operands[shape->outputs] + first * bytes,
                count * bytes);
}

static bool supported(void)
{
    return true;
}

static loop_fn select_reduce(const loop_shape *shape)
{
    (void)shape;
    return reduce_loop;
}

static loop_fn select_copy(const loop_shape *shape)
{
    (void)shape;
    return copy_loop;
}

const simd_set simd_plain = {"plain", supported, select_reduce, select_copy, NULL};
