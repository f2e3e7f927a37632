/* Five and eight processes that share a card. */
#include "bits.h"
#include "card.h"

static void crowd(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    card_try_manners(&d, self->size == 5 ? 3 : 2);
    driver_begin(&d, "200 calls before a wait", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 200});
    try_collective(&d, COLLECTIVE_ALLREDUCE, 200, 4 * KIB);
    driver_begin(&d, "known bits", d.manner);
    if (self->size == 5)
        bits_bfloat16_is_rounded_once(self->comm, &d.rigs[0], MEMORY_DEVICE);
    bits_do_not_depend_on_place(self->comm, &d.rigs[0], MEMORY_DEVICE);
    driver_begin(&d, "large buffers", d.manner);
    try_large(&d, 9 * MIB);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void test_five_processes(void **state)
{
    (void)state;
    job_run(card_job(5, 3), crowd);
}

static void test_eight_processes(void **state)
{
    (void)state;
    job_run(card_job(8, 4), crowd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_five_processes),
                                       cmocka_unit_test(test_eight_processes)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
