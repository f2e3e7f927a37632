/* Products on a card, and on the CPU with matrices on a card. */
#include <stdlib.h>

#include "compute/trial.h"
#include "device/fixtures.h"

static void threads_multiply_at_once(void **state)
{
    run_trials_on_threads((tutti_device *[]){*state}, 1);
    run_trials_on_threads((tutti_device *[]){*state, *state}, 2);
}

static void a_card_shares_work_with_the_cpu(void **state)
{
    tutti_device *devices[] = {*state, device_cpu(), *state}, *homes[] = {NULL, *state, bare_device(0)};

    require_blas(device_cpu());
    run_tiled_trials(devices, COUNT_OF(devices), homes, COUNT_OF(homes), 150);
}

/* Columns of A are longer than a slot of staging, and C takes several slots. */
static void large_pageable_matrices_pass_in_parts(void **state)
{
    static const size_t shapes[][2] = {{9000001, 2}, {5003, 4999}};
    tutti_device *card = *state;
    tutti_stream *stream;

    assert_ok(tutti_stream_create(card, &stream));
    for (size_t turn = 0; turn < 2 * COUNT_OF(shapes); turn++) {
        size_t m = shapes[turn / 2][0], n = shapes[turn / 2][1], ldc = m + 1, wrong = 0;
        float *a = malloc(m * sizeof *a), *b = malloc(n * sizeof *b), *c = malloc(ldc * n * sizeof *c),
              one = 1;
        tutti_gemm_args args = {sizeof args,  TUTTI_F32, .order = TUTTI_COLUMN_MAJOR,
                                .m = m,       .n = n,    .k = 1,
                                .beta = &one, .a = a,    .b = b,
                                .c = c,       .ldc = ldc};
        for (size_t i = 0; i < ldc * n; i++)
            a[i % m] = (float)(i % m % 1009), b[i % n] = (float)(i % n % 1013), c[i] = (float)(i % 1019);
        assert_ok(tutti_gemm(&args, &card, 1, turn % 2 ? stream : NULL));
        assert_ok(tutti_stream_wait(stream));
        for (size_t i = 0; i < ldc * n; i++)
            wrong += c[i] != (float)(i % 1019) + (i % ldc < m ? a[i % ldc] * b[i / ldc] : 0);
        assert_int_equal(wrong, 0);
        free(c);
        free(b);
        free(a);
    }
    tutti_stream_destroy(stream);
}

static void the_cpu_reaches_matrices_on_the_card(void **state)
{
    tutti_device *homes[] = {NULL, *state};
    tutti_stream *stream;

    require_blas(device_cpu());
    assert_ok(tutti_stream_create(device_cpu(), &stream));
    for (uint64_t seed = 0; seed < 200; seed++) {
        trial t = trial_random(seed, 20, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, device_cpu(), seed % 3 ? stream : NULL));
    }
    tutti_stream_destroy(stream);
}

static void the_default_stream_may_be_wrapped(void **state)
{
    tutti_device *card = *state, *homes[] = {NULL, card};
    tutti_stream *stream;

    assert_ok(tutti_stream_wrap(card, NULL, &stream));
    for (uint64_t seed = 0; seed < 100; seed++) {
        trial t = trial_random(seed, 40, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, card, stream));
    }
    tutti_stream_destroy(stream);
}

static int set_up(void **state)
{
    tutti_device *card;

    assert_ok(tutti_device_open("cuda:0", &card));
    require_blas(card);
    *state = card;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_DEVICE,
        cmocka_unit_test(threads_multiply_at_once),
        cmocka_unit_test(a_card_shares_work_with_the_cpu),
        cmocka_unit_test(large_pageable_matrices_pass_in_parts),
        cmocka_unit_test(the_default_stream_may_be_wrapped),
        cmocka_unit_test(the_cpu_reaches_matrices_on_the_card),
    };

    test_require_cuda();
    return cmocka_run_group_tests(tests, set_up, NULL);
}
