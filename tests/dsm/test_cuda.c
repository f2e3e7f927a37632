/* Ranks that share a card, with their views on it. */
#include "dsm/random.h"
#include "transport/net.h"

static job kind = {.config.device = "cuda:0"};

static void homes_on_the_card_are_not_copied(void **state)
{
    run_ranks(*state, 2, use_device_homes);
}

static void random_programs_use_the_card(void **state)
{
    static const char *const hosts[] = {NULL, "2+2", "4"};
    const char *version;
    job random = *(job *)*state;

    for (size_t i = 0; i < (random.processes && !net_check(&version) ? COUNT_OF(hosts) : 1);
         i++, random.seed++) {
        random.hosts = hosts[i];
        random.settings[0] = i == 1 ? "TUTTI_DSM_CACHE=64K" : NULL;
        random.settings[1] = i == 1 ? "TUTTI_DSM_DEVICE_CACHE=40K" : NULL;
        run_ranks(&random, 4, run_random_programs);
    }
}

static int set_up(void **state)
{
    *state = &kind;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {TESTS_FOR_EVERY_JOB,
                                       cmocka_unit_test(homes_on_the_card_are_not_copied),
                                       cmocka_unit_test(random_programs_use_the_card)};

    /* A process that has started CUDA can't fork ranks, so threads go last. */
    job_require_cuda();
    kind.processes = true;
    int failures = cmocka_run_group_tests_name("processes", tests, set_up, NULL);
    kind.processes = false;
    return failures + cmocka_run_group_tests_name("threads", tests, set_up, NULL);
}
