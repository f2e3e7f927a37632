/* Failures of work on CPU streams. */
#include "device_rows.h"
#include "scene.h"

static void each_failure_comes_from_the_stream(void **state)
{
    (void)state;
    device_rows_without_deaths("cpu", true);
    device_rows_with_deaths("cpu", true);
}

static void blocking_calls_fail_beside_a_held_stream(void **state)
{
    (void)state;
    device_rows_without_deaths("cpu", false);
    device_rows_with_deaths("cpu", false);
}

enum { ASK_STREAM, ASK_COMM, SHRINK_AT_ONCE, DESTROY_AT_ONCE, REACTION_COUNT };

static void lose_a_rank_behind_a_queue(player *self)
{
    tutti_stream *stream;
    tutti_status status = TUTTI_OK;
    int idle = 0;

    assert_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    for (int i = 0; i < (self->rank == 2 ? 5 : 300); i++)
        assert_ok(tutti_barrier(self->comm, stream));
    scene_pause(self);
    if (self->rank == 2) {
        assert_ok(tutti_stream_wait(stream));
        scene_die(self);
    }
    if (self->variant == SHRINK_AT_ONCE) {
        shrink_to(self, 2);
    } else if (self->variant == DESTROY_AT_ONCE) {
        assert_ok(tutti_comm_destroy(self->comm));
        self->comm = NULL;
    }
    while (self->variant == ASK_COMM && !tutti_comm_query(self->comm))
        clock_sleep(1e-3);
    for (; !status && !idle; clock_sleep(1e-3))
        status = tutti_stream_query(stream, &idle);
    assert_reports(status, TUTTI_ERR_PEER_LOST, "%s", who(2));
    /* The calls behind it fail too, and may do so after the query. */
    status = tutti_stream_wait(stream);
    assert_true(status == TUTTI_OK || status == TUTTI_ERR_PEER_LOST);
    assert_ok(tutti_stream_query(stream, &idle));
    assert_true(idle);
    tutti_stream_destroy(stream);
}

static void a_long_queue_is_released(void **state)
{
    (void)state;
    for (int reaction = 0; reaction < REACTION_COUNT; reaction++)
        scene_run(&(scene){.size = 3, .play = lose_a_rank_behind_a_queue, .variant = reaction});
}

static void shrink_with_work_queued(player *self)
{
    tutti_stream *stream;
    int32_t own = 1, sums[100] = {0};

    assert_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        assert_ok(tutti_allreduce(&own, &sums[i], 1, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    shrink_to(self, self->size);
    assert_ok(tutti_stream_wait(stream));
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        assert_int_equal(sums[i], self->size);
    tutti_stream_destroy(stream);
}

static void a_healthy_queue_outlasts_a_shrink(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = shrink_with_work_queued});
    scene_run(&(scene){.size = 3, .play = shrink_with_work_queued, .threads = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_failure_comes_from_the_stream),
        cmocka_unit_test(blocking_calls_fail_beside_a_held_stream),
        cmocka_unit_test(a_long_queue_is_released),
        cmocka_unit_test(a_healthy_queue_outlasts_a_shrink),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
