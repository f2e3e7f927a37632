/* Calls on CPU streams. */
#include <stdlib.h>

#include "properties.h"

enum { ENQUEUED, PEER_FINISHED };

static void queue_trials(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){KIND(MEMORY_DEVICE), KIND(STREAM_CPU), .depth = 300, .hostile = true});
    try_all_collectives(&d, 30, 2 * KIB);
    driver_begin(&d, NULL,
                 (manner){.streams = KIND(STREAM_NONE) | KIND(STREAM_CPU), .depth = 4, .groups = true});
    try_all_collectives(&d, SCALED(30), 512 * KIB);
    driver_close(&d);
}

static void test_calls_run_in_stream_order(void **state)
{
    (void)state;
    job_run((job){.size = 2, .seed = 1}, queue_trials);
    job_run((job){.size = 4, .seed = 2, .settings = {"TUTTI_SCRATCH=1M"}}, queue_trials);
}

/* Rank 1 starts only after rank 0's call has returned, and ends while rank 0 is not in the library. */
static void overlap(job_rank *self)
{
    rig r = {.device = tutti_comm_device(self->comm)};
    size_t count = MIB;
    int32_t *values = (int32_t *)rig_memory(&r, MEMORY_HOST, count * sizeof *values);
    tutti_stream *stream = rig_stream(&r, self->rank == 0 ? STREAM_CPU : STREAM_NONE);
    int idle;

    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)i + self->rank;
    if (!stream)
        job_await(ENQUEUED);
    check_ok(tutti_allreduce(values, values, count, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    if (stream) {
        check_ok(tutti_stream_query(stream, &idle));
        check(!idle);
        job_raise(ENQUEUED);
        job_await(PEER_FINISHED);
        check_ok(tutti_stream_wait(stream));
    }
    job_raise(PEER_FINISHED);
    for (size_t i = 0; i < count; i++)
        check(values[i] == 2 * (int32_t)i + 1);
    rig_close(&r);
}

static void test_a_stream_works_beside_its_caller(void **state)
{
    (void)state;
    job_run((job){.size = 2}, overlap);
}

/* Rank 0 has all its calls in flight at once, and rank 1 has one stream, so only their order pairs them. */
static void interleave(job_rank *self)
{
    enum { CALLS = 200, STREAMS = 3 };
    tutti_stream *streams[STREAMS + 1] = {0};
    int32_t values[CALLS];

    for (int i = 0; i < STREAMS; i++)
        check_ok(tutti_stream_create(tutti_comm_device(self->comm), &streams[i]));
    for (int i = 0; i < CALLS; i++) {
        tutti_stream *stream = streams[self->rank ? 0 : i % 50 == 49 ? STREAMS : i % STREAMS];
        values[i] = self->rank ? i : 1000 * i;
        check_ok(tutti_allreduce(&values[i], &values[i], 1, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    }
    for (int i = 0; i < STREAMS; i++)
        tutti_stream_destroy(streams[i]);
    for (int i = 0; i < CALLS; i++)
        check(values[i] == 1001 * i);
}

static void test_calls_on_several_streams_keep_the_order_of_entry(void **state)
{
    (void)state;
    job_run((job){.size = 2}, interleave);
}

static void span_streams(job_rank *self)
{
    tutti_stream *streams[3] = {0};
    tutti_comm *comms[3] = {self->comm};
    int32_t sums[3];

    for (int i = 1; i < 3; i++) {
        check_ok(tutti_comm_split(self->comm, 0, 0, &comms[i]));
        check_ok(tutti_stream_create(tutti_comm_device(self->comm), &streams[i]));
    }
    check_ok(tutti_group_begin());
    for (int step = 0; step < 3; step++) {
        int i = (step + self->rank) % 3;
        sums[i] = (i + 1) * self->rank;
        check_ok(tutti_allreduce(&sums[i], &sums[i], 1, TUTTI_I32, TUTTI_SUM, comms[i], streams[step]));
    }
    check_ok(tutti_group_end());
    for (int i = 1; i < 3; i++)
        check_ok(tutti_stream_wait(streams[i]));
    check(sums[0] == 3 && sums[1] == 6 && sums[2] == 9);
    for (int i = 1; i < 3; i++) {
        tutti_stream_destroy(streams[i]);
        check_ok(tutti_comm_destroy(comms[i]));
    }
}

static void test_a_group_spans_streams_and_communicators(void **state)
{
    (void)state;
    job_run((job){.size = 3}, span_streams);
}

static void leave_early(job_rank *self)
{
    tutti_stream *stream;
    int32_t *own, sum = 0;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    check_ok(tutti_malloc(tutti_comm_device(self->comm), sizeof *own, (void **)&own));
    *own = self->rank + 20;
    if (self->rank == 1)
        job_await(ENQUEUED);
    check_ok(tutti_barrier(self->comm, stream));
    check_ok(tutti_allreduce(own, &sum, 1, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    job_raise(ENQUEUED);
    tutti_free(own);
    tutti_comm *comm = self->comm;
    self->comm = NULL;
    check_ok(tutti_comm_destroy(comm));
    check(sum == 41);
    tutti_stream_destroy(stream);
}

static void test_freeing_and_destroying_wait_for_queued_calls(void **state)
{
    (void)state;
    job_run((job){.size = 2}, leave_early);
}

static void test_a_refusal_does_not_wait_for_its_turn(void **state)
{
    tutti_config config = {.size = sizeof config, .device = "cpu", .timeout_seconds = 20};
    tutti_comm *comms[2];
    tutti_stream *streams[2];
    int32_t values[2] = {1, 2};

    (void)state;
    assert_ok(tutti_init_all(2, NULL, &config, comms));
    for (int rank = 0; rank < 2; rank++) {
        int32_t *value = &values[rank];
        assert_ok(tutti_stream_create(tutti_comm_device(comms[rank]), &streams[rank]));
        assert_ok(tutti_allreduce(value, value, 1, TUTTI_I32, TUTTI_SUM, comms[rank], streams[rank]));
        assert_fails(tutti_allreduce(NULL, value, 1, TUTTI_I32, TUTTI_SUM, comms[rank], streams[rank]),
                     TUTTI_ERR_ARGUMENT, "allreduce, call 2 on \"world\": the send buffer is null");
        assert_ok(tutti_allreduce(value, value, 1, TUTTI_I32, TUTTI_SUM, comms[rank], streams[rank]));
    }
    for (int rank = 0; rank < 2; rank++) {
        assert_ok(tutti_stream_wait(streams[rank]));
        assert_int_equal(values[rank], 6);
        tutti_stream_destroy(streams[rank]);
        assert_ok(tutti_comm_destroy(comms[rank]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_run_in_stream_order),
        cmocka_unit_test(test_a_refusal_does_not_wait_for_its_turn),
        cmocka_unit_test(test_a_stream_works_beside_its_caller),
        cmocka_unit_test(test_calls_on_several_streams_keep_the_order_of_entry),
        cmocka_unit_test(test_a_group_spans_streams_and_communicators),
        cmocka_unit_test(test_freeing_and_destroying_wait_for_queued_calls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
