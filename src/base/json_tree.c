#include "base/json_tree.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "base/text_file.h"

/* jansson's binary interface, as of its version 2.8, from which objects keep their members' order. */
enum { VALUE_OBJECT, VALUE_ARRAY, VALUE_STRING, VALUE_INTEGER, VALUE_REAL };
enum { REJECT_DUPLICATES = 1, INTEGERS_AS_REALS = 8 };

typedef struct {
    int type;
} jansson_value;

typedef struct {
    int line, column, position;
    char source[80], text[160];
} jansson_error;

#define JANSSON_FUNCTIONS(X)                                                      \
    X(load, json_loads, jansson_value *, (const char *, size_t, jansson_error *)) \
    X(destroy, json_delete, void, (jansson_value *))                              \
    X(first, json_object_iter, void *, (jansson_value *))                         \
    X(next, json_object_iter_next, void *, (jansson_value *, void *))             \
    X(key, json_object_iter_key, const char *, (void *))                          \
    X(value, json_object_iter_value, jansson_value *, (void *))                   \
    X(element, json_array_get, jansson_value *, (const jansson_value *, size_t))  \
    X(string, json_string_value, const char *, (const jansson_value *))           \
    X(number, json_number_value, double, (const jansson_value *))

static struct {
    JANSSON_FUNCTIONS(LIBRARY_MEMBER)
} jansson;
static const char *const jansson_symbols[] = {JANSSON_FUNCTIONS(LIBRARY_SYMBOL)};
static library jansson_library =
    LIBRARY("jansson", "install libjansson4 to read topologies", jansson_symbols, &jansson);

const char *json_tree_library(void)
{
    return jansson_library.file;
}

tutti_status json_tree_check(void)
{
    return library_load(&jansson_library, (const char *const[]){"libjansson.so.4", NULL});
}

/* jansson takes no comments, and keeps no lines. So a first pass blanks the one and notes the other. */
typedef struct {
    const char *name;
    char *at;
    int line, depth;
    int *lines; /* of each value, in the order in which they start */
    size_t count;
} survey;

static tutti_status blank_comment(survey *s)
{
    bool block = s->at[1] == '*';
    char *end = block ? strstr(s->at + 2, "*/") : strchrnul(s->at, '\n');

    if (!end)
        return text_file_refuse(s->name, s->line, "a comment starts here and never ends");
    for (end += block ? 2 : 0; s->at < end; s->at++) {
        if (*s->at == '\n')
            s->line++;
        else
            *s->at = ' ';
    }
    return TUTTI_OK;
}

static void pass_scalar(survey *s)
{
    if (*s->at != '"') {
        s->at += 1 + strcspn(s->at + 1, " \t\n,:[]{}\"/");
        return;
    }
    for (s->at++; *s->at && *s->at != '"' && *s->at != '\n'; s->at++)
        s->at += *s->at == '\\' && s->at[1] && s->at[1] != '\n';
    s->at += *s->at == '"';
}

static tutti_status survey_text(survey *s)
{
    char *comma = NULL, previous = '[';

    while (*s->at) {
        char c = *s->at;
        if (c == '/' && (s->at[1] == '/' || s->at[1] == '*')) {
            TRY(blank_comment(s));
            continue;
        }
        if (isspace((unsigned char)c)) {
            s->line += *s->at++ == '\n';
            continue;
        }
        if ((c == ']' || c == '}') && comma)
            *comma = ' ';
        comma = c == ',' && !strchr("[{,", previous) ? s->at : NULL;
        previous = c;
        s->depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (s->depth > JSON_MAX_DEPTH)
            return text_file_refuse(s->name, s->line, "values nest more than %d deep", JSON_MAX_DEPTH);
        /* What stands before a colon was a key. */
        s->count -= c == ':' && s->count > 0;
        if (!strchr("]},:", c))
            s->lines[s->count++] = s->line;
        if (strchr("[]{},:", c))
            s->at++;
        else
            pass_scalar(s);
    }
    return TUTTI_OK;
}

/* Nodes are handed out in the order of the survey's lines. */
static json_node *convert(jansson_value *value, const char *key, json_node **unused)
{
    json_node *node = (*unused)++;
    const json_node **link = &node->first;
    void *member = value->type == VALUE_OBJECT ? jansson.first(value) : NULL;

    node->kind = value->type == VALUE_REAL     ? NODE_NUMBER
                 : value->type <= VALUE_STRING ? (node_kind)value->type
                                               : NODE_OTHER;
    node->key = key;
    node->string = jansson.string(value);
    node->number = jansson.number(value);
    for (;; node->count++) {
        jansson_value *inner = member ? jansson.value(member) : jansson.element(value, (size_t)node->count);
        if (!inner)
            return node;
        json_node *child = convert(inner, member ? jansson.key(member) : NULL, unused);
        *link = child;
        link = &child->next;
        member = member ? jansson.next(value, member) : NULL;
    }
}

static tutti_status parse_surveyed(const survey *s, const char *plain, json_tree *tree)
{
    jansson_error error;
    jansson_value *root = jansson.load(plain, REJECT_DUPLICATES | INTEGERS_AS_REALS, &error);

    if (!root)
        return text_file_refuse(s->name, error.line < 1 ? 1 : error.line, "this is not JSON: %s", error.text);

    json_node *nodes = calloc(s->count + 1, sizeof *nodes), *unused = nodes;
    if (!nodes) {
        jansson.destroy(root);
        return error_no_memory("a JSON file");
    }
    for (size_t i = 0; i < s->count; i++)
        nodes[i].line = s->lines[i];
    *tree = (json_tree){convert(root, NULL, &unused), root};
    return TUTTI_OK;
}

tutti_status json_tree_parse(const char *name, const char *contents, json_tree *tree)
{
    TRY(json_tree_check());
    char *plain = strdup(contents);
    survey s = {.name = name, .at = plain, .line = 1, .lines = calloc(strlen(contents) + 1, sizeof(int))};
    tutti_status status = plain && s.lines ? survey_text(&s) : error_no_memory("a JSON file");
    if (status == TUTTI_OK)
        status = parse_surveyed(&s, plain, tree);
    free(s.lines);
    free(plain);
    return status;
}

void json_tree_destroy(json_tree *tree)
{
    jansson.destroy(tree->strings);
    free(tree->root);
}
