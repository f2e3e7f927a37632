/* Ranks of one process that share a card. */
#include "card.h"

static void try_everything(tutti_comm *const *comms, int count, uint64_t seed)
{
    driver d;

    card_open(&d, comms, count, seed);
    card_try_manners(&d, 8);
    driver_begin(&d, "300 calls before a wait", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 300});
    try_all_collectives(&d, 30, 4 * KIB);
    driver_begin(&d, "large buffers", d.manner);
    try_large(&d, 9 * MIB);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void drive_own_rank(job_rank *self)
{
    try_everything(&self->comm, 1, self->seed);
}

static void drive_all_ranks(job_rank *self)
{
    const char *const *devices = self->context;
    tutti_comm *comms[3];

    check_ok(tutti_init_all(3, devices, &self->config, comms));
    try_everything(comms, 3, self->seed);
    for (int rank = 0; rank < 3; rank++)
        check_ok(tutti_comm_destroy(comms[rank]));
}

static void test_a_thread_for_each_rank(void **state)
{
    (void)state;
    for (int size = 1; size <= 3; size += 2) {
        job j = card_job(size, 7);
        j.processes = false;
        job_run(j, drive_own_rank);
    }
}

static void test_one_thread_for_all_ranks(void **state)
{
    static const char *devices[][3] = {{"cuda:0", "cuda:0", "cuda:0"}, {"cpu", "cuda:0", "cuda:0"}};
    job j = card_job(1, 8);

    (void)state;
    j.processes = false;
    j.unjoined = true;
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        j.context = (void *)devices[i];
        job_run(j, drive_all_ranks);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_thread_for_each_rank),
                                       cmocka_unit_test(test_one_thread_for_all_ranks)};

    test_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
