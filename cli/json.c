#include "json.h"

#include <inttypes.h>
#include <math.h>

size_t utf8_sequence_length(const unsigned char *at)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    uint32_t code = *at & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static void write_quoted(FILE *out, const char *string)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        size_t length = utf8_sequence_length(at);
        if (length)
            fwrite(at, 1, length, out);
        else if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < ' ' || *at >= 0x80)
            fprintf(out, "\\u%04x", *at < ' ' ? *at : 0xfffd);
        else
            fputc(*at, out);
        at += length ? length : 1;
    }
    fputc('"', out);
}

static void begin_value(json_writer *json, const char *key)
{
    if (json->depth > 0)
        fprintf(json->out, "%s\n%*s", json->filled ? "," : "", 2 * json->depth, "");
    json->filled = true;
    if (key) {
        write_quoted(json->out, key);
        fputs(": ", json->out);
    }
}

static void begin_container(json_writer *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->filled = false;
}

static void end_container(json_writer *json, char bracket)
{
    json->depth--;
    if (json->filled)
        fprintf(json->out, "\n%*s", 2 * json->depth, "");
    fprintf(json->out, "%c%s", bracket, json->depth == 0 ? "\n" : "");
    json->filled = true;
}

void json_begin_object(json_writer *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(json_writer *json)
{
    end_container(json, '}');
}

void json_begin_array(json_writer *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(json_writer *json)
{
    end_container(json, ']');
}

void json_string(json_writer *json, const char *key, const char *value)
{
    begin_value(json, key);
    if (value)
        write_quoted(json->out, value);
    else
        fputs("null", json->out);
}

void json_integer(json_writer *json, const char *key, int64_t value)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_number(json_writer *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.9g", value);
    else
        fputs("null", json->out);
}

void json_bool(json_writer *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}
