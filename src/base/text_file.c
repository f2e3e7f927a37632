#include "base/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_file_describe(const char *name, int line, const char *format, ...)
{
    char reason[ERROR_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    for (char *at = reason; *at; at++) {
        if ((unsigned char)*at < ' ')
            *at = '?';
    }
    error_describe("%.900s:%d: %s", name, line, reason);
}

/* Converts as much as is valid, and returns whether that was all. `to` has room for twice the length. */
static bool convert_utf16(char *from, size_t *length, char *to)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t left = *length, room = 2 * left;
    char *end = to;

    if (converter != (iconv_t)-1) {
        iconv(converter, &from, &left, &end, &room);
        iconv_close(converter);
    }
    *length = (size_t)(end - to);
    return left == 0;
}

/* `to` has room for twice the length, and a terminator. */
static tutti_status decode(const char *path, char *from, size_t length, size_t limit, char *to)
{
    bool too_long = length > limit, valid = true;
    size_t kept = 0;
    int line = 1;

    if (length >= 2 && (!memcmp(from, "\xff\xfe", 2) || !memcmp(from, "\xfe\xff", 2))) {
        valid = convert_utf16(from, &length, to);
        from = to;
    }
    for (size_t i = length >= 3 && !memcmp(from, "\xef\xbb\xbf", 3) ? 3 : 0; i < length; i++) {
        if (!from[i])
            return text_file_refuse(path, line, "this is no text file: it has a NUL byte");
        if (from[i] == '\r' && i + 1 < length && from[i + 1] == '\n')
            continue;
        to[kept] = (char)(from[i] == '\r' ? '\n' : from[i]);
        line += to[kept++] == '\n';
    }
    to[kept] = '\0';
    if (too_long)
        return text_file_refuse(path, line, "the file goes on beyond the limit of %zu bytes", limit);
    return valid ? TUTTI_OK : text_file_refuse(path, line, "this is not valid UTF-16");
}

tutti_status text_file_read(const char *path, size_t limit, char **contents)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return error_set(TUTTI_ERR_ARGUMENT, "can't open %.900s: %s", path, strerror(errno));

    char *raw = malloc(limit + 1);
    size_t length = raw ? fread(raw, 1, limit + 1, file) : 0;
    tutti_status status = ferror(file)
                              ? error_set(TUTTI_ERR_ARGUMENT, "can't read %.900s: %s", path, strerror(errno))
                              : TUTTI_OK;
    char *decoded = malloc(2 * length + 1);

    fclose(file);
    if (status == TUTTI_OK)
        status = raw && decoded ? decode(path, raw, length, limit, decoded) : error_no_memory("a file");
    free(raw);
    if (status == TUTTI_OK)
        *contents = decoded;
    else
        free(decoded);
    return status;
}
