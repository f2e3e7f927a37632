/* What the algorithms say of themselves, against the plans that they build. */
#include <math.h>

#include "algorithm/algorithm.h"
#include "plan/check.h"
#include "support/test.h"

static const algorithm *named(const char *name)
{
    algorithm_set set = 0;

    assert_ok(algorithm_parse(name, &set));
    assert_int_equal(__builtin_popcount(set), 1);
    return algorithm_table[__builtin_ctz(set)];
}

static plan *proven_plan(const algorithm *which, plan_call call, plan_verdict *verdict)
{
    plan *p = NULL;

    assert_ok(algorithm_build(which, &call, &p));
    assert_ok(plan_check(p, verdict));
    return p;
}

static bool same_slice(plan_slice a, plan_slice b)
{
    return a.rank == b.rank && a.buffer == b.buffer && a.index == b.index;
}

/* Whether step `number` copies the result of the step before it. */
static bool is_fused(const plan *p, uint32_t number)
{
    const plan_step *step = &p->steps[number];

    if (step->kind != STEP_COPY || number == p->ranks[step->rank].first_step || !step[-1].operand_count)
        return false;
    const plan_slice *before = &p->operands[step[-1].first_operand],
                     from = p->operands[step->first_operand + 1];
    return same_slice(from, before[0]) || (step[-1].kind == STEP_COPY && same_slice(from, before[1]));
}

static algorithm_cost measure(const plan *p)
{
    algorithm_cost most = {.hops = p->levels - 1};

    for (int rank = 0; rank < p->call.size; rank++) {
        double waits = 0, slices[2] = {0, 0};
        for (uint32_t i = 0; i < p->ranks[rank].step_count; i++) {
            uint32_t number = p->ranks[rank].first_step + i;
            const plan_step *step = &p->steps[number];
            waits += step->kind == STEP_WAIT;
            for (uint32_t j = 0; j < (is_fused(p, number) ? 1 : step->operand_count); j++) {
                plan_slice slice = p->operands[step->first_operand + j];
                slices[slice.wide] += slice.buffer == PLAN_SCRATCH;
            }
        }
        most.signals = fmax(most.signals, waits);
        most.moved = fmax(most.moved, slices[false] / p->pieces);
        most.partial = fmax(most.partial, slices[true] / p->pieces);
    }
    return most;
}

/* Calls `test` for each form of each algorithm, but the send, which has one size. */
static void for_each_form(void (*test)(const algorithm *, collective))
{
    for (int which = 0; which < algorithm_count; which++) {
        for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
            if (algorithm_table[which]->forms[kind].build && kind != COLLECTIVE_SEND)
                test(algorithm_table[which], (collective)kind);
        }
    }
}

static void check_cost(const algorithm *which, collective kind)
{
    for (int size = 2; size <= 66; size += size < 34 ? 1 : 15) {
        plan_verdict verdict;
        plan *p = proven_plan(which, (plan_call){kind, size, 0, NULL}, &verdict);
        algorithm_cost built = measure(p), said = which->forms[kind].cost(size);
        bool rough = which == named("halving_doubling") ? (size & (size - 1)) != 0
                                                        : which == named("double_binary_tree") && size == 6;
        const double pairs[][2] = {{said.hops, built.hops},
                                   {said.signals, built.signals},
                                   {said.moved, built.moved},
                                   {said.partial, built.partial}};

        for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            if (fabs(pairs[i][0] - pairs[i][1]) > (rough ? pairs[i][1] / 3 : 0) + 1e-9)
                fail_msg("%s %s of %d ranks: cost %zu is given as %g, but is %g", which->name,
                         collective_table[kind].name, size, i, pairs[i][0], pairs[i][1]);
        }
        plan_destroy(p);
    }
}

static void costs_are_those_of_the_plans(void **state)
{
    (void)state;
    for_each_form(check_cost);
}

static void check_properties(const algorithm *which, collective kind)
{
    bool canonical = true;

    for (int size = 1; size <= 19; size++) {
        for (int root = 0; root < (collective_table[kind].rooted ? size : 1); root++) {
            plan_verdict verdict;
            plan_destroy(proven_plan(which, (plan_call){kind, size, root, NULL}, &verdict));
            assert_true(verdict.own_buffers_only);
            assert_true(verdict.writes_after_wait);
            canonical &= verdict.canonical;
        }
    }
    plan_verdict verdict;
    plan_destroy(proven_plan(which, (plan_call){kind, 6, 0, (const uint16_t[]){0, 0, 0, 1, 1, 2}}, &verdict));
    canonical &= verdict.canonical;
    assert_int_equal(which->forms[kind].any_order, !canonical);
}

static void plans_suit_the_engines_and_keep_the_order_they_promise(void **state)
{
    (void)state;
    for_each_form(check_properties);
}

/* Whatever a rank has both in a slot and in its output, it writes in one loop. */
static void check_fusion(const algorithm *which, collective kind)
{
    plan_verdict verdict;
    plan *p = proven_plan(which, (plan_call){kind, 6, 0, NULL}, &verdict);
    int fused = 0;

    for (uint32_t i = 0; i < p->step_count; i++)
        fused += is_fused(p, i) && p->operands[p->steps[i].first_operand].buffer == PLAN_OUTPUT;
    for (uint32_t i = 0; i < p->step_count && kind == COLLECTIVE_ALLREDUCE; i++) {
        if (p->steps[i].final && p->operands[p->steps[i].first_operand].buffer == PLAN_SCRATCH)
            assert_true(is_fused(p, i + 1));
    }
    if (kind == COLLECTIVE_ALLGATHER)
        assert_int_equal(fused, 6 * p->pieces);
    if (kind == COLLECTIVE_BROADCAST)
        assert_true(fused > 0);
    plan_destroy(p);
}

static void local_copies_follow_the_step_that_they_repeat(void **state)
{
    (void)state;
    for_each_form(check_fusion);
}

static void two_shot_reduces_into_the_next_ranks_slot(void **state)
{
    enum { SIZE = 5 };
    plan_verdict verdict;
    plan *p = proven_plan(named("two_shot"), (plan_call){COLLECTIVE_ALLREDUCE, SIZE, 0, NULL}, &verdict);
    int reduces = 0;

    (void)state;
    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[i];
        const plan_slice *operands = &p->operands[step->first_operand];
        if (step->kind != STEP_REDUCE)
            continue;
        reduces++;
        assert_true(same_slice(operands[0], operands[1 + (step->rank + 1) % SIZE]));
        assert_int_equal(operands[1 + step->rank].buffer, PLAN_INPUT);
        assert_int_equal(p->ranks[step->rank].slots, SIZE - 1);
        assert_int_equal(p->ranks[step->rank].signals, 2);
    }
    assert_int_equal(reduces, SIZE);
    plan_destroy(p);
}

/* In a ring, a rank hears only its neighbours; in the two trees, none has children in both. */
static void algorithms_have_their_shapes(void **state)
{
    (void)state;
    for (int size = 3; size <= 20; size++) {
        plan_verdict verdict;
        plan *ring =
            proven_plan(named("two_way_ring"), (plan_call){COLLECTIVE_ALLREDUCE, size, 0, NULL}, &verdict);
        plan *trees = proven_plan(named("double_binary_tree"),
                                  (plan_call){COLLECTIVE_BROADCAST, size, 1, NULL}, &verdict);

        for (const plan_step *step = ring->steps; step < ring->steps + ring->step_count; step++) {
            if (step->kind == STEP_WAIT)
                assert_int_equal(step->peer, (step->rank + (step->lane ? 1 : size - 1)) % size);
        }
        for (int rank = 0; rank < size; rank++)
            assert_in_range(trees->ranks[rank].signals, rank == 1 ? 2 : 0, rank == 1 ? 2 : 1);
        plan_destroy(trees);
        plan_destroy(ring);
    }
}

static void names_and_aliases_are_understood(void **state)
{
    algorithm_set set;

    (void)state;
    for (int i = 0; i < algorithm_count; i++) {
        assert_ptr_equal(named(algorithm_table[i]->name), algorithm_table[i]);
        assert_non_null(algorithm_table[i]->forms[COLLECTIVE_BARRIER].build);
        assert_fails(algorithm_parse("", &set), TUTTI_ERR_ARGUMENT, algorithm_table[i]->name);
    }
    assert_ptr_equal(named("Recursive-Halving-Doubling"), named("halving_doubling"));
    assert_ptr_equal(named("binomial"), named("binomial_tree"));
    assert_ptr_equal(named("pipelined_chain"), named("chain"));
    assert_ptr_equal(named("pairwise_exchange"), named("pairwise"));
    assert_ok(algorithm_parse("direct", &set));
    assert_int_equal(__builtin_popcount(set), 2);
    assert_fails(algorithm_parse("rign%s", &set), TUTTI_ERR_ARGUMENT, "no algorithm \"rign%s\"");
}

static void a_lacking_collective_is_refused(void **state)
{
    plan *p;

    (void)state;
    assert_fails(algorithm_build(named("chain"), &(plan_call){COLLECTIVE_ALLTOALL, 4, 0, NULL}, &p),
                 TUTTI_ERR_UNSUPPORTED, "chain has no alltoall; it has: allreduce reduce broadcast barrier");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(costs_are_those_of_the_plans),
        cmocka_unit_test(plans_suit_the_engines_and_keep_the_order_they_promise),
        cmocka_unit_test(local_copies_follow_the_step_that_they_repeat),
        cmocka_unit_test(two_shot_reduces_into_the_next_ranks_slot),
        cmocka_unit_test(algorithms_have_their_shapes),
        cmocka_unit_test(names_and_aliases_are_understood),
        cmocka_unit_test(a_lacking_collective_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
