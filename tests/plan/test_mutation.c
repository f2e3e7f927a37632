/* The checker against the interpreter, on plans that were damaged at random: what it proves must run right
 * under every schedule tried, and what it refuses must go wrong in the way that it says. */
#include <stdlib.h>
#include <string.h>

#include "algorithm/algorithm.h"
#include "interpreter.h"
#include "plan/builder.h"
#include "plan/check.h"
#include "plan/lower.h"
#include "replay.h"
#include "support/job.h"

enum { MUTANTS = 5600, PROVEN_SCHEDULES = 12, SEARCHED_SCHEDULES = 2000 };

typedef enum {
    DROP_WAIT,
    DROP_STEP,
    REPEAT_REDUCE,
    REPEAT_STEP,
    SWAP_STEPS,
    SHIFT_SLICE,
    OTHER_RANK,
    OTHER_BUFFER,
    REPEAT_INPUT,
    DROP_INPUT,
    SWAP_INPUTS,
    OTHER_SIGNAL,
    OTHER_PEER,
    OTHER_LANE,
    MUTATION_COUNT
} mutation;

/* Each wording, and how some schedule must bear it out. */
static struct {
    const char *kind, *words;
    run_outcome shown_as;
    bool by_history;
    int seen;
} faults[] = {
    {"deadlock: ", "a cycle of waits", RUN_STUCK, false, 0},
    {"deadlock: ", "no step of this round raises", RUN_STUCK, false, 0},
    {"race: ", "the same bytes in place", RUN_WRONG, true, 0},
    {"race: ", "reads it; nothing orders", RUN_WRONG, true, 0},
    {"race: ", "writes it; nothing orders", RUN_WRONG, true, 0},
    {"race: ", "may not have entered", RUN_OUTSIDE_CALL, false, 0},
    {"race: ", "may return while", RUN_OUTSIDE_CALL, false, 0},
    {"race: ", "raised twice", RUN_BAD_SIGNAL, false, 0},
    {"race: ", "left over", RUN_BAD_SIGNAL, false, 0},
    {"out of bounds: ", "that buffer has only", RUN_OUT_OF_BOUNDS, false, 0},
    {"out of bounds: ", "may only read", RUN_OUT_OF_BOUNDS, false, 0},
    {"wrong result: ", "before it is written", RUN_WRONG, false, 0},
    {"wrong result: ", "never written", RUN_WRONG, false, 0},
    {"wrong result: ", "repeats input slice", RUN_WRONG, false, 0},
    {"wrong result: ", "belongs elsewhere", RUN_WRONG, false, 0},
    {"wrong result: ", "lacks input slice", RUN_WRONG, false, 0},
    {"wrong result: ", "in another order", RUN_WRONG, false, 0},
    {"wrong result: ", "has replaced it", RUN_WRONG, false, 0},
    {"wrong result: ", "may leave the barrier", RUN_WRONG, false, 0},
};

static uint32_t below(uint64_t *random, size_t limit)
{
    return (uint32_t)(test_random(random) % limit);
}

/* What the shipped plans never do: it works on its peers' buffers, and orders lanes by dependencies. */
static void zero_copy_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    plan_slice *shares = tutti_plan_workspace(builder), sum = tutti_plan_slot(builder);

    tutti_plan_pieces(builder, call->ranks);
    uint32_t entered = tutti_plan_signal(builder);
    for (int peer = 0; peer < call->ranks; peer++) {
        tutti_plan_wait(builder, peer, entered);
        shares[peer] = tutti_slice_of(peer, tutti_input(rank));
    }
    tutti_plan_reduce(builder, sum, shares, call->ranks);
    uint32_t summed = tutti_plan_mark(builder);
    tutti_plan_lane(builder, 1);
    tutti_plan_depend(builder, summed);
    for (int peer = 0; peer < call->ranks; peer++)
        tutti_plan_copy(builder, tutti_slice_of(peer, tutti_output(rank)), sum);
    uint32_t done = tutti_plan_signal(builder);
    tutti_plan_lane(builder, 0);
    for (int peer = 0; peer < call->ranks; peer++)
        tutti_plan_wait(builder, peer, done);
}

static plan *random_plan(uint64_t *random, const char **name)
{
    for (;;) {
        int which = (int)below(random, (size_t)algorithm_count + 1);
        plan_call call = {(collective)below(random, COLLECTIVE_COUNT), 2 + (int)below(random, 5), 0, NULL};
        plan *p;

        if (collective_table[call.kind].rooted)
            call.root = (int)below(random, (size_t)call.size);
        *name = which < algorithm_count ? algorithm_table[which]->name : "zero_copy";
        if (which < algorithm_count ? algorithm_build(algorithm_table[which], &call, &p) == TUTTI_OK
                                    : plan_build(&(plan_call){COLLECTIVE_ALLREDUCE, call.size, 0, NULL},
                                                 zero_copy_allreduce, &p) == TUTTI_OK)
            return p;
    }
}

/* Adds `change` to the number of times that step `at` occurs. */
static void resize(plan *p, uint32_t at, int change)
{
    int rank = p->steps[at].rank;
    uint32_t local = at - p->ranks[rank].first_step, from = change < 0 ? at + 1 : at;
    plan_step *steps = realloc(p->steps, (p->step_count + 1) * sizeof *steps);

    if (!steps)
        abort();
    p->steps = steps;
    memmove(&steps[from + (uint32_t)change], &steps[from], (p->step_count - from) * sizeof *steps);
    p->step_count += (uint32_t)change;
    p->ranks[rank].step_count += (uint32_t)change;
    for (int later = rank + 1; later < p->call.size; later++)
        p->ranks[later].first_step += (uint32_t)change;
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (steps[i].rank == rank && steps[i].kind == STEP_DEPEND && steps[i].index > local)
            steps[i].index += (uint32_t)change;
    }
}

/* The copy gets operands of its own, since resolving writes to them. */
static void repeat(plan *p, uint32_t at)
{
    uint32_t count = p->steps[at].operand_count;
    plan_slice *operands = realloc(p->operands, (p->operand_count + count + 1) * sizeof *operands);

    if (!operands)
        abort();
    p->operands = operands;
    memcpy(&operands[p->operand_count], &operands[p->steps[at].first_operand], count * sizeof *operands);
    resize(p, at, 1);
    p->steps[at].first_operand = p->operand_count;
    p->operand_count += count;
}

static bool mutate_operands(plan *p, plan_step *step, mutation how, uint64_t *random)
{
    plan_slice *operands = &p->operands[step->first_operand];
    uint32_t inputs = step->operand_count - 1;
    plan_slice *any = &operands[below(random, step->operand_count)];
    plan_slice *one = &operands[1 + below(random, inputs)], *other = &operands[1 + below(random, inputs)];
    plan_slice kept = *one;

    if (how == SHIFT_SLICE) {
        any->index += below(random, 2) ? 1 : UINT32_MAX;
    } else if (how == OTHER_RANK) {
        any->rank = (any->rank + 1) % p->call.size;
    } else if (how == OTHER_BUFFER) {
        any->buffer = (uint8_t)((any->buffer + 1 + below(random, 2)) % 3);
    } else if (one == other) {
        return false;
    } else if (how == DROP_INPUT) {
        *one = operands[--step->operand_count];
    } else {
        *one = *other;
        *other = how == SWAP_INPUTS ? kept : *other;
    }
    return true;
}

/* False if the step drawn doesn't suit the mutation. */
static bool mutate(plan *p, mutation how, uint64_t *random)
{
    uint32_t at = below(random, p->step_count);
    plan_step *step = &p->steps[at], kept = *step;

    if (((how == DROP_WAIT || how == OTHER_SIGNAL || how == OTHER_PEER) && step->kind != STEP_WAIT) ||
        (how == REPEAT_REDUCE && step->kind != STEP_REDUCE) ||
        (how == SWAP_STEPS && (at + 1 == p->step_count || step[1].rank != step->rank)))
        return false;
    switch (how) {
    case DROP_WAIT:
    case DROP_STEP:
        resize(p, at, -1);
        return true;
    case REPEAT_REDUCE:
    case REPEAT_STEP:
        repeat(p, at);
        return true;
    case SWAP_STEPS:
        step[0] = step[1];
        step[1] = kept;
        return true;
    case OTHER_SIGNAL:
        step->index = step->index && below(random, 2) ? step->index - 1 : step->index + 1;
        return true;
    case OTHER_PEER:
        step->peer = (step->peer + 1) % p->call.size;
        return true;
    case OTHER_LANE:
        step->lane = step->lane ? 0 : 1;
        return true;
    default:
        return step->operand_count && mutate_operands(p, step, how, random);
    }
}

static bool always_right(const plan *p, const plan_verdict *verdict, uint64_t *random)
{
    uint64_t history, first_history = 0;

    for (int i = 0; i < PROVEN_SCHEDULES; i++) {
        run_options options = {test_random(random), i % 2 == 0, true, verdict->canonical};
        if (interpret(p, options, &history) != RUN_RIGHT)
            return false;
        first_history = i == 0 ? history : first_history;
        if (options.all_in_place && history != first_history)
            return false;
    }
    return verdict->canonical ||
           interpret(p, (run_options){.seed = test_random(random), .canonical = true}, &history) == RUN_WRONG;
}

/* The rewritten plan is what every engine takes, and combines as the mutant does. */
static void check_lowering(const plan *p, const plan_verdict *verdict, uint64_t seed)
{
    plan *lowered = NULL;
    plan_verdict again;

    assert_ok(plan_lower(p, &lowered));
    assert_ok(plan_check(lowered, &again));
    assert_true(again.own_buffers_only && again.writes_after_wait && again.canonical == verdict->canonical);
    assert_true(always_right(lowered, &again, &seed));
    plan_destroy(lowered);
}

/* A race between steps that write the same number shows only in who came first. */
static bool some_schedule_shows(const plan *p, run_outcome shown_as, bool by_history, uint64_t *random)
{
    uint64_t history, first_history = 0;

    for (int i = 0; i < SEARCHED_SCHEDULES; i++) {
        run_options options = {.seed = test_random(random), .all_in_place = by_history || i % 2};
        run_outcome outcome = interpret(p, options, &history);
        first_history = i == 0 ? history : first_history;
        if (by_history ? history != first_history : outcome != RUN_RIGHT && outcome <= shown_as)
            return true;
    }
    return false;
}

static bool fault_is_real(const plan *p, const char *report, uint64_t *random)
{
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (strncmp(report, faults[i].kind, strlen(faults[i].kind)) != 0 || !strstr(report, faults[i].words))
            continue;
        faults[i].seen++;
        return some_schedule_shows(p, faults[i].shown_as, faults[i].by_history, random);
    }
    return false;
}

static void mutants_get_the_verdict_that_runs_give(void **state)
{
    int refused[MUTATION_COUNT] = {0}, proven = 0, races_that_corrupt = 0;

    (void)state;
    for (uint64_t seed = 0; seed < MUTANTS; seed++) {
        uint64_t random = seed;
        mutation how = (mutation)(seed % MUTATION_COUNT);
        const char *name;
        plan_verdict verdict;
        plan *p = random_plan(&random, &name);

        while (!mutate(p, how, &random)) {
            plan_destroy(p);
            p = random_plan(&random, &name);
        }
        tutti_status status = plan_check(p, &verdict);
        assert_true(status == TUTTI_OK || status == TUTTI_ERR_PLAN);
        if (status == TUTTI_OK ? !always_right(p, &verdict, &random)
                               : !fault_is_real(p, tutti_last_error(), &random))
            fail_msg("seed %d, %s %s of %d ranks: runs don't bear out \"%s\"", (int)seed, name,
                     collective_table[p->call.kind].name, p->call.size,
                     status ? tutti_last_error() : "proven");
        if (how == DROP_WAIT && status && strstr(tutti_last_error(), "reads it") && races_that_corrupt < 100)
            races_that_corrupt += some_schedule_shows(p, RUN_WRONG, false, &random);
        if (status == TUTTI_OK && p->call.kind != COLLECTIVE_BARRIER && proven % JOB_SLOWDOWN == 0)
            check_lowering(p, &verdict, seed);
        if (status == TUTTI_OK && p->call.kind < COLLECTIVE_BARRIER && proven % (10 * JOB_SLOWDOWN) == 0)
            replay_on_host(p, seed);
        proven += status == TUTTI_OK;
        refused[how] += status != TUTTI_OK;
        plan_destroy(p);
    }
    for (int how = 0; how < MUTATION_COUNT; how++)
        assert_true(refused[how] > 0);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (!faults[i].seen)
            fail_msg("no mutant gave \"%s...%s\"", faults[i].kind, faults[i].words);
    }
    assert_true(proven > MUTANTS / 20);
    assert_int_equal(races_that_corrupt, 100);
}

static void shipped_plans_run_right(void **state)
{
    uint64_t random = 1;

    (void)state;
    for (int which = 0; which < algorithm_count; which++) {
        for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) {
            for (int size = 1; size <= 9 && algorithm_table[which]->forms[kind].build; size++) {
                int root = collective_table[kind].rooted ? (int)below(&random, (size_t)size) : 0;
                plan *p;
                plan_verdict verdict;
                if (kind == COLLECTIVE_SEND && size != 2)
                    continue;
                assert_ok(algorithm_build(algorithm_table[which],
                                          &(plan_call){(collective)kind, size, root, NULL}, &p));
                assert_ok(plan_check(p, &verdict));
                assert_true(always_right(p, &verdict, &random));
                plan_destroy(p);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shipped_plans_run_right),
        cmocka_unit_test(mutants_get_the_verdict_that_runs_give),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
