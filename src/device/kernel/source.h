/* Reading a kernel's source into one text that stands alone. */
#ifndef DEVICE_KERNEL_SOURCE_H
#define DEVICE_KERNEL_SOURCE_H

#include <stdio.h>

#include "base/text.h"
#include "tutti/kernel.h"

/* Together with the compiler, this decides the binary. */
typedef struct {
    tutti_language language;
    char *label;    /* the file's name, for messages */
    char *options;  /* the compiler's own, each ended by a newline */
    char *instance; /* of a CUDA C template, such as "scale<float>"; else empty */

    /* The -D options and included files are in it, with #line directives. It has no comments, carriage
     * returns or continued lines. */
    char *text;
} kernel_code;

tutti_status code_read(const tutti_source *source, const char *kernel_name, kernel_code *code);
tutti_status code_copy(const kernel_code *from, kernel_code *to);
void code_free(kernel_code *code);

/* Writes "FILE:LINE" for a line of the code's text. */
void code_add_place(const kernel_code *code, size_t row, text *out);

/* A string that grows as `file` is written. It must not move while it is open. */
typedef struct {
    FILE *file;
    char *data;
    size_t bytes;
} draft;

tutti_status draft_open(draft *out);

/* Passes on the writer's `status`. On success the caller frees `string`. */
tutti_status draft_close(draft *out, tutti_status status, char **string);

#endif
