/* The routines as kernels. */
#include <stdio.h>

#include "base/util.h"
#include "compute/routine.h"
#include "device/builtin.h"
#include "device/scratch.h"

/* The numbers after the last whole pack need an item each. */
enum { PACK_BYTES = 16, MOST_LEFT_OVER = 3, MOST_ARGUMENTS = 9 };

/* A dot product is summed by at most MOST_PARTS groups, whose items take at least LEAST_PACKS packs each. */
enum { MOST_PARTS = 8192, LEAST_PACKS = 4 };
_Static_assert((MOST_PARTS + 1) * sizeof(double) <= SCRATCH_BYTES,
               "the parts and their total fit the scratch");

/* The kernels of the routines, by routine_kind, and one more. */
enum { KERNEL_DOT_TOTAL = ROUTINE_COUNT, KERNEL_COUNT };

static const char source_text[] = {
#include "compute/routine_kernels.cl.inc"
};

/* Longer rows waste less at their unaligned ends. OpenCL promises only 32 KiB of local memory. */
static size_t tile_side(const routine_call *call)
{
    enum { LARGE = 64 };
    size_t large_bytes = dtype_table[call->dtype].bytes * LARGE * (LARGE + 1);

    return large_bytes <= call->device->info.local_bytes ? LARGE : LARGE / 2;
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

typedef struct {
    const tutti_device *device;
    tutti_arg args[MOST_ARGUMENTS];
    uint64_t numbers[MOST_ARGUMENTS];
    size_t count;
} argument_list;

static void add_argument(argument_list *list, tutti_arg arg)
{
    list->args[list->count++] = arg;
}

static void add_number(argument_list *list, uint64_t number)
{
    list->numbers[list->count] = number;
    add_argument(list, TUTTI_ARG_VALUE(list->numbers[list->count]));
}

static void add_operand(argument_list *list, const void *start)
{
    uint64_t offset;

    add_argument(list, builtin_pointer(list->device, start, &offset));
    add_number(list, offset);
}

static size_t packs_of(const routine_call *call)
{
    return divide_up(call->operands[OPERAND_X].columns * dtype_table[call->dtype].bytes, PACK_BYTES);
}

static tutti_status launch_map(const routine_call *call, const builtin_kernel *kernel, tutti_stream *stream)
{
    argument_list list = {.device = call->device};
    float narrow_alpha = (float)call->alpha;

    if (call->kind != ROUTINE_ADD)
        add_argument(&list,
                     call->dtype == TUTTI_F32 ? TUTTI_ARG_VALUE(narrow_alpha) : TUTTI_ARG_VALUE(call->alpha));
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (call->operands[i].name && (i != OPERAND_OUT || call->kind == ROUTINE_ADD))
            add_operand(&list, call->operands[i].start);
    }
    add_number(&list, call->operands[OPERAND_X].columns);
    size_t groups = divide_up(size_max(packs_of(call), MOST_LEFT_OVER), kernel->group);
    return builtin_launch(kernel, groups, list.args, list.count, stream);
}

static tutti_status sum_in_two_steps(const routine_call *call, const builtin_kernel *first,
                                     const builtin_kernel *second, char *parts, tutti_stream *stream)
{
    const routine_operand *out = &call->operands[OPERAND_OUT];
    size_t each = size_max(LEAST_PACKS, divide_up(packs_of(call), MOST_PARTS * first->group));
    size_t groups = divide_up(size_max(divide_up(packs_of(call), each), MOST_LEFT_OVER), first->group);
    char *total = device_reaches(call->device, out->home) ? out->start : parts + MOST_PARTS * sizeof(double);
    argument_list list = {.device = call->device};

    add_operand(&list, call->operands[OPERAND_X].start);
    add_operand(&list, call->operands[OPERAND_Y].start);
    add_argument(&list, TUTTI_ARG_POINTER(parts));
    add_number(&list, call->operands[OPERAND_X].columns);
    add_number(&list, each);
    TRY(builtin_launch(first, groups, list.args, list.count, stream));
    list.count = 0;
    add_argument(&list, TUTTI_ARG_POINTER(parts));
    add_operand(&list, total);
    add_number(&list, groups);
    TRY(builtin_launch(second, 1, list.args, list.count, stream));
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
    size_t down = divide_up(from->rows, tile_side(call)),
           tiles = down * divide_up(from->columns, tile_side(call));
    argument_list list = {.device = call->device};

    if (tiles > INT32_MAX)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%zu x %zu elements are more than 2^31 tiles", from->rows,
                         from->columns);
    add_operand(&list, from->start);
    add_operand(&list, to->start);
    add_number(&list, from->stride);
    add_number(&list, to->stride);
    add_number(&list, from->rows);
    add_number(&list, from->columns);
    add_number(&list, down);
    return builtin_launch(kernel, tiles, list.args, list.count, stream);
}

tutti_status routine_launch(const routine_call *call, tutti_stream *stream)
{
    const builtin_kernel *kernel;

    TRY(get_kernel(call, (int)call->kind, &kernel));
    if (call->kind == ROUTINE_DOT)
        return launch_dot(call, kernel, stream);
    return (call->kind == ROUTINE_TRANSPOSE ? launch_transpose : launch_map)(call, kernel, stream);
}
