#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

text text_start(char *data, size_t capacity)
{
    data[0] = '\0';
    return (text){.data = data, .capacity = capacity};
}

void text_add(text *out, const char *format, ...)
{
    va_list arguments;

    if (out->length >= out->capacity)
        return;
    va_start(arguments, format);
    int added = vsnprintf(out->data + out->length, out->capacity - out->length, format, arguments);
    va_end(arguments);
    if (added > 0)
        out->length = size_min(out->length + (size_t)added, out->capacity);
}

void text_add_ranks(text *out, const bool *ranks, int size)
{
    int count = 0;
    const char *separator = " ";

    for (int rank = 0; rank < size; rank++)
        count += ranks[rank];
    text_add(out, count == 1 ? "rank" : "ranks");
    for (int rank = 0; rank < size; rank++) {
        if (!ranks[rank])
            continue;
        int first = rank;
        while (rank + 1 < size && ranks[rank + 1])
            rank++;
        text_add(out, "%s%d", separator, first);
        if (rank > first)
            text_add(out, "-%d", rank);
        separator = ",";
    }
}

void text_add_bytes(text *out, size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    text_add(out, "%.4g %s", value, units[unit]);
}

/* The length of the well-formed UTF-8 sequence of two or more bytes at `s`, or 0. */
static int sequence_length(const unsigned char *s)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;
    unsigned code = s[0] & (0x7fU >> length);

    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

void text_add_json(text *out, const char *string, size_t most)
{
    const unsigned char *s = (const unsigned char *)string;

    text_add(out, "\"");
    for (size_t i = 0; i < most && s[i];) {
        int length = 0;
        while (i + (size_t)length < most && length < 4096 && s[i + (size_t)length] >= ' ' &&
               s[i + (size_t)length] < 0x80 && !strchr("\"\\", s[i + (size_t)length]))
            length++;
        if (length == 0)
            length = sequence_length(s + i);
        if (length > 0)
            text_add(out, "%.*s", length, string + i);
        else
            text_add(out, "\\u%04x", s[i] < 0x80 ? s[i] : 0xfffd);
        i += length > 0 ? (size_t)length : 1;
    }
    text_add(out, "\"");
}

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t length = strnlen(from, capacity - 1);

    memcpy(to, from, length);
    to[length] = '\0';
}

/* Reads "12" or "1.5" and the word after it. Unlike strtod, it ignores the program's locale. */
static bool split_number(const char *input, long double *number, char *unit, size_t unit_capacity)
{
    int digits = 0;
    long double scale = 1;
    size_t length = 0;

    *number = 0;
    while (isspace((unsigned char)*input))
        input++;
    for (; isdigit((unsigned char)*input); input++, digits++)
        *number = *number * 10 + (*input - '0');
    if (*input == '.') {
        for (input++; isdigit((unsigned char)*input); input++, digits++) {
            *number = *number * 10 + (*input - '0');
            scale *= 10;
        }
    }
    *number /= scale;
    while (isspace((unsigned char)*input))
        input++;
    while (isalpha((unsigned char)*input) && length + 1 < unit_capacity)
        unit[length++] = (char)tolower((unsigned char)*input++);
    unit[length] = '\0';
    while (isspace((unsigned char)*input))
        input++;
    return digits > 0 && !*input;
}

tutti_status parse_size(const char *what, const char *input, size_t *bytes)
{
    static const char prefixes[] = "kmgt";
    long double number;
    char unit[8];
    bool valid = split_number(input, &number, unit, sizeof unit);
    const char *prefix = unit[0] ? strchr(prefixes, unit[0]) : NULL, *rest = unit;

    if (prefix) {
        number = ldexpl(number, 10 * (int)(prefix - prefixes + 1));
        rest += unit[1] == 'i' ? 2 : 1;
    }
    if (!valid || (*rest && strcmp(rest, "b") != 0) || (!prefix && number != floorl(number)))
        return error_set(TUTTI_ERR_ARGUMENT, "%s: \"%s\" is no size; write it as 4096, 64K, 1M or 1MiB", what,
                         input);
    if (isnan(number) || number >= 0x1p63L)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: the size \"%s\" is too large", what, input);
    *bytes = (size_t)number;
    return TUTTI_OK;
}

tutti_status parse_int(const char *what, const char *input, int least, int most, int *value)
{
    char *end;

    errno = 0;
    long number = strtol(input, &end, 10);
    if (end == input || end[strspn(end, " \t\r\n")] || errno || number < least || number > most)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: \"%s\" is no whole number from %d to %d", what, input,
                         least, most);
    *value = (int)number;
    return TUTTI_OK;
}

tutti_status parse_seconds(const char *what, const char *input, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};
    long double number;
    char unit[8];

    if (!strcasecmp(input, "inf")) {
        *seconds = INFINITY;
        return TUTTI_OK;
    }
    if (split_number(input, &number, unit, sizeof unit) && number > 0) {
        for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
            if (!strcmp(unit, units[i].name)) {
                *seconds = (double)number * units[i].seconds;
                return TUTTI_OK;
            }
        }
    }
    return error_set(TUTTI_ERR_ARGUMENT,
                     "%s: \"%s\" is no positive number of seconds; write it as 30, 0.5, 10min or inf", what,
                     input);
}

tutti_status parse_choice(const char *what, const char *input, const char *choices, int *index)
{
    const char *choice = choices;

    for (int i = 0; *choice; i++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(input) && !strncasecmp(choice, input, length)) {
            *index = i;
            return TUTTI_OK;
        }
        choice += length + (choice[length] == '|');
    }
    return error_set(TUTTI_ERR_ARGUMENT, "%s: \"%s\" is not one of %s", what, input, choices);
}
