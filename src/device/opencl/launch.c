/* Running a program's kernels on an OpenCL device. */
#include "device/opencl/program.h"

static tutti_status check(tutti_device *device, tutti_language language, tutti_device **compiler)
{
    (void)language;
    *compiler = device;
    if (!opencl_of(device)->has_compiler)
        return error_set(TUTTI_ERR_UNSUPPORTED, "the driver of %s (%s) has no compiler", device->info.name,
                         device->info.model);
    return TUTTI_OK;
}

/* OpenCL 1.2 has no short groups, so the end of a row that is cut is a range of its own. On a CPU its groups
 * are single items, lest the driver compile the kernel again for every remainder. */
ocl_result unit_enqueue(ocl_queue queue, ocl_kernel kernel, const kernel_call *call)
{
    size_t rest = call->items[0] % call->group[0], whole = call->items[0] - rest;
    size_t items[3] = {whole, call->items[1], call->items[2]}, start[3] = {whole};
    size_t group[3] = {call->group[0] > CPU_CUT_GROUP ? rest : 1, call->group[1], call->group[2]};
    ocl_result result = OCL_SUCCESS;

    if (whole)
        result =
            opencl_driver.launch(queue, kernel, call->dimensions, NULL, items, call->group, 0, NULL, NULL);
    items[0] = rest;
    if (rest && !result)
        result = opencl_driver.launch(queue, kernel, call->dimensions, start, items, group, 0, NULL, NULL);
    return result;
}

/* A pointer may also be just past the end of its memory. */
static bool find_place(const tutti_device *device, const char *pointer, opencl_place *place)
{
    *place = (opencl_place){0};
    if (!pointer || opencl_place_find(device, pointer, place))
        return true;
    bool ends = opencl_place_find(device, pointer - 1, place);
    place->offset++;
    return ends;
}

static ocl_result set_arguments(const tutti_kernel *kernel, const kernel_call *call,
                                const opencl_place *places)
{
    unsigned offsets = (unsigned)call->arg_count;
    ocl_result result = OCL_SUCCESS;

    for (unsigned i = 0; i < call->arg_count && !result; i++) {
        const tutti_arg *arg = &call->args[i];
        uint64_t offset = places[i].offset;
        result = arg->bytes ? opencl_driver.kernel_set_argument(kernel->native, i, arg->bytes, arg->data)
                            : opencl_driver.kernel_set_argument(kernel->native, i, sizeof(void *),
                                                                (const void *)&places[i].buffer);
        if (!result && !arg->bytes && offsets < kernel->parameter_count)
            result = opencl_driver.kernel_set_argument(kernel->native, offsets++, sizeof offset, &offset);
    }
    return result;
}

static ocl_result enqueue(tutti_kernel *kernel, const kernel_call *call, const opencl_place *places,
                          ocl_queue queue)
{
    /* The arguments are the driver's kernel's until it is enqueued. */
    pthread_mutex_lock(&kernel->lock);
    ocl_result result = set_arguments(kernel, call, places);
    if (!result)
        result = unit_enqueue(queue, kernel->native, call);
    pthread_mutex_unlock(&kernel->lock);
    for (size_t i = 0; i < call->arg_count && !result; i++) {
        if (kernel->parameters[i].kind == PARAMETER_GLOBAL)
            result = opencl_place_publish(queue, &places[i]);
    }
    return result;
}

static tutti_status launch(tutti_kernel *kernel, const kernel_call *call, tutti_stream *stream)
{
    tutti_device *device = kernel->device;
    opencl_place places[MOST_PARAMETERS];
    ocl_queue queue = opencl_queue(device, stream);
    bool shifts = false;

    for (size_t i = 0; i < call->arg_count; i++) {
        const tutti_arg *arg = &call->args[i];
        if (!find_place(device, arg->bytes ? NULL : arg->data, &places[i]))
            return kernel_refuse_pointer(kernel, i, arg->data);
        shifts |= places[i].offset != 0;
    }
    if (shifts)
        TRY(unit_shifted_kernel(kernel, &kernel));
    for (size_t i = 0; i < call->arg_count; i++)
        TRY(opencl_place_fetch(device, stream, &places[i]));

    /* Draining the stream would wait for an event, which costs NVIDIA's driver as much as the launch. */
    ocl_result result = enqueue(kernel, call, places, queue);
    if (!result)
        result = stream ? opencl_driver.flush(queue) : opencl_driver.finish(queue);
    tutti_status status = opencl_status(device, result, "run it");
    if (status)
        return error_set(status, "the kernel \"%s\" with a group of %zu x %zu x %zu on %s",
                         kernel->entry.name, call->group[0], call->group[1], call->group[2],
                         tutti_last_error());
    return TUTTI_OK;
}

const kernel_ops opencl_kernel_ops = {
    .check = check,
    .recipe = unit_recipe,
    .compile = unit_compile,
    .load = unit_load,
    .prepare = unit_prepare,
    .unload = unit_unload,
    .launch = launch,
};
