/* Writing messages, and reading numbers as people type them. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* A string built in a caller's array. What does not fit is cut, and `length` then reaches `capacity`. */
typedef struct {
    char *data;
    size_t capacity, length;
} text;

text text_start(char *data, size_t capacity);
void text_add(text *out, const char *format, ...) PRINTF_LIKE(2);

/* "rank 2" or "ranks 0-1,3", for the ranks whose entry is true. */
void text_add_ranks(text *out, const bool *ranks, int size);

/* "512 B", "1.5 MiB". */
void text_add_bytes(text *out, size_t bytes);

/* At most `most` bytes of `string` as a JSON string. Bytes that are not UTF-8 become U+FFFD. */
void text_add_json(text *out, const char *string, size_t most);

/* Copies as much as fits, always with a terminator. */
void text_copy(char *to, size_t capacity, const char *from);

/* The parsers' errors start with `what`: the flag or setting that was given `input`. */

/* "4096", "1M", "1m", "1MB", "1MiB", "1.5 G": every suffix is a power of 1,024. */
tutti_status parse_size(const char *what, const char *input, size_t *bytes);
tutti_status parse_int(const char *what, const char *input, int least, int most, int *value);

/* A positive time: "30", "0.5", "30s", "500ms", "10min", "2h", or "inf". */
tutti_status parse_seconds(const char *what, const char *input, double *seconds);

/* The index of `input` among the |-separated `choices`, whatever its case. */
tutti_status parse_choice(const char *what, const char *input, const char *choices, int *index);

#endif
