/* A small plan for each fault, and the report that it must get. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "plan/builder.h"
#include "plan/check.h"
#include "support/test.h"

/* A plan is written as its ranks' parts with '|' between them; the last part is every later rank's too.
 *   s        signal             w1.0    wait for rank 1's signal 0
 *   l1       go to lane 1       d2      depend on step 2
 *   o0=i0    copy               x0=i0+1x0, o0=+i0   reduce
 * A slice is a rank (unless it is the own), i, o or x for input, output or scratch, and an index. */
static const char *script;

static int read_number(const char **at)
{
    char *end;
    long value = strtol(*at, &end, 10);

    *at = end;
    return (int)value;
}

static plan_slice read_slice(const char **at)
{
    int rank = strchr("iox", **at) ? TUTTI_OWN_RANK : read_number(at);
    char buffer = *(*at)++;
    int index = read_number(at);

    return tutti_slice_of(rank, buffer == 'i'   ? tutti_input(index)
                                : buffer == 'o' ? tutti_output(index)
                                                : tutti_scratch(index));
}

static void read_transfer(tutti_plan_builder *builder, plan_source source, const char **at)
{
    plan_slice to = read_slice(at), inputs[8];
    bool reduces = *++*at == '+';
    int count = 0;

    do {
        *at += **at == '+';
        inputs[count++] = read_slice(at);
    } while (**at == '+');
    if (reduces || count > 1)
        tutti_plan_reduce_at(builder, source, to, inputs, count);
    else
        tutti_plan_copy_at(builder, source, to, inputs[0]);
}

static void follow_script(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    const char *at = script;
    plan_source source = {"script", rank};

    (void)call;
    for (int i = 0; i < rank && strchr(at, '|'); i++)
        at = strchr(at, '|') + 1;
    for (int i = 0; i < 3; i++)
        tutti_plan_slot(builder);
    for (at += strspn(at, " "); *at && *at != '|'; at += strspn(at, " ")) {
        if (!strchr("swld", *at)) {
            read_transfer(builder, source, &at);
            continue;
        }
        char letter = *at++;
        int number = letter == 's' ? 0 : read_number(&at);
        if (letter == 's')
            tutti_plan_signal_at(builder, source);
        else if (letter == 'l')
            tutti_plan_lane(builder, number);
        else if (letter == 'd')
            tutti_plan_depend_at(builder, source, (uint32_t)number);
        else if (*at++ == '.')
            tutti_plan_wait_at(builder, source, number, (uint32_t)read_number(&at));
    }
}

static tutti_status check(collective kind, int size, const char *parts, plan_verdict *verdict)
{
    plan *p = NULL;

    script = parts;
    assert_ok(plan_build(&(plan_call){kind, size, 0, NULL}, follow_script, &p));
    tutti_status status = plan_check(p, verdict);
    plan_destroy(p);
    return status;
}

static void assert_fault(collective kind, int size, const char *parts, const char *pattern)
{
    plan_verdict verdict;

    if (check(kind, size, parts, &verdict) != TUTTI_ERR_PLAN)
        fail_msg("\"%s\" is not refused", parts);
    if (fnmatch(pattern, tutti_last_error(), 0) != 0)
        fail_msg("\"%s\" gives \"%s\"", parts, tutti_last_error());
}

static void deadlocks(void **state)
{
    (void)state;
    assert_fault(
        COLLECTIVE_BARRIER, 3, "w1.0 s | w2.0 s | w0.0 s",
        "deadlock: a cycle of waits: rank 0's step 0 (wait for signal 0 of rank 1, script:0), which needs "
        "rank 1's step 0 (wait for signal 0 of rank 2, script:1), which needs "
        "rank 2's step 0 (wait for signal 0 of rank 0, script:2), which needs the first");
    assert_fault(COLLECTIVE_BARRIER, 3, "w1.0 | w2.0 s | w1.0 s",
                 "deadlock: a cycle of waits: rank 1's step 0 *, which needs rank 2's step 0 *), which needs "
                 "the first");
    assert_fault(COLLECTIVE_BARRIER, 1, "d1 l1 d0",
                 "deadlock: *(dependency on step 1, *(dependency on step 0, lane 1, *");
    assert_fault(COLLECTIVE_BARRIER, 1, "d1 l1 d2 l2 d3 l3 d4 l4 d5 l5 d6 l6 d7 l7 d8 l8 d9 l9 d0",
                 "deadlock: *step 7 (*, which needs 2 more, the last of which needs the first");
}

static void races(void **state)
{
    (void)state;
    assert_fault(
        COLLECTIVE_SEND, 2, "s x0=i0 | w0.0 o0=0x0",
        "race: rank 0's step 1 (copy, script:0) writes rank 0's scratch slot 0, and rank 1's step 1 (copy, "
        "script:1) reads it; nothing orders the two");
    assert_fault(COLLECTIVE_SEND, 2, "x0=i0 s x0=i0 | w0.0 o0=0x0", "race: rank 0's step 2 * writes *");
    assert_fault(COLLECTIVE_BROADCAST, 1, "o0=i0 l1 o0=x0",
                 "race: * writes rank 0's output slice 0, and * writes it*");
    assert_fault(COLLECTIVE_ALLGATHER, 2, "o0=i0 | o1=i0 l1 x0=i0",
                 "race: * writes rank 1's output slice 1, and * reads rank 1's input slice 0, the same bytes "
                 "in place*");
    assert_fault(COLLECTIVE_SEND, 2, "w1.0 | o0=0i0 s",
                 "race: rank 1's step 0 * but rank 0 may not have entered*");
    assert_fault(
        COLLECTIVE_SEND, 2, "s | w0.0 o0=0i0",
        "race: rank 0 may return while rank 1's step 1 (copy, script:1) still uses rank 0's input slice 0");
    assert_fault(COLLECTIVE_SEND, 2, "s w1.0 | w0.0 s o0=0i0", "race: rank 0 may return while *");
}

/* Each of these would work if a slot or a signal were left as an earlier round had it, or break a later. */
static void reliance_on_other_rounds(void **state)
{
    (void)state;
    assert_fault(
        COLLECTIVE_BROADCAST, 1, "o0=x0 x0=i0",
        "wrong result: rank 0's step 0 * reads rank 0's scratch slot 0 before it is written in this round");
    assert_fault(COLLECTIVE_SEND, 2, "x0=i0 | w0.0 o0=0x0",
                 "deadlock: rank 1's step 0 * no step of this round raises*");
    assert_fault(
        COLLECTIVE_SEND, 2, "x0=i0 s | w0.0 o0=0x0 s",
        "race: a signal is left over for a later round: no step waits for rank 1's step 2 (signal 0, *");
}

static void bounds(void **state)
{
    (void)state;
    assert_fault(COLLECTIVE_BROADCAST, 1, "o1=i0",
                 "out of bounds: * rank 0's output slice 1, but that buffer has only 1");
    assert_fault(COLLECTIVE_BROADCAST, 2, "o0=i0",
                 "out of bounds: * rank 1's input slice 0, but that buffer has only 0");
    assert_fault(COLLECTIVE_BROADCAST, 1, "x3=i0",
                 "out of bounds: * scratch slot 3, but that buffer has only 3");
    assert_fault(COLLECTIVE_BROADCAST, 1, "o0=1x0", "out of bounds: * but the ranks go from 0 to 0");
    assert_fault(COLLECTIVE_BARRIER, 2, "w2.0", "out of bounds: * the ranks go from 0 to 1");
    assert_fault(COLLECTIVE_BARRIER, 1, "d1", "out of bounds: * the rank has only 1 steps");
    assert_fault(COLLECTIVE_BROADCAST, 1, "o0=i0 i0=o0",
                 "out of bounds: * overwrites rank 0's input slice 0, *");
}

static void widths_and_lengths(void **state)
{
    (void)state;
    assert_fault(COLLECTIVE_REDUCE, 2, "w1.0 o0=+1x0 o0=i0+1x0 | x0=i0 s",
                 "out of bounds: * writes a partial sum*");
    assert_fault(COLLECTIVE_REDUCE, 2, "w1.0 o0=i0+1x0 | x0=i0 x0=+x0 s",
                 "out of bounds: * changes the width of *");
    assert_fault(
        COLLECTIVE_GATHER, 2, "w1.0 o1=i0 o0=o1 o1=1x0 | x0=i0 s",
        "out of bounds: * writes data of rank 0's input slice 0 to rank 0's output slice 1, whose length*");
    assert_fault(COLLECTIVE_REDUCE_SCATTER, 2, "x1=i0+i1 x0=i1 s w1.0 o0=i0+1x0 | x0=i0 s w0.0 o0=0x0+i1",
                 "out of bounds: * combines input slices 0 and 1, whose lengths may differ");
}

static void wrong_results(void **state)
{
    (void)state;
    assert_fault(COLLECTIVE_REDUCE, 4, "w1.0 w2.0 w3.0 o0=i0+1x0+1x0+i0 | x0=i0 s",
                 "wrong result: rank 0's output slice 0 lacks input slice 0 of ranks 2-3, and repeats input "
                 "slice 0 of "
                 "ranks 0-1; it is written by rank 0's step 3 (reduce, script:0)");
    assert_fault(COLLECTIVE_SCATTER, 2, "x0=i0 s o0=i0 | w0.0 o0=0x0",
                 "wrong result: rank 1's output slice 0 lacks input slice 1 of rank 0, and holds input slice "
                 "0 of rank 0, "
                 "which belongs elsewhere; *");
    assert_fault(COLLECTIVE_BROADCAST, 1, "", "wrong result: rank 0's output slice 0 is never written");
    assert_fault(COLLECTIVE_ALLREDUCE, 3,
                 "x0=i0 s w1.0 w2.0 o0=0x0+1x0+2x0 | x0=i0 s w0.0 w1.0 w2.0 o0=2x0+1x0+0x0",
                 "wrong result: rank 1's output slice 0, * in another order than rank 0's*");
    assert_fault(COLLECTIVE_ALLREDUCE, 1, "o0=i0", "wrong result: * is a copy of an input*");
    assert_fault(COLLECTIVE_ALLREDUCE, 1, "x0=+i0 o0=+x0", "wrong result: * reduces * again, *");
    assert_fault(COLLECTIVE_BROADCAST, 1, "o0=+i0", "wrong result: * broadcast does not reduce");
    assert_fault(COLLECTIVE_REDUCE, 2, "w1.0 x0=1x0 o0=i0+x0 o0=i0+x0 | x0=i0 s",
                 "wrong result: in place, rank 0's step 3 * reads rank 0's input slice 0 after a write to *");
    assert_fault(COLLECTIVE_BARRIER, 3, "s w1.0 w2.0 | s w0.0",
                 "wrong result: rank 1 may leave the barrier before rank 2 has entered it");
}

static void a_sum_that_doubles_for_ever_is_described(void **state)
{
    char parts[1024] = "x0=i0";

    (void)state;
    for (int i = 0; i < 100; i++)
        memcpy(parts + strlen(parts), " x0=x0+x0", sizeof " x0=x0+x0");
    memcpy(parts + strlen(parts), " o0=x0", sizeof " o0=x0");
    assert_fault(COLLECTIVE_ALLREDUCE, 1, parts, "wrong result: * repeats input slice 0 of rank 0; *");
}

static void properties_of_proven_plans(void **state)
{
    plan_verdict verdict = {0};

    (void)state;
    assert_ok(check(COLLECTIVE_REDUCE, 3, "w1.0 w2.0 x0=1x0+i0 o0=2x0+x0 | x0=i0 s", &verdict));
    assert_true(verdict.canonical && verdict.own_buffers_only && verdict.writes_after_wait);
    assert_ok(check(COLLECTIVE_REDUCE, 3, "w1.0 w2.0 o0=i0+2x0+1x0 | x0=i0 s", &verdict));
    assert_false(verdict.canonical);
    assert_ok(check(COLLECTIVE_REDUCE, 4, "w1.0 w2.0 w3.0 x0=i0+1x0+2x0 o0=x0+3x0 | x0=i0 s", &verdict));
    assert_false(verdict.canonical);

    assert_ok(check(COLLECTIVE_SEND, 2, "s l1 w1.0 | w0.0 o0=0i0 s", &verdict));
    assert_false(verdict.own_buffers_only);

    assert_ok(check(COLLECTIVE_SEND, 2, "1x0=i0 s | w0.0 o0=x0", &verdict));
    assert_false(verdict.writes_after_wait);
    assert_ok(check(COLLECTIVE_SEND, 2, "w1.0 l1 1x0=i0 s | s w0.0 o0=x0", &verdict));
    assert_false(verdict.writes_after_wait);
    assert_ok(check(COLLECTIVE_SEND, 2, "w1.0 l1 d0 1x0=i0 s | s w0.0 o0=x0", &verdict));
    assert_true(verdict.writes_after_wait);
    assert_ok(
        check(COLLECTIVE_BROADCAST, 3, "o0=i0 w1.0 2x0=i0 s | w2.0 s w0.0 o0=2x0 | s w0.0 o0=x0", &verdict));
    assert_false(verdict.writes_after_wait);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deadlocks),
        cmocka_unit_test(races),
        cmocka_unit_test(reliance_on_other_rounds),
        cmocka_unit_test(bounds),
        cmocka_unit_test(widths_and_lengths),
        cmocka_unit_test(wrong_results),
        cmocka_unit_test(a_sum_that_doubles_for_ever_is_described),
        cmocka_unit_test(properties_of_proven_plans),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
