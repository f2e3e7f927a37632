/* tutti_dsm_gemm on ranks that are threads of one process. */
#include <stdlib.h>

#include "compute/ranks/joint.h"
#include "device/device.h"

static void multiply_as_thread(job_rank *self)
{
    tutti_dsm *dsm;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    check_random_joint_trials(self, dsm, 12, 30, false);
    check_blocks_of_one_matrix(self, dsm, NULL);
    check_ok(tutti_dsm_destroy(dsm));
}

static void threads_share_products(void **state)
{
    (void)state;
    job_run((job){.size = 3}, multiply_as_thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_share_products)};

    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    require_blas(device_cpu());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
