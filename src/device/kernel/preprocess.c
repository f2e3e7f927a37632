/* Expansion works on a stack of tokens that are yet to be read. A macro's result is pushed above a marker,
 * and the macro is not expanded again until that marker has been popped. */
#include "device/kernel/preprocess.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

enum { BUCKETS = 256, DEEPEST = 200, MOST_MACRO_PARAMETERS = 128, MOST_STEPS = 20 << 20 };

typedef struct macro {
    const token *name, *body;
    const token *parameters; /* every other token from here, or null for a macro without brackets */
    size_t parameter_count, body_count;
    bool variadic, defined, active;
    struct macro *next;
} macro;

typedef struct {
    bool taking, taken;
} branch;

typedef struct {
    token_list *out;
    macro *macros[BUCKETS];
    branch branches[DEEPEST];
    int branch_count, depth;
    size_t steps;
    const char *file;
    int line_shift;
} preprocessor;

typedef struct {
    token_list tokens;
    size_t count, starts[MOST_MACRO_PARAMETERS + 1];
} arguments;

static tutti_status refuse(const token *place, const char *what, const token *from, const token *to)
{
    return error_set(TUTTI_ERR_ARGUMENT, "%.*s(%d): error: %s%.*s", (int)token_length(place->file) - 2,
                     place->file + 1, place->line, what, from ? (int)(to->text + to->length - from->text) : 0,
                     from ? from->text : "");
}

static macro **bucket_of(preprocessor *state, const token *name)
{
    return &state->macros[hash_bytes(0, name->text, (size_t)name->length) % BUCKETS];
}

static macro *find_macro(preprocessor *state, const token *name)
{
    macro *found = name->kind == TOKEN_WORD ? *bucket_of(state, name) : NULL;

    while (found && !tokens_equal(found->name, name))
        found = found->next;
    return found && found->defined ? found : NULL;
}

/* A marker is a macro's name, of the kind TOKEN_END. */
static const token *peek(preprocessor *state, token_list *stack)
{
    while (stack->count && stack->items[stack->count - 1].kind == TOKEN_END) {
        token name = stack->items[--stack->count];
        name.kind = TOKEN_WORD;
        find_macro(state, &name)->active = false;
    }
    return token_at(stack, stack->count - 1);
}

static bool pop(preprocessor *state, token_list *stack, token *item)
{
    *item = *peek(state, stack);
    if (!stack->count)
        return false;
    stack->count--;
    const macro *named = find_macro(state, item);
    item->final |= named && named->active;
    return true;
}

static void push(token_list *stack, const token *items, size_t count)
{
    while (count)
        tokens_add(stack, &items[--count], 1);
}

static tutti_status read_arguments(preprocessor *state, token_list *stack, const token *name,
                                   const macro *called, arguments *list)
{
    size_t wanted = called->parameter_count;
    int depth = 0;
    token item;

    for (pop(state, stack, &item);;) {
        if (!pop(state, stack, &item))
            return refuse(name, "no bracket ends the arguments of ", name, name);
        depth += token_is(&item, "(") - token_is(&item, ")");
        bool parts = !depth && token_is(&item, ",") && !(called->variadic && list->count + 1 == wanted);
        if (depth >= 0 && !parts)
            tokens_add(&list->tokens, &item, 1);
        else if (list->count < MOST_MACRO_PARAMETERS)
            list->starts[++list->count] = list->tokens.count;
        if (depth < 0)
            break;
    }
    if (called->variadic && list->count + 1 == wanted)
        list->starts[++list->count] = list->tokens.count;
    if (wanted ? list->count != wanted : list->count > 1 || list->tokens.count)
        return refuse(name, "a wrong number of arguments for the macro ", name, name);
    return tokens_status(&list->tokens);
}

static bool find_argument(const macro *called, const arguments *list, const token *name, token_list *argument)
{
    for (size_t i = 0; i < called->parameter_count && name->kind == TOKEN_WORD; i++) {
        const token *parameter = &called->parameters[2 * i];
        if (token_is(parameter, "...") ? token_is(name, "__VA_ARGS__") : tokens_equal(parameter, name)) {
            *argument = (token_list){.items = (token *)token_at(&list->tokens, list->starts[i]),
                                     .count = list->starts[i + 1] - list->starts[i]};
            return true;
        }
    }
    return false;
}

/* Gives `made` the text of `items`, as it is or as a string. */
static void spell(preprocessor *state, const token *items, size_t count, bool quoted, token *made)
{
    size_t room = 3;

    for (size_t i = 0; i < count; i++)
        room += 2 * (size_t)items[i].length + 1;
    state->steps += room / 8;
    char *start = tokens_reserve(state->out, room), *end = start;
    if (!start)
        return;
    if (quoted)
        *end++ = '"';
    for (size_t i = 0; i < count; i++) {
        if (i && items[i].spaced)
            *end++ = ' ';
        for (const char *c = items[i].text; c < items[i].text + items[i].length; c++) {
            if (quoted && items[i].kind == TOKEN_LITERAL && (*c == '"' || *c == '\\'))
                *end++ = '\\';
            *end++ = *c;
        }
    }
    if (quoted)
        *end++ = '"';
    made->text = start;
    made->length = (int)(end - start);
    made->kind = quoted ? TOKEN_LITERAL : made->kind;
    made->final = false;
}

static void paste(preprocessor *state, token_list *result, const token_list *right)
{
    token *left = &result->items[result->count - 1], pair[] = {*left, right->items[0]};

    pair[1].spaced = false;
    spell(state, pair, 2, false, left);
    tokens_add(result, right->items + 1, right->count - 1);
}

static tutti_status expand(preprocessor *state, const token *items, size_t count, token_list *out);

static tutti_status substitute(preprocessor *state, const token *name, const macro *called,
                               const arguments *list, token_list *result)
{
    const token_list body = {.items = (token *)called->body, .count = called->body_count};
    size_t chain = 0; /* where the tokens that ## joins begin */

    for (size_t at = 0; at < body.count && state->steps < MOST_STEPS; at++) {
        bool joined = at + 1 < body.count && token_is(&body.items[at], "##");
        token item = body.items[at += joined];
        token_list piece = {.items = &item, .count = 1}, argument;

        item.file = name->file;
        item.line = name->line;
        chain = joined ? chain : result->count;
        if (token_is(&item, "#") && find_argument(called, list, token_at(&body, at + 1), &argument)) {
            spell(state, argument.items, argument.count, true, &item);
            at++;
        } else if (find_argument(called, list, &item, &piece) && !joined &&
                   !token_is(token_at(&body, at + 1), "##")) {
            TRY(expand(state, piece.items, piece.count, result));
            continue;
        }
        /* In the common ", ## __VA_ARGS__" nothing is joined, and the comma goes if no argument follows. */
        if (joined && chain < result->count && token_is(&result->items[result->count - 1], ",")) {
            result->count -= !piece.count;
            joined = false;
        }
        if (joined && chain < result->count && piece.count)
            paste(state, result, &piece);
        else
            tokens_add(result, piece.items, piece.count);
    }
    return tokens_status(result);
}

static tutti_status replace(preprocessor *state, token_list *stack, const token *name, macro *called)
{
    arguments list = {0};
    token_list result = {0};
    token marker = *name;
    tutti_status status = called->parameters ? read_arguments(state, stack, name, called, &list) : TUTTI_OK;

    if (!status)
        status = substitute(state, name, called, &list, &result);
    if (result.count)
        result.items[0].spaced = name->spaced;
    marker.kind = TOKEN_END;
    called->active = true;
    tokens_add(stack, &marker, 1);
    push(stack, result.items, result.count);
    state->steps += result.count + list.tokens.count;
    tokens_free(&result);
    tokens_free(&list.tokens);
    return status ? status : tokens_status(stack);
}

static void replace_place(preprocessor *state, token *item)
{
    char *digits = token_is(item, "__LINE__") ? tokens_reserve(state->out, 16) : NULL;

    if (digits) {
        item->length = snprintf(digits, 16, "%d", item->line);
        item->text = digits;
        item->kind = TOKEN_NUMBER;
    } else if (token_is(item, "__FILE__")) {
        item->length = (int)token_length(item->file);
        item->text = item->file;
        item->kind = TOKEN_LITERAL;
    }
}

static tutti_status expand(preprocessor *state, const token *items, size_t count, token_list *out)
{
    token_list stack = {0};
    token item;

    push(&stack, items, count);
    state->depth++;
    tutti_status status = tokens_status(&stack);
    while (!status && pop(state, &stack, &item)) {
        macro *called = item.final ? NULL : find_macro(state, &item);
        if (state->depth > DEEPEST || ++state->steps > MOST_STEPS) {
            status = refuse(&item, "macros expand without end at ", &item, &item);
        } else if (called && (!called->parameters || token_is(peek(state, &stack), "("))) {
            status = replace(state, &stack, &item, called);
        } else {
            replace_place(state, &item);
            tokens_add(out, &item, 1);
            status = tokens_status(out);
        }
    }
    state->depth--;
    tokens_free(&stack);
    return status;
}

/* A directive's tokens start with # and its name. */
static tutti_status define(preprocessor *state, const token_list *line)
{
    const token *name = token_at(line, 2);
    macro made = {.name = name, .defined = token_is(&line->items[1], "define")};
    size_t at = 3;

    if (name->kind != TOKEN_WORD)
        return refuse(line->items, "a macro's name is missing", NULL, NULL);
    if (token_is(token_at(line, at), "(") && !line->items[at].spaced) {
        made.parameters = token_at(line, ++at);
        for (; !token_is(token_at(line, at), ")"); made.parameter_count++) {
            const token *parameter = token_at(line, at++);
            bool bad = made.variadic || made.parameter_count + 1 == MOST_MACRO_PARAMETERS;
            made.variadic = token_is(parameter, "...");
            if (!made.variadic && token_is(token_at(line, at), "..."))
                made.variadic = ++at;
            if (bad || (parameter->kind != TOKEN_WORD && !made.variadic) ||
                !token_among(token_at(line, at), ", )"))
                return refuse(name, "malformed parameters of the macro ", name, name);
            at += token_is(token_at(line, at), ",");
        }
        at++;
    }
    made.body = token_at(line, at);
    made.body_count = line->count - at;
    made.next = *bucket_of(state, name);
    macro *kept = malloc(sizeof *kept);
    if (!kept)
        return error_no_memory("a macro");
    *kept = made;
    *bucket_of(state, name) = kept;
    return TUTTI_OK;
}

static tutti_status test_condition(preprocessor *state, const token_list *line, bool *holds)
{
    token_list plain = {0}, expanded = {0};
    int64_t value = 0;

    if (token_among(&line->items[1], "ifdef ifndef")) {
        *holds = (find_macro(state, token_at(line, 2)) != NULL) == token_is(&line->items[1], "ifdef");
        return TUTTI_OK;
    }
    for (size_t at = 2; at < line->count; at++) {
        token item = line->items[at];
        if (token_is(&item, "defined")) {
            bool bracket = token_is(token_at(line, at + 1), "(");
            item.text = find_macro(state, token_at(line, at + 1 + bracket)) ? "1" : "0";
            item.length = 1;
            item.kind = TOKEN_NUMBER;
            at += bracket ? 3 : 1;
        }
        tokens_add(&plain, &item, 1);
    }
    tutti_status status = expand(state, plain.items, plain.count, &expanded);
    if (!status && !tokens_evaluate(expanded.items, expanded.count, &value))
        status = refuse(line->items, "can't evaluate ", line->items, &line->items[line->count - 1]);
    *holds = value != 0;
    tokens_free(&plain);
    tokens_free(&expanded);
    return status;
}

static bool skipping(const preprocessor *state)
{
    return state->branch_count && !state->branches[state->branch_count - 1].taking;
}

static tutti_status follow_branch(preprocessor *state, const token_list *line)
{
    const token *name = &line->items[1];

    if (name->text[0] == 'i') {
        if (state->branch_count == DEEPEST)
            return refuse(name, "conditions are nested too deeply", NULL, NULL);
        state->branches[state->branch_count] = (branch){.taken = skipping(state)};
        state->branch_count++;
    } else if (!state->branch_count) {
        return refuse(name, "no #if comes before #", name, name);
    }
    branch *present = &state->branches[state->branch_count - 1];
    present->taking = !present->taken;
    if (token_is(name, "endif"))
        state->branch_count--;
    else if (present->taking && !token_is(name, "else"))
        TRY(test_condition(state, line, &present->taking));
    present->taken |= present->taking;
    return TUTTI_OK;
}

static tutti_status pass_pragma(preprocessor *state, const token_list *line)
{
    token_list words = {0};
    token whole = line->items[0];
    size_t kept = token_is(token_at(line, 2), "unroll") ? 3 : line->count;

    tokens_add(&words, line->items, kept);
    tutti_status status = expand(state, line->items + kept, line->count - kept, &words);
    spell(state, words.items, words.count, false, &whole);
    whole.kind = TOKEN_PRAGMA;
    tokens_add(state->out, &whole, 1);
    tokens_free(&words);
    return status;
}

/* `row` is the directive's line in the whole text. */
static tutti_status obey(preprocessor *state, const token_list *line, int row)
{
    const token *name = token_at(line, 1), *last = &line->items[line->count - 1];

    if (token_among(name, "if ifdef ifndef elif else endif"))
        return follow_branch(state, line);
    if (skipping(state) || line->count == 1 || token_is(name, "warning"))
        return TUTTI_OK;
    if (token_among(name, "define undef"))
        return define(state, line);
    if (token_is(name, "pragma"))
        return pass_pragma(state, line);
    if (!token_is(name, "line") || token_at(line, 2)->kind != TOKEN_NUMBER)
        return refuse(name, token_is(name, "error") ? "" : "an unknown directive: ", line->items, last);
    state->line_shift = (int)(strtol(line->items[2].text, NULL, 10) % (1 << 30)) - row - 1;
    if (last->kind == TOKEN_LITERAL && last->length > 1)
        state->file = last->text;
    return TUTTI_OK;
}

static bool starts_directive(const token *item)
{
    return item->starts_line && token_is(item, "#");
}

static tutti_status run(preprocessor *state, token_list *input)
{
    TRY(tokens_status(input));
    for (size_t start = 0, end; start < input->count; start = end) {
        token *first = &input->items[start];
        bool directive = starts_directive(first);
        int row = first->line;

        for (end = start + 1; end < input->count; end++) {
            if (directive ? input->items[end].starts_line : starts_directive(&input->items[end]))
                break;
        }
        for (size_t i = start; i < end; i++) {
            input->items[i].file = state->file;
            input->items[i].line += state->line_shift;
        }
        if (directive)
            TRY(obey(state, &(token_list){.items = first, .count = end - start}, row));
        else if (!skipping(state))
            TRY(expand(state, first, end - start, state->out));
    }
    if (state->branch_count)
        return refuse(token_at(input, input->count - 1), "an #if has no #endif", NULL, NULL);
    return tokens_status(state->out);
}

/* Tokens that macros have brought together must not read as one. */
static void keep_apart(token_list *list)
{
    for (size_t i = 1; i < list->count; i++) {
        const token *before = &list->items[i - 1];
        list->items[i].spaced |= before->text + before->length != list->items[i].text;
    }
}

tutti_status preprocess(const char *definitions, const char *chars, token_list *out)
{
    preprocessor state = {.out = out, .file = "\"built-in\"\n"};
    token_list first = {0}, second = {0};

    tokens_scan(definitions, &first);
    tokens_scan(chars, &second);
    tutti_status status = run(&state, &first);
    if (!status)
        status = run(&state, &second);
    keep_apart(out);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (macro *entry = state.macros[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    tokens_free(&first);
    tokens_free(&second);
    return status;
}
