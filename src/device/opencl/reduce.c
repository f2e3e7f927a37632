#include "device/opencl/reduce.h"

#include <stdio.h>

#include "device/builtin.h"
#include "device/opencl/opencl.h"

/* A launch combines this many inputs. More are a tree of launches, whose partial results are kept for a
 * window of the elements at a time. */
enum { FAN = 8 };
#define PARTIAL_BYTES (4 * MIB)
#define MOST_AT_ONCE GIB

static const char source_text[] = {
#include "device/opencl/reduce.cl.inc"
};

typedef struct {
    const opencl_reduction *job;
    const builtin_kernel *kernel;
    tutti_stream *stream;
    size_t first, count; /* the window */
    size_t partial_bytes;
} reduction_pass;

static bool is_double(tutti_dtype dtype)
{
    return dtype == TUTTI_F64 || dtype == TUTTI_COMPLEX_F64;
}

static bool divides_exactly(const opencl_unit *unit)
{
    return unit->float_config & OCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
}

static bool keeps_contract(const opencl_unit *unit, tutti_dtype dtype, tutti_op op)
{
    const uint64_t needed = OCL_FP_DENORM | OCL_FP_INF_NAN | OCL_FP_ROUND_TO_NEAREST;

    if (INTEGER_FAMILIES >> dtype_table[dtype].family & 1)
        return true;
    if (is_double(dtype))
        return (unit->double_config & needed) == needed;
    return (unit->float_config & needed) == needed && (op != TUTTI_AVG || divides_exactly(unit));
}

bool opencl_reduction_suits(const opencl_reduction *job)
{
    const opencl_unit *unit = opencl_of(job->device);

    for (size_t i = 0; i <= job->inputs; i++) {
        if ((uintptr_t)job->operands[i] % dtype_table[job->dtype].bytes)
            return false;
    }
    return unit->has_compiler && keeps_contract(unit, job->dtype, job->op);
}

static tutti_status get_kernel(tutti_device *device, tutti_dtype dtype, const builtin_kernel **kernel)
{
#define X(id, ...) [TUTTI_##id] = #id,
    static const char *const macros[DTYPE_COUNT] = {DTYPE_LIST(X)};
#undef X
    static builtin_slot slots[DTYPE_COUNT];
    char options[64];

    *kernel = builtin_find(&slots[dtype], device);
    if (*kernel)
        return TUTTI_OK;
    snprintf(options, sizeof options, "-D%s%s", macros[dtype],
             divides_exactly(opencl_of(device)) ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    tutti_source source = {.path = "tutti/reduce.cl", .text = source_text, .options = options};
    return builtin_build(&slots[dtype], device, source, "reduce", kernel);
}

static tutti_status launch(const reduction_pass *pass, char *output, char *const *sources, int inputs,
                           int wide, int ranks)
{
    uint64_t offsets[FAN], output_offset;
    uint32_t count = (uint32_t)pass->count, zero = 0;
    int op = (int)pass->job->op;
    tutti_arg args[] = {builtin_pointer(pass->job->device, output, &output_offset),
                        [FAN + 1] = TUTTI_ARG_VALUE(offsets),
                        TUTTI_ARG_VALUE(output_offset),
                        TUTTI_ARG_VALUE(count),
                        TUTTI_ARG_VALUE(inputs),
                        TUTTI_ARG_VALUE(wide),
                        TUTTI_ARG_VALUE(op),
                        TUTTI_ARG_VALUE(ranks),
                        TUTTI_ARG_VALUE(zero)};

    /* The kernel may load from a place beyond the last input. */
    for (int i = 0; i < FAN; i++)
        args[1 + i] = builtin_pointer(pass->job->device, sources[i < inputs ? i : 0], &offsets[i]);
    return builtin_launch(pass->kernel, divide_up(count, pass->kernel->group), args, ARRAY_LENGTH(args),
                          pass->stream);
}

/* How many inputs each branch of a launch over `inputs` stands for: a whole subtree of the canonical order.
 */
static size_t branch_of(size_t inputs)
{
    size_t branch = 1;

    while (branch * FAN < inputs)
        branch *= FAN;
    return branch;
}

/* Combines inputs [first, first + inputs). `partials` has room for FAN partial results at each level below.
 */
static tutti_status reduce_subtree(const reduction_pass *pass, size_t first, size_t inputs, void *output,
                                   int ranks, char *partials)
{
    size_t branch = branch_of(inputs), branches = divide_up(inputs, branch);
    size_t skipped = pass->first * dtype_table[pass->job->dtype].bytes;
    char *sources[FAN] = {0};

    for (size_t i = 0; i < branches; i++) {
        if (branch == 1) {
            sources[i] = (char *)pass->job->operands[1 + first + i] + skipped;
            continue;
        }
        sources[i] = partials + i * pass->partial_bytes;
        TRY(reduce_subtree(pass, first + i * branch, size_min(branch, inputs - i * branch), sources[i], 0,
                           partials + FAN * pass->partial_bytes));
    }
    return launch(pass, output, sources, (int)branches, branch > 1, ranks);
}

tutti_status opencl_reduce(const opencl_reduction *job, tutti_stream *stream)
{
    const dtype_info *type = &dtype_table[job->dtype];
    reduction_pass pass = {.job = job, .stream = stream};
    size_t levels = (size_t)log2_up(branch_of(job->inputs)) / (size_t)log2_up(FAN);
    size_t window = size_min(job->count, levels ? PARTIAL_BYTES / type->wide_bytes : MOST_AT_ONCE);
    tutti_status status = TUTTI_OK;
    char *partials;

    pass.partial_bytes = round_up(window * type->wide_bytes, KIB);
    TRY(get_kernel(job->device, job->dtype, &pass.kernel));
    TRY(tutti_malloc(job->device, levels * FAN * pass.partial_bytes, (void **)&partials));
    for (; pass.first < job->count && !status; pass.first += window) {
        pass.count = size_min(window, job->count - pass.first);
        status = reduce_subtree(&pass, 0, job->inputs, (char *)job->operands[0] + pass.first * type->bytes,
                                (int)job->inputs, partials);
    }
    tutti_free(partials);
    return status;
}
