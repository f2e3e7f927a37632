/* Running a program's kernels on a card. */
#include <stdlib.h>

#include "device/cuda/card.h"
#include "device/cuda/compiler.h"

/* The same on every card that CUDA 12 supports. */
static const size_t MOST_BLOCKS[3] = {INT32_MAX, 65535, 65535}, MOST_THREADS[3] = {1024, 1024, 64};

/* Enough for any vector. The last local argument is not padded. */
enum { LOCAL_ALIGNMENT = 128 };

/* The prelude's tutti_range. */
typedef struct {
    uint64_t items[3], groups[3], first_group[3];
    unsigned dimensions;
} grid_range;

typedef struct {
    cu_function function;
    grid_range range;
    size_t local_bytes, offsets[MOST_PARAMETERS];
    void *values[MOST_PARAMETERS + 1];
} grid;

static tutti_status check(tutti_device *device, tutti_language language, tutti_device **compiler)
{
    (void)language;
    *compiler = device;
    return cuda_compiler_check();
}

static void recipe(const tutti_device *device, text *out)
{
    cuda_recipe(card_of(device)->architecture, out);
}

static tutti_status compile(kernel_program *program, FILE *manifest, void **binary, size_t *bytes)
{
    const tutti_device *device = program->device;

    return cuda_compile_code(&program->code, device->info.name, card_of(device)->architecture, manifest,
                             binary, bytes);
}

static tutti_status load(kernel_program *program, const void *binary, size_t bytes)
{
    cu_module module = NULL;

    (void)bytes;
    TRY(CARD_CALL(program->device, "load a kernel", card_load_binary(&module, binary)));
    program->native = module;
    return TUTTI_OK;
}

static cu_result load_function(tutti_kernel *kernel)
{
    cu_function function = NULL;
    int threads = 0, fixed = 0, most = 0;
    cu_result result = card_load_function(&function, kernel->program->native, kernel->entry.symbol);

    if (!result)
        result = cuda_driver.function_attribute(&threads, FUNCTION_MOST_THREADS, function);
    if (!result)
        result = cuda_driver.function_attribute(&fixed, FUNCTION_SHARED_BYTES, function);
    if (!result)
        result = cuda_driver.card_attribute(&most, CARD_MOST_SHARED_BYTES, card_of(kernel->device)->handle);
    if (!result)
        result = cuda_driver.function_set(function, FUNCTION_MOST_DYNAMIC_BYTES, most - fixed);
    kernel->native = function;
    kernel->most_group_items = (size_t)threads;
    kernel->most_local_bytes = (size_t)(most - fixed);
    return result;
}

static tutti_status prepare(tutti_kernel *kernel)
{
    size_t locals = 0;

    TRY(CARD_CALL(kernel->device, "load a kernel", load_function(kernel)));
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        if (kernel->parameters[i].kind == PARAMETER_LOCAL && locals++)
            kernel->most_local_bytes -= LOCAL_ALIGNMENT;
    }
    for (size_t d = 0; d < 3; d++)
        kernel->most_group[d] = MOST_THREADS[d];
    kernel->can_cut = !kernel->sees_groups;
    return TUTTI_OK;
}

static bool reaches(const tutti_device *device, const char *pointer)
{
    address_range range;

    if (registry_find(pointer, &range) && range.device)
        return range.device == device;
    pointer_facts facts = driver_pointer_facts((uintptr_t)pointer);
    return facts.memory_type == MEMORY_ON_CARD && !facts.managed ? facts.card == device->index
                                                                 : facts.memory_type != 0;
}

/* A pointer may also be just past the end of its memory. */
static tutti_status bind_arguments(const tutti_kernel *kernel, const kernel_call *call, grid *job)
{
    void **value = job->values;

    job->local_bytes = 0;
    if (kernel->program->code.language == TUTTI_OPENCL_C)
        *value++ = &job->range;
    for (size_t i = 0; i < kernel->parameter_count; i++, value++) {
        const tutti_arg *arg = &call->args[i];
        const char *pointer = arg->data;
        if (!arg->bytes) {
            if (pointer && !reaches(kernel->device, pointer) && !reaches(kernel->device, pointer - 1))
                return kernel_refuse_pointer(kernel, i, pointer);
            *value = (void *)&arg->data;
        } else if (pointer) {
            *value = (void *)pointer;
        } else {
            job->offsets[i] = round_up(job->local_bytes, LOCAL_ALIGNMENT);
            job->local_bytes = job->offsets[i] + arg->bytes;
            *value = &job->offsets[i];
        }
    }
    if (call->arg_count > kernel->parameter_count)
        job->local_bytes = call->args[kernel->parameter_count].bytes;
    return TUTTI_OK;
}

/* CUDA C reads blockIdx itself, so its grid can't be launched in pieces. A side that is too long for its axis
 * changes places with x instead, in a second copy of the program whose indices change them back. */
static tutti_status turn_grid(const tutti_kernel *kernel, grid *job)
{
    static const char *const orders[] = {"", "v.y, v.x, v.z", "v.z, v.y, v.x"};
    uint64_t *groups = job->range.groups;
    size_t side = groups[1] > MOST_BLOCKS[1] ? 1 : 2;
    kernel_code code = kernel->program->code;
    const char *lines = kernel->program->manifest;
    bool has_variables = false;
    tutti_kernel *turned;

    for (manifest_entry entry; manifest_next(&lines, &entry);)
        has_variables |= entry.kind == ENTRY_VARIABLE;
    if (has_variables || groups[side] > MOST_BLOCKS[0] || groups[0] > MOST_BLOCKS[side] ||
        groups[3 - side] > MOST_BLOCKS[3 - side])
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "the kernel \"%s\" on %s: %llu x %llu x %llu blocks are too many: CUDA C can have 2147483647 "
            "along %s and 65535 along the others",
            kernel->entry.name, kernel->device->info.name, (unsigned long long)groups[0],
            (unsigned long long)groups[1], (unsigned long long)groups[2],
            has_variables ? "x, if its source has variables," : "one side");
    if (asprintf(
            &code.text,
            "template <class T> T tutti_turn(T v) { return T{%s}; }\n"
            "#define blockIdx tutti_turn<uint3>(blockIdx)\n#define gridDim tutti_turn<dim3>(gridDim)\n%s",
            orders[side], code.text) < 0)
        return error_no_memory("a kernel");
    tutti_status status = kernel_find(kernel->device, &code, kernel->entry.symbol, &turned);
    free(code.text);
    TRY(status);
    uint64_t longest = groups[side];
    groups[side] = groups[0];
    groups[0] = longest;
    job->function = turned->native;
    return TUTTI_OK;
}

/* The driver copies the values at each launch. */
static cu_result launch_pieces(grid *job, const size_t *threads, cu_stream stream)
{
    uint64_t *first = job->range.first_group;
    cu_result result = DRIVER_OK;

    for (size_t carry = 0; carry < 3 && !result;) {
        unsigned blocks[3];
        for (size_t d = 0; d < 3; d++)
            blocks[d] = (unsigned)size_min(job->range.groups[d] - first[d], MOST_BLOCKS[d]);
        result = cuda_driver.launch(job->function, blocks[0], blocks[1], blocks[2], (unsigned)threads[0],
                                    (unsigned)threads[1], (unsigned)threads[2], (unsigned)job->local_bytes,
                                    stream, job->values, NULL);
        for (carry = 0; carry < 3 && (first[carry] += blocks[carry]) == job->range.groups[carry]; carry++)
            first[carry] = 0;
    }
    return result;
}

static tutti_status launch(tutti_kernel *kernel, const kernel_call *call, tutti_stream *stream)
{
    bool fits = true;
    grid job;

    job.function = kernel->native;
    job.range = (grid_range){.dimensions = call->dimensions};
    for (size_t d = 0; d < 3; d++) {
        job.range.items[d] = call->items[d];
        job.range.groups[d] = divide_up(call->items[d], call->group[d]);
        fits &= job.range.groups[d] <= MOST_BLOCKS[d];
    }
    TRY(bind_arguments(kernel, call, &job));
    if (!fits && kernel->program->code.language == TUTTI_CUDA_C)
        TRY(turn_grid(kernel, &job));
    TRY(CARD_CALL(kernel->device, "launch a kernel", launch_pieces(&job, call->group, native_of(stream))));
    return stream ? TUTTI_OK : stream_drain(kernel->device, NULL);
}

static tutti_status symbol(const kernel_program *program, const char *name, void **pointer, size_t *bytes)
{
    cu_address address = 0;

    TRY(CARD_CALL(program->device, "find a variable",
                  cuda_driver.module_variable(&address, bytes, program->native, name)));
    *pointer = (void *)(uintptr_t)address;
    return TUTTI_OK;
}

const kernel_ops cuda_kernel_ops = {
    .check = check,
    .recipe = recipe,
    .compile = compile,
    .load = load,
    .prepare = prepare,
    .launch = launch,
    .symbol = symbol,
};
