/* The integer expressions of #if, by precedence climbing. */
#include <stdlib.h>

#include "base/util.h"
#include "device/kernel/preprocess.h"

enum { DEEPEST = 256 };

typedef struct {
    token_list tokens;
    size_t at;
    int depth;
    bool malformed;
} parser;

typedef struct {
    uint64_t bits;
    bool is_unsigned;
} number;

static const char *const levels[] = {"||",    "&&",        "|",     "^",   "&",
                                     "== !=", "< > <= >=", "<< >>", "+ -", "* / %"};

static number conditional(parser *in);

static bool take(parser *in, const char *text)
{
    bool found = token_is(token_at(&in->tokens, in->at), text);

    in->at += found;
    return found;
}

static number read_number(parser *in, const token *item)
{
    char *suffix;
    uint64_t bits = strtoull(item->text, &suffix, 0);
    size_t rest = (size_t)(item->text + item->length - suffix);

    in->malformed |= strspn(suffix, "uUlL") < rest;
    return (number){bits, bits > INT64_MAX || strcspn(suffix, "uU") < rest};
}

static number operand(parser *in)
{
    const token *item = token_at(&in->tokens, in->at++);
    number value = {0};

    if (++in->depth > DEEPEST || in->malformed) {
        in->malformed = true;
    } else if (token_is(item, "(")) {
        value = conditional(in);
        in->malformed |= !take(in, ")");
    } else if (token_among(item, "+ - ~ !")) {
        value = operand(in);
        if (*item->text == '!')
            value = (number){!value.bits, false};
        else if (*item->text != '+')
            value.bits = ~value.bits + (*item->text == '-');
    } else if (item->kind == TOKEN_NUMBER) {
        value = read_number(in, item);
    } else if (item->length == 3 && *item->text == '\'') {
        value.bits = (unsigned char)item->text[1];
    } else {
        value.bits = token_is(item, "true");
        in->malformed |= item->kind != TOKEN_WORD;
    }
    in->depth--;
    return value;
}

/* Division by zero gives 0, since it may be in a branch that does not count. */
static uint64_t divide(char sign, uint64_t a, uint64_t b, bool is_unsigned)
{
    if (!b)
        return 0;
    if (is_unsigned)
        return sign == '/' ? a / b : a % b;
    if ((int64_t)b == -1)
        return sign == '/' ? -a : 0;
    return (uint64_t)(sign == '/' ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

static number apply(const token *sign, number left, number right)
{
    bool is_unsigned = left.is_unsigned || right.is_unsigned;
    uint64_t a = left.bits, b = right.bits;
    bool less = is_unsigned ? a < b : (int64_t)a < (int64_t)b;
    char first = *sign->text;

    if (token_among(sign, "|| &&"))
        return (number){first == '|' ? a || b : a && b, false};
    if (token_is(sign, "<<"))
        return (number){a << (b & 63), left.is_unsigned};
    if (token_is(sign, ">>"))
        return (number){left.is_unsigned ? a >> (b & 63) : (uint64_t)((int64_t)a >> (b & 63)),
                        left.is_unsigned};
    switch (first) {
    case '=':
    case '!':
        return (number){(a == b) == (first == '='), false};
    case '<':
    case '>':
        return (number){a == b ? sign->length == 2 : less == (first == '<'), false};
    case '|':
        return (number){a | b, is_unsigned};
    case '^':
        return (number){a ^ b, is_unsigned};
    case '&':
        return (number){a & b, is_unsigned};
    case '+':
        return (number){a + b, is_unsigned};
    case '-':
        return (number){a - b, is_unsigned};
    case '*':
        return (number){a * b, is_unsigned};
    default:
        return (number){divide(first, a, b, is_unsigned), is_unsigned};
    }
}

static number binary(parser *in, size_t level)
{
    if (level == ARRAY_LENGTH(levels))
        return operand(in);
    number value = binary(in, level + 1);
    while (token_among(token_at(&in->tokens, in->at), levels[level])) {
        const token *sign = token_at(&in->tokens, in->at++);
        value = apply(sign, value, binary(in, level + 1));
    }
    return value;
}

static number conditional(parser *in)
{
    number test = binary(in, 0);

    if (in->malformed || !take(in, "?"))
        return test;
    in->depth++;
    number yes = conditional(in);
    in->malformed |= !take(in, ":");
    number no = conditional(in);
    in->depth--;
    return (number){test.bits ? yes.bits : no.bits, yes.is_unsigned || no.is_unsigned};
}

bool tokens_evaluate(const token *items, size_t count, int64_t *value)
{
    parser in = {.tokens = {.items = (token *)items, .count = count}};

    *value = (int64_t)conditional(&in).bits;
    return !in.malformed && in.at == count;
}
