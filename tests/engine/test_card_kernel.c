/* Plans become the tasks that they should, and generated kernels compile. Neither needs a card. */
#include <stdlib.h>
#include <string.h>

#include "algorithm/algorithm.h"
#include "engine/card_program.h"
#include "support/test.h"

static card_program *program_of(const algorithm *which, collective kind, int size)
{
    plan_call call = {.kind = kind, .size = size, .root = collective_table[kind].rooted ? size - 1 : 0};
    card_program *program;
    plan *p;

    assert_ok(algorithm_build(which, &call, &p));
    assert_ok(plan_resolve(p));
    assert_ok(card_program_compile(p, &program));
    plan_destroy(p);
    return program;
}

static const algorithm *first_with(collective kind)
{
    int i = 0;

    while (!algorithm_table[i]->forms[kind].build)
        i++;
    return algorithm_table[i];
}

static void test_a_canonical_allreduce_reads_and_writes_each_slice_once(void **state)
{
    (void)state;
    for (int i = 0; i < algorithm_count; i++) {
        const algorithm_form *form = &algorithm_table[i]->forms[COLLECTIVE_ALLREDUCE];
        if (!form->build || form->any_order)
            continue;
        card_program *program = program_of(algorithm_table[i], COLLECTIVE_ALLREDUCE, 5);
        assert_int_equal(program->task_count, program->pieces);
        assert_int_equal(program->routine.shape_count, 1);
        assert_string_equal(program->routine.shapes[0].formula, "C(C(C(S(0),S(1)),C(S(2),S(3))),S(4))");
        assert_int_equal(program->routine.shapes[0].targets, 5);
        card_program_destroy(program);
    }
}

/* Consumes the program. */
static void compile(card_program *program, tutti_dtype dtype, tutti_op op, int architecture)
{
    char *source;
    void *binary;
    size_t bytes;

    assert_ok(card_routine_source(&program->routine, dtype, op, &source));
    assert_ok(cuda_compile(source, architecture, &binary, &bytes));
    assert_non_null(memmem(binary, bytes, "tutti_plan", strlen("tutti_plan")));
    free(binary);
    free(source);
    card_program_destroy(program);
}

/* Operations and architectures take turns, since each compilation is slow. */
static void test_each_type_compiles(void **state)
{
    static const int architectures[] = {75, 80, 90};
    const algorithm *which = first_with(COLLECTIVE_ALLREDUCE);
    tutti_op op = TUTTI_SUM;

    (void)state;
    if (cuda_compiler_check())
        skip();
    for (tutti_dtype dtype = TUTTI_I8; (int)dtype < DTYPE_COUNT; dtype++) {
        do
            op = (op + 1) % OP_COUNT;
        while (!op_suits(op, dtype));
        compile(program_of(which, COLLECTIVE_ALLREDUCE, 3), dtype, op, architectures[dtype % 3]);
    }
}

static void test_each_kind_of_plan_compiles(void **state)
{
    (void)state;
    if (cuda_compiler_check())
        skip();
    for (collective kind = COLLECTIVE_REDUCE; kind <= COLLECTIVE_ALLTOALL; kind++)
        compile(program_of(first_with(kind), kind, 8), collective_table[kind].reduces ? TUTTI_F32 : TUTTI_U8,
                TUTTI_SUM, 90);
    for (int i = 0; i < algorithm_count; i++) {
        if (algorithm_table[i]->forms[COLLECTIVE_ALLREDUCE].any_order)
            compile(program_of(algorithm_table[i], COLLECTIVE_ALLREDUCE, 6), TUTTI_F32, TUTTI_SUM, 90);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_canonical_allreduce_reads_and_writes_each_slice_once),
        cmocka_unit_test(test_each_type_compiles),
        cmocka_unit_test(test_each_kind_of_plan_compiles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
