/* Ranks that die or leave while others wait for them. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scene.h"

enum { KILLED, CRASHES, EXITS, EXECUTES, DESTROYS, FORKS_THEN_DIES, END_COUNT };
enum { CUE_SURVIVORS_DONE };

/* Long enough for the others to be asleep in their call. */
#define HEAD_START_SECONDS 0.03

static void meet_end(player *self, int end)
{
    clock_sleep(HEAD_START_SECONDS);
    scene_doom(self);
    if (end == DESTROYS) {
        assert_ok(tutti_comm_destroy(self->comm));
        self->comm = NULL;
        cue_await(CUE_SURVIVORS_DONE);
    } else if (end == EXECUTES) {
        execlp("sleep", "sleep", "0.2", NULL);
    } else if (end == CRASHES) {
        raise(SIGSEGV);
    } else if (end == FORKS_THEN_DIES && fork() == 0) {
        cue_await(CUE_SURVIVORS_DONE);
    } else if (end != EXITS) {
        scene_die(self);
    }
    _exit(EXIT_SUCCESS);
}

static void lose_a_rank(player *self)
{
    int end = self->variant % END_COUNT, victim = self->variant / END_COUNT;

    assert_works(self->comm);
    scene_pause(self);
    if (self->rank == victim)
        meet_end(self, end);
    assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "%s %s", who(victim),
                   end == DESTROYS ? "destroyed its communicator" : "");
    assert_int_equal(tutti_comm_query(self->comm), TUTTI_ERR_PEER_LOST);
    shrink_to(self, self->size - 1);
    cue_give(CUE_SURVIVORS_DONE);
}

static void every_end_is_reported(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++) {
        for (int variant = 0; variant < 2 * END_COUNT; variant++)
            scene_run(&(scene){.size = 3, .play = lose_a_rank, .variant = variant, .way = how});
    }
}

/* Rank 0 waits only for rank 1, which waits for the victim. */
static void lose_the_end_of_a_chain(player *self)
{
    int32_t value;

    if (self->rank == 2)
        meet_end(self, KILLED);
    assert_reports(tutti_recv(&value, 1, TUTTI_I32, self->rank + 1, self->comm, NULL), TUTTI_ERR_PEER_LOST,
                   "recv from rank 2, call 1 on \"world\": %s", who(2));
}

static void those_who_wait_at_second_hand_hear_too(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = lose_the_end_of_a_chain});
}

static void leave_after_the_last_call(player *self)
{
    int32_t value = self->rank ? 0 : 7;

    if (self->rank)
        scene_await_end(0);
    assert_ok(tutti_broadcast(&value, &value, 1, TUTTI_I32, 0, self->comm, NULL));
    assert_int_equal(value, 7);
    if (self->rank == 0)
        scene_die(self);
    assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "%s was killed", who(0));
}

static void a_rank_that_did_its_part_is_not_missed(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = leave_after_the_last_call});
}

static tutti_status join_and_fail(player *self)
{
    tutti_status status = scene_join(self, NULL, &self->comm);

    assert_null(self->comm);
    return status;
}

static void die_now(player *self)
{
    scene_die(self);
}

static void die_before_joining(player *self)
{
    int victim = self->variant;

    if (self->rank == victim && scene_way() == BY_ALLGATHER) {
        self->after_gather = die_now;
    } else if (self->rank == victim) {
        if (scene_way() == BY_ID)
            scene_id(self);
        meet_end(self, KILLED);
    }
    tutti_status status = join_and_fail(self);
    if (scene_way() == BY_ID)
        assert_reports(status, TUTTI_ERR_PEER_LOST, "the id's maker");
    else
        assert_reports(status, TUTTI_ERR_PEER_LOST, "rank %d *before", victim);
    scene_pause(self);
}

static void a_death_before_joining_is_reported(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++) {
        /* Of an id's ranks, only its maker is known before it joins. */
        for (int victim = 0; victim < (how == BY_ID ? 1 : 2); victim++)
            scene_run(&(scene){
                .size = 3, .play = die_before_joining, .variant = victim, .way = how, .joins_itself = true});
    }
}

/* The victim dies when the first two have waited long enough to warn. Rank 2 comes after all is over. */
static void *die_after_warning(void *self)
{
    scene_await_log("still waiting for rank 2");
    scene_die(self);
}

static void come_too_late(player *self)
{
    (void)self;
    cue_await(CUE_SURVIVORS_DONE);
}

static void die_while_joining(player *self)
{
    int victim = self->variant;
    pthread_t killer;

    if (self->rank == victim)
        assert_int_equal(pthread_create(&killer, NULL, die_after_warning, self), 0);
    if (self->rank == 2 && scene_way() == BY_ALLGATHER)
        self->after_gather = come_too_late;
    else if (self->rank == 2)
        come_too_late(self);
    assert_fails(join_and_fail(self), TUTTI_ERR_PEER_LOST, NULL);
    if (self->rank != 2 || scene_way() == BY_LAUNCHER || (scene_way() == BY_ID && victim != 0))
        assert_says(tutti_last_error(), "creating \"world\": %s", who(victim));
    else if (scene_way() == BY_ALLGATHER)
        assert_says(tutti_last_error(), "rank %d *before rank 2 joined", victim);
    else
        assert_says(tutti_last_error(), "the id's maker has ended");
    scene_await_end(victim);
    cue_give(CUE_SURVIVORS_DONE);
    scene_pause(self);
}

static void a_death_while_joining_is_reported_to_a_late_rank_too(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++) {
        for (int victim = 0; victim < 2; victim++)
            scene_run(&(scene){.size = 3,
                               .play = die_while_joining,
                               .variant = victim,
                               .way = how,
                               .joins_itself = true,
                               .settings = {"TUTTI_WARN_AFTER=0.2"}});
    }
}

static void die_before_split(player *self)
{
    tutti_comm *part = NULL;

    if (self->rank == self->variant)
        meet_end(self, KILLED);
    assert_reports(tutti_comm_split(self->comm, self->rank % 2, 0, &part), TUTTI_ERR_PEER_LOST,
                   "\"world\"*%s", who(self->variant));
    assert_null(part);
    shrink_to(self, 3);
}

static void a_death_fails_a_split(void **state)
{
    (void)state;
    for (int victim = 0; victim < 2; victim++)
        scene_run(&(scene){.size = 4, .play = die_before_split, .variant = victim});
}

static void die_in_one_part(player *self)
{
    tutti_comm *part;

    assert_ok(tutti_comm_split(self->comm, self->rank % 2, 0, &part));
    scene_pause(self);
    if (self->rank == 3)
        scene_die(self);
    if (self->rank == 1)
        assert_reports(tutti_barrier(part, NULL), TUTTI_ERR_PEER_LOST, "on \"world/1\": %s", who_as(1, 3));
    scene_pause(self);
    if (self->rank != 1)
        assert_works(part);
    assert_ok(tutti_comm_destroy(part));
}

static void a_death_spares_the_other_part(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 4, .play = die_in_one_part});
}

static void fork_a_meddler(player *self)
{
    tutti_comm *derived;
    int status = -1;

    assert_works(self->comm);
    pid_t child = fork();
    if (child == 0) {
        assert_fails(tutti_barrier(self->comm, NULL), TUTTI_ERR_ARGUMENT, "forked");
        assert_fails(tutti_send(&status, 1, TUTTI_I32, !self->rank, self->comm, NULL), TUTTI_ERR_ARGUMENT,
                     "forked");
        assert_fails(tutti_comm_split(self->comm, 0, 0, &derived), TUTTI_ERR_ARGUMENT, "forked");
        assert_fails(tutti_comm_shrink(self->comm, &derived), TUTTI_ERR_ARGUMENT, "forked");
        tutti_comm_abort(self->comm);
        assert_ok(tutti_comm_destroy(self->comm));
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    scene_pause(self);
    assert_works(self->comm);
}

static void a_forked_child_can_do_no_harm(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = fork_a_meddler});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_end_is_reported),
        cmocka_unit_test(those_who_wait_at_second_hand_hear_too),
        cmocka_unit_test(a_rank_that_did_its_part_is_not_missed),
        cmocka_unit_test(a_death_before_joining_is_reported),
        cmocka_unit_test(a_death_while_joining_is_reported_to_a_late_rank_too),
        cmocka_unit_test(a_death_fails_a_split),
        cmocka_unit_test(a_death_spares_the_other_part),
        cmocka_unit_test(a_forked_child_can_do_no_harm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
