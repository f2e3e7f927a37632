/* Registered algorithms and operators on a card: as one kernel, and staged through the host engine. */
#include "sample_runs.h"

static void run_all(job_rank *self)
{
    run_allreduce(self);
    run_operators(self);
}

static void both_engines_run_them(void **state)
{
    (void)state;
    job_run((job){.size = 3, .processes = true, .config = {.device = "cuda:0", .algorithm = "my_ring"}},
            run_all);
    job_run((job){.size = 3,
                  .processes = true,
                  .config = {.device = "cuda:0", .algorithm = "zero_copy"},
                  .settings = {"TUTTI_ENGINE=host"}},
            run_all);
}

static void a_cpu_rank_joins_in(void **state)
{
    (void)state;
    job_run((job){.size = 3,
                  .processes = true,
                  .config.algorithm = "zero_copy",
                  .devices = (const char *const[]){"cpu", "cuda:0", "cuda:0"},
                  .settings = {"TUTTI_SCRATCH=4M"}},
            run_all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_engines_run_them),
                                       cmocka_unit_test(a_cpu_rank_joins_in)};

    job_require_cuda();
    return tutti_plugin_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
