/* OpenCL C as CUDA C++. The prelude supplies the types and functions; what C++ can't express is rewritten
 * here, token by token and after preprocessing:
 *
 * - address spaces become __shared__, __constant__, const or nothing, by what they qualify;
 * - every function gets the range as a first parameter, since CUDA's own indices have limits;
 * - vector and compound literals become constructors, and swizzles become calls;
 * - a kernel becomes a function, called by an entry that hands out the local memory. */
#include <stdlib.h>

#include "device/cuda/compiler.h"
#include "device/kernel/preprocess.h"

#define SCALARS "char uchar short ushort int uint long ulong float double"
#define WORK_ITEM_FUNCTIONS \
    "get_work_dim get_global_size get_global_id get_num_groups get_group_id get_global_linear_id"
#define ASSIGNMENTS "= += -= *= /= %= &= |= ^= <<= >>="
#define OPENCL_ATTRIBUTES                                                                                    \
    "reqd_work_group_size work_group_size_hint vec_type_hint opencl_unroll_hint overloadable always_inline " \
    "nosvm"
#define CPP_WORDS                                                                                            \
    "alignas alignof and and_eq bitand bitor catch char16_t char32_t class compl concept const_cast "        \
    "consteval constinit requires constexpr "                                                                \
    "decltype "                                                                                              \
    "delete dynamic_cast explicit export friend mutable namespace new noexcept not not_eq nullptr operator " \
    "or "                                                                                                    \
    "or_eq protected public reinterpret_cast static_assert static_cast template this thread_local throw "    \
    "try "                                                                                                   \
    "typeid typename using virtual wchar_t xor xor_eq"

typedef struct {
    token_list tokens;
    token_list functions, members;                               /* that the source declares */
    token_list vector_types, pointer_types, local_pointer_types; /* its typedefs */
    token_writer writer;
    FILE *manifest;
    int braces, brackets; /* around the token that is being written */
} translator;

static bool is(const translator *job, size_t at, const char *choices)
{
    return token_among(token_at(&job->tokens, at), choices);
}

static bool listed(const token_list *names, const token *item)
{
    for (size_t i = 0; i < names->count; i++) {
        if (tokens_equal(&names->items[i], item))
            return true;
    }
    return false;
}

/* The token after the one at `at`, or after its closing bracket. */
static size_t step_over(const translator *job, size_t at)
{
    return (is(job, at, "( [ {") ? tokens_close(&job->tokens, at) : at) + 1;
}

static size_t find_outside_brackets(const translator *job, size_t at, size_t end, const char *choices)
{
    while (at < end && !is(job, at, choices))
        at = step_over(job, at);
    return size_min(at, end);
}

static bool spans(const translator *job, size_t at, size_t end, const char *choices)
{
    return find_outside_brackets(job, at, end, choices) < end;
}

static bool spans_listed(const translator *job, size_t at, size_t end, const token_list *names)
{
    while (at < end && !listed(names, token_at(&job->tokens, at)))
        at = step_over(job, at);
    return at < end;
}

/* The last word of a declaration, outside brackets and attributes. */
static const token *declared_name(const translator *job, size_t at, size_t end)
{
    const token *name = token_at(&job->tokens, job->tokens.count);

    for (; at < end; at = step_over(job, at)) {
        if (job->tokens.items[at].kind == TOKEN_WORD && !is(job, at, "__attribute__"))
            name = &job->tokens.items[at];
    }
    return name;
}

/* How many characters of `chars` are a built-in type's name, such as "float4"; 0 for none. */
static int type_length(const char *chars, int length, bool *is_vector)
{
    token scalar = {.text = chars}, width;

    while (scalar.length < length && chars[scalar.length] >= 'a' && chars[scalar.length] <= 'z')
        scalar.length++;
    width = (token){.text = chars + scalar.length};
    while (scalar.length + width.length < length && strchr("0123456789", width.text[width.length]))
        width.length++;
    *is_vector = width.length > 0;
    return token_among(&scalar, SCALARS) && (!width.length || token_among(&width, "2 3 4 8 16"))
               ? scalar.length + width.length
               : 0;
}

static bool is_vector_type(const translator *job, const token *item)
{
    bool is_vector;

    return (type_length(item->text, item->length, &is_vector) == item->length && is_vector) ||
           listed(&job->vector_types, item);
}

static void note_typedef(translator *job, size_t start)
{
    size_t end = find_outside_brackets(job, start, job->tokens.count, ";");
    const token *name = declared_name(job, start, end);

    if (spans(job, start, end, "*") || spans_listed(job, start, end, &job->pointer_types)) {
        tokens_add(&job->pointer_types, name, 1);
        if (spans(job, start, end, "local __local") ||
            spans_listed(job, start, end, &job->local_pointer_types))
            tokens_add(&job->local_pointer_types, name, 1);
    } else if (is_vector_type(job, token_at(&job->tokens, start + 1))) {
        tokens_add(&job->vector_types, name, 1);
    }
}

static void note_members(translator *job, size_t keyword)
{
    size_t open = find_outside_brackets(job, keyword, job->tokens.count, "{ ; , = * ) }");

    if (is(job, open, "{") && (open <= keyword + 2 || is(job, keyword + 1, "__attribute__")))
        tokens_add(&job->members, &job->tokens.items[open], tokens_close(&job->tokens, open) - open);
}

static bool names_function(const translator *job, size_t at)
{
    return job->tokens.items[at].kind == TOKEN_WORD && is(job, at + 1, "(") && !is(job, at + 2, "*") &&
           !is(job, at, "__attribute__ _Pragma _Static_assert typeof __typeof__");
}

static void survey(translator *job)
{
    for (size_t at = 0; at < job->tokens.count; at++) {
        if (is(job, at, "typedef"))
            note_typedef(job, at);
        else if (is(job, at, "struct union"))
            note_members(job, at);
    }
    for (size_t at = 0; at < job->tokens.count; at = step_over(job, at)) {
        if (is(job, at, "= typedef"))
            at = find_outside_brackets(job, at, job->tokens.count, ";");
        else if (names_function(job, at))
            tokens_add(&job->functions, &job->tokens.items[at], 1);
    }
}

static void put(translator *job, size_t at, const char *replacement)
{
    writer_move(&job->writer, token_at(&job->tokens, at));
    fputs(replacement, job->writer.out);
}

static void write_address_space(translator *job, size_t at)
{
    size_t start = at, end = at;

    while (token_at(&job->tokens, start - 1)->kind == TOKEN_WORD)
        start--;
    while (token_at(&job->tokens, end)->kind == TOKEN_WORD || is(job, end - 1, "__attribute__"))
        end = step_over(job, end);
    bool is_variable = !job->brackets && !is(job, end, "* (") && !spans(job, start, end, "typedef");
    bool is_const = spans(job, start, end, "const");

    if (is(job, at, "local __local"))
        put(job, at, is_variable ? "__shared__ " : " ");
    else if (is(job, at, "constant __constant") && is_variable && !job->braces && !is(job, start - 1, "*"))
        put(job, at, is_const ? "__constant__ " : "__constant__ const ");
    else
        put(job, at, is(job, at, "constant __constant") && !is_const ? "const " : " ");
}

/* Writes "xy", "s01" or "hi" as a call. The components that stand alone are members. */
static bool write_swizzle(translator *job, size_t at)
{
    static const char *const alphabets[] = {"xyzw", "rgba", "0123456789abcdef"};
    const token *item = &job->tokens.items[at];
    bool numbered = (*item->text | 32) == 's';
    int count = item->length - numbered, lanes[16];

    if (listed(&job->members, item))
        return false;
    if (token_among(item, "lo hi even odd")) {
        put(job, at, is(job, at + 1, ASSIGNMENTS) ? "half_place<" : "half<");
        fprintf(job->writer.out, "tutti_%.*s>()", item->length, item->text);
        return true;
    }
    const char *alphabet = alphabets[numbered ? 2 : strchr(alphabets[1], *item->text) != NULL];
    if (count < 2 || count > 16)
        return false;
    for (int i = 0; i < count; i++) {
        const char *letter = strchr(alphabet, item->text[numbered + i] | (numbered ? 32 : 0));
        if (!letter)
            return false;
        lanes[i] = (int)(letter - alphabet);
    }
    put(job, at, is(job, at + 1, ASSIGNMENTS) ? "place<" : "part<");
    for (int i = 0; i < count; i++)
        fprintf(job->writer.out, "%d%s", lanes[i], i + 1 < count ? "," : ">()");
    return true;
}

/* Writes "convert_int4_sat_rte" or "as_float" as a template. */
static bool write_conversion(translator *job, size_t at)
{
    const token *item = &job->tokens.items[at];
    int prefix = strncmp(item->text, "as_", 3) == 0 ? 3 : strncmp(item->text, "convert_", 8) == 0 ? 8 : 0;
    bool is_vector;
    int length = prefix && prefix < item->length
                     ? type_length(item->text + prefix, item->length - prefix, &is_vector)
                     : 0;
    token rest = {.text = item->text + prefix + length, .length = item->length - prefix - length};
    bool saturates = rest.length >= 4 && strncmp(rest.text, "_sat", 4) == 0;

    rest.text += saturates ? 4 : 0;
    rest.length -= saturates ? 4 : 0;
    if (!length || (rest.length && !token_among(&rest, "_rte _rtz _rtp _rtn")))
        return false;
    put(job, at, prefix == 3 ? "tutti_as<" : "tutti_convert<");
    fprintf(job->writer.out, "%.*s", length, item->text + prefix);
    if (prefix != 3)
        fprintf(job->writer.out, ",%d,'%c'", saturates, rest.length ? rest.text[3] : ' ');
    fputc('>', job->writer.out);
    return true;
}

static void write_name(translator *job, const token *name)
{
    writer_put(&job->writer, name);
    if (token_among(name, CPP_WORDS))
        fputc('_', job->writer.out);
}

/* Gives the last token that it has dealt with. */
static size_t write_call(translator *job, size_t at)
{
    bool is_empty = is(job, at + 2, ")"), says_void = is(job, at + 2, "void") && is(job, at + 3, ")");

    write_name(job, &job->tokens.items[at]);
    put(job, at + 1, job->braces ? "(tutti_at" : "(const tutti_range &tutti_at");
    fputs(is_empty || says_void ? "" : ", ", job->writer.out);
    job->brackets++;
    return at + 1 + says_void;
}

static size_t write_word(translator *job, size_t at)
{
    const token *item = &job->tokens.items[at];
    bool is_member = is(job, at - 1, ". ->"), is_call = !is_member && is(job, at + 1, "(");

    if (is_member && write_swizzle(job, at))
        return at;
    if (is_call && (listed(&job->functions, item) || is(job, at, WORK_ITEM_FUNCTIONS)))
        return write_call(job, at);
    if (is_call && write_conversion(job, at))
        return at;
    if (is(job, at, "__attribute__") && is(job, at + 3, OPENCL_ATTRIBUTES))
        return tokens_close(&job->tokens, at + 1);
    if (is(job, at, "global __global local __local constant __constant private __private generic __generic"))
        write_address_space(job, at);
    else if (is(job, at, "kernel __kernel"))
        put(job, at, "__forceinline__");
    else if (is(job, at, "restrict"))
        put(job, at, "__restrict__");
    else if (is(job, at, "_Static_assert"))
        put(job, at, "static_assert");
    else if (!is(job, at, "register"))
        write_name(job, item);
    return at;
}

/* Where the type is named if a vector literal or a compound literal starts at `at`; else 0. */
static size_t literal_type(const translator *job, size_t at)
{
    size_t type = at + 1 + is(job, at + 1, "struct union");
    bool is_operand = is(job, at - 1, "return") || token_at(&job->tokens, at - 1)->kind == TOKEN_MARK;

    if (!is(job, at, "(") || !is(job, type + 1, ")") || !is_operand)
        return 0;
    return is(job, type + 2, "{") || (is(job, type + 2, "(") && is_vector_type(job, &job->tokens.items[type]))
               ? type
               : 0;
}

static void write_tokens(translator *job, size_t at, size_t end)
{
    for (; at < end; at++) {
        const token *item = &job->tokens.items[at];
        if (item->kind == TOKEN_WORD) {
            at = write_word(job, at);
        } else if (literal_type(job, at)) {
            put(job, at, " ");
            at = literal_type(job, at);
            write_name(job, &job->tokens.items[at++]);
        } else {
            job->braces += token_is(item, "{") - token_is(item, "}");
            job->brackets += token_is(item, "(") - token_is(item, ")");
            writer_put(&job->writer, item);
        }
    }
}

static entry_kind parameter_kind(const translator *job, size_t start, size_t end)
{
    if (spans(job, start, end, "local __local") || spans_listed(job, start, end, &job->local_pointer_types))
        return PARAMETER_LOCAL;
    if (spans(job, start, end, "* [ global __global constant __constant") ||
        spans_listed(job, start, end, &job->pointer_types))
        return PARAMETER_GLOBAL;
    return PARAMETER_VALUE;
}

static void list_entry(translator *job, entry_kind kind, const token *name)
{
    manifest_entry entry;

    snprintf(entry.name, sizeof entry.name, "%.*s", name->length, name->text);
    snprintf(entry.symbol, sizeof entry.symbol, "tutti_entry_%s", entry.name);
    manifest_add(job->manifest, kind, 0, entry.name, kind == ENTRY_KERNEL ? entry.symbol : "");
}

/* Lists the group that the attributes between `at` and `end` require, and gives its size or 0. */
static size_t list_required_group(translator *job, size_t at, size_t end)
{
    size_t items = 1, sides[3];

    while (at < end && !is(job, at, "reqd_work_group_size"))
        at++;
    if (at++ == end)
        return 0;
    for (size_t d = 0, close = tokens_close(&job->tokens, at); d < 3; d++) {
        size_t start = at + 1;
        int64_t side;
        at = find_outside_brackets(job, start, close, ",");
        if (start > at || !tokens_evaluate(token_at(&job->tokens, start), at - start, &side) || side < 1)
            return 0;
        items *= sides[d] = (size_t)side;
    }
    for (size_t d = 0; d < 3; d++)
        manifest_add(job->manifest, ENTRY_GROUP, sides[d], "", "");
    return items;
}

/* The kernel's declaration runs from `start` to its body. A local pointer arrives as an offset. */
static void write_entry(translator *job, size_t start, size_t name, size_t body)
{
    const token *kernel = &job->tokens.items[name];
    size_t close = tokens_close(&job->tokens, name + 1);
    size_t first = close == name + 3 && is(job, name + 2, "void") ? close : name + 2;
    FILE *out = job->writer.out;

    list_entry(job, ENTRY_KERNEL, kernel);
    size_t bound = list_required_group(job, start, body);
    put(job, name, " extern \"C\" __global__ void ");
    if (bound && bound <= 1024)
        fprintf(out, "__launch_bounds__(%zu) ", bound);
    fprintf(out, "tutti_entry_%.*s(const tutti_range tutti_at%s", kernel->length, kernel->text,
            first < close ? ", " : "");
    job->brackets++;
    write_tokens(job, first, close);
    job->brackets--;
    fputs(") { if (get_global_id(tutti_at, 0) < tutti_at.items[0]) ", out);
    write_name(job, kernel);
    fputs("(tutti_at", out);
    for (size_t at = first, end; at < close; at = end + 1) {
        end = find_outside_brackets(job, at, close, ",");
        entry_kind kind = parameter_kind(job, at, end);
        list_entry(job, kind, declared_name(job, at, end));
        fputs(kind == PARAMETER_LOCAL ? ", tutti_local(" : ", (", out);
        write_name(job, declared_name(job, at, end));
        fputc(')', out);
    }
    fputs("); }", out);
}

static void write_program(translator *job)
{
    size_t count = job->tokens.count;

    fputs("namespace tutti { namespace program {", job->writer.out);
    for (size_t start = 0, end; start < count; start = end) {
        size_t last = find_outside_brackets(job, start, count, "{ ;"), name = start;
        end = size_min(step_over(job, last), count);
        write_tokens(job, start, end);
        while (name < last && !names_function(job, name))
            name = step_over(job, name);
        if (name < last && is(job, last, "{") && spans(job, start, name, "kernel __kernel"))
            write_entry(job, start, name, last);
    }
    fputs(" } }\n", job->writer.out);
}

static bool allows_contraction(const token_list *tokens)
{
    for (const token *item = tokens->items; item < tokens->items + tokens->count; item++) {
        if (item->kind == TOKEN_PRAGMA && strstr(item->text, "FP_CONTRACT OFF"))
            return false;
    }
    return true;
}

tutti_status translate_opencl(const char *definitions, const char *source, FILE *out, FILE *manifest,
                              bool *contracts)
{
    translator job = {.writer = {.out = out}, .manifest = manifest};
    token_list *lists[] = {&job.tokens,       &job.functions,     &job.members,
                           &job.vector_types, &job.pointer_types, &job.local_pointer_types};
    tutti_status status = preprocess(definitions, source, &job.tokens);

    if (!status && job.tokens.count) {
        *contracts = allows_contraction(&job.tokens);
        survey(&job);
        write_program(&job);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        status = status ? status : tokens_status(lists[i]);
        tokens_free(lists[i]);
    }
    return status;
}
