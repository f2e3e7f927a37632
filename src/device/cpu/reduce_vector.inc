/* The kernels of a vector set, made from its primitives. Defines the set's select functions. */
#include "device/cpu/reduce_lanes.inc"

/* What a kernel has compiled in. Every test of these folds away. */
typedef struct {
    kernel_kind kind;
    tutti_dtype dtype;
    tutti_op op;
    dtype_family family;
    size_t bytes, wide_bytes;
} recipe;

/* What a kernel reads of its arguments, once: any store could alias them. */
typedef struct {
    char *output, *second_output; /* the second may be null */
    const char *input, *second_input;
    void *const *inputs;
    int input_count, ranks;
} call;

/* A step's elements, as partial sums. A short step leaves `second` unused. */
typedef struct {
    vector first, second;
} values;

INLINE size_t input_bytes(recipe how)
{
    return how.kind == KERNEL_FINISH ? how.wide_bytes : how.bytes;
}

INLINE size_t output_bytes(recipe how)
{
    return how.kind == KERNEL_WIDEN ? how.wide_bytes : how.bytes;
}

INLINE size_t lane_bytes(recipe how)
{
    return how.family == FAMILY_COMPLEX ? how.wide_bytes / 2 : how.wide_bytes;
}

INLINE size_t vector_elements(recipe how)
{
    return VECTOR_BYTES / how.wide_bytes;
}

INLINE size_t word_elements(recipe how)
{
    return how.bytes < 8 ? 8 / how.bytes : 1;
}

INLINE bool is_integer(recipe how)
{
    return how.family == FAMILY_SIGNED || how.family == FAMILY_UNSIGNED;
}

/* Bfloat16 that never reaches memory as float32 need not stay in order. Its even elements go into the first
 * vector and its odd ones into the second, which takes no shuffle. */
INLINE bool splits_even_and_odd(recipe how)
{
    return how.dtype == TUTTI_BF16 && input_bytes(how) == output_bytes(how);
}

INLINE values load_values(const char *input, size_t at, size_t count, recipe how)
{
    size_t bytes = input_bytes(how), half = vector_elements(how);
    const char *from = input + at * bytes;

    if (splits_even_and_odd(how)) {
        vector codes = load(from, count * bytes);
        return (values){codes << 16, codes & 0xffff0000};
    }
    vector first = load(from, (count > half ? half : count) * bytes);
    vector second = count > half ? load(from + half * bytes, half * bytes) : first;
    if (bytes < how.wide_bytes)
        return (values){widen(first, how.dtype), widen(second, how.dtype)};
    return (values){first, second};
}

INLINE vector combine_vectors(vector a, vector b, recipe how)
{
    if (is_integer(how))
        return combine_integers(a, b, how.op, how.bytes, how.family == FAMILY_SIGNED);
    if (how.family == FAMILY_COMPLEX && how.op == TUTTI_PROD)
        return multiply_complex(a, b, lane_bytes(how));
    return combine_reals(a, b, how.op, lane_bytes(how));
}

INLINE values combine(values a, values b, recipe how)
{
    return (values){combine_vectors(a.first, b.first, how), combine_vectors(a.second, b.second, how)};
}

/* Inputs `input` and, if there is one, the next. */
INLINE values combine_two(call with, int input, size_t at, size_t count, recipe how)
{
    values result = load_values(with.inputs[input], at, count, how);

    if (with.input_count > input + 1)
        result = combine(result, load_values(with.inputs[input + 1], at, count, how), how);
    return result;
}

/* The branches go the same way at every step, and cost less than a kernel for each number of inputs. */
INLINE values combine_all(call with, size_t at, size_t count, recipe how)
{
    values result = load_values(with.input, at, count, how);

    if (how.kind == KERNEL_PAIR || how.kind == KERNEL_SEVERAL)
        result = combine(result, load_values(with.second_input, at, count, how), how);
    if (how.kind != KERNEL_SEVERAL)
        return result;
    result = combine(result, combine_two(with, 2, at, count, how), how);
    if (with.input_count <= 4)
        return result;
    values upper = combine_two(with, 4, at, count, how);
    if (with.input_count > 6)
        upper = combine(upper, combine_two(with, 6, at, count, how), how);
    return combine(result, upper, how);
}

INLINE vector divide(vector value, int ranks, recipe how)
{
    if (is_integer(how))
        return divide_integers(value, ranks, how.bytes, how.family == FAMILY_SIGNED);
    return divide_reals(value, ranks, lane_bytes(how));
}

INLINE values finish(values sum, int ranks, recipe how)
{
    size_t bytes = lane_bytes(how);

    if (how.op == TUTTI_AVG)
        sum = (values){divide(sum.first, ranks, how), divide(sum.second, ranks, how)};
    if (is_integer(how))
        return sum;
    if (UNLIKELY(bytes == 4 ? any_nan_f32(sum.first, sum.second) : any_nan_f64(sum.first, sum.second)))
        sum = (values){fix_nans(sum.first, bytes), fix_nans(sum.second, bytes)};
    if (splits_even_and_odd(how))
        return (values){.first = narrow_even_and_odd(sum.first, sum.second)};
    if (how.bytes < how.wide_bytes)
        return (values){narrow(sum.first, how.dtype), narrow(sum.second, how.dtype)};
    return sum;
}

INLINE void store_values(char *output, size_t at, size_t count, values result, bool streaming, recipe how)
{
    size_t bytes = output_bytes(how), half = splits_even_and_odd(how) ? count : vector_elements(how);
    size_t first_bytes = (count > half ? half : count) * bytes;
    char *to = output + at * bytes;

    /* A streaming loop waits for memory anyway. */
    if (UNLIKELY(streaming)) {
        stream(to, result.first, first_bytes);
        if (count > half)
            stream(to + first_bytes, result.second, first_bytes);
    } else {
        store(to, result.first, first_bytes);
        if (count > half)
            store(to + first_bytes, result.second, first_bytes);
    }
}

/* `count` is a constant power of two. All loads come before the stores, so an output may be an input. */
INLINE void step(call with, size_t at, size_t count, bool streaming, recipe how)
{
    values result = combine_all(with, at, count, how);

    if (how.kind != KERNEL_WIDEN)
        result = finish(result, with.ranks, how);
    store_values(with.output, at, count, result, streaming, how);
    if (with.second_output)
        store_values(with.second_output, at, count, result, false, how);
}

INLINE call read_arguments(const loop_shape *shape, void *const *operands, recipe how)
{
    void *const *inputs = operands + shape->outputs;

    return (call){.output = operands[0],
                  .second_output = shape->outputs > 1 ? operands[1] : NULL,
                  .input = inputs[0],
                  .second_input = how.kind == KERNEL_PAIR || how.kind == KERNEL_SEVERAL ? inputs[1] : NULL,
                  .inputs = inputs,
                  .input_count = shape->inputs,
                  .ranks = shape->ranks};
}

/* Hides a loop's length from the compiler, which would give a few steps a long set-up to unroll them. */
INLINE size_t opaque(size_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* Up to `end`, which is one or more whole cache lines on. */
INLINE void run_lines(call with, size_t at, size_t end, bool streaming, recipe how)
{
    size_t line = CACHE_LINE / output_bytes(how), both = 2 * vector_elements(how);
    size_t stride = line < both ? line : both;

    do {
        step(with, at, stride, streaming, how);
        at += stride;
    } while (at != end);
}

/* Whole cache lines, then 8-byte words, then single elements. */
INLINE void run(const loop_shape *shape, void *const *operands, size_t at, size_t count, loop_fn self,
                recipe how)
{
    size_t line = CACHE_LINE / output_bytes(how), word = word_elements(how), end = at + count;
    /* In the lightest loops, even a jump over the second output's stores shows. */
    bool light = how.op == TUTTI_SUM && (how.kind == KERNEL_WIDEN || how.kind == KERNEL_PAIR);
    call with = read_arguments(shape, operands, how);

    if (count >= line) {
        bool streaming = shape->streaming;
        size_t lines_end = end - count % line;
        if (UNLIKELY(streaming && ((uintptr_t)with.output + at * output_bytes(how)) % CACHE_LINE)) {
            kernels_run_unaligned(shape, operands, at, count, self, output_bytes(how));
            return;
        }
        if (light && !with.second_output && !streaming)
            run_lines(with, at, lines_end, false, how);
        else
            run_lines(with, at, lines_end, streaming, how);
        at = lines_end;
    }
    for (; at + word <= end; at = opaque(at + word))
        step(with, at, word, false, how);
    for (; word > 1 && at != end; at = opaque(at + 1))
        step(with, at, 1, false, how);
}

/* The call whose latency counts most has a function to itself, which needs no frame. */
INLINE void enter(const loop_shape *shape, void *const *operands, size_t at, size_t count, loop_fn any_count,
                  recipe how)
{
    if (LIKELY(count == word_elements(how)))
        step(read_arguments(shape, operands, how), at, word_elements(how), false, how);
    else
        any_count(shape, operands, at, count);
}

INLINE void relay(const loop_shape *shape, void *const *operands, size_t at, size_t count, loop_fn unused,
                  recipe how)
{
    call with = read_arguments(shape, operands, how);
    char *target = operands[4], *buffer = operands[5], *source = operands[6];

    (void)unused;
    if (!with.second_output)
        __builtin_unreachable();
    for (size_t end = at + count, burst = RELAY_BURST_BYTES / how.bytes; at != end; at += burst) {
        run_lines(with, at, at + burst, false, how);
#pragma GCC unroll 16
        for (size_t i = 0, byte = at * how.bytes; i < RELAY_BURST_BYTES / VECTOR_BYTES;
             i++, byte += VECTOR_BYTES) {
            vector leaving = load(buffer + byte, VECTOR_BYTES);
            store(buffer + byte, load(source + byte, VECTOR_BYTES), VECTOR_BYTES);
            store(target + byte, leaving, VECTOR_BYTES);
        }
    }
}

#define LOOP_PARAMETERS const loop_shape *shape, void *const *operands, size_t first, size_t count

/* Fixing the type first lets GCC fold most of the code once for all of a type's kernels. */
#define FOR_TYPE(function, id, family, ...)                                                   \
    INLINE void function##_##id(LOOP_PARAMETERS, loop_fn loop, kernel_kind kind, tutti_op op) \
    {                                                                                         \
        function(shape, operands, first, count, loop,                                         \
                 (recipe){kind, TUTTI_##id, op, FAMILY_##family, __VA_ARGS__});               \
    }
#define X(id, name, short_name, ...) \
    FOR_TYPE(run, id, __VA_ARGS__) FOR_TYPE(enter, id, __VA_ARGS__) FOR_TYPE(relay, id, __VA_ARGS__)
DTYPE_LIST(X)
#undef X

/* The kernels that each family has, as KERNEL(kind, type, operation). */
#define FAMILY_KERNELS(id, name, short_name, family, ...) family##_KERNELS(id)
#define SUMS(id, op) KERNEL(FINISH, id, op) KERNEL(PAIR, id, op) KERNEL(SEVERAL, id, op)
#define EXTREMES(id) KERNEL(PAIR, id, MIN) KERNEL(PAIR, id, MAX)
#define COMPLEX_KERNELS(id) KERNEL(WIDEN, id, SUM) SUMS(id, SUM) SUMS(id, AVG) KERNEL(PAIR, id, PROD)
#define FLOAT_KERNELS(id) COMPLEX_KERNELS(id) EXTREMES(id) RELAY(id, SUM) RELAY(id, AVG)
#define UNSIGNED_KERNELS(id) \
    FLOAT_KERNELS(id) KERNEL(PAIR, id, AND) KERNEL(PAIR, id, OR) KERNEL(PAIR, id, XOR)
#define SIGNED_KERNELS(id) SUMS(id, AVG) EXTREMES(id)

#define KERNEL(kind, id, op)                                                                             \
    static TARGET __attribute__((noinline)) void kind##_##id##_##op##_loop(LOOP_PARAMETERS)              \
    {                                                                                                    \
        run_##id(shape, operands, first, count, kind##_##id##_##op##_loop, KERNEL_##kind, TUTTI_##op);   \
    }                                                                                                    \
    static TARGET void kind##_##id##_##op(LOOP_PARAMETERS)                                               \
    {                                                                                                    \
        enter_##id(shape, operands, first, count, kind##_##id##_##op##_loop, KERNEL_##kind, TUTTI_##op); \
    }
#define RELAY(id, op)                                                             \
    static TARGET void RELAY_##id##_##op(LOOP_PARAMETERS)                         \
    {                                                                             \
        relay_##id(shape, operands, first, count, NULL, KERNEL_PAIR, TUTTI_##op); \
    }
DTYPE_LIST(FAMILY_KERNELS)
#undef KERNEL
#undef RELAY

static void run_tree(LOOP_PARAMETERS);

#define KERNEL(kind, id, op) [KERNEL_##kind][TUTTI_##id][TUTTI_##op] = kind##_##id##_##op,
#define RELAY(id, op) KERNEL(RELAY, id, op)
static const kernel_table table = {{DTYPE_LIST(FAMILY_KERNELS)}, run_tree};
#undef KERNEL
#undef RELAY

static void run_tree(LOOP_PARAMETERS)
{
    kernels_run_tree(&table, shape, operands, first, count);
}

static loop_fn select_reduce(const loop_shape *shape)
{
    return kernels_select_reduce(&table, shape);
}

static loop_fn select_relay(const loop_shape *shape)
{
    return kernels_select_relay(&table, shape);
}

static loop_fn select_copy(const loop_shape *shape)
{
    return kernels_select_copy(&table, shape);
}
