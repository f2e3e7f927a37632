/* How C is divided among ranks. */
#include <math.h>
#include <string.h>

#include "compute/division.h"
#include "support/test.h"

enum { MOST = 64 };

static void pieces_cover_c_once(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        static unsigned char taken[40 * 5000];
        uint64_t random = seed;
        product p = {.m = test_random(&random) % (seed % 50 ? 40 : 5000),
                     .n = test_random(&random) % 40,
                     .k = test_random(&random) % 100};
        int count = 1 + (int)(test_random(&random) % (seed % 50 ? MOST : 4));
        worker workers[MOST];
        size_t covered = 0;
        for (int i = 0; i < count; i++)
            workers[i] = (worker){(double)(test_random(&random) % 4) / 7, i * (int)(seed % 5) / 7 % 3};
        workers[test_random(&random) % (uint64_t)count].speed = 1;
        memset(taken, 0, p.m * p.n);
        for (int rank = 0; rank < count; rank++) {
            piece part = division_piece(&p, workers, count, rank);
            assert_true(part.row + part.height <= p.m && part.column + part.width <= p.n);
            assert_true(workers[rank].speed > 0 || !(part.height && part.width));
            for (size_t i = 0; i < part.height * part.width; i++, covered++)
                assert_false(taken[(part.column + i / part.height) * p.m + part.row + i % part.height]++);
        }
        assert_int_equal(covered, p.m * p.n);
    }
}

static void areas_follow_speeds(void **state)
{
    const worker workers[] = {{1, 0}, {5, 0}, {2, 1}, {8, 1}, {4, 1}};
    const product p = {.m = 30000, .n = 9000, .k = 50000};

    (void)state;
    for (int rank = 0; rank < 5; rank++) {
        piece part = division_piece(&p, workers, 5, rank);
        assert_true(fabs((double)(part.height * part.width) / 27e7 - workers[rank].speed / 20) < 2e-3);
    }
}

static void few_hosts_keep_their_columns_and_many_form_a_grid(void **state)
{
    const product p = {.m = 65536, .n = 65536, .k = 65536};
    worker workers[256];

    (void)state;
    for (int i = 0; i < 256; i++)
        workers[i] = (worker){1, i};
    for (int rank = 0; rank < 4; rank++) {
        piece part = division_piece(&p, workers, 4, rank), owned = {0, (size_t)rank * 16384, 65536, 16384};
        assert_memory_equal(&part, &owned, sizeof part);
    }
    for (int rank = 0; rank < 256; rank++) {
        piece part = division_piece(&p, workers, 256, rank);
        assert_true(part.height + part.width <= 2 * 65536 / 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_cover_c_once),
        cmocka_unit_test(areas_follow_speeds),
        cmocka_unit_test(few_hosts_keep_their_columns_and_many_form_a_grid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
