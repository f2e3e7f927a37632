/* Products on the CPU. */
#include <string.h>

#include "compute/transfer.h"
#include "compute/trial.h"
#include "device/fixtures.h"

/* Three blocks of one matrix, as a factorisation has them: C's rows lie between A's. */
static void blocks_of_one_matrix_may_interleave(void **state)
{
    double x[3][3] = {{9, 2, 3}, {4, 100, 100}, {5, 100, 100}},
           want[3][3] = {{9, 2, 3}, {4, 92, 88}, {5, 90, 85}};
    double alpha = -1, beta = 1;
    tutti_device *cpu = *state;
    tutti_gemm_args args = {.size = sizeof args, .dtype = TUTTI_F64, .m = 2, .n = 2, .k = 1};

    args.alpha = &alpha;
    args.beta = &beta;
    args.a = &x[1][0];
    args.b = &x[0][1];
    args.c = &x[1][1];
    args.lda = args.ldb = args.ldc = 3;
    assert_ok(tutti_gemm(&args, &cpu, 1, NULL));
    assert_memory_equal(x, want, sizeof x);
}

static void unused_matrices_may_be_null(void **state)
{
    float c[2] = {1, 2}, alpha = 0, beta = 3;
    tutti_device *cpu = *state;
    tutti_gemm_args args = {.size = sizeof args, .dtype = TUTTI_F32, .n = 2, .k = 4, .beta = &beta};

    assert_ok(tutti_gemm(&args, &cpu, 1, NULL));
    args.m = 1;
    args.c = c;
    args.alpha = &alpha;
    assert_ok(tutti_gemm(&args, &cpu, 1, NULL));
    args.k = 0;
    alpha = __builtin_inff();
    assert_ok(tutti_gemm(&args, &cpu, 1, NULL));
    assert_true(c[0] == 9 && c[1] == 18);
}

static void matrices_are_copied_in_stream_order(void **state)
{
    int from[2][3] = {{0}}, to[2][4] = {{0}}, want[2][4] = {{1, 2, 0, 0}, {4, 5, 0, 0}};
    tutti_stream *stream;
    stream_gate gate;
    void *far;

    assert_ok(tutti_malloc(bare_device(0), 4 * sizeof(int), &far));
    assert_ok(tutti_stream_create(*state, &stream));
    matrix source = {(char *)from, TUTTI_I32, 2, 2, 3, TUTTI_NO_TRANS, NULL};
    matrix middle = {far, TUTTI_I32, 2, 2, 2, TUTTI_NO_TRANS, bare_device(0)};
    matrix target = {(char *)to, TUTTI_I32, 2, 2, 4, TUTTI_NO_TRANS, NULL};
    gate_shut(&gate, stream);
    assert_ok(matrix_copy(&middle, &source, stream));
    assert_ok(matrix_copy(&target, &middle, stream));
    memcpy(from, (int[]){1, 2, 3, 4, 5, 6}, sizeof from);
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(stream));
    assert_memory_equal(to, want, sizeof to);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
    tutti_free(far);
}

static int set_up(void **state)
{
    *state = device_cpu();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_DEVICE,
        cmocka_unit_test(blocks_of_one_matrix_may_interleave),
        cmocka_unit_test(unused_matrices_may_be_null),
        cmocka_unit_test(matrices_are_copied_in_stream_order),
    };

    require_blas(device_cpu());
    return cmocka_run_group_tests(tests, set_up, NULL);
}
