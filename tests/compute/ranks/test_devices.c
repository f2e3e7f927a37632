/* tutti_dsm_gemm on ranks with OpenCL devices and with cards, whose memory may be the matrices' home. */
#include <sys/wait.h>
#include <unistd.h>

#include "compute/engine.h"
#include "compute/quick_compiler.h"
#include "compute/ranks/joint.h"
#include "device/device.h"

static void random_products(job_rank *self, tutti_dsm *dsm)
{
    check_random_joint_trials(self, dsm, JOB_SLOWDOWN > 1 ? 7 : 14, 50, true);
}

/* Columns are half a page long, so some straddle two homes. */
static void products_in_place(job_rank *self, tutti_dsm *dsm)
{
    const tutti_dsm_layout layout = {sizeof layout, .on_device = 1};
    trial t = {.args = {.dtype = TUTTI_F32, .order = TUTTI_COLUMN_MAJOR, .m = 9, .n = 150, .k = 140},
               .alpha = {2},
               .beta = {-1},
               .gaps = {503, 372, 503}};
    tutti_dsm_counters counters = {.size = sizeof counters};
    double shares[2];

    check_joint_trial(self, dsm, &t, &layout, shares);
    check(shares[0] == 0.5 && shares[1] == 0.5);
    check_ok(tutti_dsm_count(dsm, &counters));
    check(counters.bytes_to_device == 0 && counters.bytes_from_device == 0);
    t.together = true;
    t.args.trans_a = TUTTI_TRANS;
    check_joint_trial(self, dsm, &t, &layout, shares);
    check_blocks_of_one_matrix(self, dsm, &(tutti_dsm_layout){sizeof layout, TUTTI_ONE_HOME, .on_device = 1});
}

static void fail_on_rank_1(job_rank *self, tutti_dsm *dsm)
{
    tutti_gemm_args args = square_product(dsm, 40);

    if (self->rank == 1)
        setenv("TUTTI_GEMM_MEMORY", "1", 1);
    check_fails(tutti_dsm_gemm(&args, dsm), TUTTI_ERR_MEMORY, "on rank 1");
    unsetenv("TUTTI_GEMM_MEMORY");
    check_ok(tutti_dsm_gemm(&args, dsm));
}

/* A child asks, since a process that has started a driver can't fork ranks that use it. */
static bool can_multiply(const char *name)
{
    tutti_device *device;
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(tutti_device_open(name, &device) || engine_check(device, TUTTI_F32));
    return waitpid(child, &status, 0) == child && status == 0;
}

static void run_on(const char *name)
{
    if (!can_multiply(name)) {
        print_message("skipped: there is no %s with a BLAS\n", name);
        skip();
    }
    run_joint((job){.size = 1, .config.device = name, .seed = 1}, random_products);
    run_joint((job){.size = 2, .config.device = name}, products_in_place);
    run_joint((job){.size = 2, .config.device = name, .hosts = "2"}, products_in_place);
    run_joint((job){.size = 2, .config.device = name, .hosts = "2"}, fail_on_rank_1);
    run_joint((job){.size = 3,
                    .devices = (const char *[]){name, "cpu", name},
                    .hosts = "2+1",
                    .settings = {"TUTTI_DSM_CACHE=64K"},
                    .seed = 2},
              random_products);
}

static void opencl_ranks_share_products(void **state)
{
    (void)state;
    run_on("opencl:0");
}

static void cuda_ranks_share_products(void **state)
{
    (void)state;
    run_on("cuda:0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opencl_ranks_share_products),
        cmocka_unit_test(cuda_ranks_share_products),
    };

    use_quick_compiler();
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    require_blas(device_cpu());
    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
