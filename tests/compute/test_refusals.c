/* Products that are refused. The BLAS is made absent, so a call that passes every check says just that. */
#include <limits.h>
#include <stdlib.h>

#include "compute/blas.h"
#include "compute/product.h"
#include "device/fixtures.h"

static float a[6], b[12], c[8];

static tutti_gemm_args valid(void)
{
    return (tutti_gemm_args){
        sizeof(tutti_gemm_args), TUTTI_F32, .m = 2, .n = 4, .k = 3, .a = a, .b = b, .c = c};
}

static tutti_status on_cpu(const tutti_gemm_args *args)
{
    return tutti_gemm(args, (tutti_device *[]){device_cpu()}, 1, NULL);
}

/* `changes` are assignments to the fields of a valid `x`. */
#define assert_refused(changes, status, text)   \
    do {                                        \
        tutti_gemm_args x = valid();            \
        (void)(changes);                        \
        assert_fails(on_cpu(&x), status, text); \
    } while (0)

static void an_absent_blas_is_named_with_the_way_out(void **state)
{
    const char *file;

    (void)state;
    assert_refused(0, TUTTI_ERR_UNSUPPORTED, "libm.so.6 has no function cblas_sgemm): install OpenBLAS");
    assert_string_equal(blas_name(0), "cblas");
    assert_fails(blas_check(0, &file), TUTTI_ERR_UNSUPPORTED, "TUTTI_BLAS");
}

static void bad_fields_are_named(void **state)
{
    (void)state;
    assert_fails(on_cpu(NULL), TUTTI_ERR_ARGUMENT, "args is null");
    assert_refused(x.size = 0, TUTTI_ERR_ARGUMENT, "tutti_gemm_args.size is 0");
    assert_refused(x.dtype = 99, TUTTI_ERR_ARGUMENT, "99");
    assert_refused(x.dtype = TUTTI_I32, TUTTI_ERR_UNSUPPORTED, "dtype is int32");
    assert_refused(x.c_dtype = TUTTI_F64, TUTTI_ERR_UNSUPPORTED, "c_dtype is float64, but float32 inputs");
    assert_refused(x.order = 101, TUTTI_ERR_ARGUMENT, "order is 101");
    assert_refused(x.trans_a = 3, TUTTI_ERR_ARGUMENT, "trans_a is 3");
    assert_refused(x.trans_b = -1, TUTTI_ERR_ARGUMENT, "trans_b is -1");
    assert_refused(x.b = NULL, TUTTI_ERR_ARGUMENT, "B is null");
    assert_refused(x.c = (char *)c + 1, TUTTI_ERR_ARGUMENT, "float32 elements need a multiple of 4");
}

static void bad_sizes_are_named(void **state)
{
    (void)state;
    assert_refused(x.lda = 2, TUTTI_ERR_ARGUMENT, "lda is 2, but each stored row of A has 3 elements");
    assert_refused((x.ldb = 2, x.trans_b = TUTTI_TRANS), TUTTI_ERR_ARGUMENT, "row of B has 3 elements");
    assert_refused((x.ldc = 1, x.order = TUTTI_COLUMN_MAJOR), TUTTI_ERR_ARGUMENT,
                   "column of C has 2 elements");
    assert_refused(x.m = SIZE_MAX, TUTTI_ERR_ARGUMENT, "the size of A overflows");
    assert_refused(x.ldc = SIZE_MAX / 4, TUTTI_ERR_ARGUMENT, "the size of C overflows");
    assert_refused(x.k = (size_t)INT_MAX + 1, TUTTI_ERR_UNSUPPORTED,
                   "k is 2147483648, but a BLAS takes at most");
    assert_refused(x.ldb = (size_t)INT_MAX + 1, TUTTI_ERR_UNSUPPORTED, "ldb is 2147483648");
}

static void memory_is_checked_where_it_is_known(void **state)
{
    void *near, *far;

    (void)state;
    assert_ok(tutti_malloc(device_cpu(), sizeof c - 1, &near));
    assert_ok(tutti_malloc(bare_device(0), sizeof a, &far));
    assert_refused(x.c = near, TUTTI_ERR_ARGUMENT, "C needs 32 bytes");
    assert_refused((x.a = far, x.lda = 4), TUTTI_ERR_ARGUMENT, "A needs 28 bytes");
    assert_refused(x.beta = far, TUTTI_ERR_ARGUMENT, "beta is in the memory of bare:0");
    assert_refused(x.shares = far, TUTTI_ERR_ARGUMENT, "shares is in the memory of bare:0");
    assert_refused(x.c = b + 4, TUTTI_ERR_ARGUMENT, "overlaps B");
    tutti_free(far);
    tutti_free(near);
}

static void overlap_is_judged_by_element(void **state)
{
    static float memory[200];
    uint64_t seed = 0;
    size_t refused = 0;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        tutti_gemm_args x = valid();
        size_t a_at = test_random(&seed) % 40, c_at = test_random(&seed) % 40;
        bool in_a[COUNT_OF(memory)] = {false}, shared = false;
        product checked;

        x.m = 1 + test_random(&seed) % 5;
        x.a = memory + a_at;
        x.c = memory + c_at;
        x.lda = x.k + test_random(&seed) % 12;
        x.ldc = x.n + test_random(&seed) % 12;
        for (size_t i = 0; i < x.m * x.k; i++)
            in_a[a_at + i / x.k * x.lda + i % x.k] = true;
        for (size_t i = 0; i < x.m * x.n; i++)
            shared |= in_a[c_at + i / x.n * x.ldc + i % x.n];
        assert_int_equal(product_from_args(&x, &checked, NULL), shared ? TUTTI_ERR_ARGUMENT : TUTTI_OK);
        refused += shared;
    }
    assert_in_range(refused, 2000, 18000);
}

static void bad_devices_are_named(void **state)
{
    tutti_device *devices[] = {device_cpu(), device_cpu(), NULL};
    tutti_gemm_args x = valid();
    tutti_stream *stream;

    (void)state;
    assert_fails(tutti_gemm(&x, NULL, 1, NULL), TUTTI_ERR_ARGUMENT, "devices is null");
    assert_fails(tutti_gemm(&x, devices, 0, NULL), TUTTI_ERR_ARGUMENT, "devices is empty");
    assert_fails(tutti_gemm(&x, devices, 257, NULL), TUTTI_ERR_UNSUPPORTED, "257 devices were given");
    assert_fails(tutti_gemm(&x, devices, 3, NULL), TUTTI_ERR_ARGUMENT, "the device is null at place 2");
    assert_ok(tutti_stream_create(bare_device(0), &stream));
    assert_fails(tutti_gemm(&x, devices, 2, stream), TUTTI_ERR_ARGUMENT, "the stream belongs to bare:0");
    tutti_stream_destroy(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_absent_blas_is_named_with_the_way_out),
        cmocka_unit_test(bad_fields_are_named),
        cmocka_unit_test(bad_sizes_are_named),
        cmocka_unit_test(memory_is_checked_where_it_is_known),
        cmocka_unit_test(overlap_is_judged_by_element),
        cmocka_unit_test(bad_devices_are_named),
    };

    setenv("TUTTI_BLAS", "libm.so.6", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
