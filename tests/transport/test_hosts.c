/* What can go wrong only between hosts. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scene.h"

enum { CUE_DONE };

static void stop_until(int cue)
{
    if (fork() == 0) {
        cue_await(cue);
        kill(getppid(), SIGCONT);
        _exit(EXIT_SUCCESS);
    }
    raise(SIGSTOP);
}

/* Stopped ranks are as silent as a cut cable, and come back as a mended one does. */
static void fall_silent(player *self)
{
    assert_works(self->comm);
    scene_pause(self);
    if (self->rank >= 2) {
        stop_until(CUE_DONE);
        /* The other side had done its part of the first. */
        tutti_barrier(self->comm, NULL);
        assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "rank");
    } else {
        assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST,
                       "%s is cut off: its host has not answered for 1 s", who(2));
    }
    shrink_to(self, 2);
    cue_give(CUE_DONE);
}

static void each_side_of_a_partition_goes_on(void **state)
{
    (void)state;
    scene_run(&(scene){
        .size = 4, .play = fall_silent, .settings = {"TUTTI_EMULATE_HOSTS=2", "TUTTI_HOST_TIMEOUT=1"}});
}

static void stop_beside_another(player *self)
{
    assert_works(self->comm);
    scene_pause(self);
    if (self->rank == self->variant) {
        stop_until(CUE_DONE);
    } else if (self->rank > 0) {
        scene_await_log("still waiting for ranks 1-2");
        cue_give(CUE_DONE);
    }
    assert_works(self->comm);
}

static void a_host_lives_while_any_of_its_ranks_answers(void **state)
{
    (void)state;
    for (int stopped = 1; stopped <= 2; stopped++)
        scene_run(&(scene){
            .size = 3,
            .play = stop_beside_another,
            .variant = stopped,
            .settings = {"TUTTI_EMULATE_HOSTS=1+2", "TUTTI_HOST_TIMEOUT=1.5", "TUTTI_WARN_AFTER=2"}});
}

/* The sanitizer, or a fault, shows if the network still reads the buffer. */
static void send_to_the_silent(player *self)
{
    size_t bytes = 64 * MIB;

    assert_works(self->comm);
    scene_pause(self);
    if (self->rank == 1) {
        stop_until(CUE_DONE);
        return;
    }
    void *buffer = calloc(bytes, 1);
    assert_fails(tutti_send(buffer, bytes, TUTTI_U8, 1, self->comm, NULL), TUTTI_ERR_PEER_LOST, "is cut off");
    free(buffer);
    cue_give(CUE_DONE);
    scene_await_end(1);
}

static void a_failed_send_lets_go_of_its_buffer(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2,
                       .play = send_to_the_silent,
                       .settings = {"TUTTI_EMULATE_HOSTS=2", "TUTTI_HOST_TIMEOUT=1"}});
}

static void exit_after_the_last_call(player *self)
{
    int32_t own = self->rank + 1, sum = 0;

    if (self->rank == 1) {
        scene_await_end(2);
        clock_sleep(0.3);
    }
    assert_ok(tutti_reduce(&own, &sum, 1, TUTTI_I32, TUTTI_SUM, 0, self->comm, NULL));
    assert_int_equal(sum, self->rank ? 0 : 6);
    if (self->rank == 2)
        exit(EXIT_SUCCESS);
}

static void a_rank_that_exits_after_its_part_is_not_missed(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3,
                       .play = exit_after_the_last_call,
                       .settings = {"TUTTI_EMULATE_HOSTS=3", "TUTTI_ALGORITHM=reduce=one_shot"}});
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* Variant 0 is a few long messages, and 1 many more short ones than the ring of calls holds. */
static void run_ahead(player *self)
{
    size_t count = self->variant ? 1 : 6 * MIB, before;
    int calls = self->variant ? 1000 : 4;
    int32_t *values = calloc(count, sizeof *values);

    assert_works(self->comm);
    before = heap_bytes();
    if (self->rank) {
        scene_await_log("still waiting for");
        assert_true(heap_bytes() < before + 16 * MIB);
    }
    for (int32_t call = 0; call < calls; call++) {
        values[0] = values[count - 1] = self->rank ? -1 : call;
        if (call >= calls / 2)
            assert_ok(tutti_broadcast(values, values, count, TUTTI_I32, 0, self->comm, NULL));
        else if (self->rank == 0)
            assert_ok(tutti_send(values, count, TUTTI_I32, 1, self->comm, NULL));
        else if (self->rank == 1)
            assert_ok(tutti_recv(values, count, TUTTI_I32, 0, self->comm, NULL));
        else
            continue;
        assert_true(values[0] == call && values[count - 1] == call);
    }
    free(values);
}

static void a_sender_runs_only_a_little_ahead(void **state)
{
    (void)state;
    for (int variant = 0; variant < 2; variant++)
        scene_run(&(scene){.size = 3,
                           .play = run_ahead,
                           .variant = variant,
                           .settings = {"TUTTI_EMULATE_HOSTS=3", "TUTTI_WARN_AFTER=0.3"}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_side_of_a_partition_goes_on),
        cmocka_unit_test(a_host_lives_while_any_of_its_ranks_answers),
        cmocka_unit_test(a_failed_send_lets_go_of_its_buffer),
        cmocka_unit_test(a_rank_that_exits_after_its_part_is_not_missed),
        cmocka_unit_test(a_sender_runs_only_a_little_ahead),
    };

    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
