#include "support/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

sample_file sample_create(const void *contents, size_t length)
{
    sample_file file = {.fd = memfd_create("sample", MFD_CLOEXEC)};

    assert_true(file.fd >= 0 && write(file.fd, contents, length) == (ssize_t)length);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

void sample_destroy(sample_file file)
{
    close(file.fd);
}

void sample_damage(char *string, size_t capacity, const char *const *words, uint64_t *random)
{
    size_t word_count = 1;

    while (words[word_count])
        word_count++;
    for (uint64_t edits = 1 + test_random(random) % 3; edits > 0; edits--) {
        size_t length = strlen(string), at = test_random(random) % (length + 1);
        size_t from = test_random(random) % (length + 1), removed = test_random(random) % 3;
        char added[64] = {(char)test_random(random)};
        uint64_t kind = test_random(random) % 8;
        if (kind < 4)
            snprintf(added, sizeof added, "%s", words[test_random(random) % word_count]);
        else if (kind == 4)
            snprintf(added, 1 + test_random(random) % sizeof added, "%s", string + from);
        else if (kind == 5)
            removed = test_random(random) % (length + 1);
        removed = removed < length - at ? removed : length - at;

        size_t count = strlen(added);
        if (length - removed + count >= capacity)
            continue;
        memmove(string + at + count, string + at + removed, length - at - removed + 1);
        for (size_t i = 0; i < count; i++)
            string[at + i] = added[i];
    }
}

bool sample_error_has_line(const char *name, const char *contents)
{
    const char *error = tutti_last_error();
    long lines = 1;

    for (; *contents; contents++)
        lines += *contents == '\n' || *contents == '\r';
    if (strncmp(error, name, strlen(name)) != 0 || error[strlen(name)] != ':')
        return false;

    long line = strtol(error + strlen(name) + 1, NULL, 10);
    return line >= 1 && line <= lines;
}
