/* Small text files, however an editor saved them. */
#ifndef BASE_TEXT_FILE_H
#define BASE_TEXT_FILE_H

#include <stddef.h>

#include "base/error.h"

/* Gives the file as one string, for the caller to free: UTF-16 with a byte-order mark becomes UTF-8, the mark
 * goes, and lines end in '\n'. A NUL, or more than `limit` bytes, is refused with the line. */
tutti_status text_file_read(const char *path, size_t limit, char **contents);

/* Refuses a file's contents with TUTTI_ERR_ARGUMENT and "NAME:LINE: " before the text. Control characters
 * in it become '?', since it may quote the file. */
#define text_file_refuse(...) (text_file_describe(__VA_ARGS__), TUTTI_ERR_ARGUMENT)
void text_file_describe(const char *name, int line, const char *format, ...) PRINTF_LIKE(3);

#endif
