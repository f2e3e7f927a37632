/* What a module holds is read from its PTX, since a driver older than CUDA 12.4 does not say. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "device/cuda/compiler.h"

/* The qualified name in a C++ symbol, without its parameters: "image::blur". */
static void demangle(const char *symbol, text *name)
{
    if (strncmp(symbol, "_Z", 2) == 0) {
        bool nested = symbol[2] == 'N';
        char *at = (char *)symbol + 2 + nested;
        while (isdigit((unsigned char)*(at += *at == 'L')) && (nested || !name->length)) {
            size_t length = strtoul(at, &at, 10);
            length = strnlen(at, length);
            if (strncmp(at, "_INTERNAL", 9) != 0 && strncmp(at, "_GLOBAL__N", 10) != 0)
                text_add(name, "%s%.*s", name->length ? "::" : "", (int)length, at);
            at += length;
        }
    }
    if (!name->length)
        text_add(name, "%s", symbol);
}

/* The symbol is the last word before one of `enders`. */
static void add_named(const char *line, const char *enders, entry_kind kind, FILE *manifest)
{
    manifest_entry entry;
    text name = text_start(entry.name, sizeof entry.name);
    const char *end = line + strcspn(line, enders), *start;

    while (end > line && end[-1] == ' ')
        end--;
    for (start = end; start > line && start[-1] != ' ';)
        start--;
    text_copy(entry.symbol, size_min(sizeof entry.symbol, (size_t)(end - start) + 1), start);
    demangle(entry.symbol, &name);
    if (kind == ENTRY_KERNEL ||
        (*start != '$' && strncmp(start, "__", 2) != 0 && strncmp(start, "_ZZ", 3) != 0))
        manifest_add(manifest, kind, 0, entry.name, entry.symbol);
}

/* As ".param .u64 name" or ".param .align 16 .b8 name[80]". */
static void add_parameter(const char *line, FILE *manifest)
{
    const char *bracket = line + strcspn(line, "[\n"), *type = line + strlen(".param .");
    size_t bytes = *bracket == '[' ? strtoul(bracket + 1, NULL, 10) : strtoul(type + 1, NULL, 10) / 8;

    manifest_add(manifest,
                 bytes == sizeof(void *) && *bracket != '[' && *type != 'f' ? PARAMETER_WORD
                                                                            : PARAMETER_VALUE,
                 bytes, "", "");
}

static bool skip(const char **line, const char *prefix)
{
    bool found = strncmp(*line, prefix, strlen(prefix)) == 0;

    *line += found ? strlen(prefix) : 0;
    return found;
}

void ptx_describe(const char *ptx, FILE *manifest)
{
    bool in_parameters = false;

    for (const char *line = ptx; line; line = strchr(line, '\n'), line = line ? line + 1 : NULL) {
        if (in_parameters && strncmp(line, "\t.param .", 9) == 0) {
            add_parameter(line + 1, manifest);
            continue;
        }
        if (!skip(&line, ".visible "))
            skip(&line, ".weak ");
        in_parameters = skip(&line, ".entry ");
        if (in_parameters)
            add_named(line, "(\n", ENTRY_KERNEL, manifest);
        else if (skip(&line, ".const ") || skip(&line, ".global "))
            add_named(line, "[=;\n", ENTRY_VARIABLE, manifest);
    }
}
