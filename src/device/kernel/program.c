/* Finding a kernel: among those loaded, on disk, or by compiling its source. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/sized.h"
#include "base/util.h"
#include "device/cache.h"
#include "device/kernel/kernel.h"
#include "device/kernel/tokens.h"

static kernel_program *programs;
static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;

static const kernel_ops *ops_of(const tutti_device *device)
{
    return device->backend->kernels;
}

static tutti_status find_compiler(tutti_device *device, tutti_language language, tutti_device **compiler)
{
    if (!ops_of(device))
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "%s runs no kernel source, since Tutti has no compiler for it", device->info.name);
    if (language == TUTTI_CUDA_C && device->info.kind != TUTTI_DEVICE_CUDA)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "CUDA C runs only on CUDA cards, not on %s; OpenCL C runs on both",
                         device->info.name);
    return ops_of(device)->check(device, language, compiler);
}

static bool same_code(const kernel_code *a, const kernel_code *b)
{
    return a->language == b->language && strcmp(a->options, b->options) == 0 &&
           strcmp(a->instance, b->instance) == 0 && strcmp(a->text, b->text) == 0;
}

static void forget_program(device_listener *listener)
{
    kernel_program *program = (kernel_program *)listener, **link = &programs;

    pthread_mutex_lock(&programs_lock);
    while (*link != program)
        link = &(*link)->next;
    *link = program->next;
    pthread_mutex_unlock(&programs_lock);
    if (program->native)
        ops_of(program->device)->unload(program);
    for (tutti_kernel *kernel = program->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        pthread_mutex_destroy(&kernel->lock);
        free(kernel->parameters);
        free(kernel);
    }
    pthread_mutex_destroy(&program->lock);
    code_free(&program->code);
    free(program->manifest);
    free(program);
}

static tutti_status add_program(tutti_device *device, const kernel_code *code, kernel_program **program)
{
    kernel_program *made = calloc(1, sizeof *made);
    tutti_status status = made ? code_copy(code, &made->code) : error_no_memory("a kernel");

    if (status) {
        free(made);
        return status;
    }
    made->device = device;
    pthread_mutex_init(&made->lock, NULL);
    made->listener.closed = forget_program;
    device_listen(device, &made->listener);
    made->next = programs;
    *program = programs = made;
    return TUTTI_OK;
}

static tutti_status find_program(tutti_device *device, const kernel_code *code, kernel_program **program)
{
    pthread_mutex_lock(&programs_lock);
    *program = programs;
    while (*program && ((*program)->device != device || !same_code(&(*program)->code, code)))
        *program = (*program)->next;
    tutti_status status = *program ? TUTTI_OK : add_program(device, code, program);
    pthread_mutex_unlock(&programs_lock);
    return status;
}

/* An entry's binary is the manifest, a zero byte and the back end's binary. One that the driver refuses only
 * means compiling again. */
static bool load_cached(kernel_program *program, const char *recipe)
{
    void *entry;
    size_t bytes;

    if (!cache_read(recipe, program->code.text, &entry, &bytes))
        return false;
    size_t skip = strnlen(entry, bytes) + 1;
    char *manifest = skip < bytes ? strdup(entry) : NULL;
    if (manifest && ops_of(program->device)->load(program, (char *)entry + skip, bytes - skip) == TUTTI_OK)
        program->manifest = manifest;
    else
        free(manifest);
    free(entry);
    return program->manifest != NULL;
}

static tutti_status compile(kernel_program *program, const char *recipe)
{
    const kernel_ops *ops = ops_of(program->device);
    double start = clock_now();
    void *binary = NULL;
    size_t bytes = 0;
    char *entry;
    draft out;

    TRY(draft_open(&out));
    tutti_status status = ops->compile(program, out.file, &binary, &bytes);
    if (!status && !program->native)
        status = ops->load(program, binary, bytes);
    if (!status && fputc('\0', out.file) != EOF && bytes)
        fwrite(binary, 1, bytes, out.file);
    free(binary);
    TRY(draft_close(&out, status, &entry));
    log_write(LOG_INFO, "compiled %s for %s in %.2f s", program->code.label, program->device->info.name,
              clock_now() - start);
    if (bytes)
        cache_write(recipe, program->code.text, entry, out.bytes);
    program->manifest = strdup(entry);
    free(entry);
    return program->manifest ? TUTTI_OK : error_no_memory("a kernel");
}

static tutti_status load_program(kernel_program *program)
{
    const kernel_code *code = &program->code;
    char data[1024], *recipe;
    text compiler = text_start(data, sizeof data);
    tutti_status status = TUTTI_OK;

    ops_of(program->device)->recipe(program->device, &compiler);
    if (asprintf(&recipe, "Tutti %s manifest 1\n%s\nlanguage %d %s\n%s", tutti_version(), data,
                 code->language, code->instance, code->options) < 0)
        return error_no_memory("a kernel");
    if (!load_cached(program, recipe)) {
        int turn = cache_lock(recipe, code->text);
        if (!load_cached(program, recipe))
            status = compile(program, recipe);
        cache_unlock(turn);
    }
    free(recipe);
    return status;
}

static tutti_status find_entry(const kernel_program *program, entry_kind kind, const char *name,
                               manifest_entry *entry, const char **rest)
{
    const char *noun = kind == ENTRY_KERNEL ? "kernel" : "variable";
    size_t count = manifest_find(program->manifest, kind, name, entry, rest);
    char data[ERROR_TEXT_BYTES];
    text present = text_start(data, sizeof data);

    if (count == 1)
        return TUTTI_OK;
    if (count)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%s has %zu %ss called \"%s\"; name one with its namespace, or by its symbol, as %s",
                         program->code.label, count, noun, name, entry->symbol);
    manifest_list(program->manifest, kind, &present);
    return error_set(TUTTI_ERR_ARGUMENT, "%s has no %s \"%.200s\"; it has %s%s", program->code.label, noun,
                     name, data,
                     kind == ENTRY_KERNEL && text_has_word(program->code.text, "template")
                         ? " (name a template with its arguments, as in \"scale<float>\")"
                         : "");
}

static tutti_status read_parameters(tutti_kernel *kernel, const char *lines)
{
    size_t sides = 0;
    manifest_entry entry;

    while (manifest_next(&lines, &entry) && (entry.kind == ENTRY_GROUP || entry_is_parameter(entry.kind))) {
        if (entry.kind == ENTRY_GROUP) {
            kernel->required_group[sides++ % 3] = entry.number;
            continue;
        }
        if (entry.kind == PARAMETER_OPAQUE)
            return error_set(TUTTI_ERR_UNSUPPORTED,
                             "the kernel \"%s\" takes an image or a sampler, \"%s\"; "
                             "Tutti passes only buffers and values",
                             kernel->entry.name, entry.name);
        if (kernel->parameter_count == MOST_PARAMETERS)
            return error_set(TUTTI_ERR_UNSUPPORTED, "the kernel \"%s\" has more than %d parameters",
                             kernel->entry.name, MOST_PARAMETERS);
        manifest_entry *longer = realloc(kernel->parameters, (kernel->parameter_count + 1) * sizeof entry);
        if (!longer)
            return error_no_memory("a kernel");
        kernel->parameters = longer;
        longer[kernel->parameter_count++] = entry;
    }
    return TUTTI_OK;
}

static tutti_status load_kernel(tutti_device *device, kernel_program *program, const char *name,
                                tutti_kernel **kernel)
{
    manifest_entry entry;
    const char *lines;

    if (!program->manifest)
        TRY(load_program(program));
    TRY(find_entry(program, ENTRY_KERNEL, name, &entry, &lines));
    for (tutti_kernel *known = program->kernels; known; known = known->next) {
        if (known->device == device && strcmp(known->entry.symbol, entry.symbol) == 0) {
            *kernel = known;
            return TUTTI_OK;
        }
    }
    tutti_kernel *made = malloc(sizeof *made);
    if (!made)
        return error_no_memory("a kernel");
    *made = (tutti_kernel){.device = device, .program = program, .entry = entry, .next = program->kernels};
    kernel_inspect(made);
    tutti_status status = read_parameters(made, lines);
    if (!status)
        status = ops_of(program->device)->prepare(made);
    if (status) {
        free(made->parameters);
        free(made);
        return status;
    }
    pthread_mutex_init(&made->lock, NULL);
    *kernel = program->kernels = made;
    return TUTTI_OK;
}

tutti_status kernel_find(tutti_device *device, const kernel_code *code, const char *name,
                         tutti_kernel **kernel)
{
    tutti_device *compiler;
    kernel_program *program;

    TRY(find_compiler(device, code->language, &compiler));
    TRY(find_program(compiler, code, &program));
    pthread_mutex_lock(&program->lock);
    tutti_status status = load_kernel(device, program, name, kernel);
    pthread_mutex_unlock(&program->lock);
    return status;
}

tutti_status kernel_refuse_code(const kernel_code *code, const char *device_name, const char *log)
{
    size_t length = strlen(log += strspn(log, "\n"));

    while (length && log[length - 1] == '\n')
        length--;
    return error_set(TUTTI_ERR_ARGUMENT, "%s does not compile for %s:\n%.*s", code->label, device_name,
                     (int)size_min(length, ERROR_TEXT_BYTES), log);
}

static tutti_status check_language(tutti_language language)
{
    if ((unsigned)language > TUTTI_CUDA_C)
        return error_set(TUTTI_ERR_ARGUMENT, "%d is no tutti_language", (int)language);
    return TUTTI_OK;
}

tutti_status tutti_kernel_supported(tutti_device *device, tutti_language language)
{
    tutti_device *compiler;

    if (!device)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_kernel_supported: the device is null");
    TRY(check_language(language));
    return find_compiler(device, language ? language : TUTTI_OPENCL_C, &compiler);
}

tutti_status tutti_kernel_build(tutti_device *device, const tutti_source *source, const char *name,
                                tutti_kernel **kernel)
{
    tutti_source ours;
    kernel_code code;

    TRY(sized_read("tutti_source", source, &ours, sizeof ours));
    if (!device || !name || !kernel || (!ours.path && !ours.text))
        return error_set(TUTTI_ERR_ARGUMENT, "can't load a kernel: the %s is null",
                         !device   ? "device"
                         : !name   ? "name"
                         : !kernel ? "place for the kernel"
                                   : "source");
    TRY(check_language(ours.language));
    TRY(code_read(&ours, name, &code));
    tutti_status status = kernel_find(device, &code, name, kernel);
    code_free(&code);
    if (!status)
        device_retain(device);
    return status;
}

tutti_status tutti_kernel_load(tutti_device *device, const char *path, const char *name,
                               tutti_kernel **kernel)
{
    return tutti_kernel_build(device, &(tutti_source){.size = sizeof(tutti_source), .path = path}, name,
                              kernel);
}

tutti_status tutti_kernel_compile(tutti_device *device, const char *source, const char *name,
                                  tutti_kernel **kernel)
{
    return tutti_kernel_build(device, &(tutti_source){.size = sizeof(tutti_source), .text = source}, name,
                              kernel);
}

tutti_status tutti_kernel_describe(const tutti_kernel *kernel, tutti_kernel_info *info)
{
    if (!kernel)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_kernel_describe: the kernel is null");
    tutti_kernel_info ours = {sizeof ours, kernel->program->code.language, kernel->parameter_count,
                              kernel->most_group_items, kernel->most_local_bytes};
    return sized_write("tutti_kernel_info", &ours, sizeof ours, info);
}

tutti_status tutti_kernel_symbol(tutti_kernel *kernel, const char *name, void **pointer, size_t *bytes)
{
    manifest_entry entry;
    const char *rest;
    size_t ignored;

    if (!kernel || !name || !pointer)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_kernel_symbol: the %s is null",
                         !kernel ? "kernel"
                         : !name ? "name"
                                 : "place for the pointer");
    const kernel_program *program = kernel->program;
    if (program->code.language != TUTTI_CUDA_C)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "only CUDA C's variables can be reached by name; pass \"%.200s\" "
                         "to %s as a pointer to constant memory",
                         name, program->code.label);
    TRY(find_entry(program, ENTRY_VARIABLE, name, &entry, &rest));
    return ops_of(program->device)->symbol(program, entry.symbol, pointer, bytes ? bytes : &ignored);
}

/* A kernel stays loaded while its device is open: unloading would wait for every stream of a card. */
void tutti_kernel_destroy(tutti_kernel *kernel)
{
    if (kernel)
        device_release(kernel->device);
}
