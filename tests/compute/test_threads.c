#include <stdlib.h>

#include "compute/trial.h"
#include "device/device.h"

static void threads_multiply_at_once(void **state)
{
    (void)state;
    tutti_device *devices[] = {device_cpu(), device_cpu(), device_cpu()};

    run_trials_on_threads(devices, 1);
    run_trials_on_threads(devices, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_multiply_at_once)};

    /* A sanitizer can't see how OpenBLAS's own threads synchronise. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    require_blas(device_cpu());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
