#include <stdlib.h>

#include "properties.h"

static void nest(job_rank *self)
{
    int32_t one = 1, sums[2] = {0};

    check_ok(tutti_group_begin());
    check_ok(tutti_group_begin());
    check_ok(tutti_allreduce(&one, &sums[0], 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_ok(tutti_group_end());
    job_barrier();
    check(sums[0] == 0);
    check_ok(tutti_allreduce(&one, &sums[1], 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_ok(tutti_group_end());
    check(sums[0] == self->size && sums[1] == self->size);
}

static void test_only_the_outermost_end_starts_calls(void **state)
{
    (void)state;
    job_run((job){.size = 3}, nest);
}

static void test_begin_and_end_must_pair(void **state)
{
    (void)state;
    assert_ok(tutti_group_begin());
    assert_ok(tutti_group_end());
    assert_fails(tutti_group_end(), TUTTI_ERR_ARGUMENT, "no tutti_group_begin on this thread");
    assert_ok(tutti_group_begin());
    assert_ok(tutti_group_end());
}

static void cross_communicators(job_rank *self)
{
    enum { COMMS = 4 };
    tutti_comm *comms[COMMS];
    int32_t values[COMMS];

    for (int i = 0; i < COMMS; i++)
        check_ok(tutti_comm_split(self->comm, 0, 0, &comms[i]));
    check_ok(tutti_group_begin());
    for (int step = 0; step < COMMS; step++) {
        int i = (step + self->rank) % COMMS;
        values[i] = i + 1;
        check_ok(tutti_allreduce(&values[i], &values[i], 1, TUTTI_I32, TUTTI_SUM, comms[i], NULL));
    }
    check_ok(tutti_group_end());
    for (int i = 0; i < COMMS; i++) {
        check(values[i] == (i + 1) * self->size);
        check_ok(tutti_comm_destroy(comms[i]));
    }
}

static void test_ranks_may_order_communicators_differently(void **state)
{
    (void)state;
    job_run((job){.size = 4, .processes = true}, cross_communicators);
}

static size_t length_of(size_t message)
{
    return message % 100 == 0 ? 200000 : message % 7;
}

/* More messages to a peer than any ring holds, some longer than the scratch, with all the recvs first or
 * last.
 */
static void flood(job_rank *self)
{
    enum { MESSAGES = 500, ROOM = 1100000 };
    int to = (self->rank + 1) % self->size, from = (self->rank + self->size - 1) % self->size;
    int32_t *out = calloc(2 * ROOM, sizeof *out), *in = out + ROOM;

    check(out);
    for (int recvs_first = 0; recvs_first < 2; recvs_first++) {
        size_t used = 0;
        for (int i = 0; i < ROOM; i++)
            out[i] = i * 8 + recvs_first * 4 + self->rank;
        check_ok(tutti_group_begin());
        for (int pass = 0; pass < 2; pass++) {
            used = 0;
            for (size_t i = 0; i < MESSAGES; used += length_of(i++))
                check_ok(pass == recvs_first
                             ? tutti_send(out + used, length_of(i), TUTTI_I32, to, self->comm, NULL)
                             : tutti_recv(in + used, length_of(i), TUTTI_I32, from, self->comm, NULL));
        }
        check_ok(tutti_group_end());
        for (size_t i = 0; i < ROOM; i++)
            check(in[i] == (i < used ? out[i] - self->rank + from : 0));
    }
    free(out);
}

static void test_messages_meet_in_order(void **state)
{
    (void)state;
    for (int size = 2; size <= 3; size++)
        job_run((job){.size = size, .processes = true, .settings = {"TUTTI_SCRATCH=1M"}}, flood);
}

static void test_a_rank_sends_to_itself(void **state)
{
    (void)state;
    job_run((job){.size = 1, .settings = {"TUTTI_SCRATCH=1M"}}, flood);
}

static void refuse_two_of_four(job_rank *self)
{
    int32_t one = 1, sums[2] = {0};

    check_ok(tutti_group_begin());
    check_ok(tutti_allreduce(&one, &sums[0], 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_fails(tutti_broadcast(&one, &one, 1, TUTTI_I32, 7, self->comm, NULL), TUTTI_ERR_ARGUMENT, "root 7");
    check_fails(tutti_broadcast(&one, &one, 1, TUTTI_I32, 8, self->comm, NULL), TUTTI_ERR_ARGUMENT, "root 8");
    check_ok(tutti_allreduce(&one, &sums[1], 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_fails(tutti_group_end(), TUTTI_ERR_ARGUMENT,
                "broadcast, call 2 on \"world\": root 7 is not from 0 to 2");
    check(sums[0] == 3 && sums[1] == 3);
    check_ok(tutti_barrier(self->comm, NULL));
}

static void test_the_end_returns_the_first_failure_and_runs_the_rest(void **state)
{
    (void)state;
    job_run((job){.size = 3}, refuse_two_of_four);
}

/* These have no communicator or pair of ranks to count as a call of. */
static void refuse_outright(job_rank *self)
{
    int32_t one = 1, sum = 0;
    tutti_comm *part;

    check_ok(tutti_group_begin());
    check_fails(tutti_send(&one, 1, TUTTI_I32, 2, self->comm, NULL), TUTTI_ERR_ARGUMENT, "peer 2");
    check_fails(tutti_barrier(NULL, NULL), TUTTI_ERR_ARGUMENT, "the communicator is null");
    check_fails(tutti_comm_split(self->comm, 0, 0, &part), TUTTI_ERR_ARGUMENT, "inside a group");
    check_ok(tutti_allreduce(&one, &sum, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_fails(tutti_group_end(), TUTTI_ERR_ARGUMENT, "peer 2 is not from 0 to 1");
    check(sum == 2);

    check_ok(tutti_group_begin());
    check_fails(tutti_barrier(NULL, NULL), TUTTI_ERR_ARGUMENT, "the communicator is null");
    check_fails(tutti_group_end(), TUTTI_ERR_ARGUMENT, "barrier: the communicator is null");
    check_ok(tutti_group_begin());
    check_ok(tutti_group_end());
}

static void test_the_end_also_reports_calls_that_it_could_not_note(void **state)
{
    (void)state;
    job_run((job){.size = 2}, refuse_outright);
}

static void destroy_inside(job_rank *self)
{
    int32_t value = 1;
    tutti_comm *part;

    check_ok(tutti_comm_split(self->comm, 0, 0, &part));
    check_ok(tutti_group_begin());
    check_ok(tutti_barrier(part, NULL));
    check_ok(tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, self->comm, NULL));
    check_ok(tutti_comm_destroy(part));
    check_fails(tutti_group_end(), TUTTI_ERR_ARGUMENT, "\"world/0\" was destroyed inside a group");
    check(value == self->size);
}

static void test_a_destroyed_communicator_takes_its_calls_with_it(void **state)
{
    (void)state;
    job_run((job){.size = 2}, destroy_inside);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_outermost_end_starts_calls),
        cmocka_unit_test(test_begin_and_end_must_pair),
        cmocka_unit_test(test_ranks_may_order_communicators_differently),
        cmocka_unit_test(test_a_destroyed_communicator_takes_its_calls_with_it),
        cmocka_unit_test(test_messages_meet_in_order),
        cmocka_unit_test(test_a_rank_sends_to_itself),
        cmocka_unit_test(test_the_end_returns_the_first_failure_and_runs_the_rest),
        cmocka_unit_test(test_the_end_also_reports_calls_that_it_could_not_note),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
