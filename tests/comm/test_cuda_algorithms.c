/* Every algorithm's plans, as kernels. */
#include "card.h"

static void force_each(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, "every algorithm", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 4});
    try_algorithms(&d, 4, MIB);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void test_every_algorithm(void **state)
{
    (void)state;
    job_run(card_job(3, 11), force_each);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_algorithm)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
