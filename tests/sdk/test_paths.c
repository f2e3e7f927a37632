/* Which calls reach the vendor's library, by the doubles' own count, and that every way gives the right
 * bytes. */
#include <string.h>

#include "algorithm/samples.h"
#include "base/types.h"
#include "comm/card.h"
#include "comm/comm.h"
#include "support/reference.h"
#include "vendors.h"

/* Enough for the vendor engine to want a call of any type. */
enum { COUNT = 1 << 16 };

static long reductions(const vendor *v)
{
    return sdk_calls(v->allreduce) + sdk_calls(v->reduce) + sdk_calls(v->reduce_scatter);
}

static long library_calls(const vendor *v)
{
    return reductions(v) + sdk_calls(v->transfer) + sdk_calls(v->broadcast) + sdk_calls(v->allgather);
}

static void try_manners(driver *d)
{
    unsigned streams = ANY_STREAM | KIND(STREAM_DEFAULT);

    driver_begin(d, NULL, (manner){ON_CARD, streams, .depth = 3, .groups = true});
    try_all_collectives(d, SCALED(3), 64 * KIB);
    driver_begin(d, NULL, (manner){ANYWHERE | KIND(MEMORY_LOCKED), streams, .depth = 3, .reallocates = true});
    try_all_collectives(d, SCALED(3), 64 * KIB);
    try_large(d, MIB / JOB_SLOWDOWN);
    driver_flush(d);
}

static void keep_the_order(job_rank *self)
{
    const vendor *v = self->context;
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    try_manners(&d);
    check(sdk_calls(v->transfer) > 0 && reductions(v) == 0);
    driver_close(&d);
}

static void test_canonical_bits_through_the_library(void **state)
{
    job j = vendor_job(*state, 5);

    j.settings[0] = INSIST;
    j.settings[1] = "TUTTI_SCRATCH=1M";
    job_run(j, keep_the_order);
}

static void test_emulated_hosts(void **state)
{
    job j = vendor_job(*state, 3);

    if (!test_has_network())
        skip();
    j.hosts = "2+1";
    j.settings[0] = INSIST;
    job_run(j, keep_the_order);
}

static void drive_all(job_rank *self)
{
    const vendor *v = self->context;
    tutti_comm *comms[3];
    driver d;

    self->config.device = NULL;
    check_ok(tutti_init_all(COUNT_OF(comms), v->devices, &self->config, comms));
    driver_open(&d, comms, COUNT_OF(comms), self->seed);
    try_manners(&d);
    check(sdk_calls(v->transfer) > 0);
    driver_close(&d);
    for (size_t rank = 0; rank < COUNT_OF(comms); rank++)
        check_ok(tutti_comm_destroy(comms[rank]));
}

static void test_one_thread_with_three_cards(void **state)
{
    job j = vendor_job(*state, 1);

    j.unjoined = true;
    j.settings[0] = INSIST;
    job_run(j, drive_all);
}

/* Runs and verifies a trial, and gives the number of calls of `name` that it made. */
static long calls_in(driver *d, const char *name, trial t)
{
    long before = sdk_calls(name);

    t.seed = test_random(&d->common);
    driver_submit(d, t);
    driver_flush(d);
    return sdk_calls(name) - before;
}

/* A sum that the doubles' order gets wrong: 2^24 on the last rank, and 1 on the others. */
static float sum_with_a_giant(const job_rank *self)
{
    float value = self->rank == self->size - 1 ? 0x1p24F : 1;
    static const float zeros[COUNT];
    void *buffer;

    check_ok(tutti_malloc(tutti_comm_device(self->comm), sizeof zeros, &buffer));
    check_ok(tutti_memcpy(buffer, zeros, sizeof zeros, NULL));
    check_ok(tutti_memcpy(buffer, &value, sizeof value, NULL));
    check_ok(tutti_allreduce(buffer, buffer, COUNT, TUTTI_F32, TUTTI_SUM, self->comm, NULL));
    check_ok(tutti_memcpy(&value, buffer, sizeof value, NULL));
    tutti_free(buffer);
    return value;
}

static void choose_by_default(job_rank *self)
{
    const vendor *v = self->context;
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    calls_in(&d, v->transfer, (trial){COLLECTIVE_ALLTOALL, .dtype = TUTTI_U8, .count = COUNT});
    driver_begin(&d, NULL, (manner){ON_CARD, .depth = 1});
    calls_in(&d, v->transfer, (trial){COLLECTIVE_ALLTOALL, .dtype = TUTTI_U8, .count = 100});
    check(sdk_calls(v->join) == 0);

    check(calls_in(&d, v->broadcast, (trial){COLLECTIVE_BROADCAST, .dtype = TUTTI_F64, .count = COUNT / 4}) ==
          1);
    check(calls_in(&d, v->allgather, (trial){COLLECTIVE_ALLGATHER, .dtype = TUTTI_U8, .count = COUNT}) == 1);
    check(!strcmp(comm_latest_algorithm(self->comm), v->library));
    for (collective kind = COLLECTIVE_GATHER; kind <= COLLECTIVE_ALLTOALL; kind++) {
        long others = library_calls(v) - sdk_calls(v->transfer);
        check(calls_in(&d, v->transfer, (trial){kind, .dtype = TUTTI_U8, .count = COUNT, .root = 1}) > 0);
        check(library_calls(v) - sdk_calls(v->transfer) == others);
    }
    check(sum_with_a_giant(self) == 0x1p24F + 2 && reductions(v) == 0);
    driver_close(&d);
}

static void test_the_library_takes_only_transfers_by_default(void **state)
{
    job_run(vendor_job(*state, 4), choose_by_default);
}

/* Trials misalign their buffers at random, which rules the library's reductions out. */
static bool goes_whole_at_times(driver *d, const char *name, trial t)
{
    for (int i = 0; i < 200; i++) {
        if (calls_in(d, name, t))
            return true;
    }
    return false;
}

/* On aligned buffers, and with data that holds NaN. Says whether the library reduced it. */
static bool goes_whole(const job_rank *self, char *buffer, tutti_dtype dtype, tutti_op op)
{
    enum { ELEMENTS = 1000, RANKS = 4, MOST_BYTES = 16 * ELEMENTS };
    static char inputs[RANKS][MOST_BYTES], wanted[MOST_BYTES], got[MOST_BYTES];
    size_t bytes = ELEMENTS * dtype_table[dtype].bytes;
    long before = reductions(self->context);

    job_note("type %s, operation %d", dtype_table[dtype].name, op);
    for (int rank = 0; rank < RANKS; rank++)
        reference_fill(inputs[rank], ELEMENTS, dtype, (uint64_t)rank);
    check_ok(tutti_memcpy(buffer, inputs[self->rank], bytes, NULL));
    check_ok(tutti_allreduce(buffer, buffer, ELEMENTS, dtype, op, self->comm, NULL));
    check_ok(tutti_memcpy(got, buffer, bytes, NULL));
    reference_reduce((const void *[]){inputs[0], inputs[1], inputs[2], inputs[3]}, RANKS, wanted, ELEMENTS,
                     dtype, op);

    /* Only sums and products of float32 may show the library's order. */
    bool whole = reductions(self->context) > before;
    check((whole && dtype == TUTTI_F32 && (op == TUTTI_SUM || op == TUTTI_PROD)) ||
          !memcmp(got, wanted, bytes));
    return whole;
}

static void admit_any_order(job_rank *self)
{
    const vendor *v = self->context;
    trial exact = {.exact = true, .dtype = TUTTI_F32, .op = TUTTI_SUM, .count = 1001, .root = 2};
    void *buffer;
    driver d;

    check(sum_with_a_giant(self) == 0x1p24F && sdk_calls(v->allreduce) == 1);
    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){ON_CARD, ANY_STREAM, .depth = 1});
    exact.kind = COLLECTIVE_REDUCE;
    check(goes_whole_at_times(&d, v->reduce, exact));
    exact.kind = COLLECTIVE_REDUCE_SCATTER;
    exact.root = 0;
    check(goes_whole_at_times(&d, v->reduce_scatter, exact));
    driver_close(&d);

    check_ok(tutti_malloc(tutti_comm_device(self->comm), COUNT, &buffer));
    for (int dtype = TUTTI_I8; dtype < DTYPE_COUNT; dtype++) {
        for (int op = TUTTI_SUM; op < OP_COUNT; op++) {
            bool whole = op_suits(op, dtype) && goes_whole(self, buffer, dtype, op);
            if (dtype == TUTTI_I32 || dtype == TUTTI_F64)
                check(whole == (dtype == TUTTI_I32 && op <= TUTTI_MAX));
        }
    }
    tutti_free(buffer);
}

static void test_whole_reductions_and_no_near_match(void **state)
{
    job j = vendor_job(*state, 4);

    j.settings[0] = INSIST;
    j.settings[1] = ANY_ORDER;
    job_run(j, admit_any_order);
}

static void leave_the_library_out(job_rank *self)
{
    const vendor *v = self->context;
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){ON_CARD, ANY_STREAM, .depth = 1});
    calls_in(&d, v->transfer, (trial){COLLECTIVE_ALLTOALL, .dtype = TUTTI_U8, .count = COUNT});
    check(sdk_calls(v->join) == 0);
    driver_close(&d);
}

static void test_shared_cards_and_strangers_go_through_the_host(void **state)
{
    const vendor *v = *state;
    job j = vendor_job(v, 3);

    j.devices = (const char *[]){v->devices[0], v->devices[1], v->devices[0]};
    job_run(j, leave_the_library_out);
    j.devices = (const char *[]){v->devices[0], v->devices[1], "cpu"};
    job_run(j, leave_the_library_out);
}

static void run_own_plans(job_rank *self)
{
    int32_t values[2][1000], *buffer;
    tutti_comm *comm;
    driver d;

    check_ok(tutti_plugin_init());
    check_ok(join_again(self->comm, (tutti_config){.algorithm = "allreduce=my_ring"}, &comm));
    driver_open(&d, &comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 1});
    driver_submit(&d, (trial){COLLECTIVE_ALLREDUCE, .exact = true, .dtype = TUTTI_F32, .count = COUNT / 4});
    driver_close(&d);
    check(!strcmp(comm_latest_algorithm(comm), "my_ring"));

    for (int i = 0; i < 1000; i++)
        values[0][i] = i + self->rank;
    check_ok(tutti_malloc(tutti_comm_device(comm), sizeof values, (void **)&buffer));
    check_ok(tutti_memcpy(buffer, values[0], sizeof values[0], NULL));
    check_ok(tutti_operator_call(scan, buffer, buffer + 1000, 1000, TUTTI_I32, TUTTI_SUM, 0, comm, NULL));
    check_ok(tutti_memcpy(values, buffer, sizeof values, NULL));
    for (int i = 0; i < 1000; i++)
        check(values[1][i] == (self->rank + 1) * (2 * i + self->rank) / 2);
    check(library_calls(self->context) == 0);
    tutti_free(buffer);
    check_ok(tutti_comm_destroy(comm));
}

static void test_a_users_plans_run_on_the_host_engine(void **state)
{
    job j = vendor_job(*state, 8);

    j.settings[0] = ANY_ORDER;
    job_run(j, run_own_plans);
}

static void ask_for_arithmetic(job_rank *self)
{
    const char *name = self->config.device;
    tutti_device *device = tutti_comm_device(self->comm);
    float one = 1, c = 0;
    tutti_gemm_args product = {sizeof product, TUTTI_F32,     TUTTI_F32,    .m = 1,    .n = 1,
                               .k = 1,         .alpha = &one, .beta = &one, .a = &one, .b = &one,
                               .c = &c,        .lda = 1,      .ldb = 1,     .ldc = 1};
    tutti_kernel *kernel;

    check_fails(tutti_kernel_supported(device, TUTTI_OPENCL_C), TUTTI_ERR_UNSUPPORTED, name);
    check_fails(tutti_kernel_supported(device, TUTTI_CUDA_C), TUTTI_ERR_UNSUPPORTED, name);
    check_fails(tutti_kernel_compile(device, "__kernel void k(void) {}", "k", &kernel), TUTTI_ERR_UNSUPPORTED,
                name);
    check_fails(tutti_gemm(&product, &device, 1, NULL), TUTTI_ERR_UNSUPPORTED, name);
    check(c == 0);
}

static void test_kernels_and_gemm_are_refused(void **state)
{
    job_run(vendor_job(*state, 1), ask_for_arithmetic);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FOR_BOTH_VENDORS(test_the_library_takes_only_transfers_by_default),
        FOR_BOTH_VENDORS(test_whole_reductions_and_no_near_match),
        FOR_BOTH_VENDORS(test_shared_cards_and_strangers_go_through_the_host),
        FOR_BOTH_VENDORS(test_a_users_plans_run_on_the_host_engine),
        FOR_BOTH_VENDORS(test_kernels_and_gemm_are_refused),
        FOR_BOTH_VENDORS(test_canonical_bits_through_the_library),
        FOR_BOTH_VENDORS(test_one_thread_with_three_cards),
        FOR_BOTH_VENDORS(test_emulated_hosts),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
