/* Pointers into the middle of a buffer. OpenCL 1.2 passes only whole buffers, and a sub-buffer must start at
 * a multiple of a hundred bytes or more. So a second copy of the program is compiled, whose kernels take an
 * offset for each buffer and start by adding it. A kernel that merely called the first would not do: drivers
 * don't give a called kernel its local variables. */
#include <stdlib.h>

#include "device/kernel/preprocess.h"
#include "device/opencl/program.h"

#define OFFSET "tutti_offset_"

typedef enum { LIST_PARAMETERS, LIST_ZEROS, LIST_STATEMENTS } list_form;

static void list_offsets(const char *lines, list_form form, FILE *out)
{
    for (manifest_entry entry; manifest_next(&lines, &entry) && entry.kind != ENTRY_KERNEL;) {
        const char *space = entry.kind == PARAMETER_CONSTANT ? "__constant" : "__global", *name = entry.name;
        if (!entry_is_buffer(entry.kind))
            continue;
        if (form == LIST_STATEMENTS)
            fprintf(out, " %s = (%s void *)((%s char *)%s + " OFFSET "%s);", name, space, space, name, name);
        else if (form == LIST_PARAMETERS)
            fprintf(out, ", ulong " OFFSET "%s", name);
        else
            fputs(", 0", out);
    }
}

static void copy_until(const char **copied, const char *end, FILE *out)
{
    fwrite(*copied, 1, (size_t)(end - *copied), out);
    *copied = end;
}

/* Rewrites the definition, declaration or call of a kernel whose name is at `name`, within its lines. A
 * pointer that is itself const could not be moved. */
static void shift_mention(const token_list *tokens, size_t name, const char *lines, const char **copied,
                          FILE *out)
{
    size_t close = tokens_close(tokens, name + 1), next = close + 1;
    bool declares = token_is(token_at(tokens, name - 1), "void");

    while (token_is(token_at(tokens, next), "__attribute__"))
        next = tokens_close(tokens, next + 1) + 1;
    const token *after = token_at(tokens, next);
    bool defines = token_is(after, "{");
    if (!defines && !token_is(after, ";"))
        return;

    /* A call whose value is used is of the built-in function with the kernel's name. */
    if (!defines && !declares && token_among(token_at(tokens, name - 1), "= += -= *= /= + - * / return"))
        return;
    for (size_t at = name + 2; at < close && defines; at++) {
        const token *item = &tokens->items[at];
        if (token_is(item, "const") && token_among(item - 1, "* restrict __restrict __restrict__")) {
            copy_until(copied, item->text, out);
            *copied += item->length;
        }
    }
    copy_until(copied, tokens->items[close].text, out);
    list_offsets(lines, defines || declares ? LIST_PARAMETERS : LIST_ZEROS, out);
    if (defines) {
        copy_until(copied, after->text + 1, out);
        list_offsets(lines, LIST_STATEMENTS, out);
    }
}

static tutti_status shift_source(const char *source, const char *manifest, FILE *out)
{
    token_list tokens = {0};
    const char *copied = source, *lines;
    manifest_entry entry;
    char name[sizeof entry.name];

    tokens_scan(source, &tokens);
    for (size_t at = 0; at < tokens.count; at++) {
        const token *item = &tokens.items[at];
        if (item->kind != TOKEN_WORD || item->text < copied || !token_is(token_at(&tokens, at + 1), "("))
            continue;
        snprintf(name, sizeof name, "%.*s", item->length, item->text);
        if (manifest_find(manifest, ENTRY_KERNEL, name, &entry, &lines))
            shift_mention(&tokens, at, lines, &copied, out);
    }
    fputs(copied, out);
    tutti_status status = tokens_status(&tokens);
    tokens_free(&tokens);
    return status;
}

/* Gives null if the kernel has not been rewritten, as when a macro writes its head. */
static tutti_status try_source(const tutti_kernel *kernel, const char *source, tutti_kernel **shifted)
{
    const kernel_program *program = kernel->program;
    kernel_code code = program->code;
    draft out;

    *shifted = NULL;
    TRY(draft_open(&out));
    TRY(draft_close(&out, shift_source(source, program->manifest, out.file), &code.text));
    tutti_status status = kernel_find(kernel->device, &code, kernel->entry.name, shifted);
    free(code.text);
    if (!status && (*shifted)->parameter_count == kernel->parameter_count)
        *shifted = NULL;
    return status;
}

/* The macros by which source learns about its device. */
static tutti_status define_device(const tutti_device *device, FILE *out)
{
    enum { ROOM = 1 << 16 };
    const char *version = device->info.version + strlen("OpenCL ");
    char *extensions = calloc(ROOM + 1, 1), *cursor = extensions;

    if (!extensions)
        return error_no_memory("a device's extensions");
    fprintf(out,
            "#define __OPENCL_VERSION__ %c%c0\n#define __OPENCL_C_VERSION__ 120\n#define CL_VERSION_1_0 100\n"
            "#define CL_VERSION_1_1 110\n#define CL_VERSION_1_2 120\n#define __ENDIAN_LITTLE__ 1\n",
            version[0], version[2]);
    opencl_driver.device_info(opencl_of(device)->id, OCL_DEVICE_EXTENSIONS, ROOM, extensions, NULL);
    for (const char *name; (name = strsep(&cursor, " "));) {
        if (*name)
            fprintf(out, "#define %s 1\n", name);
    }
    free(extensions);
    return TUTTI_OK;
}

static tutti_status write_expanded(const kernel_program *program, FILE *out)
{
    token_list tokens = {0};
    token_writer writer = {.out = out};
    char *definitions;
    draft macros;

    TRY(draft_open(&macros));
    TRY(draft_close(&macros, define_device(program->device, macros.file), &definitions));
    tutti_status status = preprocess(definitions, program->code.text, &tokens);
    for (size_t at = 0; at < tokens.count; at++)
        writer_put(&writer, &tokens.items[at]);
    tokens_free(&tokens);
    free(definitions);
    return status;
}

/* The source as it stands comes first, since only the driver knows all of its own macros. */
static tutti_status build_shifted(const tutti_kernel *kernel, tutti_kernel **shifted)
{
    char *expanded;
    draft out;

    if (try_source(kernel, kernel->program->code.text, shifted) == TUTTI_OK && *shifted)
        return TUTTI_OK;
    TRY(draft_open(&out));
    TRY(draft_close(&out, write_expanded(kernel->program, out.file), &expanded));
    tutti_status status = try_source(kernel, expanded, shifted);
    free(expanded);
    return status || *shifted ? status : error_set(TUTTI_ERR_UNSUPPORTED, "its definition was not found");
}

tutti_status unit_shifted_kernel(tutti_kernel *kernel, tutti_kernel **shifted)
{
    *shifted = atomic_load_explicit(&kernel->variant, memory_order_acquire);
    if (*shifted)
        return TUTTI_OK;
    tutti_status status = build_shifted(kernel, shifted);
    if (status)
        return error_set(status, "the kernel \"%s\" can't be given a pointer into the middle of a buffer: %s",
                         kernel->entry.name, tutti_last_error());
    atomic_store_explicit(&kernel->variant, *shifted, memory_order_release);
    return TUTTI_OK;
}
