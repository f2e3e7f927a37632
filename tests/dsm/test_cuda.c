/* Ranks that share a card, with their views on it. */
#include "dsm/ranks.h"

static job kind = {.config.device = "cuda:0"};

static int set_up(void **state)
{
    *state = &kind;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {TESTS_FOR_EVERY_JOB};

    /* A process that has started CUDA can't fork ranks, so threads go last. */
    job_require_cuda();
    kind.processes = true;
    int failures = cmocka_run_group_tests_name("processes", tests, set_up, NULL);
    kind.processes = false;
    return failures + cmocka_run_group_tests_name("threads", tests, set_up, NULL);
}
