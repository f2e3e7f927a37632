#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "support/job.h"

static tutti_status await_send(const job_rank *self, int peer)
{
    tutti_status status = TUTTI_OK;

    for (int waiting = 0; !status && !waiting; clock_sleep(100e-6))
        status = tutti_probe(peer, self->comm, &waiting);
    return status;
}

static void expect_none(const job_rank *self, int peer)
{
    int waiting = 1;

    check_ok(tutti_probe(peer, self->comm, &waiting));
    check(!waiting);
}

/* The last length is one that waits for its recv. */
static void find_each_send_once(job_rank *self)
{
    static const size_t counts[] = {1, 0, 1000, 0, 5000000};
    int32_t *data = calloc(5000000, sizeof *data);

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        if (self->rank == 1)
            expect_none(self, 0);
        check_ok(tutti_barrier(self->comm, NULL));
        if (self->rank == 0) {
            data[0] = (int32_t)i + 1;
            check_ok(tutti_send(data, counts[i], TUTTI_I32, 1, self->comm, NULL));
        } else if (self->rank == 1) {
            check_ok(await_send(self, 0));
            check_ok(await_send(self, 0));
            expect_none(self, 2);
            check_ok(tutti_recv(data, counts[i], TUTTI_I32, 0, self->comm, NULL));
            check(counts[i] == 0 || data[0] == (int32_t)i + 1);
        }
    }
    check_ok(tutti_barrier(self->comm, NULL));
    free(data);
}

static void test_a_send_is_seen_until_it_is_received(void **state)
{
    (void)state;
    job_run((job){.size = 3}, find_each_send_once);
}

static void outlive_the_sender(job_rank *self)
{
    int32_t word = self->rank + 7;

    if (self->rank == 0) {
        check_ok(tutti_send(&word, 1, TUTTI_I32, 1, self->comm, NULL));
        return;
    }
    check_ok(await_send(self, 0));
    check_ok(tutti_recv(&word, 1, TUTTI_I32, 0, self->comm, NULL));
    check(word == 7);
    check_fails(await_send(self, 0), TUTTI_ERR_PEER_LOST, "rank 0");
    check_ok(tutti_comm_query(self->comm));
}

static void test_a_peer_that_has_gone_is_named_and_ends_nothing(void **state)
{
    (void)state;
    job_run((job){.size = 2}, outlive_the_sender);
}

static void test_between_hosts(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    /* It crashes in UCX's memory hooks. */
    skip();
#endif
    if (!test_has_network())
        skip();
    job_run((job){.size = 3, .hosts = "1+2"}, find_each_send_once);
    job_run((job){.size = 2, .hosts = "2"}, outlive_the_sender);
}

static void pass_bad_arguments(job_rank *self)
{
    int waiting;

    check_fails(tutti_probe(self->rank, self->comm, &waiting), TUTTI_ERR_ARGUMENT, "not another rank");
    check_fails(tutti_probe(2, self->comm, &waiting), TUTTI_ERR_ARGUMENT, "peer 2");
    check_fails(tutti_probe(1 - self->rank, self->comm, NULL), TUTTI_ERR_ARGUMENT, "null");
    check_fails(tutti_probe(0, NULL, &waiting), TUTTI_ERR_ARGUMENT, "null");
    check_fails(tutti_comm_set_timeout(NULL, 1), TUTTI_ERR_ARGUMENT, "null");
    check_fails(tutti_comm_set_timeout(self->comm, 0), TUTTI_ERR_ARGUMENT, "positive");
    check_fails(tutti_comm_set_timeout(self->comm, NAN), TUTTI_ERR_ARGUMENT, "positive");
    check_ok(tutti_barrier(self->comm, NULL));
}

static void test_bad_arguments_are_refused(void **state)
{
    (void)state;
    job_run((job){.size = 2}, pass_bad_arguments);
}

static void shorten_the_timeout(job_rank *self)
{
    if (self->rank == 0) {
        check(isinf(tutti_comm_timeout(self->comm)));
        check_ok(tutti_comm_set_timeout(self->comm, 0.05));
        check(tutti_comm_timeout(self->comm) == 0.05);
        check_fails(tutti_barrier(self->comm, NULL), TUTTI_ERR_TIMEOUT, "rank 1");
    } else {
        check_fails(await_send(self, 0), TUTTI_ERR_TIMEOUT, "rank 1");
    }
}

static void test_a_new_timeout_counts(void **state)
{
    (void)state;
    job_run((job){.size = 2, .config.timeout_seconds = INFINITY}, shorten_the_timeout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_send_is_seen_until_it_is_received),
        cmocka_unit_test(test_a_peer_that_has_gone_is_named_and_ends_nothing),
        cmocka_unit_test(test_between_hosts),
        cmocka_unit_test(test_bad_arguments_are_refused),
        cmocka_unit_test(test_a_new_timeout_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
