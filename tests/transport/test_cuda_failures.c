#include "device_rows.h"
#include "support/job.h"

static void failures_in_blocking_calls(void **state)
{
    (void)state;
    device_rows_without_deaths("cuda:0", false);
}

static void failures_on_streams(void **state)
{
    (void)state;
    device_rows_without_deaths("cuda:0", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(failures_in_blocking_calls),
                                       cmocka_unit_test(failures_on_streams)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
