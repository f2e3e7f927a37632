/* Survivors that go on. The tests of each kind of failure end with a shrink too. */
#include <pthread.h>

#include "scene.h"

#define WARN_SOON "TUTTI_WARN_AFTER=0.05"

/* `expected` has a bit for each of the job's ranks that must be there, in order. */
static void assert_members(const player *self, unsigned expected)
{
    int32_t seat = self->rank, seats[SCENE_MOST_RANKS];

    assert_int_equal(tutti_comm_size(self->comm), __builtin_popcount(expected));
    assert_ok(tutti_allgather(&seat, seats, 1, TUTTI_I32, self->comm, NULL));
    for (int rank = 0; expected; rank++, expected &= expected - 1)
        assert_int_equal(seats[rank], __builtin_ctz(expected));
}

static void dwindle(player *self)
{
    static const int victims[] = {0, 3, 5, 1, 4};
    unsigned alive = (1U << self->size) - 1;

    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        scene_pause(self);
        if (self->rank == victims[i])
            scene_die(self);
        assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "pid %d)",
                       scene_pid(victims[i]));
        alive &= ~(1U << victims[i]);
        shrink_to(self, __builtin_popcount(alive));
        assert_members(self, alive);
    }
}

static void ranks_can_die_one_by_one(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++)
        scene_run(&(scene){.size = 6, .play = dwindle, .way = how});
}

static void *die_after_warning(void *self)
{
    scene_await_log("comm_shrink on \"world\"");
    scene_die(self);
}

/* Rank 0 is lost. Rank 1 dies when the others wait in the shrink, outside it or inside. */
static void die_during_shrink(player *self)
{
    pthread_t killer;

    scene_pause(self);
    if (self->rank == 0)
        scene_die(self);
    if (self->rank == 1 && !self->variant)
        die_after_warning(self);
    if (self->rank == 1)
        assert_int_equal(pthread_create(&killer, NULL, die_after_warning, self), 0);
    if (self->rank == 4)
        scene_await_end(1);
    shrink_to(self, 3);
    assert_members(self, 0x1c);
}

static void a_second_death_is_left_out_too(void **state)
{
    (void)state;
    for (int inside = 0; inside < 2; inside++)
        scene_run(&(scene){.size = 5, .play = die_during_shrink, .variant = inside, .settings = {WARN_SOON}});
}

/* Rank 1 waits for rank 0, which lives but has gone to shrink. */
static void shrink_under_a_waiter(player *self)
{
    int32_t value;

    scene_pause(self);
    if (self->rank == 2)
        scene_die(self);
    if (self->rank == 1)
        assert_reports(tutti_recv(&value, 1, TUTTI_I32, 0, self->comm, NULL), TUTTI_ERR_PEER_LOST,
                       "\"world\" is being shrunk: %s", who(2));
    shrink_to(self, 2);
}

static void a_shrink_frees_ranks_that_did_not_need_the_dead_one(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = shrink_under_a_waiter});
}

static void shrink_in_health(player *self)
{
    for (int i = 0; i < 20; i++) {
        tutti_comm *copy;
        assert_ok(tutti_comm_shrink(self->comm, &copy));
        assert_int_equal(tutti_comm_rank(copy), self->rank);
        assert_works(copy);
        assert_works(self->comm);
        assert_ok(tutti_comm_destroy(copy));
    }
    assert_fails(tutti_comm_shrink(self->comm, NULL), TUTTI_ERR_ARGUMENT, "null");
}

static void a_healthy_communicator_is_copied_and_lives_on(void **state)
{
    (void)state;
    for (int threads = 0; threads < 2; threads++)
        scene_run(&(scene){.size = 3, .play = shrink_in_health, .threads = threads});
}

static void *interfere(void *comm)
{
    tutti_comm *survivors;

    scene_await_log("comm_shrink on \"world\"");
    assert_fails(tutti_comm_shrink(comm, &survivors), TUTTI_ERR_ARGUMENT, "another thread is shrinking");
    tutti_comm_abort(comm);
    return NULL;
}

static void give_up_and_try_again(player *self)
{
    tutti_comm *survivors = NULL;
    pthread_t watchdog;

    if (self->rank == 0 && self->variant) {
        assert_int_equal(pthread_create(&watchdog, NULL, interfere, self->comm), 0);
        assert_fails(tutti_comm_shrink(self->comm, &survivors), TUTTI_ERR_ABORTED, "aborted its comm_shrink");
        pthread_join(watchdog, NULL);
    } else if (self->rank == 0) {
        assert_reports(tutti_comm_shrink(self->comm, &survivors), TUTTI_ERR_TIMEOUT,
                       "comm_shrink on \"world\": *waiting for rank 1; %s", who(1));
    }
    assert_null(survivors);
    scene_pause(self);
    shrink_to(self, 2);
}

static void a_shrink_that_timed_out_or_was_aborted_can_be_resumed(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = give_up_and_try_again, .settings = {"TUTTI_TIMEOUT=0.7"}});
    scene_run(&(scene){.size = 2, .play = give_up_and_try_again, .variant = 1, .settings = {WARN_SOON}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_can_die_one_by_one),
        cmocka_unit_test(a_second_death_is_left_out_too),
        cmocka_unit_test(a_shrink_frees_ranks_that_did_not_need_the_dead_one),
        cmocka_unit_test(a_healthy_communicator_is_copied_and_lives_on),
        cmocka_unit_test(a_shrink_that_timed_out_or_was_aborted_can_be_resumed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
