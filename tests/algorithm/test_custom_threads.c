/* Ranks that are threads register, prove and call at once. */
#include <stdio.h>

#include "samples.h"
#include "support/job.h"

static void register_and_call(job_rank *self)
{
    for (int i = 0; i < 20; i++) {
        char name[16];
        tutti_operator *which;
        int edges[2] = {self->rank, i}, ghosts[2] = {-1, -1};

        snprintf(name, sizeof name, "halo%d", i);
        check_ok(tutti_operator_register(
            &(tutti_operator_spec){sizeof(tutti_operator_spec), name, halo_result, halo_plan, NULL, 0},
            &which));
        check_ok(tutti_operator_call(which, edges, ghosts, 1, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL));
        check(ghosts[0] == (self->rank ? i : -1) && ghosts[1] == (self->rank < 3 ? self->rank + 1 : -1));
    }
}

static void every_rank_may_register(void **state)
{
    (void)state;
    job_run((job){.size = 4}, register_and_call);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_rank_may_register)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
