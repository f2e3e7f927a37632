/* tutti_comm_busy, with CPU streams. tests/compat/nccl has it with a card's. */
#include "support/job.h"

enum { FLAG_ASKED };

static void queue_a_barrier(job_rank *self)
{
    tutti_stream *stream;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    check(!tutti_comm_busy(self->comm));
    if (self->rank == 1)
        job_await(FLAG_ASKED);
    check_ok(tutti_barrier(self->comm, stream));
    check(self->rank == 1 || tutti_comm_busy(self->comm));
    job_raise(FLAG_ASKED);
    check_ok(tutti_stream_wait(stream));
    check(!tutti_comm_busy(self->comm));
    tutti_stream_destroy(stream);
}

static void test_a_rank_is_busy_until_its_queued_call_has_run(void **state)
{
    (void)state;
    assert_false(tutti_comm_busy(NULL));
    job_run((job){.size = 2}, queue_a_barrier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_rank_is_busy_until_its_queued_call_has_run)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
