/* The routines as kernels. */
#include <stdio.h>

#include "base/util.h"
#include "compute/routine.h"
#include "device/builtin.h"
#include "device/scratch.h"

/* A dot product is summed by at most MOST_PARTS groups, whose items take at least LEAST_PACKS packs each. */
enum { PACK_BYTES = 16, MOST_PARTS = 8192, LEAST_PACKS = 4 };
_Static_assert((MOST_PARTS + 1) * sizeof(double) <= SCRATCH_BYTES,
               "the parts and their total fit the scratch");

/* The kernels of the routines, by routine_kind, and one more. */
enum { KERNEL_DOT_TOTAL = ROUTINE_COUNT, KERNEL_COUNT };

static const char source_text[] = {
#include "compute/routine_kernels.cl.inc"
};

static size_t tile_side(const routine_call *call)
{
    return dtype_table[call->dtype].bytes == 4 ? 64 : 32;
}

static tutti_status get_kernel(const routine_call *call, int which, const builtin_kernel **kernel)
{
    static const char *const names[KERNEL_COUNT] = {"add",       "axpy",      "scale",
                                                    "dot_parts", "transpose", "dot_total"};
    static builtin_slot slots[KERNEL_COUNT][2][2];
    size_t bytes = dtype_table[call->dtype].bytes;
    bool real = call->kind != ROUTINE_TRANSPOSE && call->dtype != TUTTI_I32;
    builtin_slot *slot = &slots[which][real][bytes == 8];
    char options[64];

    *kernel = builtin_find(slot, call->device);
    if (*kernel)
        return TUTTI_OK;
    snprintf(options, sizeof options, "-DBYTES=%zu -DTILE=%zu%s%s", bytes, tile_side(call),
             real ? " -DREAL" : "", call->device->info.is_gpu ? " -DGPU" : "");
    tutti_source source = {.path = "tutti/routine_kernels.cl", .text = source_text, .options = options};
    return builtin_build(slot, call->device, source, names[which], kernel);
}

static size_t packs_of(const routine_call *call)
{
    return divide_up(call->operands[OPERAND_X].columns * dtype_table[call->dtype].bytes, PACK_BYTES);
}

static tutti_status launch_map(const routine_call *call, const builtin_kernel *kernel, tutti_stream *stream)
{
    uint64_t count = call->operands[OPERAND_X].columns;
    float narrow_alpha = (float)call->alpha;
    tutti_arg args[OPERAND_COUNT + 1];
    size_t used = 0;

    if (call->kind != ROUTINE_ADD)
        args[used++] =
            call->dtype == TUTTI_F32 ? TUTTI_ARG_VALUE(narrow_alpha) : TUTTI_ARG_VALUE(call->alpha);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (call->operands[i].name && (i != OPERAND_OUT || call->kind == ROUTINE_ADD))
            args[used++] = TUTTI_ARG_POINTER(call->operands[i].start);
    }
    args[used++] = TUTTI_ARG_VALUE(count);

    /* There is an item for each number that is left over, too. */
    return builtin_launch(kernel, divide_up(size_max(packs_of(call), 3), kernel->group), args, used, stream);
}

static tutti_status sum_in_two_steps(const routine_call *call, const builtin_kernel *first,
                                     const builtin_kernel *second, char *parts, tutti_stream *stream)
{
    const routine_operand *x = &call->operands[OPERAND_X], *out = &call->operands[OPERAND_OUT];
    uint64_t count = x->columns,
             each = size_max(LEAST_PACKS, divide_up(packs_of(call), MOST_PARTS * first->group));
    uint32_t groups =
        (uint32_t)size_max(divide_up(packs_of(call), each * first->group), divide_up(3, first->group));
    char *total = device_reaches(call->device, out->home) ? out->start : parts + MOST_PARTS * sizeof(double);
    tutti_arg first_args[] = {TUTTI_ARG_POINTER(x->start), TUTTI_ARG_POINTER(call->operands[OPERAND_Y].start),
                              TUTTI_ARG_POINTER(parts), TUTTI_ARG_VALUE(count), TUTTI_ARG_VALUE(each)};
    tutti_arg second_args[] = {TUTTI_ARG_POINTER(parts), TUTTI_ARG_POINTER(total), TUTTI_ARG_VALUE(groups)};

    TRY(builtin_launch(first, groups, first_args, ARRAY_LENGTH(first_args), stream));
    TRY(builtin_launch(second, 1, second_args, ARRAY_LENGTH(second_args), stream));
    return total == out->start ? TUTTI_OK
                               : tutti_memcpy(out->start, total, dtype_table[call->dtype].bytes, stream);
}

static tutti_status launch_dot(const routine_call *call, const builtin_kernel *first, tutti_stream *stream)
{
    const builtin_kernel *second;
    scratch *parts;

    TRY(get_kernel(call, KERNEL_DOT_TOTAL, &second));
    TRY(scratch_begin(call->device, stream, &parts));
    tutti_status status = sum_in_two_steps(call, first, second, parts->memory, stream);
    scratch_end(parts, stream);
    return status;
}

static tutti_status launch_transpose(const routine_call *call, const builtin_kernel *kernel,
                                     tutti_stream *stream)
{
    const routine_operand *from = &call->operands[OPERAND_X], *to = &call->operands[OPERAND_OUT];
    uint64_t from_stride = from->stride, to_stride = to->stride, rows = from->rows, columns = from->columns;
    size_t down = divide_up(rows, tile_side(call)), tiles = down * divide_up(columns, tile_side(call));
    uint32_t tiles_down = (uint32_t)down;
    tutti_arg args[] = {TUTTI_ARG_POINTER(from->start), TUTTI_ARG_VALUE(from_stride),
                        TUTTI_ARG_POINTER(to->start),   TUTTI_ARG_VALUE(to_stride),
                        TUTTI_ARG_VALUE(rows),          TUTTI_ARG_VALUE(columns),
                        TUTTI_ARG_VALUE(tiles_down)};

    if (tiles > INT32_MAX)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%zu x %zu elements are more than 2^31 tiles", from->rows,
                         from->columns);
    return builtin_launch(kernel, tiles, args, ARRAY_LENGTH(args), stream);
}

tutti_status routine_launch(const routine_call *call, tutti_stream *stream)
{
    const builtin_kernel *kernel;

    TRY(get_kernel(call, (int)call->kind, &kernel));
    if (call->kind == ROUTINE_DOT)
        return launch_dot(call, kernel, stream);
    return (call->kind == ROUTINE_TRANSPOSE ? launch_transpose : launch_map)(call, kernel, stream);
}
