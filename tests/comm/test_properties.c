/* Every collective against the reference, bit for bit, with CPU ranks that are processes. */
#include "properties.h"

static void any_call(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    try_all_collectives(&d, SCALED(self->size > 9 ? 4 : 240 / (self->size + 1)), 512 * KIB);
    if (self->size <= 4)
        try_small_counts(&d, SCALED(70));
    driver_close(&d);
}

static void any_type(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    for (collective kind = COLLECTIVE_ALLREDUCE; kind <= COLLECTIVE_REDUCE_SCATTER; kind++) {
        driver_begin(&d, NULL, (manner){.hostile = kind != COLLECTIVE_REDUCE && self->rank != 1});
        try_types_and_ops(&d, kind, 0, JOB_SLOWDOWN > 1 ? 3 : 1, 128 * KIB);
    }
    driver_close(&d);
}

static void any_algorithm(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    try_algorithms(&d, SCALED(self->size > 9 ? 2 : 60 / (self->size + 1)), 300 * KIB);
    driver_close(&d);
}

/* Outputs of this size are written past the caches. */
static void large_calls(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    for (int i = 0; i < SCALED(self->size == 2 ? 4 : 1); i++)
        try_large(&d, 8 * MIB);
    try_collective(&d, COLLECTIVE_ALLREDUCE, SCALED(20), 8 * MIB);
    driver_close(&d);
}

/* The engine cuts chunks otherwise once ranks outnumber CPUs, so the sizes run from below that to above. */
static void run_sizes(void (*body)(job_rank *), const char *scratch, const int *sizes)
{
    for (; *sizes; sizes++)
        job_run((job){.size = *sizes,
                      .processes = true,
                      .settings = {scratch},
                      .seed = (uint64_t)*sizes * 1000 + !scratch},
                body);
}

static void test_all_collectives(void **state)
{
    (void)state;
    run_sizes(any_call, NULL, (const int[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 33, 0});
}

static void test_all_collectives_in_many_rounds(void **state)
{
    (void)state;
    run_sizes(any_call, "TUTTI_SCRATCH=1M", (const int[]){1, 2, 3, 5, 8, 16, 0});
}

static void test_all_types_and_operations_in_hostile_modes(void **state)
{
    (void)state;
    run_sizes(any_type, NULL, (const int[]){1, 2, 3, 6, 0});
}

static void test_every_algorithm(void **state)
{
    (void)state;
    run_sizes(any_algorithm, NULL, (const int[]){1, 2, 3, 4, 6, 9, JOB_SLOWDOWN > 1 ? 0 : 33, 0});
}

static void test_every_algorithm_in_many_rounds(void **state)
{
    (void)state;
    run_sizes(any_algorithm, "TUTTI_SCRATCH=1M", (const int[]){2, 5, 7, 8, JOB_SLOWDOWN > 1 ? 0 : 16, 0});
}

static void test_large_buffers(void **state)
{
    (void)state;
    run_sizes(large_calls, NULL, (const int[]){1, 2, 3, 0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_collectives),
        cmocka_unit_test(test_all_collectives_in_many_rounds),
        cmocka_unit_test(test_all_types_and_operations_in_hostile_modes),
        cmocka_unit_test(test_every_algorithm),
        cmocka_unit_test(test_every_algorithm_in_many_rounds),
        cmocka_unit_test(test_large_buffers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
