/* Ranks whose calls differ. */
#include <stdio.h>
#include <stdlib.h>

#include "scene.h"

enum { LARGE = 1 << 20, MOST_RANKS = 4, POISON = -77 };

static _Thread_local int32_t *input, *output;

static void make_buffers(const player *self)
{
    input = malloc(sizeof(int32_t) * LARGE);
    output = malloc(sizeof(int32_t) * LARGE);
    assert_true(input && output);
    for (size_t i = 0; i < LARGE; i++) {
        input[i] = self->rank + 1;
        output[i] = POISON;
    }
}

static void free_buffers(void)
{
    free(input);
    free(output);
}

static tutti_status sum(tutti_comm *comm, size_t count)
{
    return tutti_allreduce(input, output, count, TUTTI_I32, TUTTI_SUM, comm, NULL);
}

static tutti_status broadcast(tutti_comm *comm, size_t count, int root)
{
    return tutti_broadcast(input, output, count, TUTTI_I32, root, comm, NULL);
}

static tutti_status by_collective(tutti_comm *comm, bool odd)
{
    return odd ? tutti_allgather(input, output, 8, TUTTI_I32, comm, NULL) : sum(comm, 8);
}

static tutti_status by_barrier(tutti_comm *comm, bool odd)
{
    return odd ? tutti_barrier(comm, NULL) : sum(comm, 8);
}

static tutti_status by_one_element(tutti_comm *comm, bool odd)
{
    return sum(comm, odd ? 1025 : 1024);
}

static tutti_status by_emptiness(tutti_comm *comm, bool odd)
{
    return sum(comm, odd ? 0 : 1);
}

static tutti_status by_magnitude(tutti_comm *comm, bool odd)
{
    return sum(comm, odd ? LARGE : 2);
}

static tutti_status by_large_counts(tutti_comm *comm, bool odd)
{
    return sum(comm, odd ? LARGE - 1 : LARGE);
}

static tutti_status by_type(tutti_comm *comm, bool odd)
{
    return tutti_allreduce(input, output, 8, odd ? TUTTI_F32 : TUTTI_I32, TUTTI_SUM, comm, NULL);
}

static tutti_status by_operation(tutti_comm *comm, bool odd)
{
    return tutti_allreduce(input, output, 8, TUTTI_I32, odd ? TUTTI_MAX : TUTTI_SUM, comm, NULL);
}

static tutti_status by_naming_each_other(tutti_comm *comm, bool odd)
{
    return broadcast(comm, 8, odd ? 0 : 1);
}

static tutti_status by_naming_themselves(tutti_comm *comm, bool odd)
{
    return broadcast(comm, 8, odd ? 1 : 0);
}

static tutti_status by_root_of_reduce(tutti_comm *comm, bool odd)
{
    return tutti_reduce(input, output, LARGE, TUTTI_I32, TUTTI_SUM, odd ? 0 : 1, comm, NULL);
}

static tutti_status by_counts(tutti_comm *comm, bool odd)
{
    const size_t counts[MOST_RANKS] = {9, odd ? 6 : 5, 4, 3};

    return tutti_allgatherv(input, output, counts, NULL, TUTTI_I32, comm, NULL);
}

static tutti_status by_counts_of_equal_sum(tutti_comm *comm, bool odd)
{
    const size_t counts[MOST_RANKS] = {odd ? 5 : 6, odd ? 6 : 5, 4, 3};

    return tutti_reduce_scatterv(input, output, counts, NULL, TUTTI_I32, TUTTI_SUM, comm, NULL);
}

static tutti_status by_exchange(tutti_comm *comm, bool odd)
{
    const size_t sent[MOST_RANKS] = {odd ? 5 : 4, 4, 4, 4}, expected[MOST_RANKS] = {4, 4, 4, 4};

    return tutti_alltoallv(input, sent, NULL, output, expected, NULL, TUTTI_I32, comm, NULL);
}

static tutti_status by_split(tutti_comm *comm, bool odd)
{
    tutti_comm *part;

    /* The same bytes as a split gathers. */
    return odd ? tutti_comm_split(comm, 0, 0, &part)
               : tutti_allgather(input, output, 16, TUTTI_U8, comm, NULL);
}

static const struct {
    tutti_status (*call)(tutti_comm *comm, bool odd);
    const char *odd, *others;
    unsigned may_succeed; /* a bit for each rank that needs nothing from the others */
} differences[] = {
    {by_collective, "called allgather", "called allreduce", 0},
    {by_barrier, "called barrier", "called allreduce", 0},
    {by_one_element, "passed count 1025", "passed count 1024", 0},
    {by_emptiness, "passed count 0", "passed count 1", 2},
    {by_magnitude, "passed count 1048576", "passed count 2", 0},
    {by_large_counts, "passed count 1048575", "passed count 1048576", 0},
    {by_type, "passed type float32", "passed type int32", 0},
    {by_operation, "passed operation max", "passed operation sum", 0},
    {by_naming_each_other, "passed root 0", "passed root 1", 0},
    {by_naming_themselves, "passed root 1", "passed root 0", ~0U},
    {by_root_of_reduce, "passed root 0", "passed root 1", ~0U},
    {by_counts, "passed counts[1] = 6", "passed counts[1] = 5", 0},
    {by_counts_of_equal_sum, "passed counts[0] = 5", "passed counts[0] = 6", 0},
    {by_exchange, "passed send_counts[0] = 5", "passed recv_counts[1] = 4", 0},
    {by_split, "called comm_split", "called allgather", 0},
};

static void differ_in_every_way(player *self)
{
    make_buffers(self);
    for (size_t i = 0; i < COUNT_OF(differences); i++) {
        /* Every round's mismatch is call 3, since shrink_to makes a call too. */
        if (i == 0)
            assert_works(self->comm);
        assert_works(self->comm);
        scene_pause(self);
        output[0] = POISON;
        tutti_status status = differences[i].call(self->comm, self->rank == 1);
        if (!status) {
            assert_true(differences[i].may_succeed >> self->rank & 1);
            /* Only a broadcast writes, and then it must be the data of the root that this rank named. */
            assert_int_equal(output[0], differences[i].call != by_naming_themselves ? POISON
                                        : self->rank == 1                           ? 2
                                                                                    : 1);
            status = tutti_barrier(self->comm, NULL);
        }
        assert_reports(status, TUTTI_ERR_MISMATCH, "call 3 on \"world\": *%s %s", who(1), differences[i].odd);
        assert_says(tutti_last_error(), "rank* %s", differences[i].others);
        assert_fails(sum(self->comm, 1), TUTTI_ERR_MISMATCH, differences[i].odd);
        shrink_to(self, self->size);
    }
    free_buffers();
}

static void each_difference_is_named(void **state)
{
    (void)state;
    for (int size = 2; size <= MOST_RANKS; size++)
        assert_string_equal(scene_run(&(scene){.size = size, .play = differ_in_every_way}), "");
    scene_run(&(scene){.size = 3, .play = differ_in_every_way, .threads = true});
}

static void differ_last(player *self)
{
    make_buffers(self);
    scene_pause(self);
    if (self->rank == 2)
        scene_await_log("still waiting for rank 2");
    assert_fails(sum(self->comm, self->rank == 2 ? 1025 : 1024), TUTTI_ERR_MISMATCH, NULL);
    assert_says(tutti_last_error(),
                "allreduce, call 1 on \"world\": %s passed count 1025; ranks 0-1,3 passed count 1024",
                who(2));
    free_buffers();
}

static void the_odd_rank_comes_first_in_the_message(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 4, .play = differ_last, .settings = {"TUTTI_WARN_AFTER=0.5"}});
}

static void force_algorithms(player *self)
{
    tutti_config config = {.size = sizeof config,
                           .algorithm = self->rank ? "allreduce=two_shot" : "allreduce=one_shot"};

    make_buffers(self);
    assert_ok(scene_join(self, &config, &self->comm));
    assert_reports(sum(self->comm, 4096), TUTTI_ERR_MISMATCH,
                   "%s chose algorithm one_shot; %s chose algorithm two_shot (TUTTI_ALGORITHM", who(0),
                   who(1));
    free_buffers();
}

static void forced_algorithms_must_agree(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = force_algorithms, .joins_itself = true});
}

static const struct {
    size_t sent, expected;
    tutti_dtype sent_type;
    const char *sender, *receiver;
} transfers[] = {
    {1025, 1024, TUTTI_I32, "count 1025", "count 1024"},
    {0, 1, TUTTI_I32, "count 0", "count 1"},
    {1, 0, TUTTI_I32, "count 1", "count 0"},
    {LARGE, 2, TUTTI_I32, "count 1048576", "count 2"},
    {2, LARGE, TUTTI_I32, "count 2", "count 1048576"},
    {8, 8, TUTTI_F32, "type float32", "type int32"},
};

static void transfer_differently(player *self)
{
    size_t expected = transfers[self->variant].expected;
    tutti_status status = TUTTI_OK;

    make_buffers(self);
    if (self->rank == 2)
        status = tutti_send(input, transfers[self->variant].sent, transfers[self->variant].sent_type, 0,
                            self->comm, NULL);
    if (self->rank == 0) {
        status = tutti_recv(output, expected, TUTTI_I32, 2, self->comm, NULL);
        assert_true(status || expected == 0);
        assert_int_equal(output[0], POISON);
    }
    scene_pause(self);
    /* Where neither had to wait, the next transfer shows it. */
    if (!status && self->rank == 2)
        status = tutti_send(input, 1, TUTTI_I32, 0, self->comm, NULL);
    if (!status && self->rank == 0)
        status = tutti_recv(output, 1, TUTTI_I32, 2, self->comm, NULL);
    if (!status)
        status = tutti_barrier(self->comm, NULL);
    assert_reports(status, TUTTI_ERR_MISMATCH, "call 1 on \"world\": %s passed %s; %s passed %s", who(2),
                   transfers[self->variant].sender, who(0), transfers[self->variant].receiver);
    free_buffers();
}

static void a_send_and_its_recv_must_agree(void **state)
{
    (void)state;
    for (int i = 0; i < (int)COUNT_OF(transfers); i++)
        scene_run(&(scene){.size = 3, .play = transfer_differently, .variant = i});
}

/* Nobody ever needs data from another rank. */
static void keep_broadcasting(player *self)
{
    tutti_status status = TUTTI_OK;

    make_buffers(self);
    for (int call = 0; call < 1000 && !status; call++)
        status = broadcast(self->comm, (size_t)self->variant, self->rank);
    assert_reports(status, TUTTI_ERR_MISMATCH,
                   "broadcast, call 1 on \"world\": %s passed root 0; %s passed root 1", who(0), who(1));
    free_buffers();
}

static void roots_that_keep_broadcasting_learn(void **state)
{
    (void)state;
    for (int count = 0; count < 2; count++)
        scene_run(&(scene){.size = 2, .play = keep_broadcasting, .variant = count});
}

static void root_goes_on(player *self)
{
    make_buffers(self);
    if (self->rank == 0)
        assert_ok(broadcast(self->comm, 4, 0));
    scene_pause(self);
    if (self->rank == 1)
        assert_fails(broadcast(self->comm, 5, 0), TUTTI_ERR_MISMATCH, "passed count 5");
    scene_pause(self);
    if (self->rank == 0 && self->variant) {
        assert_fails(tutti_comm_destroy(self->comm), TUTTI_ERR_MISMATCH, "passed count 5");
        self->comm = NULL;
    } else if (self->rank == 0) {
        assert_fails(broadcast(self->comm, 4, 0), TUTTI_ERR_MISMATCH, "passed count 5");
    }
    free_buffers();
}

static void a_rank_that_needed_nothing_learns_at_its_next_call_or_at_destroy(void **state)
{
    (void)state;
    for (int destroys = 0; destroys < 2; destroys++)
        scene_run(&(scene){.size = 2, .play = root_goes_on, .variant = destroys});
}

static void end_unaware(player *self)
{
    make_buffers(self);
    assert_ok(broadcast(self->comm, 4, self->rank));
    scene_pause(self);
    assert_reports(tutti_comm_destroy(self->comm), TUTTI_ERR_MISMATCH, "%s passed root 0; %s passed root 1",
                   who(0), who(1));
    self->comm = NULL;
    free_buffers();
}

static void destroy_finds_what_no_call_did(void **state)
{
    (void)state;
    scene_run(&(scene){.size = 2, .play = end_unaware});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_difference_is_named),
        cmocka_unit_test(the_odd_rank_comes_first_in_the_message),
        cmocka_unit_test(forced_algorithms_must_agree),
        cmocka_unit_test(a_send_and_its_recv_must_agree),
        cmocka_unit_test(roots_that_keep_broadcasting_learn),
        cmocka_unit_test(a_rank_that_needed_nothing_learns_at_its_next_call_or_at_destroy),
        cmocka_unit_test(destroy_finds_what_no_call_did),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
