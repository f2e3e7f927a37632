/* Writes indented JSON as it goes. The output is valid whatever bytes the strings hold. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Starts as {.out = stdout}. */
typedef struct {
    FILE *out;
    int depth;
    bool filled; /* the innermost open object or array has a member */
} json_writer;

/* `key` is null for the outermost value and inside an array. */
void json_begin_object(json_writer *json, const char *key);
void json_end_object(json_writer *json);
void json_begin_array(json_writer *json, const char *key);
void json_end_array(json_writer *json);

/* A null string gives null. Each byte that is not UTF-8 becomes U+FFFD. */
void json_string(json_writer *json, const char *key, const char *value);
void json_integer(json_writer *json, const char *key, int64_t value);

/* Infinities and NaN give null. */
void json_number(json_writer *json, const char *key, double value);
void json_bool(json_writer *json, const char *key, bool value);

/* The length of the well-formed UTF-8 sequence of several bytes at `at`, or 0. */
size_t utf8_sequence_length(const unsigned char *at);

#endif
