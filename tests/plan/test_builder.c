/* How messages become steps, and what resolving a plan finds out. */
#include <string.h>

#include "plan/builder.h"
#include "plan/check.h"
#include "plan/flow.h"
#include "support/test.h"

static plan *build(collective kind, int size, tutti_plan_fn part)
{
    plan *p = NULL;

    assert_ok(plan_build(&(plan_call){kind, size, 0, NULL}, part, &p));
    return p;
}

/* A letter for each step: copy, reduce, signal, wait, dependency. */
static void assert_steps(const plan *p, int rank, const char *letters)
{
    char found[32] = "";

    assert_in_range(p->ranks[rank].step_count, 0, sizeof found - 1);
    for (uint32_t i = 0; i < p->ranks[rank].step_count; i++)
        found[i] = "crswd"[p->steps[p->ranks[rank].first_step + i].kind];
    assert_string_equal(found, letters);
}

static const plan_step *step_of(const plan *p, int rank, uint32_t index)
{
    return &p->steps[p->ranks[rank].first_step + index];
}

static plan_slice operand_of(const plan *p, int rank, uint32_t index, uint32_t operand)
{
    return p->operands[step_of(p, rank, index)->first_operand + operand];
}

static void two_pieces_to_two_peers(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_pieces(builder, 2);
    for (int peer = 1; peer < call->ranks && rank == 0; peer++) {
        tutti_plan_send(builder, peer, tutti_input(0));
        tutti_plan_send(builder, peer, tutti_input(1));
    }
    for (int piece = 0; piece < 2; piece++)
        tutti_plan_copy(builder, tutti_output(piece),
                        rank ? tutti_plan_receive(builder, 0) : tutti_input(piece));
}

static void consecutive_messages_share_slots_signals_and_waits(void **state)
{
    plan *p = build(COLLECTIVE_BROADCAST, 3, two_pieces_to_two_peers);

    (void)state;
    assert_steps(p, 0, "ccscc");
    assert_steps(p, 2, "wcc");
    assert_int_equal(p->ranks[0].slots, 2);
    assert_int_equal(p->ranks[0].signals, 1);
    assert_int_equal(operand_of(p, 2, 2, 1).rank, 0);
    assert_int_equal(operand_of(p, 2, 2, 1).index, 1);
    assert_non_null(strstr(step_of(p, 2, 0)->source.file, "test_builder.c"));
    assert_int_equal(step_of(p, 0, 1)->source.line, step_of(p, 0, 0)->source.line + 1);
    plan_destroy(p);
}

static void relay_downwards(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    plan_slice block = rank ? tutti_plan_receive(builder, (rank + 1) % call->ranks) : tutti_input(0);

    if (rank != 1)
        tutti_plan_send(builder, (rank + call->ranks - 1) % call->ranks, block);
    tutti_plan_copy(builder, tutti_output(0), block);
}

static void a_received_slice_is_sent_on_without_a_copy(void **state)
{
    enum { SIZE = 50000 };
    plan *p = build(COLLECTIVE_BROADCAST, SIZE, relay_downwards);
    plan_verdict verdict;

    (void)state;
    assert_steps(p, 2, "wsc");
    assert_int_equal(operand_of(p, 1, 1, 1).rank, 0);
    assert_ok(plan_resolve(p));
    assert_int_equal(p->levels, SIZE);
    assert_fails(plan_check(p, &verdict), TUTTI_ERR_UNSUPPORTED,
                 "50000 lanes in all; the checker takes 16384");
    plan_destroy(p);
}

static void send_a_changing_output(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    (void)call;
    for (int i = 0; i < 2 && rank == 0; i++) {
        tutti_plan_copy(builder, tutti_output(0), tutti_input(0));
        tutti_plan_send(builder, 1, tutti_output(0));
        tutti_plan_flush(builder);
        tutti_plan_send(builder, 1, tutti_output(0));
    }
    for (int i = 0; i < 4 && rank == 1; i++)
        tutti_plan_await(builder, 0);
}

static void a_slice_is_staged_again_after_a_write(void **state)
{
    plan *p = build(COLLECTIVE_BROADCAST, 2, send_a_changing_output);

    (void)state;
    assert_steps(p, 0, "ccssccss");
    assert_steps(p, 1, "wwww");
    plan_destroy(p);
}

static void depend_on_a_shared_wait(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    plan_slice pieces[3];

    tutti_plan_pieces(builder, 3);
    for (int i = 0; i < 3; i++) {
        if (rank == call->root)
            tutti_plan_send(builder, 1, tutti_input(i));
        else
            pieces[i] = tutti_plan_receive(builder, 0);
    }
    if (rank == call->root)
        return;
    uint32_t arrived = tutti_plan_mark(builder);
    tutti_plan_lane(builder, 7);
    tutti_plan_depend(builder, arrived);
    for (int i = 0; i < 3; i++)
        tutti_plan_copy(builder, tutti_output(i), pieces[i]);
}

static void dependencies_survive_the_sharing_of_waits(void **state)
{
    plan *p = build(COLLECTIVE_SEND, 2, depend_on_a_shared_wait);
    plan_verdict verdict;

    (void)state;
    assert_steps(p, 1, "wwdccc");
    assert_int_equal(step_of(p, 1, 2)->index, 1);
    assert_ok(plan_check(p, &verdict));
    assert_int_equal(step_of(p, 1, 3)->level, 1);
    plan_destroy(p);
}

/* x0 + (x1 + x2), at rank 0. */
static void sum_downwards(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    plan_slice sum = rank == 2 ? tutti_input(0) : rank == 1 ? tutti_plan_slot(builder) : tutti_output(0);

    if (rank < call->ranks - 1)
        tutti_plan_reduce_pair(builder, sum, tutti_plan_receive(builder, rank + 1), tutti_input(0));
    if (rank > 0)
        tutti_plan_send(builder, rank - 1, sum);
}

static void resolving_finds_widths_levels_and_values(void **state)
{
    plan *p = build(COLLECTIVE_REDUCE, 3, sum_downwards);
    plan_flow flow;

    (void)state;
    assert_ok(plan_resolve(p));
    assert_int_equal(p->levels, 3);
    for (uint32_t i = 1; i < p->step_count; i++)
        assert_true(p->steps[p->order[i - 1]].level <= p->steps[p->order[i]].level);
    assert_false(step_of(p, 1, 1)->final);
    assert_true(operand_of(p, 1, 1, 0).wide && !operand_of(p, 1, 1, 1).wide);
    assert_true(step_of(p, 0, 1)->final);
    assert_true(!operand_of(p, 0, 1, 0).wide && operand_of(p, 0, 1, 1).wide);
    assert_int_equal(step_of(p, 0, 1)->origin_rank, 2);

    assert_ok(flow_compute(p, &flow));
    const flow_value *sum = &flow.values[flow.outputs[0]];
    assert_int_equal(sum->leaves, 3);
    assert_int_equal(flow.values[sum->left].left, FLOW_NONE);
    assert_int_equal(flow.values[sum->left].rank, 0);
    assert_int_equal(flow.values[sum->right].rank, 1);
    assert_int_equal(flow.outputs[flow.output_stride], FLOW_NONE);
    flow_destroy(&flow);
    plan_destroy(p);
}

static int mistake;

static void make_mistake(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    if (mistake == 0)
        tutti_plan_send(builder, call->ranks, tutti_input(0));
    if (mistake == 1)
        tutti_plan_await(builder, -1);
    if (mistake == 2)
        tutti_plan_await(builder, 1 - rank);
    if (mistake == 3)
        tutti_plan_notify(builder, 1 - rank);
    if (mistake == 4)
        tutti_plan_pieces(builder, 2 + rank);
    if (mistake == 5)
        tutti_plan_pieces(builder, 0);
    if (mistake == 6)
        tutti_plan_pieces(builder, INT32_MAX);
    if (mistake == 7)
        tutti_plan_lane(builder, PLAN_MAX_LANES);
    if (mistake == 8)
        tutti_plan_reduce(builder, tutti_output(0), NULL, 0);
    if (mistake == 9) {
        plan_slice echo = tutti_plan_receive(builder, 1 - rank);
        tutti_plan_send(builder, 1 - rank, echo);
        tutti_plan_copy(builder, tutti_output(0), echo);
    }
    tutti_plan_copy(builder, tutti_output(0), tutti_plan_stage(builder, tutti_input(0)));
}

static void mistakes_are_named(void **state)
{
    static const char *const reports[] = {
        "rank 0 sends to rank 2, but the ranks go from 0 to 1",
        "rank 0 receives from rank -1",
        "rank 0 receives a message that rank 1 never sends",
        "a send of rank 1 is left over: rank 0 never receives it",
        "rank 1 cuts blocks into 3 pieces, but the plan began with 2",
        "rank 0 cuts blocks into 0 pieces",
        "2147483647 pieces make more than 67108864 slices",
        "rank 0 uses lane 1024; lanes go from 0 to 1023",
        "rank 0 reduces 0 inputs",
        "deadlock: ranks pass on a message",
    };
    plan *p = NULL;

    (void)state;
    for (mistake = 0; mistake < (int)COUNT_OF(reports); mistake++)
        assert_fails(plan_build(&(plan_call){COLLECTIVE_ALLREDUCE, 2, 0, NULL}, make_mistake, &p),
                     TUTTI_ERR_PLAN, reports[mistake]);
    assert_fails(plan_build(&(plan_call){COLLECTIVE_REDUCE, 0, 0, NULL}, make_mistake, &p),
                 TUTTI_ERR_ARGUMENT, "no reduce has 0 ranks");
    assert_fails(plan_build(&(plan_call){COLLECTIVE_SEND, 3, 0, NULL}, make_mistake, &p), TUTTI_ERR_ARGUMENT,
                 "no send has 3 ranks");
    assert_fails(plan_build(&(plan_call){COLLECTIVE_REDUCE, 2, 2, NULL}, make_mistake, &p),
                 TUTTI_ERR_ARGUMENT, "no reduce of 2 ranks has the root 2");
    assert_null(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(consecutive_messages_share_slots_signals_and_waits),
        cmocka_unit_test(a_received_slice_is_sent_on_without_a_copy),
        cmocka_unit_test(a_slice_is_staged_again_after_a_write),
        cmocka_unit_test(dependencies_survive_the_sharing_of_waits),
        cmocka_unit_test(resolving_finds_widths_levels_and_values),
        cmocka_unit_test(mistakes_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
