#include "algorithm/tree.h"

plan_slice *tree_sum(plan_builder *builder, const tree_node *node, int first, int count, bool to_output)
{
    plan_slice *sums = plan_workspace(builder);

    for (int i = 0; i < count; i++)
        sums[i] = input_slice(first + i);
    for (int child = 0; child < node->child_count; child++) {
        bool last = node->parent == NO_PARENT && child == node->child_count - 1;
        for (int i = 0; i < count; i++) {
            plan_slice sum = !last       ? partial_slot(builder, sums[i])
                             : to_output ? output_slice(first + i)
                                         : plan_slot(builder);
            plan_reduce_pair(builder, sum, sums[i], plan_receive(builder, node->children[child]));
            sums[i] = sum;
        }
    }
    for (int i = 0; i < count && node->parent != NO_PARENT; i++)
        plan_send(builder, node->parent, sums[i]);
    return sums;
}

static void send_down(plan_builder *builder, const tree_node *node, plan_slice slice)
{
    for (int child = node->child_count; child-- > 0;)
        plan_send(builder, node->children[child], slice);
}

static void pass_down(plan_builder *builder, const tree_node *node, int slice)
{
    plan_slice result = plan_receive(builder, node->parent);

    send_down(builder, node, result);
    plan_copy(builder, output_slice(slice), result);
}

static void allreduce(plan_builder *builder, const tree_node *node, int slice)
{
    plan_slice sum = *tree_sum(builder, node, slice, 1, false);

    if (node->parent == NO_PARENT) {
        plan_copy(builder, output_slice(slice), sum);
        send_down(builder, node, sum);
    } else {
        pass_down(builder, node, slice);
    }
}

static void barrier(plan_builder *builder, const tree_node *node)
{
    for (int child = 0; child < node->child_count; child++)
        plan_await(builder, node->children[child]);
    if (node->parent != NO_PARENT) {
        plan_notify(builder, node->parent);
        plan_await(builder, node->parent);
    }
    for (int child = node->child_count; child-- > 0;)
        plan_notify(builder, node->children[child]);
}

void tree_build(plan_builder *builder, collective kind, const tree_node *node, int slice)
{
    if (kind == COLLECTIVE_ALLREDUCE)
        allreduce(builder, node, slice);
    else if (kind == COLLECTIVE_REDUCE)
        tree_sum(builder, node, slice, 1, true);
    else if (kind == COLLECTIVE_BARRIER)
        barrier(builder, node);
    else if (node->parent == NO_PARENT)
        send_down(builder, node, stage_and_keep(builder, slice, slice));
    else
        pass_down(builder, node, slice);
}
