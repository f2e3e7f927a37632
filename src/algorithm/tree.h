/* Reducing, broadcasting and meeting along any tree. */
#ifndef ALGORITHM_TREE_H
#define ALGORITHM_TREE_H

#include "algorithm/parts.h"

enum { NO_PARENT = -1, TREE_MAX_CHILDREN = 32 };

/* One rank's place in a tree. Sums are taken from the children in this order, and sent in the opposite. */
typedef struct {
    int parent, child_count;
    int children[TREE_MAX_CHILDREN];
} tree_node;

/* Sums input slices [first, first + count) up the tree. At the root the results go to the output slices of
 * the same numbers, or else to slots, which are returned in the workspace. */
tutti_slice *tree_sum(tutti_plan_builder *builder, const tree_node *node, int first, int count,
                      bool to_output);

/* A broadcast, reduce or allreduce of one slice, or a barrier. */
void tree_build(tutti_plan_builder *builder, tutti_collective kind, const tree_node *node, int slice);

#endif
