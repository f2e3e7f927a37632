/* Buffers that one kernel can't reach, with so little scratch that they take many rounds. */
#include "card.h"

static void stage(job_rank *self)
{
    unsigned pool = KIND(MEMORY_POOL), host = KIND(MEMORY_HOST);
    const struct {
        const char *title;
        unsigned memories;
    } cases[] = {{"pool memory", pool},
                 {"pool memory on one rank", self->rank == 1 ? pool : ON_CARD},
                 {"host memory on one rank", self->rank == 0 ? host : ON_CARD},
                 {"card memory on one rank", self->rank == 2 ? ON_CARD : host},
                 {"all kinds of memory", pool | ANYWHERE}};
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        driver_begin(&d, cases[i].title, (manner){cases[i].memories, ANY_STREAM, .depth = 3, .groups = true});
        try_all_collectives(&d, 4, MIB);
        try_large(&d, MIB);
    }
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void mix(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    card_try_manners(&d, 4);
    d.frugal = false;
    driver_begin(&d, "all types and operations", (manner){ON_CARD, ANY_STREAM, .depth = 4});
    try_types_and_ops(&d, COLLECTIVE_ALLREDUCE, 0, 1, 256 * KIB);
    driver_begin(&d, "large buffers", d.manner);
    try_large(&d, 9 * MIB);
    driver_begin(&d, "every algorithm", d.manner);
    try_algorithms(&d, 3, MIB);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void test_memory_that_is_staged(void **state)
{
    job j = card_job(3, 5);

    (void)state;
    j.settings[0] = "TUTTI_SCRATCH=1M";
    job_run(j, stage);
}

static void test_card_ranks_with_a_cpu_rank(void **state)
{
    job j = card_job(3, 6);

    (void)state;
    j.settings[0] = "TUTTI_SCRATCH=1M";
    j.devices = (const char *const[]){"cuda:0", "cpu", "cuda:0"};
    job_run(j, mix);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_memory_that_is_staged),
                                       cmocka_unit_test(test_card_ranks_with_a_cpu_rank)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
