/* The routines and tutti_reduce_local on global addresses whose home is another host. */
#include "ranks.h"

enum { COUNT = 100003 };

static void compute_far_from_home(rank_state *self)
{
    const tutti_dsm_layout layout = {.size = sizeof layout, .spread = TUTTI_ONE_HOME};
    tutti_device *cpu = tutti_comm_device(self->base->comm);
    float *x;

    check_ok(tutti_dsm_alloc(self->dsm, (2 * COUNT + 1) * sizeof *x, &layout, (void **)&x));
    float *y = x + COUNT, *dot = y + COUNT;
    for (int i = 0; i < COUNT && self->rank == 0; i++)
        x[i] = y[i] = (float)(i % 2);
    check_ok(tutti_dsm_barrier(self->dsm));
    if (self->rank == 1) {
        tutti_stream *stream;
        check_ok(tutti_stream_create(cpu, &stream));
        check_ok(tutti_axpy(2, x, y, COUNT, TUTTI_F32, cpu, stream));
        check_ok(tutti_reduce_local((const void *[]){x, y}, 2, x, COUNT, TUTTI_F32, TUTTI_SUM, stream));
        check_ok(tutti_dot(x, y, dot, COUNT, TUTTI_F32, cpu, stream));
        check_ok(tutti_stream_wait(stream));
        tutti_stream_destroy(stream);
    }
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int i = 0; i < COUNT; i++)
        check(x[i] == (float)(i % 2 * 4) && y[i] == (float)(i % 2 * 3));
    check(*dot == 6 * (COUNT - 1));
    check_ok(tutti_dsm_free(self->dsm, x));
}

static void routines_take_global_addresses(void **state)
{
    (void)state;
    run_ranks(&(job){.processes = true, .hosts = "2"}, 2, compute_far_from_home);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(routines_take_global_addresses)};

    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
