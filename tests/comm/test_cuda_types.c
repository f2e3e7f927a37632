/* Every type and operation on a card. Processes share them out, so that kernels compile side by side. */
#include "card.h"
#include "local.h"

enum { PARTS = 4, PART_SIZE = 2, LOCAL_PROCESSES = 6 };

static void allreduce_a_share(job_rank *self)
{
    tutti_comm *share;
    driver d;

    check_ok(tutti_comm_split(self->comm, self->rank % PARTS, 0, &share));
    driver_open(&d, &share, 1, self->seed);
    driver_begin(&d, "a share of the allreduces", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 3});
    try_types_and_ops(&d, COLLECTIVE_ALLREDUCE, self->rank % PARTS, PARTS, 256 * KIB);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
    check_ok(tutti_comm_destroy(share));
}

static void reduce_a_share(job_rank *self)
{
    /* 128 inputs are the most that a kernel takes. */
    static const size_t inputs[LOCAL_PROCESSES] = {1, 3, 8, 33, 128, 129};
    local_setup s = {.memory = MEMORY_DEVICE, .stream = self->rank % STREAM_KINDS, .random = self->seed};

    check_ok(tutti_device_open("cuda:0", &s.rig.device));
    local_try_types_and_ops(&s, 5, self->rank, self->size);
    local_try_narrow_floats(&s, self->rank, self->size);
    for (s.stream = 0; s.stream < STREAM_KINDS; s.stream++) {
        for (s.memory = 0; s.memory < MEMORY_KINDS; s.memory++)
            local_try(&s, inputs[self->rank], 200003 / inputs[self->rank], TUTTI_BF16, TUTTI_AVG);
    }
    rig_close(&s.rig);
    tutti_device_close(s.rig.device);
}

static void test_allreduce(void **state)
{
    (void)state;
    job_run(card_job(PARTS * PART_SIZE, 9), allreduce_a_share);
}

static void test_reduce_local(void **state)
{
    job j = card_job(LOCAL_PROCESSES, 10);

    (void)state;
    j.unjoined = true;
    job_run(j, reduce_a_share);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_allreduce), cmocka_unit_test(test_reduce_local)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
