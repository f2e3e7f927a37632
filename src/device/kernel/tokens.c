#include "device/kernel/tokens.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

enum { MOST_TOKENS = 1 << 20 };

struct owned_text {
    owned_text *next;
    char text[];
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Not by the locale. Bytes of UTF-8 count as letters. */
static bool is_letter(char c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || (unsigned char)c >= 128;
}

static token_kind kind_of(const char *chars)
{
    if (is_digit(chars[0]) || (chars[0] == '.' && is_digit(chars[1])))
        return TOKEN_NUMBER;
    return is_letter(*chars) ? TOKEN_WORD : *chars == '"' || *chars == '\'' ? TOKEN_LITERAL : TOKEN_MARK;
}

/* A quote that its line does not close stands alone, as in the text of an #error. */
static size_t literal_length(const char *chars)
{
    size_t at = 1;

    while (chars[at] && chars[at] != '\n' && chars[at] != chars[0])
        at += chars[at] == '\\' && chars[at + 1] ? 2 : 1;
    return chars[at] == chars[0] ? at + 1 : 1;
}

static bool continues_number(const char *at)
{
    return is_letter(*at) || is_digit(*at) || *at == '.' || (*at == '\'' && is_digit(at[1])) ||
           ((*at == '+' || *at == '-') && strchr("eEpP", at[-1]));
}

size_t token_length(const char *chars)
{
    size_t length = 1;

    switch (kind_of(chars)) {
    case TOKEN_LITERAL:
        return literal_length(chars);
    case TOKEN_NUMBER:
        while (continues_number(chars + length))
            length++;
        return length;
    case TOKEN_WORD:
        while (is_letter(chars[length]) || is_digit(chars[length]))
            length++;
        return length;
    default:
        if (!chars[0] || !chars[1] || chars[0] == ' ' || !strchr("<>.=+-&|#", chars[1]))
            return chars[0] != '\0';
        if (chars[2] && token_among(&(token){.text = chars, .length = 3}, "<<= >>= ..."))
            return 3;
        return token_among(&(token){.text = chars, .length = 2},
                           "-> ++ -- << >> <= >= == != && || *= /= %= += -= &= ^= |= ##")
                   ? 2
                   : 1;
    }
}

void tokens_scan(const char *chars, token_list *list)
{
    token next = {.file = "\"\"\n", .line = 1, .starts_line = true};

    while (*chars && !list->failed) {
        if (strchr(" \t\v\f\n", *chars)) {
            next.starts_line |= *chars == '\n';
            next.line += *chars++ == '\n';
            next.spaced = true;
            continue;
        }
        next.text = chars;
        next.length = (int)token_length(chars);
        next.kind = kind_of(chars);
        tokens_add(list, &next, 1);
        chars += next.length;
        next.starts_line = next.spaced = false;
    }
}

void tokens_add(token_list *list, const token *items, size_t count)
{
    if (list->failed || !count)
        return;
    if (list->count + count > list->capacity) {
        size_t capacity = size_max(16, 2 * (list->count + count));
        token *larger =
            list->count + count > MOST_TOKENS ? NULL : realloc(list->items, capacity * sizeof *larger);
        list->failed = !larger;
        if (!larger)
            return;
        list->items = larger;
        list->capacity = capacity;
    }
    memcpy(list->items + list->count, items, count * sizeof *items);
    list->count += count;
}

char *tokens_reserve(token_list *list, size_t bytes)
{
    owned_text *made = list->failed ? NULL : calloc(1, sizeof *made + bytes);

    list->failed = !made;
    if (!made)
        return NULL;
    made->next = list->texts;
    list->texts = made;
    return made->text;
}

tutti_status tokens_status(const token_list *list)
{
    return list->failed
               ? error_set(TUTTI_ERR_MEMORY,
                           "a kernel's source expands to more than %d tokens, or memory ran out", MOST_TOKENS)
               : TUTTI_OK;
}

void tokens_free(token_list *list)
{
    for (owned_text *chars = list->texts, *next; chars; chars = next) {
        next = chars->next;
        free(chars);
    }
    free(list->items);
    *list = (token_list){0};
}

const token *token_at(const token_list *list, size_t index)
{
    static const token end = {.text = "", .file = "\"\"\n"};

    return index < list->count ? &list->items[index] : &end;
}

size_t tokens_close(const token_list *list, size_t open)
{
    size_t depth = 0;

    for (size_t at = open; at < list->count; at++) {
        const token *item = &list->items[at];
        if (item->kind != TOKEN_MARK)
            continue;
        if (strchr("([{", item->text[0]))
            depth++;
        else if (strchr(")]}", item->text[0]) && depth-- <= 1)
            return at;
    }
    return list->count;
}

bool token_among(const token *item, const char *choices)
{
    while (*choices) {
        size_t length = strcspn(choices, " ");
        if (length == (size_t)item->length && memcmp(choices, item->text, length) == 0)
            return true;
        choices += length + (choices[length] != '\0');
    }
    return false;
}

bool text_has_word(const char *chars, const char *choices)
{
    for (token item = {.text = chars}; *item.text; item.text += item.length) {
        item.length = (int)token_length(item.text);
        if (*item.text != ' ' && token_among(&item, choices))
            return true;
    }
    return false;
}

void writer_move(token_writer *writer, const token *item)
{
    if (item->file != writer->file || item->line < writer->line || item->line > writer->line + 8) {
        fprintf(writer->out, "\n#line %d %.*s\n", item->line, (int)token_length(item->file), item->file);
        writer->file = item->file;
        writer->line = item->line;
    }
    for (; writer->line < item->line; writer->line++)
        fputc('\n', writer->out);
    if (item->spaced)
        fputc(' ', writer->out);
}

void writer_put(token_writer *writer, const token *item)
{
    if (item->kind == TOKEN_PRAGMA) {
        fprintf(writer->out, "\n%.*s\n", item->length, item->text);
        writer->file = NULL;
        return;
    }
    writer_move(writer, item);
    fwrite(item->text, 1, (size_t)item->length, writer->out);
}
