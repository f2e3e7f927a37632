#include "embedded.h"

#include <string.h>

const embedded_file embedded_files[] = {
#include "embedded.inc"
    {NULL, NULL}};

const char *embedded_text(const char *path)
{
    const embedded_file *file = embedded_files;

    while (file->path && strcmp(file->path, path) != 0)
        file++;
    return file->text;
}
