/* Several threads of one rank on one communicator. */
#include <pthread.h>
#include <stdlib.h>

#include "scene.h"

enum { IN_BARRIER, IN_RECV, IN_LARGE_SEND, IN_SPLIT, IN_GROUP, PLACE_COUNT };
enum { LARGE = 1 << 24, CALLS = 500 };

static void *abort_soon(void *comm)
{
    scene_await_log("on \"world\": after");
    tutti_comm_abort(comm);
    return NULL;
}

/* Rank 2 never comes. */
static tutti_status block(const player *self, char *buffer)
{
    tutti_comm *part;

    switch (self->variant) {
    case IN_RECV:
        return tutti_recv(buffer, 1, TUTTI_U8, 2, self->comm, NULL);
    case IN_LARGE_SEND:
        return tutti_send(buffer, LARGE, TUTTI_U8, 2, self->comm, NULL);
    case IN_SPLIT:
        return tutti_comm_split(self->comm, 0, 0, &part);
    case IN_GROUP:
        assert_ok(tutti_group_begin());
        assert_ok(tutti_barrier(self->comm, NULL));
        assert_ok(tutti_recv(buffer, 1, TUTTI_U8, 2, self->comm, NULL));
        return tutti_group_end();
    default:
        return tutti_barrier(self->comm, NULL);
    }
}

static void be_aborted(player *self)
{
    char *buffer = calloc(LARGE, 1);
    bool aborts = self->rank == 0;
    pthread_t watchdog;

    scene_pause(self);
    if (aborts)
        assert_int_equal(pthread_create(&watchdog, NULL, abort_soon, self->comm), 0);
    if (self->rank != 2)
        assert_reports(block(self, buffer), TUTTI_ERR_ABORTED, "%s aborted \"world\"", who(0));
    if (aborts)
        pthread_join(watchdog, NULL);
    scene_pause(self);
    assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_ABORTED, "%s aborted", who(0));
    shrink_to(self, 3);
    free(buffer);
}

static void abort_ends_any_wait(void **state)
{
    (void)state;
    for (int place = 0; place < 2 * PLACE_COUNT; place++)
        scene_run(&(scene){.size = 3,
                           .play = be_aborted,
                           .variant = place % PLACE_COUNT,
                           .threads = place / PLACE_COUNT,
                           .settings = {"TUTTI_WARN_AFTER=0.05"}});
}

static void *abort_at_once(void *comm)
{
    tutti_comm_abort(comm);
    return NULL;
}

static void abort_against_mismatch(player *self)
{
    for (int round = 0; round < 50; round++) {
        int32_t values[3] = {0};
        pthread_t watchdog;

        scene_pause(self);
        assert_int_equal(pthread_create(&watchdog, NULL, abort_at_once, self->comm), 0);
        tutti_status status =
            tutti_allreduce(values, values, (size_t)self->rank + 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL);
        pthread_join(watchdog, NULL);
        assert_true(status == TUTTI_ERR_ABORTED || status == TUTTI_ERR_MISMATCH);
        assert_int_equal(tutti_comm_query(self->comm), status);
        shrink_to(self, self->size);
    }
}

static void of_racing_failures_one_counts(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = abort_against_mismatch});
}

static void *sum_often(void *comm)
{
    for (int i = 0; i < CALLS; i++)
        assert_works(comm);
    return NULL;
}

static void *exchange_often(void *comm)
{
    int peer = !tutti_comm_rank(comm);

    for (int32_t i = 0, received = -1; i < CALLS; i++) {
        assert_ok(tutti_group_begin());
        assert_ok(tutti_send(&i, 1, TUTTI_I32, peer, comm, NULL));
        assert_ok(tutti_recv(&received, 1, TUTTI_I32, peer, comm, NULL));
        assert_ok(tutti_group_end());
        assert_int_equal(received, i);
    }
    return NULL;
}

static void share_a_communicator(player *self)
{
    pthread_t others[2];

    assert_int_equal(pthread_create(&others[0], NULL, sum_often, self->comm), 0);
    assert_int_equal(pthread_create(&others[1], NULL, exchange_often, self->comm), 0);
    sum_often(self->comm);
    for (int i = 0; i < 2; i++)
        pthread_join(others[i], NULL);
}

static void calls_of_several_threads_take_turns(void **state)
{
    (void)state;
    for (int threads = 0; threads < 2; threads++)
        scene_run(&(scene){.size = 2, .play = share_a_communicator, .threads = threads});
}

static void *enter_barrier(void *comm)
{
    assert_ok(tutti_barrier(comm, NULL));
    return NULL;
}

/* Rank 0's second thread enters while its first is blocked, and rank 1 expects them in that order. */
static void enter_second(player *self)
{
    pthread_t first;

    if (self->rank == 0) {
        assert_int_equal(pthread_create(&first, NULL, enter_barrier, self->comm), 0);
        scene_await_log("barrier, call 1");
        assert_works(self->comm);
        pthread_join(first, NULL);
    } else {
        scene_await_log("barrier, call 1");
        clock_sleep(0.05);
        enter_barrier(self->comm);
        assert_works(self->comm);
    }
}

static void the_order_is_that_of_entry(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = enter_second, .settings = {"TUTTI_WARN_AFTER=0.05"}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(abort_ends_any_wait),
        cmocka_unit_test(of_racing_failures_one_counts),
        cmocka_unit_test(calls_of_several_threads_take_turns),
        cmocka_unit_test(the_order_is_that_of_entry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
