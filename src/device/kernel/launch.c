/* Checking a launch, and choosing its group. */
#include <stdarg.h>

#include "base/util.h"
#include "device/kernel/kernel.h"

/* A group of whole warps, and the size beyond which a larger one gains nothing. */
enum { WARP = 32, USUAL_GROUP = 256 };

#define SIDES "%zu x %zu x %zu"
#define SIDES_OF(array) (array)[0], (array)[1], (array)[2]

static PRINTF_LIKE(2) __attribute__((cold)) tutti_status
    refuse(const tutti_kernel *kernel, const char *format, ...)
{
    char reason[ERROR_TEXT_BYTES];
    va_list values;

    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    return error_set(TUTTI_ERR_ARGUMENT, "the kernel \"%s\" on %s: %s", kernel->entry.name,
                     kernel->device->info.name, reason);
}

static __attribute__((cold)) tutti_status refuse_argument(const tutti_kernel *kernel, size_t index,
                                                          const char *reason)
{
    const char *name = index < kernel->parameter_count ? kernel->parameters[index].name : "";

    return refuse(kernel, "argument %zu%s%s%s %s", index, *name ? " (" : "", name, *name ? ")" : "", reason);
}

tutti_status kernel_refuse_pointer(const tutti_kernel *kernel, size_t index, const void *pointer)
{
    tutti_device *owner = NULL;
    char reason[256];

    memory_locate("", pointer, 0, &owner);
    snprintf(reason, sizeof reason,
             "is %p, in the memory of %s, which %s can't reach; copy it, or use pinned "
             "or managed memory or a view",
             pointer, owner ? owner->info.name : "the host", kernel->device->info.name);
    return refuse_argument(kernel, index, reason);
}

static bool argument_fits(const manifest_entry *parameter, const tutti_arg *arg)
{
    bool is_value = arg->bytes && arg->data;

    switch (parameter->kind) {
    case PARAMETER_VALUE:
        return is_value && (arg->bytes == parameter->number || !parameter->number);
    case PARAMETER_WORD:
        return !arg->bytes || (is_value && arg->bytes == parameter->number);
    case PARAMETER_LOCAL:
        return arg->bytes && !arg->data;
    default:
        return !arg->bytes;
    }
}

static __attribute__((cold)) tutti_status refuse_mismatch(const tutti_kernel *kernel, size_t index,
                                                          const tutti_arg *arg)
{
    const manifest_entry *parameter = &kernel->parameters[index];
    char data[256];
    text reason = text_start(data, sizeof data);

    if (parameter->kind == PARAMETER_LOCAL)
        text_add(&reason, "must be at least one byte of local memory");
    else if (entry_is_buffer(parameter->kind))
        text_add(&reason, "must be a pointer");
    else
        text_add(&reason, "must be %sa value", parameter->kind == PARAMETER_WORD ? "a pointer or " : "");
    if (parameter->number)
        text_add(&reason, " of %zu bytes", parameter->number);
    if (arg->bytes)
        text_add(&reason, ", not %s of %zu bytes", arg->data ? "a value" : "local memory", arg->bytes);
    else
        text_add(&reason, ", not a %spointer", arg->data ? "" : "null ");
    return refuse_argument(kernel, index, data);
}

static tutti_status check_arguments(const tutti_kernel *kernel, const tutti_arg *args, size_t count)
{
    size_t wanted = kernel->parameter_count, local_bytes = 0;

    if (count && !args)
        return refuse(kernel, "its %zu arguments are null", count);
    bool sizes_shared =
        kernel->program->code.language == TUTTI_CUDA_C && count == wanted + 1 && !args[wanted].data;
    if (count != wanted && !sizes_shared)
        return refuse(kernel, "it takes %zu argument%s, not %zu", wanted, wanted == 1 ? "" : "s", count);
    for (size_t i = 0; i < count; i++) {
        if (i < wanted && !argument_fits(&kernel->parameters[i], &args[i]))
            return refuse_mismatch(kernel, i, &args[i]);
        if (!args[i].data && __builtin_add_overflow(local_bytes, args[i].bytes, &local_bytes))
            local_bytes = SIZE_MAX;
    }
    if (local_bytes > kernel->most_local_bytes)
        return refuse(kernel, "its arguments ask for %zu bytes of local memory, and a group can have %zu",
                      local_bytes, kernel->most_local_bytes);
    return TUTTI_OK;
}

/* The largest multiple of `step` up to `most` that divides `items`, or else 0. */
static size_t largest_divisor(size_t items, size_t most, size_t step)
{
    size_t divisor = size_min(items, most) / step * step;

    while (divisor && items % divisor)
        divisor -= step;
    return divisor;
}

/* A CPU's driver compiles a kernel again for each shape of group, so there the shapes are few. */
static size_t choose_row(const tutti_kernel *kernel, size_t items, size_t most)
{
    bool can_cut = kernel->can_cut, gpu = kernel->program->device->info.is_gpu;
    size_t power = size_min(items & -items, most);

    if (items % power == 0 && (power == most || (!gpu && power >= WARP / 2)))
        return power;
    if (!gpu && can_cut)
        return size_min(most, CPU_CUT_GROUP);
    size_t warps = largest_divisor(items, most, WARP);
    if (warps >= 4 * (size_t)WARP || (warps && !can_cut))
        return warps;
    return can_cut ? size_min(items, most) : largest_divisor(items, most, 1);
}

static void choose_group(const tutti_kernel *kernel, kernel_call *call)
{
    size_t room = size_min(kernel->most_group_items, USUAL_GROUP);

    call->group[0] = choose_row(kernel, call->items[0], size_min(room, kernel->most_group[0]));
    for (size_t d = 1; d < 3; d++) {
        room = kernel->program->device->info.is_gpu ? room / size_max(call->group[d - 1], 1) : 1;
        call->group[d] = largest_divisor(call->items[d], size_min(room, kernel->most_group[d]), 1);
    }
}

static tutti_status check_group(const tutti_kernel *kernel, const kernel_call *call)
{
    const size_t *group = call->group, *required = kernel->required_group;

    for (size_t d = 0; d < 3; d++) {
        if (required[0] && group[d] != required[d])
            return refuse(kernel, "it requires a group of " SIDES ", not " SIDES, SIDES_OF(required),
                          SIDES_OF(group));
    }
    if (group[0] > kernel->most_group[0] || group[1] > kernel->most_group[1] ||
        group[2] > kernel->most_group[2] || group[0] * group[1] * group[2] > kernel->most_group_items)
        return refuse(kernel, "a group of " SIDES " is too large: it can have %zu items, within " SIDES,
                      SIDES_OF(group), kernel->most_group_items, SIDES_OF(kernel->most_group));
    for (size_t d = 0; d < 3; d++) {
        if (call->items[d] % group[d])
            return refuse(kernel, "a group of " SIDES " does not divide " SIDES " items", SIDES_OF(group),
                          SIDES_OF(call->items));
    }
    return TUTTI_OK;
}

static tutti_status find_shape(const tutti_kernel *kernel, const tutti_range *range, kernel_call *call)
{
    const size_t *items = range->items;
    bool given = range->group[0] || range->group[1] || range->group[2];
    const size_t *group = given ? range->group : kernel->required_group;
    ptrdiff_t total = 1;

    if (items[2] && !items[1])
        return refuse(kernel, "the range " SIDES " has a third dimension without a second", SIDES_OF(items));
    call->dimensions = items[2] ? 3 : items[1] ? 2 : 1;
    for (size_t d = 0; d < 3; d++) {
        call->items[d] = size_max(items[d], 1);
        call->group[d] = size_max(group[d], 1);
        if (__builtin_mul_overflow(total, call->items[d], &total))
            return refuse(kernel, "the range " SIDES " has 2^63 items or more", SIDES_OF(items));
    }
    if (given || group[0])
        return check_group(kernel, call);
    if (kernel->program->code.language == TUTTI_CUDA_C)
        return refuse(kernel,
                      "CUDA C needs the range's group, since its code may depend on the block's size");
    choose_group(kernel, call);
    return TUTTI_OK;
}

tutti_status tutti_kernel_launch(tutti_kernel *kernel, tutti_range range, const tutti_arg *args,
                                 size_t arg_count, tutti_stream *stream)
{
    kernel_call call = {.args = args, .arg_count = arg_count};

    if (!kernel)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_kernel_launch: the kernel is null");
    if (stream && stream->device != kernel->device)
        return refuse(kernel, "the stream belongs to %s", stream->device->info.name);
    TRY(check_arguments(kernel, args, arg_count));
    if (!range.items[0])
        return TUTTI_OK;
    TRY(find_shape(kernel, &range, &call));
    return kernel->device->backend->kernels->launch(kernel, &call, stream);
}
