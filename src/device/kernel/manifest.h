/* What a compiled source holds, as lines of text that are cached with its binary, since a driver need not
 * say as much about a binary as about source. A kernel's line is followed by those that describe it. */
#ifndef DEVICE_KERNEL_MANIFEST_H
#define DEVICE_KERNEL_MANIFEST_H

#include <stdbool.h>
#include <stdio.h>

#include "base/text.h"

typedef enum {
    ENTRY_KERNEL = 'K',
    ENTRY_VARIABLE = 'V',
    ENTRY_GROUP = 'G', /* one of three sides of the group that the kernel requires */

    PARAMETER_VALUE = 'v', /* `number` is its size, or 0 if only the driver knows */
    PARAMETER_WORD = 'w',  /* a pointer or a value of its size */
    PARAMETER_GLOBAL = 'g',
    PARAMETER_INPUT = 'i', /* a global pointer to const */
    PARAMETER_CONSTANT = 'c',
    PARAMETER_LOCAL = 'l',
    PARAMETER_OPAQUE = 'o' /* an image or a sampler */
} entry_kind;

typedef struct {
    entry_kind kind;
    size_t number;
    char name[256];   /* as the source has it; may be empty */
    char symbol[512]; /* as the binary has it */
} manifest_entry;

void manifest_add(FILE *manifest, entry_kind kind, size_t number, const char *name, const char *symbol);

/* Reads a line, and moves the cursor past it. */
bool manifest_next(const char **cursor, manifest_entry *entry);

/* Counts the kernels or variables called `name`, with or without their namespaces. For the first it gives
 * the entry and the lines that follow. */
size_t manifest_find(const char *manifest, entry_kind kind, const char *name, manifest_entry *entry,
                     const char **rest);

/* "a, b, c", or "none". */
void manifest_list(const char *manifest, entry_kind kind, text *out);

static inline bool entry_is_parameter(entry_kind kind)
{
    return kind >= 'a';
}

static inline bool entry_is_buffer(entry_kind kind)
{
    return kind == PARAMETER_GLOBAL || kind == PARAMETER_INPUT || kind == PARAMETER_CONSTANT;
}

#endif
