/* One rank's call or initialisation is refused, and the others hear why. */
#include <stdlib.h>
#include <sys/resource.h>

#include "scene.h"
#include "support/job.h"

enum { PLAINLY, ON_A_STREAM, IN_A_GROUP, THEN_MANY_CALLS, THEN_EXITS, IN_A_SEND, IN_A_SPLIT, MANNER_COUNT };

static tutti_status sum(const int32_t *input, tutti_comm *comm, tutti_stream *stream)
{
    static _Thread_local int32_t output;

    return tutti_allreduce(input, &output, 1, TUTTI_I32, TUTTI_SUM, comm, stream);
}

static tutti_status call_in_manner(const player *self, const int32_t *input, tutti_stream *stream)
{
    tutti_comm *part;
    int32_t received;

    switch (self->variant) {
    case ON_A_STREAM:
        /* The refused call's turn comes only after this one. */
        assert_ok(tutti_barrier(self->comm, stream));
        TRY(sum(input, self->comm, stream));
        return tutti_stream_wait(stream);
    case IN_A_GROUP:
        assert_ok(tutti_group_begin());
        assert_ok(tutti_barrier(self->comm, NULL));
        assert_int_equal(sum(input, self->comm, NULL), input ? TUTTI_OK : TUTTI_ERR_ARGUMENT);
        return tutti_group_end();
    case IN_A_SEND:
        if (self->rank == 2)
            return tutti_barrier(self->comm, NULL);
        return self->rank == 1 ? tutti_send(input, 1, TUTTI_I32, 0, self->comm, NULL)
                               : tutti_recv(&received, 1, TUTTI_I32, 1, self->comm, NULL);
    case IN_A_SPLIT:
        return tutti_comm_split(self->comm, 0, 0, input ? &part : NULL);
    default:
        return sum(input, self->comm, NULL);
    }
}

static void refuse_rank_1(player *self)
{
    const int32_t one = 1;
    tutti_stream *stream;

    assert_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    if (self->rank == 1) {
        tutti_status status = call_in_manner(self, NULL, stream);
        assert_fails(status, TUTTI_ERR_ARGUMENT, "null");
        if (self->variant == THEN_EXITS)
            scene_die(self);
        for (int i = 0; i < 1000 && self->variant == THEN_MANY_CALLS && status == TUTTI_ERR_ARGUMENT; i++)
            status = tutti_broadcast(&one, NULL, 1, TUTTI_I32, 99, self->comm, NULL);
        assert_int_equal(status, self->variant == THEN_MANY_CALLS ? TUTTI_ERR_MISMATCH : TUTTI_ERR_ARGUMENT);
    } else {
        if (self->variant == THEN_MANY_CALLS)
            clock_sleep(0.05);
        assert_reports(call_in_manner(self, &one, stream), TUTTI_ERR_MISMATCH,
                       "the call of %s was refused: *null", who(1));
    }
    scene_pause(self);
    assert_fails(sum(&one, self->comm, NULL), TUTTI_ERR_MISMATCH, "was refused");
    shrink_to(self, self->variant == THEN_EXITS ? 2 : 3);
    tutti_stream_destroy(stream);
}

static void the_others_fail_with_the_reason(void **state)
{
    (void)state;
    for (int manner = 0; manner < MANNER_COUNT; manner++)
        scene_run(&(scene){.size = 3, .play = refuse_rank_1, .variant = manner});
}

static void refuse_all(player *self)
{
    int32_t value = 0;

    for (int i = 0; i < 300; i++) {
        assert_fails(self->rank ? sum(NULL, self->comm, NULL)
                                : tutti_broadcast(&value, &value, 1, TUTTI_I32, -1, self->comm, NULL),
                     TUTTI_ERR_ARGUMENT, self->rank ? "null" : "root");
    }
    assert_works(self->comm);
}

static void a_call_refused_everywhere_does_no_harm(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 3, .play = refuse_all});
}

/* The first send to a peer maps memory, as does a split. */
static void run_out_of_address_space(player *self)
{
    struct rlimit before, none;
    int32_t value = 0;

    assert_works(self->comm);
    scene_pause(self);
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    none = (struct rlimit){.rlim_cur = self->rank == 1 ? 1 : before.rlim_cur, .rlim_max = before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_AS, &none), 0);
    tutti_comm *part = NULL;
    tutti_status status = self->variant     ? tutti_comm_split(self->comm, 0, 0, &part)
                          : self->rank == 1 ? tutti_send(&value, 1, TUTTI_I32, 0, self->comm, NULL)
                                            : tutti_recv(&value, 1, TUTTI_I32, 1, self->comm, NULL);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    /* Another host does not wait for this one's part of a split. */
    if (self->rank == 0 && self->variant && scene_host(0) >= 0) {
        assert_ok(status);
        assert_reports(tutti_barrier(part, NULL), TUTTI_ERR_PEER_LOST, "%s failed to join", who(1));
        assert_ok(tutti_comm_destroy(part));
        shrink_to(self, 2);
        return;
    }
    assert_fails(status, TUTTI_ERR_MEMORY, "can't map");
    if (self->rank == 0 && self->variant)
        assert_says(tutti_last_error(), "%s failed: can't map", who(1));
    shrink_to(self, 2);
}

static void lack_of_memory_reaches_the_others(void **state)
{
    (void)state;
    /* Sanitizers map memory of their own at any time. */
    if (JOB_SLOWDOWN > 1)
        skip();
    for (int splits = 0; splits < 2; splits++)
        scene_run(&(scene){.size = 2, .play = run_out_of_address_space, .variant = splits});
}

static void bring_a_bad_setting(player *self)
{
    bool guilty = self->rank == self->variant;
    tutti_config config = {.size = sizeof config, .device = guilty && self->rank ? "abacus" : NULL};
    const char *reason = self->variant ? "abacus" : "TUTTI_SCRATCH";

    if (guilty && !self->rank)
        setenv("TUTTI_SCRATCH", "plenty", true);
    tutti_status status = scene_join(self, &config, &self->comm);
    assert_int_not_equal(status, TUTTI_OK);
    assert_int_not_equal(status, TUTTI_ERR_PEER_LOST);
    assert_says(tutti_last_error(), "%s", reason);
    if (!guilty)
        assert_says(tutti_last_error(), "creating \"world\": rank %d (*pid %d) failed: ", self->variant,
                    scene_pid(self->variant));
    assert_null(self->comm);
    scene_pause(self);
}

static void a_bad_setting_fails_every_rank(void **state)
{
    (void)state;
    for (way how = 0; how < WAY_COUNT; how++) {
        for (int guilty = 0; guilty < 2; guilty++)
            scene_run(&(scene){
                .size = 3, .play = bring_a_bad_setting, .variant = guilty, .way = how, .joins_itself = true});
    }
}

static void quarrel(player *self)
{
    int rank = self->variant && self->rank == 2 ? 1 : self->rank,
        size = !self->variant && self->rank == 2 ? 4 : 3;

    assert_fails(tutti_init_with_id(rank, size, scene_id(self), NULL, &self->comm), TUTTI_ERR_MISMATCH,
                 self->variant ? "rank 1 was claimed twice" : "passed size");
    scene_pause(self);
}

static void ranks_must_agree_on_their_number_and_places(void **state)
{
    (void)state;
    for (int variant = 0; variant < 2; variant++)
        scene_run(
            &(scene){.size = 3, .play = quarrel, .variant = variant, .way = BY_ID, .joins_itself = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_others_fail_with_the_reason),
        cmocka_unit_test(a_call_refused_everywhere_does_no_harm),
        cmocka_unit_test(lack_of_memory_reaches_the_others),
        cmocka_unit_test(a_bad_setting_fails_every_rank),
        cmocka_unit_test(ranks_must_agree_on_their_number_and_places),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
