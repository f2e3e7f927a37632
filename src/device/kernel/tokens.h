/* C's tokens, in text that has no comments or continued lines. */
#ifndef DEVICE_KERNEL_TOKENS_H
#define DEVICE_KERNEL_TOKENS_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "tutti/status.h"

typedef enum {
    TOKEN_END, /* what lies outside a list */
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_LITERAL, /* a string or a character */
    TOKEN_MARK,
    TOKEN_PRAGMA /* a whole line that the preprocessor passes on */
} token_kind;

typedef struct {
    const char *text;
    const char *file; /* points to its name in quotes, which a newline ends */
    int length, line;
    token_kind kind;
    bool starts_line, spaced;
    bool final; /* a macro's name that must not be expanded again */
} token;

typedef struct owned_text owned_text;

/* Adding to a list that has failed does nothing, so that its users need check only once. */
typedef struct {
    token *items;
    size_t count, capacity;
    owned_text *texts;
    bool failed;
} token_list;

/* At least 1, unless the text has ended. */
size_t token_length(const char *chars);

/* The tokens point into `chars`. */
void tokens_scan(const char *chars, token_list *list);
void tokens_add(token_list *list, const token *items, size_t count);

/* Room for the text of new tokens, filled with zeros and freed with the list. Null if the list has failed. */
char *tokens_reserve(token_list *list, size_t bytes);
tutti_status tokens_status(const token_list *list);
void tokens_free(token_list *list);

/* Any index is allowed. */
const token *token_at(const token_list *list, size_t index);

/* The bracket that closes the one at `open`, or else the list's end. */
size_t tokens_close(const token_list *list, size_t open);

static inline bool token_is(const token *item, const char *chars)
{
    return strncmp(item->text, chars, (size_t)item->length) == 0 && !chars[item->length];
}

static inline bool tokens_equal(const token *a, const token *b)
{
    return a->length == b->length && memcmp(a->text, b->text, (size_t)a->length) == 0;
}

/* Whether the token is one of `choices`, which single spaces separate. */
bool token_among(const token *item, const char *choices);

/* Whether any token of `chars` is among `choices`. */
bool text_has_word(const char *chars, const char *choices);

/* Writes tokens so that a compiler's messages give the places that they came from. */
typedef struct {
    FILE *out;
    const char *file;
    int line;
} token_writer;

/* Goes to the token's place, without writing it. */
void writer_move(token_writer *writer, const token *item);
void writer_put(token_writer *writer, const token *item);

#endif
