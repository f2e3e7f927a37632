/* Products of matrices in memory that two hosts share. */
#include "compute/gemm.h"
#include "compute/trial.h"
#include "device/device.h"
#include "support/job.h"

enum { SIDE = 100, CELLS = SIDE * SIDE, HALF = SIDE / 2 };

/* Each rank makes half of every row of C, from matrices that the other may have written. */
static void multiply_halves(job_rank *self)
{
    tutti_device *devices[] = {device_cpu(), device_cpu()};
    size_t first = (size_t)self->rank * HALF;
    tutti_stream *stream = NULL;
    tutti_dsm *dsm;
    void *memory;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    check_ok(tutti_dsm_alloc(dsm, sizeof(float[3][CELLS]), NULL, &memory));
    float *a = memory, *b = a + CELLS, *c = b + CELLS;
    for (size_t i = 0; i < CELLS; i++)
        (self->rank ? a : b)[i] = (float)(self->rank ? i / SIDE : i % SIDE);
    check_ok(tutti_dsm_barrier(dsm));

    tutti_gemm_args args = {sizeof args, TUTTI_F32,      .m = SIDE,      .n = HALF,   .k = SIDE,
                            .a = a,      .b = b + first, .c = c + first, .ldb = SIDE, .ldc = SIDE};
    if (self->rank == 0)
        check_ok(tutti_stream_create(device_cpu(), &stream));
    check_ok(gemm_run(&args, devices, COUNT_OF(devices), &(gemm_options){.tile_side = 32}, stream));
    check_ok(tutti_stream_wait(stream));
    check_ok(tutti_dsm_barrier(dsm));
    for (size_t i = 0; i < CELLS; i++) {
        size_t want = SIDE * (i / SIDE) * (i % SIDE);
        check(c[i] == (float)want);
    }
    tutti_stream_destroy(stream);
    check_ok(tutti_dsm_destroy(dsm));
}

static void ranks_multiply_into_one_matrix(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true, .hosts = "2"}, multiply_halves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranks_multiply_into_one_matrix)};

    test_require_network();
    require_blas(device_cpu());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
