/* JSON as people write it, with comments and trailing commas, parsed by jansson into values that know their
 * lines. jansson is loaded at the first use. */
#ifndef BASE_JSON_TREE_H
#define BASE_JSON_TREE_H

#include "tutti/status.h"

enum { JSON_MAX_BYTES = 1 << 20, JSON_MAX_DEPTH = 16 };

typedef enum { NODE_OBJECT, NODE_ARRAY, NODE_STRING, NODE_NUMBER, NODE_OTHER } node_kind;

typedef struct json_node {
    node_kind kind;
    int line, count;
    const char *key; /* null outside an object */
    const char *string;
    double number;
    const struct json_node *first, *next; /* of its `count` members; of its parent's */
} json_node;

typedef struct {
    json_node *root;
    void *strings;
} json_tree;

/* Errors start with `name` and the line. */
tutti_status json_tree_parse(const char *name, const char *contents, json_tree *tree);
void json_tree_destroy(json_tree *tree);

/* Loads jansson, or says why it is absent; and the file that it came from. */
tutti_status json_tree_check(void);
const char *json_tree_library(void);

#endif
