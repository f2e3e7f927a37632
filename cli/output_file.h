/* A file that a command writes: it replaces the old one only once it is complete. */
#ifndef CLI_OUTPUT_FILE_H
#define CLI_OUTPUT_FILE_H

#include <stdio.h>

#include "tutti/status.h"

typedef struct {
    FILE *out;
    const char *path;
    char *target, *draft; /* null where it is written directly: "-" for standard output, a pipe, a device */
} output_file;

/* One is open at a time. A signal that ends the command removes the unfinished file. */
tutti_status output_file_open(const char *path, output_file *file);

/* Keeps the file if `status` is TUTTI_OK, and returns that or the failure to write. */
tutti_status output_file_close(output_file *file, tutti_status status);

#endif
