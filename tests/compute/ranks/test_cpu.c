/* tutti_dsm_gemm on CPU ranks, on one host and on several. */
#include <signal.h>
#include <stdlib.h>

#include "base/util.h"
#include "compute/ranks/joint.h"
#include "device/device.h"
#include "dsm/node.h"

static void random_products(job_rank *self, tutti_dsm *dsm)
{
    check_random_joint_trials(self, dsm, JOB_SLOWDOWN > 1 || dsm->node->host_count > 1 ? 21 : 63, 70, false);
}

static void every_kind_of_product(job_rank *self, tutti_dsm *dsm)
{
    unsigned stride = JOB_SLOWDOWN > 1 || dsm->node->host_count > 1 ? 5 : 1;

    for (unsigned i = 0; i < TYPE_PAIRS * 18; i += stride) {
        trial t = {.args = {0, type_pairs[i / 18][0], type_pairs[i / 18][1], i % 2, i / 2 % 3, i / 6 % 3, 37,
                            41, 35},
                   .alpha = {2, -1},
                   .beta = {-1, 1},
                   .gaps = {1, 2, 3},
                   .together = true,
                   .seed = i};
        check_joint_trial(self, dsm, &t, NULL, NULL);
    }
}

static void products_are_exact_on_one_host(void **state)
{
    (void)state;
    for (int size = 1; size <= 5; size += 2)
        run_joint((job){.size = size, .seed = (uint64_t)size}, random_products);
    run_joint((job){.size = 2}, every_kind_of_product);
}

/* A tiny cache makes tiny tiles. */
static void products_are_exact_across_hosts(void **state)
{
    (void)state;
    run_joint((job){.size = 2, .hosts = "2", .settings = {"TUTTI_DSM_CACHE=64K"}}, every_kind_of_product);
    run_joint((job){.size = 3, .hosts = "2+1", .seed = 7, .settings = {"TUTTI_DSM_CACHE=64K"}},
              random_products);
    run_joint((job){.size = 5, .hosts = "5", .seed = 8}, random_products);
}

static void long_sums(job_rank *self, tutti_dsm *dsm)
{
    trial t = {.args = {.dtype = TUTTI_BF16, .m = 3, .n = 5, .k = 9000}, .alpha = {1}, .beta = {1}};

    check_joint_trial(self, dsm, &t, NULL, NULL);
}

static void narrow_results_are_rounded_once(void **state)
{
    (void)state;
    run_joint((job){.size = 2, .hosts = "2", .settings = {"TUTTI_DSM_CACHE=64K"}}, long_sums);
}

static void count_traffic(job_rank *self, tutti_dsm *dsm)
{
    const size_t side = 512, bytes = side * side * sizeof(float);
    tutti_gemm_args args = square_product(dsm, side);
    tutti_dsm_counters counters = {.size = sizeof counters};
    double shares[4];

    args.shares = shares;
    check_ok(tutti_dsm_gemm(&args, dsm));
    check_ok(tutti_dsm_count(dsm, &counters));
    uint64_t fetched = counters.bytes_fetched;
    check_ok(tutti_allreduce(&fetched, &fetched, 1, TUTTI_U64, TUTTI_SUM, self->comm, NULL));
    /* Each of two hosts fetches the other's half of one matrix, once for both of its ranks. */
    check_that(fetched == (dsm->node->host_count > 1 ? bytes : 0), "%llu bytes were fetched",
               (unsigned long long)fetched);
    check(counters.bytes_written == 0 && counters.faults == 0);
    check(shares[0] == 0.25 && shares[self->rank] == 0.25);
}

static void owners_compute_and_one_host_copies_nothing(void **state)
{
    (void)state;
    run_joint((job){.size = 4}, count_traffic);
    run_joint((job){.size = 4, .hosts = "2+2"}, count_traffic);
}

static void multiply_blocks(job_rank *self, tutti_dsm *dsm)
{
    check_blocks_of_one_matrix(self, dsm, NULL);
}

static void products_follow_each_other_in_one_matrix(void **state)
{
    (void)state;
    run_joint((job){.size = 3, .hosts = "1+2"}, multiply_blocks);
}

/* The last rank alone makes the change. */
#define check_spoiled(change, status, text)                    \
    do {                                                       \
        tutti_gemm_args args = sound;                          \
        if (self->rank == self->size - 1)                      \
            (change);                                          \
        check_fails(tutti_dsm_gemm(&args, dsm), status, text); \
    } while (0)

static void make_mistakes(job_rank *self, tutti_dsm *dsm)
{
    const tutti_gemm_args sound = square_product(dsm, 8);
    float private[64], two = 2, *c = sound.c;
    void *address;

    if (self->rank == 0)
        c[0] = 5;
    check_spoiled(args.lda = 7, TUTTI_ERR_ARGUMENT, "on rank 2, lda is 7, but each stored row of A has 8");
    check_spoiled(args.ldb = 9, TUTTI_ERR_ARGUMENT, "on rank 2, B");
    check_spoiled(args.a = private, TUTTI_ERR_ARGUMENT, "on rank 2, A is at");
    check_spoiled(args.c = private, TUTTI_ERR_ARGUMENT, "outside every allocation of this shared memory");
    check_spoiled(args.b = NULL, TUTTI_ERR_ARGUMENT, "B is null");
    check_spoiled(args.a = c, TUTTI_ERR_ARGUMENT, "overlaps A");
    check_spoiled(args.dtype = TUTTI_I32, TUTTI_ERR_UNSUPPORTED, "dtype is int32");
    check_spoiled(args.m = 7, TUTTI_ERR_MISMATCH, "one with m 7, but on rank 0 it is one with m 8");
    check_spoiled(args.n = 0, TUTTI_ERR_MISMATCH, "with n 0");
    check_spoiled(args.alpha = &two, TUTTI_ERR_MISMATCH, "alpha 2, but on rank 0 it is one with alpha 1");
    check_spoiled(args.beta = &two, TUTTI_ERR_MISMATCH, "beta 2");
    check_spoiled(args.trans_b = TUTTI_TRANS, TUTTI_ERR_MISMATCH, "trans_b TUTTI_TRANS");
    check_spoiled(args.order = TUTTI_COLUMN_MAJOR, TUTTI_ERR_MISMATCH, "order TUTTI_COLUMN_MAJOR");
    check_spoiled(args.a = args.b, TUTTI_ERR_MISMATCH, "with A at");
    check_fails(tutti_dsm_gemm(self->rank ? &sound : NULL, dsm), TUTTI_ERR_ARGUMENT, "rank 0, args is null");
    check_fails(self->rank ? tutti_dsm_gemm(&sound, dsm) : tutti_dsm_alloc(dsm, 1, NULL, &address),
                TUTTI_ERR_MISMATCH, "the call is tutti_dsm_gemm");
    check_fails(tutti_dsm_gemm(&sound, NULL), TUTTI_ERR_ARGUMENT, "the shared memory is null");
    check_ok(tutti_group_begin());
    check_fails(tutti_dsm_gemm(&sound, dsm), TUTTI_ERR_ARGUMENT, "inside a group");
    check_ok(tutti_group_end());
    check_ok(tutti_dsm_barrier(dsm));
    check(c[0] == 5);
    check_ok(tutti_dsm_gemm(&sound, dsm));
    check(c[0] == 0);
}

static void mistakes_reach_every_rank_and_leave_c_alone(void **state)
{
    (void)state;
    run_joint((job){.size = 3}, make_mistakes);
    run_joint((job){.size = 3, .hosts = "2+1"}, make_mistakes);
}

static void *die_soon(void *delay)
{
    clock_sleep(*(double *)delay);
    raise(SIGKILL);
    return NULL;
}

/* Products follow each other without a pause, so the death falls at any point of one. */
static void lose_rank_1(job_rank *self)
{
    double delay = 0.01 * (double)(1 + self->seed % 7);
    tutti_status status;
    pthread_t killer;
    tutti_dsm *dsm;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    tutti_gemm_args args = square_product(dsm, 600);
    check_ok(tutti_dsm_gemm(&args, dsm));
    job_barrier();
    if (self->rank == 1)
        check(pthread_create(&killer, NULL, die_soon, &delay) == 0);
    do
        status = tutti_dsm_gemm(&args, dsm);
    while (!status);
    check_fails(status, TUTTI_ERR_PEER_LOST, "rank 1");
    check_fails(tutti_dsm_gemm(&args, dsm), TUTTI_ERR_PEER_LOST, "rank 1");
    job_raise(self->rank);
    job_await(2 - self->rank);
    check_fails(tutti_dsm_destroy(dsm), TUTTI_ERR_PEER_LOST, "rank 1");
    tutti_comm_destroy(self->comm);
    self->comm = NULL;
}

static void a_dead_rank_is_named(void **state)
{
    const char *hosts[] = {NULL, "3", "2+1"};

    (void)state;
    for (uint64_t i = 0; i < COUNT_OF(hosts); i++)
        job_run((job){.size = 3,
                      .processes = true,
                      .hosts = hosts[i],
                      .settings = {"TUTTI_DSM_CACHE=1M"},
                      .doomed = 2,
                      .seed = i},
                lose_rank_1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact_on_one_host),
        cmocka_unit_test(products_are_exact_across_hosts),
        cmocka_unit_test(narrow_results_are_rounded_once),
        cmocka_unit_test(owners_compute_and_one_host_copies_nothing),
        cmocka_unit_test(products_follow_each_other_in_one_matrix),
        cmocka_unit_test(mistakes_reach_every_rank_and_leave_c_alone),
        cmocka_unit_test(a_dead_rank_is_named),
    };

    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    require_blas(device_cpu());
    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
