/* Tasks on CPU streams. */
#include "base/util.h"
#include "device/fixtures.h"

typedef struct {
    tutti_stream *stream;
    int next, out_of_order;
} counter;

typedef struct {
    counter *count;
    int number;
} numbered_task;

static tutti_status count_in(void *argument)
{
    numbered_task *task = argument;

    task->count->out_of_order += task->count->next++ != task->number;
    return TUTTI_OK;
}

static tutti_status give_up(void *argument)
{
    return error_set(TUTTI_ERR_ABORTED, "%s gave up", (const char *)argument);
}

static tutti_status drain_own_stream(void *argument)
{
    counter *count = argument;

    count->next++;
    return stream_drain(NULL, count->stream);
}

/* Each round is longer, so the ring grows while its tasks wrap round its end. */
static void tasks_run_in_order_while_the_queue_grows(void **state)
{
    static numbered_task tasks[5000];
    counter count = {0};
    stream_gate gate;
    int queued = 0;

    (void)state;
    assert_ok(tutti_stream_create(device_cpu(), &count.stream));
    for (int end = 37; end < (int)COUNT_OF(tasks); end *= 3) {
        gate_shut(&gate, count.stream);
        for (; queued < end; queued++) {
            tasks[queued] = (numbered_task){&count, queued};
            assert_ok(stream_submit(count.stream, count_in, &tasks[queued]));
        }
        gate_open(&gate, 0);
        assert_ok(tutti_stream_wait(count.stream));
        assert_int_equal(count.next, queued);
        gate_destroy(&gate);
    }
    assert_int_equal(count.out_of_order, 0);
    tutti_stream_destroy(count.stream);
}

static void a_sleeping_worker_wakes(void **state)
{
    counter count = {0};

    (void)state;
    assert_ok(tutti_stream_create(device_cpu(), &count.stream));
    for (int i = 0; i < 300; i++) {
        numbered_task task = {&count, i};
        clock_sleep(i * 1e-6);
        assert_ok(stream_submit(count.stream, count_in, &task));
        assert_ok(tutti_stream_wait(count.stream));
        assert_int_equal(count.next, i + 1);
    }
    tutti_stream_destroy(count.stream);
}

static void work_goes_on_after_a_failure(void **state)
{
    counter count = {0};

    (void)state;
    assert_ok(tutti_stream_create(device_cpu(), &count.stream));
    assert_ok(stream_submit(count.stream, give_up, "the first"));
    assert_ok(stream_submit(count.stream, give_up, "the second"));
    assert_ok(stream_submit(count.stream, drain_own_stream, &count));
    assert_fails(tutti_stream_wait(count.stream), TUTTI_ERR_ABORTED, "the first gave up");
    assert_int_equal(count.next, 1);
    tutti_stream_destroy(count.stream);
}

static void destroying_waits_and_a_reference_outlives_it(void **state)
{
    counter count = {0};
    numbered_task task = {&count, 0};
    stream_gate gate;

    (void)state;
    assert_ok(tutti_stream_create(device_cpu(), &count.stream));
    stream_retain(count.stream);
    gate_shut(&gate, count.stream);
    assert_ok(stream_submit(count.stream, count_in, &task));
    gate_open(&gate, 0.02);
    tutti_stream_destroy(count.stream);
    assert_int_equal(count.next, 1);
    stream_fail(count.stream, give_up("a latecomer"));
    assert_int_equal(count.stream->error.status, TUTTI_ERR_ABORTED);
    stream_release(count.stream);
    gate_destroy(&gate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_run_in_order_while_the_queue_grows),
        cmocka_unit_test(a_sleeping_worker_wakes),
        cmocka_unit_test(work_goes_on_after_a_failure),
        cmocka_unit_test(destroying_waits_and_a_reference_outlives_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
