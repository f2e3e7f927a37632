/* Ranks that are late, or wait for each other. */
#include <pthread.h>
#include <signal.h>

#include "scene.h"

#define WARN_SOON "TUTTI_WARN_AFTER=0.2"

/* A warning shows the waits as they are, so a cycle needs all its ranks to have arrived by then. */
#define WARN_OF_CYCLE "TUTTI_WARN_AFTER=0.7"

static void await_warning(void)
{
    scene_await_log("still waiting");
    /* Time for a second warning, were there one. */
    clock_sleep(0.3);
}

static void come_late(player *self)
{
    assert_works(self->comm);
    scene_pause(self);
    if (self->rank % 2) {
        await_warning();
        assert_says(scene_log(),
                    "tutti: warning: barrier, call 2 on \"world\": after * s, still waiting for ranks 1,3; "
                    "%s last called allreduce, call 1; %s last called allreduce, call 1\n",
                    who(1), who(3));
    }
    assert_ok(tutti_barrier(self->comm, NULL));
    assert_works(self->comm);
}

static void one_warning_lists_the_missing(void **state)
{
    (void)state;
    for (int threads = 0; threads < 2; threads++)
        assert_int_equal(
            occurrences(scene_run(&(scene){
                            .size = 4, .play = come_late, .threads = threads, .settings = {WARN_SOON}}),
                        "warning"),
            1);
}

/* The root runs ahead, so it and rank 1 are held up in different calls. */
static void miss_a_stream_of_broadcasts(player *self)
{
    scene_pause(self);
    if (self->rank == 2)
        await_warning();
    for (int32_t i = 0; i < 200; i++) {
        int32_t value = self->rank ? -1 : i;
        assert_ok(tutti_broadcast(&value, &value, 1, TUTTI_I32, 0, self->comm, NULL));
        assert_int_equal(value, i);
    }
}

static void one_stall_in_two_calls_gets_one_warning(void **state)
{
    const char *log =
        scene_run(&(scene){.size = 3, .play = miss_a_stream_of_broadcasts, .settings = {WARN_SOON}});

    (void)state;
    assert_int_equal(occurrences(log, "warning"), 1);
    assert_says(log, "rank 2 (*) has called no collective");
}

static void never_come(player *self)
{
    double start = clock_now();

    scene_pause(self);
    if (self->rank != 1) {
        assert_reports(
            tutti_barrier(self->comm, NULL), TUTTI_ERR_TIMEOUT,
            "barrier, call 1 on \"world\": after *still waiting for rank 1; %s has called no collective",
            who(1));
        assert_true(clock_now() - start > 0.5);
    }
    scene_pause(self);
    assert_fails(tutti_barrier(self->comm, NULL), TUTTI_ERR_TIMEOUT, "still waiting for rank 1");
    shrink_to(self, 3);
}

static void a_timeout_follows_the_warning(void **state)
{
    (void)state;
    assert_int_equal(occurrences(scene_run(&(scene){.size = 3,
                                                    .play = never_come,
                                                    .settings = {"TUTTI_WARN_AFTER=0.5", "TUTTI_TIMEOUT=1"}}),
                                 "warning"),
                     1);
}

static void stay_after_gather(player *self)
{
    scene_pause(self);
}

static void never_join(player *self)
{
    if (self->rank == 1 && scene_way() != BY_ALLGATHER) {
        scene_pause(self);
        return;
    }
    if (self->rank == 1)
        self->after_gather = stay_after_gather;
    tutti_status status = scene_join(self, NULL, &self->comm);
    if (self->rank == 1) {
        assert_int_not_equal(status, TUTTI_OK);
        return;
    }
    assert_reports(status, TUTTI_ERR_TIMEOUT,
                   "creating \"world\" with 3 ranks: after *still waiting for rank 1");
    if (scene_way() != BY_ID)
        assert_says(tutti_last_error(), "%s has not joined", who(1));
    scene_pause(self);
}

static void a_rank_that_never_joins_is_named(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++)
        assert_int_equal(occurrences(scene_run(&(scene){.size = 3,
                                                        .play = never_join,
                                                        .way = how,
                                                        .joins_itself = true,
                                                        .settings = {WARN_SOON, "TUTTI_TIMEOUT=0.6"}}),
                                     "warning"),
                         1);
}

static void *wake_rank_1(void *unused)
{
    await_warning();
    kill(scene_pid(1), SIGCONT);
    return unused;
}

static void be_stopped(player *self)
{
    pthread_t waker;
    bool wakes = self->rank == 0;

    scene_pause(self);
    if (wakes)
        assert_int_equal(pthread_create(&waker, NULL, wake_rank_1, NULL), 0);
    if (self->rank == 1)
        signal_after(SIGSTOP, 2e-3);
    for (int32_t warned = 0, own = 0; !warned; own = occurrences(scene_log(), "warning"))
        assert_ok(tutti_allreduce(&own, &warned, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    assert_works(self->comm);
    if (wakes)
        pthread_join(waker, NULL);
}

static void a_stopped_rank_is_late_and_not_dead(void **state)
{
    const char *log = scene_run(&(scene){.size = 3, .play = be_stopped, .settings = {WARN_SOON}});

    (void)state;
    assert_int_equal(occurrences(log, "warning"), 1);
    assert_says(log, "still waiting for rank 1; rank 1 (");
}

static void *abort_after_cycle(void *comm)
{
    scene_await_log("back to the first");
    tutti_comm_abort(comm);
    return NULL;
}

static pthread_t start_watchdog(tutti_comm *comm)
{
    pthread_t watchdog;

    assert_int_equal(pthread_create(&watchdog, NULL, abort_after_cycle, comm), 0);
    return watchdog;
}

enum { FROM_SPLITS, FROM_NEW_JOINS };

/* Rank r enters communicator r first, which every other rank would enter later. */
static void enter_in_turns(player *self)
{
    static const char *const names[] = {"red", "green"};
    tutti_comm *comms[2];

    for (int i = 0; i < 2; i++) {
        tutti_config config = {.size = sizeof config, .name = names[i]};
        assert_ok(self->variant == FROM_SPLITS ? tutti_comm_split(self->comm, i, 0, &comms[i])
                                               : scene_join(self, &config, &comms[i]));
    }
    pthread_t watchdog = start_watchdog(comms[self->rank]);
    assert_fails(tutti_barrier(comms[self->rank], NULL), TUTTI_ERR_ABORTED, NULL);
    pthread_join(watchdog, NULL);
    for (int rank = 0; rank < 2; rank++)
        assert_says(scene_log(), "cycle: *rank %d (pid %d) waits in barrier, call 1 on \"%s\" for rank %d ->",
                    rank, scene_pid(rank),
                    self->variant == FROM_SPLITS ? (rank ? "world/1" : "world/0") : names[rank], !rank);
    scene_pause(self);
    for (int i = 0; i < 2; i++)
        assert_ok(tutti_comm_destroy(comms[i]));
}

static void opposite_orders_show_the_cycle(void **state)
{
    (void)state;
    for (int variant = 0; variant < 4; variant++)
        scene_run(&(scene){.size = 2,
                           .play = enter_in_turns,
                           .variant = variant % 2,
                           .way = BY_ID,
                           .threads = variant / 2,
                           .settings = {WARN_OF_CYCLE}});
}

/* Communicator i holds ranks i and i + 1. */
static void wait_in_a_ring(player *self)
{
    tutti_comm *edges[3];

    for (int i = 0; i < 3; i++)
        assert_ok(tutti_comm_split(self->comm, (i + 2) % 3 == self->rank ? -1 : i, 0, &edges[i]));
    pthread_t watchdog = start_watchdog(edges[self->rank]);
    assert_fails(tutti_barrier(edges[self->rank], NULL), TUTTI_ERR_ABORTED, NULL);
    pthread_join(watchdog, NULL);
    assert_says(scene_log(), "cycle: * -> * -> * -> back to the first");
    assert_says(scene_log(), "cycle: *(pid %d) waits in barrier, call 1 on \"world/%d\"",
                scene_pid(self->rank), self->rank);
    scene_pause(self);
    for (int i = 0; i < 3; i++)
        assert_ok(tutti_comm_destroy(edges[i]));
}

static void a_cycle_of_three_is_shown(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = wait_in_a_ring, .settings = {WARN_OF_CYCLE}});
}

static void receive_from_each_other(player *self)
{
    int32_t value;

    scene_pause(self);
    assert_reports(
        self->variant && self->rank ? tutti_barrier(self->comm, NULL)
                                    : tutti_recv(&value, 1, TUTTI_I32, !self->rank, self->comm, NULL),
        TUTTI_ERR_TIMEOUT,
        "cycle: *rank 0 (pid %d) waits in recv from rank 1, call 1 on \"world\" for rank 1", scene_pid(0));
    assert_says(tutti_last_error(), "cycle: *rank 1 (pid %d) waits in %s", scene_pid(1),
                self->variant ? "barrier" : "recv from rank 0");
}

static void a_timeout_shows_a_cycle_of_recvs(void **state)
{
    (void)state;
    for (int variant = 0; variant < 2; variant++)
        scene_run(&(scene){.size = 2,
                           .play = receive_from_each_other,
                           .variant = variant,
                           .settings = {"TUTTI_TIMEOUT=0.7"}});
}

static void wait_in_line(player *self)
{
    int32_t value = 5;

    scene_pause(self);
    if (self->rank == 2)
        scene_await_log("chain of waits");
    else
        assert_ok(tutti_recv(&value, 1, TUTTI_I32, self->rank + 1, self->comm, NULL));
    if (self->rank > 0)
        assert_ok(tutti_send(&value, 1, TUTTI_I32, self->rank - 1, self->comm, NULL));
}

static void a_chain_is_not_called_a_cycle(void **state)
{
    const char *log = scene_run(&(scene){.size = 3, .play = wait_in_line, .settings = {WARN_OF_CYCLE}});

    (void)state;
    assert_says(log, "The chain of waits: rank 0 * for rank 1 -> rank 1 * for rank 2\n");
    assert_int_equal(occurrences(log, "cycle"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_warning_lists_the_missing),
        cmocka_unit_test(one_stall_in_two_calls_gets_one_warning),
        cmocka_unit_test(a_timeout_follows_the_warning),
        cmocka_unit_test(a_rank_that_never_joins_is_named),
        cmocka_unit_test(a_stopped_rank_is_late_and_not_dead),
        cmocka_unit_test(opposite_orders_show_the_cycle),
        cmocka_unit_test(a_cycle_of_three_is_shown),
        cmocka_unit_test(a_timeout_shows_a_cycle_of_recvs),
        cmocka_unit_test(a_chain_is_not_called_a_cycle),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
