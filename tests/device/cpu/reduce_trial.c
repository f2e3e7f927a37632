#include "device/cpu/reduce_trial.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/cpu/float_mode.h"
#include "support/reference.h"

enum { GUARD_BYTES = 64, POISON = 0xa5 };

static void *allocate(size_t bytes)
{
    void *memory = memalign(CACHE_LINE, size_max(bytes, 1));

    if (!memory)
        abort();
    return memory;
}

static bool input_is_wide(const trial *test, int input)
{
    return !test->copy && test->shape.wide && test->shape.wide[input];
}

static bool output_is_wide(const trial *test)
{
    return !test->copy && !test->shape.ranks;
}

/* The type whose elements an operand holds. */
static tutti_dtype stored_dtype(const trial *test, bool wide)
{
    const dtype_info *type = &dtype_table[test->shape.dtype];

    return wide && type->wide_bytes != type->bytes ? TUTTI_F32 : test->shape.dtype;
}

static size_t stored_bytes(const trial *test, bool wide)
{
    return dtype_table[stored_dtype(test, wide)].bytes;
}

static void **make_inputs(const trial *test)
{
    void **inputs = allocate((size_t)test->shape.inputs * sizeof *inputs);

    for (int i = 0; i < test->shape.inputs; i++) {
        tutti_dtype dtype = stored_dtype(test, input_is_wide(test, i));
        size_t bytes = test->count * dtype_table[dtype].bytes;
        inputs[i] = allocate(bytes);
        if (test->data)
            memcpy(inputs[i], test->data[i], bytes);
        else
            reference_fill(inputs[i], test->count, dtype, test->seed << 20 | (uint64_t)i);
    }
    return inputs;
}

static void free_all(void **buffers, int count)
{
    for (int i = 0; i < count; i++)
        free(buffers[i]);
    free(buffers);
}

static void reduce_as(const trial *test, tutti_dtype dtype, void **inputs, void *output)
{
    const loop_shape *shape = &test->shape;
    const void *const *from = (const void *const *)inputs;

    if (shape->op == TUTTI_AVG)
        reference_average(from, shape->inputs, output, test->count, dtype, shape->ranks ? shape->ranks : 1);
    else
        reference_reduce(from, shape->inputs, output, test->count, dtype, shape->op);
}

/* For shapes that mix a small float with its partial sums: everything goes through float32. */
static void reduce_widened(const trial *test, void **inputs, void *output)
{
    int count = test->shape.inputs;
    void **widened = allocate((size_t)count * sizeof *widened);
    void *result = allocate(test->count * sizeof(float));

    for (int i = 0; i < count; i++) {
        widened[i] = allocate(test->count * sizeof(float));
        reference_convert(inputs[i], stored_dtype(test, input_is_wide(test, i)), widened[i], TUTTI_F32,
                          test->count);
    }
    reduce_as(test, TUTTI_F32, widened, result);
    reference_convert(result, TUTTI_F32, output, stored_dtype(test, output_is_wide(test)), test->count);
    free(result);
    free_all(widened, count);
}

static void *make_expected(const trial *test, void **inputs)
{
    size_t bytes = test->count * stored_bytes(test, output_is_wide(test));
    void *expected = allocate(bytes);

    if (test->expected || test->copy)
        memcpy(expected, test->copy ? inputs[0] : test->expected, bytes);
    else if (stored_dtype(test, true) != test->shape.dtype && (test->shape.wide || !test->shape.ranks))
        reduce_widened(test, inputs, expected);
    else
        reduce_as(test, test->shape.dtype, inputs, expected);
    return expected;
}

/* All operands with poison around them, in one allocation, so that one comparison finds any stray write. */
typedef struct {
    size_t bytes;
    size_t *starts; /* of each operand's element `first` */
    unsigned char *before, *after;
} layout;

static bool operand_is_wide(const trial *test, int operand)
{
    int outputs = test->shape.outputs;

    return operand < outputs ? output_is_wide(test) : input_is_wide(test, operand - outputs);
}

static layout make_layout(const trial *test, void **inputs, const void *expected)
{
    int outputs = test->shape.outputs, operands = outputs + test->shape.inputs;
    layout memory = {.starts = allocate((size_t)operands * sizeof(size_t))};

    for (int i = 0; i < operands; i++) {
        size_t element = stored_bytes(test, operand_is_wide(test, i));
        memory.starts[i] = round_up(memory.bytes + GUARD_BYTES, CACHE_LINE) + test->first * element +
                           test->misalignment[i < outputs ? i : 2];
        memory.bytes = memory.starts[i] + test->count * element;
    }
    /* The last input ends the allocation, where AddressSanitizer sees a read too far. */
    memory.before = memset(allocate(memory.bytes), POISON, memory.bytes);
    for (int i = outputs; i < operands; i++)
        memcpy(memory.before + memory.starts[i], inputs[i - outputs],
               test->count * stored_bytes(test, operand_is_wide(test, i)));
    memory.after = memcpy(allocate(memory.bytes), memory.before, memory.bytes);
    for (int i = 0; i < outputs; i++) {
        size_t element = stored_bytes(test, output_is_wide(test));
        int twin = i ? operands - 1 : outputs;
        if (test->in_place[i] && element == stored_bytes(test, operand_is_wide(test, twin)))
            memory.starts[i] = memory.starts[twin];
        memcpy(memory.after + memory.starts[i], expected, test->count * element);
    }
    return memory;
}

/* A partial sum may hold any NaN. */
static void fix_partial_nans(const trial *test, unsigned char *output)
{
    const dtype_info *type = &dtype_table[test->shape.dtype];
    size_t parts = type->family == FAMILY_COMPLEX ? 2 : 1;
    tutti_dtype real = type->wide_bytes / parts == sizeof(float) ? TUTTI_F32 : TUTTI_F64;

    if (type->family == FAMILY_FLOAT || type->family == FAMILY_COMPLEX)
        reference_convert(output, real, output, real, test->count * parts);
}

static void describe(const trial *test, const simd_set *set, const layout *memory, const unsigned char *got)
{
    const loop_shape *shape = &test->shape;
    size_t at = 0;

    while (got[at] == memory->after[at])
        at++;
    fprintf(stderr,
            "%s: %s of %s, %d inputs%s, ranks %d, %d outputs%s, first %zu, count %zu, misaligned by %zu, %zu "
            "and %zu, in place %d and %d, seed %llu: byte %td from output 0 is 0x%02x instead of 0x%02x\n",
            set->name, test->copy ? "copy" : tutti_op_name(shape->op), tutti_dtype_name(shape->dtype),
            shape->inputs, shape->wide ? " (some wide)" : "", shape->ranks, shape->outputs,
            shape->streaming ? " (streaming)" : "", test->first, test->count, test->misalignment[0],
            test->misalignment[1], test->misalignment[2], test->in_place[0], test->in_place[1],
            (unsigned long long)test->seed, (ptrdiff_t)(at - memory->starts[0]), got[at], memory->after[at]);
}

/* Returns whether the caller's floating-point mode came back. */
static bool run_in_mode(const trial *test, loop_fn loop, void *const *operands)
{
    uint64_t usual = float_mode_get();

    float_mode_set(usual ^ test->mode_flips);
    uint64_t callers = float_mode_get(), saved = float_mode_enter();
    loop(&test->shape, operands, test->first, test->count);
    loop_fence();
    float_mode_leave(saved);
    uint64_t restored = float_mode_get();
    float_mode_set(usual);
    return ((restored ^ callers) & FLOAT_MODE_CONTROLS) == 0;
}

static bool set_passes(const trial *test, const simd_set *set, const layout *memory)
{
    const loop_shape *shape = &test->shape;
    int count = shape->outputs + shape->inputs;
    unsigned char *got = memcpy(allocate(memory->bytes), memory->before, memory->bytes);
    void **operands = allocate((size_t)count * sizeof *operands);

    for (int i = 0; i < count; i++)
        operands[i] = got + memory->starts[i] - test->first * stored_bytes(test, operand_is_wide(test, i));
    bool passed =
        run_in_mode(test, test->copy ? set->select_copy(shape) : set->select_reduce(shape), operands);
    if (!passed)
        fprintf(stderr, "%s: the caller's floating-point mode was changed\n", set->name);
    for (int i = 0; i < shape->outputs && output_is_wide(test); i++)
        fix_partial_nans(test, got + memory->starts[i]);
    if (memcmp(got, memory->after, memory->bytes) != 0) {
        describe(test, set, memory, got);
        passed = false;
    }
    free(operands);
    free(got);
    return passed;
}

/* Asking the processor is slow in a virtual machine, so it is asked once. */
static const simd_set *const *runnable_sets(void)
{
    static const simd_set *sets[8];
    size_t count = 0;

    if (sets[0])
        return sets;
    for (const simd_set *const *set = simd_sets; *set; set++) {
        bool supported = (*set)->supported();
        printf("%s: %s\n", (*set)->name, supported ? "tested" : "skipped, since this processor lacks it");
        if (supported)
            sets[count++] = *set;
    }
    return sets;
}

bool trial_passes(const trial *test)
{
    void **inputs = make_inputs(test), *expected = make_expected(test, inputs);
    layout memory = make_layout(test, inputs, expected);
    bool passed = true;

    for (const simd_set *const *set = runnable_sets(); *set; set++)
        passed &= set_passes(test, *set, &memory);
    free(memory.after);
    free(memory.before);
    free(memory.starts);
    free(expected);
    free_all(inputs, test->shape.inputs);
    return passed;
}
