/* Compiling and loading a program with an OpenCL driver. */
#include "device/opencl/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "device/kernel/tokens.h"

#define PROBE_KERNEL "tutti_size_of"

/* A size is spelt in this base as the three sides of a group. */
enum { PROBE_BASE = 16, TYPE_NAME_BYTES = 256, MOST_PROBES = 32 };

/* The types whose sizes only the compiler knows. */
typedef struct {
    char names[MOST_PROBES][TYPE_NAME_BYTES];
    size_t bytes[MOST_PROBES], count;
    bool measured;
} type_sizes;

static bool is_nvidias(const tutti_device *device)
{
    return strcmp(device->info.platform, "NVIDIA CUDA") == 0;
}

void unit_recipe(const tutti_device *device, text *out)
{
    const tutti_device_info *info = &device->info;

    text_add(out, "%s; %s; %s; driver %s", info->platform, info->model, info->version,
             opencl_of(device)->driver_version);
}

/* The caller frees the answer. */
static char *ask_program(ocl_program program, ocl_device id, unsigned question)
{
    size_t bytes = 0;
    ocl_result result = id ? opencl_driver.program_build_info(program, id, question, 0, NULL, &bytes)
                           : opencl_driver.program_info(program, question, 0, NULL, &bytes);
    char *answer = calloc(bytes + 1, 1);

    if (answer && !result && bytes && id)
        opencl_driver.program_build_info(program, id, question, bytes, answer, NULL);
    else if (answer && !result && bytes)
        opencl_driver.program_info(program, question, bytes, answer, NULL);
    return answer;
}

/* NVIDIA's compiler ignores #line in its messages, and counts the lines of the whole text. */
static tutti_status refuse_code(const kernel_program *program, const char *log)
{
    static const char unnamed[] = "<kernel>:";
    char data[ERROR_TEXT_BYTES], *rest;
    text message = text_start(data, sizeof data);

    for (const char *place; (place = strstr(log, unnamed)); log = rest) {
        text_add(&message, "%.*s", (int)(place - log), log);
        code_add_place(&program->code, strtoul(place + strlen(unnamed), &rest, 10), &message);
    }
    text_add(&message, "%s", log);
    return kernel_refuse_code(&program->code, program->device->info.name, data);
}

/* Releases `native` if it fails. Warnings are off, since drivers print them or put them before the errors. */
static tutti_status build(const kernel_program *program, ocl_program native)
{
    const tutti_device *device = program->device;
    char *options;
    ocl_result result = OCL_OUT_OF_HOST_MEMORY;

    if (asprintf(&options, "%s-w -cl-kernel-arg-info", program->code.options) >= 0) {
        for (char *newline; (newline = strchr(options, '\n'));)
            *newline = ' ';
        result = opencl_driver.program_build(native, 1, &opencl_of(device)->id, options, NULL, NULL);
        free(options);
    }
    tutti_status status = opencl_status(device, result, "build a program");
    if (result == OCL_BUILD_PROGRAM_FAILURE || result == OCL_INVALID_BUILD_OPTIONS ||
        result == OCL_INVALID_BINARY) {
        char *log = ask_program(native, opencl_of(device)->id, OCL_PROGRAM_BUILD_LOG);
        status = refuse_code(program, log && *log ? log : opencl_error_name(result));
        free(log);
    }
    if (status)
        opencl_driver.program_release(native);
    return status;
}

static tutti_status build_source(const kernel_program *program, const char *ending, ocl_program *native)
{
    const char *parts[] = {program->code.text, ending};
    ocl_result result;

    *native = opencl_driver.program_from_source(opencl_of(program->device)->context, 2, parts, NULL, &result);
    TRY(opencl_status(program->device, result, "create a program"));
    return build(program, *native);
}

static void ask_group(const tutti_device *device, ocl_kernel kernel, unsigned question, void *answer,
                      size_t bytes)
{
    opencl_driver.kernel_group_info(kernel, opencl_of(device)->id, question, bytes, answer, NULL);
}

/* Not every driver checks the size of a struct that is passed. The compiler can be made to tell it, with
 * nothing run, as the group that an empty kernel requires. A size stays 0 if that fails. */
static void measure_types(const kernel_program *program, type_sizes *types)
{
    char *probes, name[64];
    ocl_program native;
    draft out;

    if (!types->count || draft_open(&out))
        return;
    for (size_t i = 0; i < types->count; i++) {
        fputs("\n__kernel __attribute__((reqd_work_group_size(", out.file);
        for (int unit = 1; unit <= PROBE_BASE * PROBE_BASE; unit *= PROBE_BASE)
            fprintf(out.file, "%s1 + sizeof(%s) / %d %% %d", unit > 1 ? ", " : "", types->names[i], unit,
                    unit > PROBE_BASE ? INT32_MAX : PROBE_BASE);
        fprintf(out.file, "))) void " PROBE_KERNEL "%zu(void) {}\n", i);
    }
    if (draft_close(&out, TUTTI_OK, &probes))
        return;
    tutti_status status = build_source(program, probes, &native);
    free(probes);
    if (status)
        log_write(LOG_DEBUG, "can't measure the type %s: %s", types->names[0], tutti_last_error());
    for (size_t i = 0; i < types->count && !status; i++) {
        size_t sides[3] = {0};
        snprintf(name, sizeof name, PROBE_KERNEL "%zu", i);
        ocl_kernel probe = opencl_driver.kernel_create(native, name, NULL);
        if (!probe)
            continue;
        ask_group(program->device, probe, OCL_KERNEL_COMPILE_WORK_GROUP_SIZE, sides, sizeof sides);
        if (sides[0])
            types->bytes[i] = sides[0] - 1 + PROBE_BASE * (sides[1] - 1 + PROBE_BASE * (sides[2] - 1));
        opencl_driver.kernel_release(probe);
    }
    if (!status)
        opencl_driver.program_release(native);
}

/* Notes a type that it can't tell the size of. */
static size_t size_of_type(const char *name, type_sizes *types)
{
    static const char *const by_size[] = {"char uchar", "short ushort half", "int uint float",
                                          "long ulong double"};
    token scalar = {.text = name, .length = (int)strcspn(name, "0123456789")};
    token width = {.text = name + scalar.length, .length = (int)strlen(name + scalar.length)};
    size_t lanes = width.length ? strtoul(width.text, NULL, 10) : 1, i = 0;

    for (size_t power = 0; power < ARRAY_LENGTH(by_size); power++) {
        if (token_among(&scalar, by_size[power]) && (!width.length || token_among(&width, "2 3 4 8 16")))
            return (lanes == 3 ? 4 : lanes) << power;
    }
    while (i < types->count && strcmp(types->names[i], name) != 0)
        i++;
    if (i == types->count && i < MOST_PROBES)
        text_copy(types->names[types->count++], TYPE_NAME_BYTES, name);
    return i < MOST_PROBES ? types->bytes[i] : 0;
}

/* The one size that a driver which checks sizes will take, or else 0. */
static size_t accepted_size(ocl_kernel kernel, unsigned index)
{
    static const char value[4096];
    size_t found = 0;

    for (size_t bytes = 1; bytes <= sizeof value; bytes++) {
        if (opencl_driver.kernel_set_argument(kernel, index, bytes, value) != OCL_SUCCESS)
            continue;
        if (found)
            return 0;
        found = bytes;
    }
    return found;
}

static ocl_result read_parameter(ocl_kernel kernel, unsigned index, type_sizes *types, manifest_entry *entry)
{
    char type[TYPE_NAME_BYTES] = "";
    unsigned space = 0;
    uint64_t qualifiers = 0;
    ocl_result result = opencl_driver.kernel_argument_info(kernel, index, OCL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                                           sizeof space, &space, NULL);

    *entry = (manifest_entry){.kind = PARAMETER_VALUE};
    opencl_driver.kernel_argument_info(kernel, index, OCL_KERNEL_ARG_TYPE_NAME, sizeof type - 1, type, NULL);
    opencl_driver.kernel_argument_info(kernel, index, OCL_KERNEL_ARG_TYPE_QUALIFIER, sizeof qualifiers,
                                       &qualifiers, NULL);
    opencl_driver.kernel_argument_info(kernel, index, OCL_KERNEL_ARG_NAME, sizeof entry->name - 1,
                                       entry->name, NULL);
    if (text_has_word(
            type, "sampler_t image1d_t image1d_array_t image1d_buffer_t image2d_t image2d_array_t image3d_t"))
        entry->kind = PARAMETER_OPAQUE;
    else if (space == OCL_KERNEL_ARG_ADDRESS_GLOBAL)
        entry->kind = qualifiers & OCL_KERNEL_ARG_TYPE_CONST ? PARAMETER_INPUT : PARAMETER_GLOBAL;
    else if (space == OCL_KERNEL_ARG_ADDRESS_CONSTANT)
        entry->kind = PARAMETER_CONSTANT;
    else if (space == OCL_KERNEL_ARG_ADDRESS_LOCAL)
        entry->kind = PARAMETER_LOCAL;
    else
        entry->number = size_of_type(type, types);
    if (entry->kind == PARAMETER_VALUE && !entry->number && types->measured)
        entry->number = accepted_size(kernel, index);
    return result;
}

/* PoCL renames its built-in functions by macros, and with them a kernel that is called `dot` or `rotate`. */
static const char *name_in_source(const kernel_program *program, const char *symbol)
{
    static const char prefix[] = "_cl_";
    bool renamed = !strncmp(symbol, prefix, strlen(prefix)) && !text_has_word(program->code.text, symbol);

    return renamed ? symbol + strlen(prefix) : symbol;
}

/* With no manifest it only notes the types. */
static tutti_status list_kernel(const kernel_program *program, ocl_program native, const char *name,
                                type_sizes *types, FILE *manifest)
{
    const tutti_device *device = program->device;
    ocl_result result;
    ocl_kernel kernel = opencl_driver.kernel_create(native, name, &result);
    manifest_entry entry;
    unsigned count = 0;

    TRY(opencl_status(device, result, "create a kernel"));
    if (manifest)
        manifest_add(manifest, ENTRY_KERNEL, 0, name_in_source(program, name), name);
    result = opencl_driver.kernel_info(kernel, OCL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (unsigned i = 0; i < count && !result; i++) {
        result = read_parameter(kernel, i, types, &entry);
        if (manifest)
            manifest_add(manifest, entry.kind, entry.number, entry.name, "");
    }
    opencl_driver.kernel_release(kernel);
    return opencl_status(device, result, "describe a kernel's parameters");
}

static tutti_status list_kernels(const kernel_program *program, ocl_program native, type_sizes *types,
                                 FILE *manifest)
{
    size_t count = 0;

    /* NVIDIA's driver writes outside its own memory when asked for the names of no kernels. */
    if (!opencl_driver.program_info(native, OCL_PROGRAM_NUM_KERNELS, sizeof count, &count, NULL) && !count)
        return TUTTI_OK;
    char *names = ask_program(native, NULL, OCL_PROGRAM_KERNEL_NAMES), *cursor = names;
    tutti_status status = names ? TUTTI_OK : error_no_memory("the names of kernels");

    for (const char *name; !status && (name = strsep(&cursor, ";"));)
        status = *name ? list_kernel(program, native, name, types, manifest) : TUTTI_OK;
    free(names);
    return status;
}

/* A program has a binary for each device of its context. A driver that gives none is only not cached. */
static void fetch_binary(const tutti_device *device, ocl_program native, void **binary, size_t *bytes)
{
    enum { MOST_DEVICES = 64 };
    ocl_device ids[MOST_DEVICES] = {0};
    size_t sizes[MOST_DEVICES] = {0}, answer_bytes = 0, ours = 0;
    void *binaries[MOST_DEVICES] = {0};

    if (opencl_driver.program_info(native, OCL_PROGRAM_DEVICES, sizeof ids, (void *)ids, &answer_bytes) ||
        opencl_driver.program_info(native, OCL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL))
        return;
    size_t count = answer_bytes / sizeof(void *);
    bool allocated = true;
    for (size_t i = 0; i < count; i++) {
        ours = ids[i] == opencl_of(device)->id ? i : ours;
        allocated &= (binaries[i] = malloc(sizes[i] + 1)) != NULL;
    }
    if (allocated &&
        !opencl_driver.program_info(native, OCL_PROGRAM_BINARIES, answer_bytes, (void *)binaries, NULL)) {
        *binary = binaries[ours];
        *bytes = sizes[ours];
        binaries[ours] = NULL;
    }
    for (size_t i = 0; i < count; i++)
        free(binaries[i]);
}

tutti_status unit_compile(kernel_program *program, FILE *manifest, void **binary, size_t *bytes)
{
    type_sizes types = {.count = 0};
    ocl_program native;

    TRY(build_source(program, "\n", &native));
    tutti_status status = list_kernels(program, native, &types, NULL);
    if (!status) {
        /* NVIDIA's compiler refuses the probes aloud, but its driver checks sizes. */
        if (!is_nvidias(program->device))
            measure_types(program, &types);
        types.measured = true;
        status = list_kernels(program, native, &types, manifest);
    }
    if (status) {
        opencl_driver.program_release(native);
        return status;
    }
    fetch_binary(program->device, native, binary, bytes);
    program->native = native;
    return TUTTI_OK;
}

tutti_status unit_load(kernel_program *program, const void *binary, size_t bytes)
{
    const opencl_unit *unit = opencl_of(program->device);
    const unsigned char *binaries[] = {binary};
    ocl_result result;
    ocl_program native =
        opencl_driver.program_from_binary(unit->context, 1, &unit->id, &bytes, binaries, NULL, &result);

    TRY(opencl_status(program->device, result, "load a program"));
    TRY(build(program, native));
    program->native = native;
    return TUTTI_OK;
}

tutti_status unit_prepare(tutti_kernel *kernel)
{
    const tutti_device *device = kernel->program->device;
    uint64_t fixed_bytes = 0;
    ocl_result result;
    ocl_kernel native = opencl_driver.kernel_create(kernel->program->native, kernel->entry.symbol, &result);

    TRY(opencl_status(device, result, "create a kernel"));
    kernel->native = native;
    kernel->most_group_items = 1;
    ask_group(device, native, OCL_KERNEL_WORK_GROUP_SIZE, &kernel->most_group_items, sizeof(size_t));
    ask_group(device, native, OCL_KERNEL_COMPILE_WORK_GROUP_SIZE, kernel->required_group,
              sizeof kernel->required_group);
    ask_group(device, native, OCL_KERNEL_LOCAL_MEM_SIZE, &fixed_bytes, sizeof fixed_bytes);
    memcpy(kernel->most_group, opencl_of(device)->most_items, sizeof kernel->most_group);

    /* NVIDIA's driver may answer 256 whatever the kernel, yet runs whatever group the registers allow. */
    if (is_nvidias(device) && kernel->most_group_items == 256)
        kernel->most_group_items = device->info.group_items;
    kernel->most_local_bytes = device->info.local_bytes - size_min(fixed_bytes, device->info.local_bytes);
    kernel->can_cut = !kernel->sees_groups && !kernel->sees_range;
    return TUTTI_OK;
}

void unit_unload(kernel_program *program)
{
    for (tutti_kernel *kernel = program->kernels; kernel; kernel = kernel->next)
        opencl_driver.kernel_release(kernel->native);
    opencl_driver.program_release(program->native);
}
