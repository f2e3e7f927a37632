/* Files for readers to read: in memory, so that nothing is left behind, and damaged at random. */
#ifndef TESTS_SUPPORT_SAMPLE_H
#define TESTS_SUPPORT_SAMPLE_H

#include "support/test.h"

typedef struct {
    char path[32];
    int fd;
} sample_file;

sample_file sample_create(const void *contents, size_t length);
void sample_destroy(sample_file file);

/* Makes a few random edits to a string, some of which insert one of the null-terminated `words`. */
void sample_damage(char *string, size_t capacity, const char *const *words, uint64_t *random);

/* The latest error starts with `name`, a colon and a line that `contents` has. */
bool sample_error_has_line(const char *name, const char *contents);

#endif
