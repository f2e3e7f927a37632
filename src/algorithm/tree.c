#include "algorithm/tree.h"

tutti_slice *tree_sum(tutti_plan_builder *builder, const tree_node *node, int first, int count,
                      bool to_output)
{
    tutti_slice *sums = tutti_plan_workspace(builder);

    for (int i = 0; i < count; i++)
        sums[i] = tutti_input(first + i);
    for (int child = 0; child < node->child_count; child++) {
        bool last = node->parent == NO_PARENT && child == node->child_count - 1;
        for (int i = 0; i < count; i++) {
            tutti_slice sum = !last       ? partial_slot(builder, sums[i])
                              : to_output ? tutti_output(first + i)
                                          : tutti_plan_slot(builder);
            tutti_plan_reduce_pair(builder, sum, sums[i], tutti_plan_receive(builder, node->children[child]));
            sums[i] = sum;
        }
    }
    for (int i = 0; i < count && node->parent != NO_PARENT; i++)
        tutti_plan_send(builder, node->parent, sums[i]);
    return sums;
}

static void send_down(tutti_plan_builder *builder, const tree_node *node, tutti_slice slice)
{
    for (int child = node->child_count; child-- > 0;)
        tutti_plan_send(builder, node->children[child], slice);
}

static void pass_down(tutti_plan_builder *builder, const tree_node *node, int slice)
{
    tutti_slice result = tutti_plan_receive(builder, node->parent);

    send_down(builder, node, result);
    tutti_plan_copy(builder, tutti_output(slice), result);
}

static void allreduce(tutti_plan_builder *builder, const tree_node *node, int slice)
{
    tutti_slice sum = *tree_sum(builder, node, slice, 1, false);

    if (node->parent == NO_PARENT) {
        tutti_plan_copy(builder, tutti_output(slice), sum);
        send_down(builder, node, sum);
    } else {
        pass_down(builder, node, slice);
    }
}

static void barrier(tutti_plan_builder *builder, const tree_node *node)
{
    for (int child = 0; child < node->child_count; child++)
        tutti_plan_await(builder, node->children[child]);
    if (node->parent != NO_PARENT) {
        tutti_plan_notify(builder, node->parent);
        tutti_plan_await(builder, node->parent);
    }
    for (int child = node->child_count; child-- > 0;)
        tutti_plan_notify(builder, node->children[child]);
}

void tree_build(tutti_plan_builder *builder, tutti_collective kind, const tree_node *node, int slice)
{
    if (kind == TUTTI_ALLREDUCE)
        allreduce(builder, node, slice);
    else if (kind == TUTTI_REDUCE)
        tree_sum(builder, node, slice, 1, true);
    else if (kind == TUTTI_BARRIER)
        barrier(builder, node);
    else if (node->parent == NO_PARENT)
        send_down(builder, node, stage_and_keep(builder, slice, slice));
    else
        pass_down(builder, node, slice);
}
