/* What the short examples share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

static inline _Noreturn void fail(const char *sentence)
{
    fprintf(stderr, "%s\n", sentence);
    exit(1);
}

static inline void check(tutti_status status)
{
    if (status != TUTTI_OK)
        fail(tutti_last_error());
}

/* Argument `index` of the command line as a whole number, if it is there. */
static inline size_t number_or(size_t fallback, int argc, char **argv, int index)
{
    if (index >= argc)
        return fallback;
    if (!*argv[index] || strlen(argv[index]) > 12 || argv[index][strspn(argv[index], "0123456789")]) {
        fprintf(stderr, "%s: \"%s\" is not a whole number of up to 12 digits\n", argv[0], argv[index]);
        exit(1);
    }
    return strtoull(argv[index], NULL, 10);
}

/* Memory that the device and the CPU both reach. It lasts until the program ends. */
static inline void *managed(tutti_device *device, size_t rows, size_t row_bytes)
{
    void *memory;

    if (row_bytes && rows > SIZE_MAX / row_bytes)
        fail("the sizes are too large for memory");
    check(tutti_malloc_managed(device, rows * row_bytes, &memory));
    return memory;
}

/* A file in the program's own folder, so that the program runs from anywhere. */
static inline const char *beside_program(const char *name)
{
    static char path[PATH_MAX + NAME_MAX];
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX);

    while (length > 0 && path[length - 1] != '/')
        length--;
    snprintf(path + (length > 0 ? length : 0), NAME_MAX, "%s", name);
    return path;
}

#endif
