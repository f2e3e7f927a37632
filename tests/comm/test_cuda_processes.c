/* Two and three processes that share a card. */
#include "card.h"

enum { QUEUED_CALLS = 16, COUNT = 1000 };

static void queue_allreduces(job_rank *self, float *sums, int calls, tutti_stream *stream)
{
    for (int i = 0; i < calls; i++)
        check_ok(tutti_allreduce(sums, sums, COUNT, TUTTI_F32, TUTTI_SUM, self->comm, stream));
}

/* The peer starts only once all of the early rank's calls have returned. */
static void enqueue_before_the_peer(job_rank *self, rig *r, int early)
{
    float values[COUNT], *sums = (float *)rig_memory(r, MEMORY_DEVICE, sizeof values);
    tutti_stream *stream = rig_stream(r, STREAM_DEVICE);
    int idle;

    job_note("enqueueing on rank %d before its peer", early);
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(i * self->rank);
    check_ok(tutti_memcpy(sums, values, sizeof values, NULL));
    if (self->rank != early)
        job_await(early);
    queue_allreduces(self, sums, QUEUED_CALLS, stream);
    if (self->rank == early) {
        check_ok(tutti_stream_query(stream, &idle));
        check(!idle);
        job_raise(early);
    }
    check_ok(tutti_stream_wait(stream));
    check_ok(tutti_memcpy(values, sums, sizeof values, NULL));
    for (int i = 0; i < COUNT; i++)
        check(values[i] == (float)(i << (QUEUED_CALLS - 1)));
}

static void try_queues(driver *d)
{
    driver_begin(d, "300 calls before a wait", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 300});
    try_collective(d, COLLECTIVE_ALLREDUCE, 300, 4 * KIB);
    try_all_collectives(d, 30, 4 * KIB);
    driver_begin(d, "the default stream", (manner){ON_CARD, KIND(STREAM_DEFAULT), .depth = 10});
    try_all_collectives(d, 4, MIB);
    driver_begin(d, "sends and recvs", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 8, .dawdles = true});
    try_collective(d, COLLECTIVE_SEND, 48, MIB);
}

static void two_ranks(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    card_try_manners(&d, 10);
    try_queues(&d);
    driver_begin(&d, "small counts", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 64});
    try_small_counts(&d, 20);
    driver_begin(&d, "large buffers", (manner){ON_CARD, KIND(STREAM_DEVICE), .depth = 1});
    try_large(&d, 40 * MIB);
    driver_begin(&d, "a late peer", d.manner);
    for (int early = 0; early < 2; early++)
        enqueue_before_the_peer(self, &d.rigs[0], early);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void three_ranks(job_rank *self)
{
    driver d;

    card_open(&d, &self->comm, 1, self->seed);
    card_try_manners(&d, 6);
    try_queues(&d);
    driver_begin(&d, "done", d.manner);
    driver_close(&d);
}

static void test_two_processes(void **state)
{
    (void)state;
    job_run(card_job(2, 1), two_ranks);
}

static void test_three_processes(void **state)
{
    (void)state;
    job_run(card_job(3, 2), three_ranks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_two_processes),
                                       cmocka_unit_test(test_three_processes)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
