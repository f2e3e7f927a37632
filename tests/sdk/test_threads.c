/* Eight ranks as threads of one process, each with a card of its own. */
#include <stdlib.h>

#include "comm/card.h"
#include "vendors.h"

static void try_everything(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){ON_CARD | KIND(MEMORY_LOCKED), ANY_STREAM, .depth = 3, .groups = true});
    try_all_collectives(&d, 1, 16 * KIB);
    driver_close(&d);
}

static void test_eight_threads(void **state)
{
    const vendor *v = *state;
    job j = {.size = 8, .devices = v->devices, .settings = {INSIST, "TUTTI_SCRATCH=1M"}};

    job_run(j, try_everything);
    assert_true(sdk_calls(v->join) >= j.size && sdk_calls(v->transfer) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FOR_BOTH_VENDORS(test_eight_threads)};

    setenv("TUTTI_DEVICE_PLUGINS", SDK_FOLDER "/neuware/plugin:" SDK_FOLDER "/ascend/plugin", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
