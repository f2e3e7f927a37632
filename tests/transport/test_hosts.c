/* What can go wrong only between hosts. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/comm.h"
#include "comm/route.h"
#include "scene.h"
#include "transport/report.h"
#include "transport/stall.h"

enum { CUE_DONE, CUE_BEGUN };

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

static void send_to_one(player *self)
{
    int32_t value = 0;

    if (self->rank) {
        assert_ok(tutti_send(&value, 1, TUTTI_I32, 0, self->comm, NULL));
        return;
    }
    size_t credit = 0;
    for (int peer = 1; peer < self->size; peer++) {
        assert_ok(tutti_recv(&value, 1, TUTTI_I32, peer, self->comm, NULL));
        credit += self->comm->pairs[self->size + peer]->span->box->credit;
    }
    assert_in_range(credit, 1, MIB);
}

static void senders_share_a_receivers_scratch(void **state)
{
    (void)state;
    scene_run(
        &(scene){.size = 4, .play = send_to_one, .settings = {"TUTTI_EMULATE_HOSTS=4", "TUTTI_SCRATCH=1M"}});
}

/* As when a rank is preempted while it writes mirrors: its host can take in no report meanwhile. */
static void exchange_without_the_pen(player *self)
{
    const size_t counts[] = {1, 1, 1};
    int32_t sent[] = {self->rank, self->rank, self->rank}, received[3];

    assert_works(self->comm);
    if (self->rank == 2)
        assert_true(team_take_pen(self->comm->team));
    scene_pause(self);
    if (self->rank == 2) {
        clock_sleep(0.4);
        team_drop_pen(self->comm->team);
    }
    assert_ok(tutti_alltoallv(sent, counts, NULL, received, counts, NULL, TUTTI_I32, self->comm, NULL));
    assert_memory_equal(received, ((int32_t[]){0, 1, 2}), sizeof received);
}

static void counts_that_were_dropped_come_again(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3,
                       .play = exchange_without_the_pen,
                       .settings = {"TUTTI_EMULATE_HOSTS=1+2", "TUTTI_TIMEOUT=15"}});
}

/* The news that a rank has gone takes another way than its last message, and may come first. */
static void hear_of_a_departure_first(player *self)
{
    team *t = self->comm->team;
    blocker blocked = {.channel = t->collectives, .call = 1, .member = 1};
    stall long_wait = {.since = clock_now() - 5, .thread = (uintptr_t)pthread_self()};

    if (self->rank == 0) {
        t->collectives->ends[1].finished = self->variant ? 0 : 1;
        double before = clock_now();
        mirror_gone(t, 1, self->variant ? MEMBER_DEAD : MEMBER_LEFT, "");
        assert_ok(stall_inspect(&long_wait, &blocked, before));
        assert_reports(stall_inspect(&long_wait, &blocked, clock_now() + 2), TUTTI_ERR_PEER_LOST, "rank 1");
        stall_end(&long_wait);
    }
    scene_pause(self);
}

static void a_late_ranks_last_message_is_awaited(void **state)
{
    (void)state;
    for (int variant = 0; variant < 2; variant++)
        scene_run(&(scene){.size = 2,
                           .play = hear_of_a_departure_first,
                           .variant = variant,
                           .settings = {"TUTTI_EMULATE_HOSTS=2"}});
}

/* Rank 1 stands for one that has joined a part but is slow to listen in it. */
static void leave_before_all_listen(player *self)
{
    team *t = self->comm->team;
    int32_t value = self->rank == 0;

    if (self->rank == 1) {
        courier_client *own = (courier_client *)t->liaison;
        net_lock(courier_port(t->courier));
        own->id++;
        net_unlock(courier_port(t->courier));
        scene_pause(self);
        cue_await(CUE_DONE);
        net_lock(courier_port(t->courier));
        own->id--;
        net_unlock(courier_port(t->courier));
        return;
    }
    scene_pause(self);
    if (self->rank == 0) {
        assert_ok(tutti_broadcast(&value, &value, 1, TUTTI_I32, 0, self->comm, NULL));
        return;
    }
    scene_await_end(0);
    assert_int_equal(t->collectives->ends[0].finished, 1);
    cue_give(CUE_DONE);
}

static void a_farewell_reaches_a_host_that_is_still_forming(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = leave_before_all_listen, .settings = {"TUTTI_EMULATE_HOSTS=1+2"}});
}

static void exit_at_once(int number)
{
    (void)number;
    exit(EXIT_SUCCESS); /* NOLINT(bugprone-signal-handler, cert-sig30-c): programs do */
}

/* A busy rank holds its port's lock most of the time. */
static void exit_from_a_handler(player *self)
{
    assert_works(self->comm);
    scene_pause(self);
    if (self->rank == 1) {
        signal(SIGTERM, exit_at_once);
        net_lock(courier_port(self->comm->team->courier));
        raise(SIGTERM);
    }
    scene_await_end(1);
    assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "%s ", who(1));
}

static void a_signal_handler_may_exit_in_the_middle_of_a_call(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = exit_from_a_handler, .settings = {"TUTTI_EMULATE_HOSTS=2"}});
}

/* With a second for each communicator, this would outlast the scene. */
static void exit_beside_the_silent(player *self)
{
    tutti_comm *parts[150];

    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        assert_ok(tutti_comm_split(self->comm, 0, 0, &parts[i]));
    scene_pause(self);
    if (self->rank == 1) {
        net_lock(courier_port(self->comm->team->courier));
        cue_give(CUE_BEGUN);
        scene_await_end(0);
        net_unlock(courier_port(self->comm->team->courier));
    }
    cue_await(CUE_BEGUN);
    exit(EXIT_SUCCESS);
}

static void exit_waits_once_for_a_silent_host(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2,
                       .play = exit_beside_the_silent,
                       .settings = {"TUTTI_EMULATE_HOSTS=2", "TUTTI_HOST_TIMEOUT=1"}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_side_of_a_partition_goes_on),
        cmocka_unit_test(a_host_lives_while_any_of_its_ranks_answers),
        cmocka_unit_test(a_failed_send_lets_go_of_its_buffer),
        cmocka_unit_test(a_rank_that_exits_after_its_part_is_not_missed),
        cmocka_unit_test(a_sender_runs_only_a_little_ahead),
        cmocka_unit_test(senders_share_a_receivers_scratch),
        cmocka_unit_test(counts_that_were_dropped_come_again),
        cmocka_unit_test(a_late_ranks_last_message_is_awaited),
        cmocka_unit_test(a_farewell_reaches_a_host_that_is_still_forming),
        cmocka_unit_test(a_signal_handler_may_exit_in_the_middle_of_a_call),
        cmocka_unit_test(exit_waits_once_for_a_silent_host),
    };

    test_require_network();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
