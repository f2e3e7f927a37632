#include "device_rows.h"

#include <stdatomic.h>
#include <stdio.h>

#include "device/device.h"
#include "scene.h"

enum { COUNT = 1024, ROOM = COUNT + 1, POISON = -77 };

/* Long enough for a rank that has announced a call to have made it. */
#define TURN_SECONDS 0.05

typedef struct {
    player *self;
    int rank, size; /* in the present communicator */
    int seats[SCENE_MOST_RANKS];
    bool queued;
    int32_t *input, *output;
    tutti_device *cpu;
    tutti_stream *stream, *gate;
    atomic_bool gate_open;
    int cues;
} rig;

static void announce(const rig *r, const char *row)
{
    if (r->rank == 0) {
        printf("  %s, %s, %d ranks\n", row, r->queued ? "queued" : "blocking", r->size);
        fflush(stdout);
    }
}

static void fill(int32_t *buffer, int32_t value)
{
    int32_t host[ROOM];

    for (int i = 0; i < ROOM; i++)
        host[i] = value;
    assert_ok(tutti_memcpy(buffer, host, sizeof host, NULL));
}

/* Through the stream, which shows that it still runs. */
static void assert_output(const rig *r, int32_t value)
{
    int32_t host[COUNT];

    assert_ok(tutti_memcpy(host, r->output, sizeof host, r->stream));
    assert_ok(tutti_stream_wait(r->stream));
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(host[i], value);
}

static tutti_status start(const rig *r, size_t count)
{
    return tutti_allreduce(r->input, r->output, count, TUTTI_I32, TUTTI_SUM, r->self->comm,
                           r->queued ? r->stream : NULL);
}

/* For a call that was made before the failure: if it is queued, the failure must come from the stream. */
static tutti_status outcome(const rig *r, tutti_status started)
{
    if (!r->queued)
        return started;
    assert_ok(started);
    return tutti_stream_wait(r->stream);
}

/* For a call that may already know of the failure. */
static tutti_status either_outcome(const rig *r, tutti_status started)
{
    return started ? started : outcome(r, started);
}

/* Rank `last` calls after all others. On a card it then launches the kernel. */
static void await_turn(rig *r, int last)
{
    cue_give(r->cues + r->rank);
    for (int rank = 0; rank < r->size && r->rank == last; rank++)
        cue_await(r->cues + rank);
    if (r->rank == last)
        clock_sleep(TURN_SECONDS);
    r->cues += r->size;
}

/* Loading a kernel or mapping a peer's buffer may wait for a held stream, so `last` does that here. */
static void succeed(rig *r, int last)
{
    fill(r->output, POISON);
    await_turn(r, last);
    assert_ok(outcome(r, start(r, COUNT)));
    assert_output(r, 3 * r->size);
    fill(r->output, POISON);
    scene_pause(r->self);
}

static void recover(rig *r)
{
    shrink_to(r->self, r->size);
    succeed(r, 0);
}

static tutti_status await_gate(void *open)
{
    while (!*(atomic_bool *)open)
        clock_sleep(1e-3);
    return TUTTI_OK;
}

static void hold_stream(rig *r)
{
    r->gate_open = false;
    assert_ok(stream_submit(r->gate, await_gate, &r->gate_open));
    assert_ok(tutti_stream_after(r->stream, r->gate));
}

static tutti_status start_held(rig *r)
{
    return tutti_allreduce(r->input, r->output, COUNT, TUTTI_I32, TUTTI_SUM, r->self->comm, r->stream);
}

static void rig_open(rig *r, player *self)
{
    tutti_device *device = tutti_comm_device(self->comm);

    *r = (rig){.self = self, .rank = self->rank, .size = self->size, .queued = self->variant};
    for (int rank = 0; rank < r->size; rank++)
        r->seats[rank] = rank;
    assert_ok(tutti_device_open("cpu", &r->cpu));
    assert_ok(tutti_stream_create(r->cpu, &r->gate));
    assert_ok(tutti_stream_create(device, &r->stream));
    assert_ok(tutti_malloc(device, ROOM * sizeof(int32_t), (void **)&r->input));
    assert_ok(tutti_malloc(device, ROOM * sizeof(int32_t), (void **)&r->output));
    fill(r->input, 3);
}

static void rig_close(rig *r)
{
    scene_pause(r->self);
    tutti_stream_destroy(r->stream);
    tutti_stream_destroy(r->gate);
    tutti_free(r->input);
    tutti_free(r->output);
    tutti_device_close(r->cpu);
}

static void mismatch(rig *r, int last)
{
    announce(r, last == 1 ? "mismatch of the last caller" : "mismatch of an early caller");
    await_turn(r, last);
    tutti_status started = start(r, r->rank == 1 ? COUNT + 1 : COUNT);
    /* The first two may already differ. */
    assert_reports(either_outcome(r, started), TUTTI_ERR_MISMATCH, "allreduce, call * on \"world\": ");
    assert_says(tutti_last_error(), "%s passed count 1025", who(1));
    assert_says(tutti_last_error(), "passed count 1024");
    assert_output(r, POISON);
    recover(r);
}

static void refusal(rig *r, int last)
{
    announce(r, last == 1 ? "refusal of the last caller" : "refusal of an early caller");
    await_turn(r, last);
    if (r->rank == 1) {
        assert_fails(tutti_allreduce(NULL, r->output, COUNT, TUTTI_I32, TUTTI_SUM, r->self->comm,
                                     r->queued ? r->stream : NULL),
                     TUTTI_ERR_ARGUMENT, "null");
        scene_pause(r->self);
        assert_int_equal(tutti_comm_query(r->self->comm), TUTTI_ERR_MISMATCH);
    } else {
        assert_reports(either_outcome(r, start(r, COUNT)), TUTTI_ERR_MISMATCH,
                       "the call of %s was refused: *null", who(1));
        scene_pause(r->self);
    }
    assert_output(r, POISON);
    recover(r);
}

/* So that no call can find the failure already there. */
static void pause_if_queued(const rig *r)
{
    if (r->queued)
        scene_pause(r->self);
}

static void absentee_aborts(rig *r)
{
    announce(r, "abort");
    await_turn(r, 1);
    tutti_status started = r->rank == 1 ? TUTTI_OK : start(r, COUNT);
    pause_if_queued(r);
    if (r->rank == 1)
        tutti_comm_abort(r->self->comm);
    else
        assert_reports(outcome(r, started), TUTTI_ERR_ABORTED, "%s aborted \"world\"", who(1));
    assert_output(r, POISON);
    recover(r);
}

/* Rank 1's stream is held while all call. The kernel is then queued, and runs only after the abort. */
static void cancellation(rig *r, int last)
{
    announce(r, last == 1 ? "cancelled, the last caller held" : "cancelled, an early caller held");
    succeed(r, last);
    if (r->rank == 1)
        hold_stream(r);
    await_turn(r, last);
    tutti_status started = r->rank == 1 ? start_held(r) : start(r, COUNT);
    pause_if_queued(r);
    if (r->rank == 1) {
        assert_ok(started);
        clock_sleep(3 * TURN_SECONDS);
        tutti_comm_abort(r->self->comm);
        /* The others must be released while this stream is still held. */
        scene_pause(r->self);
        r->gate_open = true;
        assert_fails(tutti_stream_wait(r->stream), TUTTI_ERR_ABORTED, "aborted");
    } else {
        assert_reports(outcome(r, started), TUTTI_ERR_ABORTED, "%s aborted", who(1));
        scene_pause(r->self);
    }
    scene_pause(r->self);
    assert_output(r, POISON);
    recover(r);
}

static void timeout(rig *r)
{
    tutti_config config = {.size = sizeof config, .name = "hasty", .timeout_seconds = r->rank == 0 ? 2 : 0};

    announce(r, "timeout");
    assert_ok(tutti_comm_destroy(r->self->comm));
    scene_pause(r->self);
    assert_ok(scene_join(r->self, &config, &r->self->comm));
    succeed(r, 0);
    if (r->rank != 1)
        assert_reports(outcome(r, start(r, COUNT)), TUTTI_ERR_TIMEOUT,
                       "allreduce, call 2 on \"hasty\": after *still waiting for rank 1; %s last called "
                       "allreduce, call 1",
                       who(1));
    scene_pause(r->self);
    assert_output(r, POISON);
    recover(r);
}

static void play_without_deaths(player *self)
{
    rig r;

    rig_open(&r, self);
    succeed(&r, 0);
    for (int last = 0; last < 2; last++) {
        mismatch(&r, last);
        refusal(&r, last);
        cancellation(&r, last);
    }
    absentee_aborts(&r);
    timeout(&r);
    rig_close(&r);
}

void device_rows_without_deaths(const char *device, bool queued)
{
    scene_run(&(scene){.size = 3, .play = play_without_deaths, .variant = queued, .device = device});
}

/* A victim that calls holds its stream, so that the call is still open when it dies. */
static void death(rig *r, int victim, int last, bool victim_calls)
{
    announce(r, !victim_calls    ? "killed before its call"
                : victim == last ? "killed after calling last"
                                 : "killed after calling early");
    succeed(r, last);
    if (r->rank == victim && victim_calls)
        hold_stream(r);
    await_turn(r, last);
    if (r->rank == victim) {
        if (victim_calls)
            assert_ok(start_held(r));
        pause_if_queued(r);
        clock_sleep(3 * TURN_SECONDS);
        scene_die(r->self);
    }
    tutti_status started = start(r, COUNT);
    pause_if_queued(r);
    assert_reports(outcome(r, started), TUTTI_ERR_PEER_LOST, "allreduce, call * on \"world\": %s",
                   who_as(victim, r->seats[victim]));
    assert_output(r, POISON);
    r->size--;
    r->rank -= r->rank > victim;
    for (int rank = victim; rank < r->size; rank++)
        r->seats[rank] = r->seats[rank + 1];
    recover(r);
}

static void play_with_deaths(player *self)
{
    rig r;

    rig_open(&r, self);
    death(&r, 4, 4, false);
    death(&r, 1, 0, true);
    death(&r, 0, 0, true);
    rig_close(&r);
}

void device_rows_with_deaths(const char *device, bool queued)
{
    scene_run(&(scene){.size = 5, .play = play_with_deaths, .variant = queued, .device = device});
}
