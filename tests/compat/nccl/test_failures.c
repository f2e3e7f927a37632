/* Asynchronous errors among processes, and the ways of going on. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "rig.h"

enum { N = 100, LONG = 300000 };
enum { FLAG_READY, FLAG_DONE };

static ncclConfig_t non_blocking(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

    config.blocking = 0;
    return config;
}

static ncclResult_t allreduce(member *m, size_t count)
{
    int32_t *values = member_ramp(m, count, 0);

    return ncclAllReduce(values, values, count, ncclInt32, ncclSum, m->comm, m->native);
}

static void check_blames(const member *m, ncclResult_t result, ncclResult_t wanted, int rank,
                         const char *deed)
{
    char who[64];

    check_gives(rig_await_failure(result, m->comm), wanted, deed);
    snprintf(who, sizeof who, "rank %d (", rank);
    check_gives(rig_settle(ncclInProgress, m->comm), wanted, who);
}

static void go_on_without(member *m, int *excluded, int count, int flags, int rank)
{
    ncclComm_t rest;

    check_nccl(rig_settle(ncclCommShrink(m->comm, excluded, count, &rest, NULL, flags), m->comm));
    check_nccl(rig_settle(ncclInProgress, m->comm));
    member survivor = member_open(rest);
    check(survivor.rank == rank);
    member_prove(&survivor);
    member_close(&survivor);
}

static void differ(job_rank *self)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

    config.commName = "gradients";
    member m = member_join(self, &config);
    check_blames(&m, allreduce(&m, m.rank == 2 ? N + 1 : N), ncclInvalidUsage, 2, "passed count 101");
    check_gives(allreduce(&m, N), ncclInvalidUsage, "on \"gradients\"");
    job_barrier();
    if (m.rank != 2)
        go_on_without(&m, (int[]){2}, 1, NCCL_SHRINK_DEFAULT, m.rank);
    check_nccl(ncclCommAbort(m.comm));
    check_gives(ncclCommCount(m.comm, &(int){0}), ncclInvalidArgument, "has been destroyed or aborted");
    m.comm = NULL;
    member_close(&m);
}

static void test_a_mismatch_names_the_rank(void **state)
{
    (void)state;
    job_run(rig_job(3, true), differ);
}

static void die(job_rank *self)
{
    member m = member_join(self, NULL);

    job_barrier();
    if (m.rank == 0)
        raise(SIGKILL);
    check_blames(&m, allreduce(&m, N), ncclRemoteError, 0, "died");
    go_on_without(&m, (int[]){0, 0}, 2, NCCL_SHRINK_ABORT, m.rank - 1);
    member_close(&m);
}

static void test_survivors_of_a_death_shrink(void **state)
{
    job j = rig_job(3, true);

    (void)state;
    j.doomed = 1;
    job_run(j, die);
    j.hosts = "3";
    if (!rig_on_card && test_has_network())
        job_run(j, die);
}

/* Rank 1 lives, but never calls. */
static void be_stuck(job_rank *self)
{
    ncclConfig_t config = non_blocking();
    member m = member_join(self, &config);

    member_prove(&m);
    job_barrier();
    if (m.rank != 1) {
        check_gives(allreduce(&m, N), rig_on_card ? ncclSuccess : ncclInProgress, "");
        job_raise(FLAG_READY + m.rank);
        job_await(FLAG_READY + 2 - m.rank);
        go_on_without(&m, (int[]){1}, 1, NCCL_SHRINK_ABORT, m.rank / 2);
    }
    job_barrier();
    if (m.rank == 1)
        check_gives(rig_settle(ncclInProgress, m.comm), ncclRemoteError, "aborted \"world\"");
    member_close(&m);
}

static void test_a_stuck_rank_is_left_out(void **state)
{
    (void)state;
    job_run(rig_job(3, true), be_stuck);
}

static void leave_out_the_healthy(job_rank *self)
{
    member m = member_join(self, NULL);
    ncclComm_t rest;

    check_gives(ncclCommShrink(m.comm, &m.rank, 1, &rest, NULL, 0), ncclInvalidArgument, "must not call");
    check_gives(ncclCommShrink(m.comm, &m.size, 1, &rest, NULL, 0), ncclInvalidArgument,
                "rank 3 is not from");
    check_gives(ncclCommShrink(m.comm, NULL, 0, &rest, NULL, 0), ncclInvalidArgument, "no rank is excluded");
    if (m.rank != 0)
        go_on_without(&m, (int[]){0}, 1, NCCL_SHRINK_DEFAULT, m.rank - 1);
    if (m.rank == 2)
        go_on_without(&m, (int[]){1, 0}, 2, NCCL_SHRINK_DEFAULT, 0);
    member_prove(&m);

    /* A rank with no call under way may abort as it would destroy. */
    int32_t *values = member_ramp(&m, LONG, m.rank);
    job_barrier();
    if (m.rank == 0) {
        check_nccl(ncclCommAbort(m.comm));
        m.comm = NULL;
        job_raise(FLAG_DONE);
    } else {
        job_await(FLAG_DONE);
        check_nccl(m.rank == 1 ? ncclSend(values, LONG, ncclInt32, 2, m.comm, m.native)
                               : ncclRecv(values, LONG, ncclInt32, 1, m.comm, m.native));
        check_ramp(&m, values, LONG, 1);
    }
    member_close(&m);
}

static void test_a_healthy_communicator_outlives_shrinks_and_an_idle_abort(void **state)
{
    (void)state;
    job_run(rig_job(3, true), leave_out_the_healthy);
}

static void revoke_and_split(job_rank *self)
{
    ncclConfig_t config = non_blocking();
    member m = member_join(self, &config);
    int32_t *values = member_ramp(&m, LONG, 0);
    ncclComm_t part;

    ncclResult_t started = ncclRecv(values, LONG, ncclInt32, m.next, m.comm, m.native);
    check(started == ncclSuccess || started == ncclInProgress);
    job_barrier();
    check_nccl(rig_settle(ncclCommRevoke(m.comm, NCCL_REVOKE_DEFAULT), m.comm));
    check_nccl(rig_settle(ncclInProgress, m.comm));
    check_gives(allreduce(&m, N), ncclInvalidUsage, "has been revoked");
    check_gives(ncclCommFinalize(m.comm), ncclInvalidArgument, "has been revoked");
    check_nccl(rig_settle(ncclCommSplit(m.comm, 5, -m.rank, &part, NULL), m.comm));
    member fresh = member_open(part);
    check(fresh.rank == 1 - m.rank);
    member_prove(&fresh);

    /* Finalizing is in progress for as long as a call is. */
    if (fresh.rank == 1)
        job_await(FLAG_READY);
    started = allreduce(&fresh, N);
    check(started == ncclSuccess || started == ncclInProgress);
    started = ncclCommFinalize(part);
    if (fresh.rank == 0)
        check_gives(started, ncclInProgress, "");
    job_raise(FLAG_READY);
    check_nccl(rig_settle(started, part));
    member_close(&fresh);
    member_close(&m);
}

static void test_a_revoked_communicator_can_be_split(void **state)
{
    (void)state;
    job_run(rig_job(2, true), revoke_and_split);
}

static void split_in_vain(job_rank *self)
{
    ncclConfig_t config = non_blocking();
    member m = member_join(self, &config);
    ncclComm_t part;

    job_barrier();
    if (m.rank == 2)
        raise(SIGKILL);
    check_nccl(ncclCommRevoke(m.comm, NCCL_REVOKE_DEFAULT));
    check_gives(rig_settle(ncclCommSplit(m.comm, 0, 0, &part, NULL), m.comm), ncclRemoteError, "died");
    check_nccl(ncclCommAbort(part));
    go_on_without(&m, (int[]){2}, 1, NCCL_SHRINK_DEFAULT, m.rank);
    member_close(&m);
}

static void test_a_failed_split_is_reported_until_a_shrink_answers_it(void **state)
{
    job j = rig_job(3, true);

    (void)state;
    j.doomed = 4;
    job_run(j, split_in_vain);
}

static void *destroy(void *comm)
{
    job_raise(FLAG_READY);
    ncclResult_t result = ncclCommDestroy(comm);
    check(result == ncclSuccess || result == ncclInvalidArgument);
    return NULL;
}

static void destroy_in_vain(job_rank *self)
{
    ncclConfig_t config = non_blocking();
    member m = member_join(self, &config);
    pthread_t thread;

    if (m.rank == 0) {
        check_gives(allreduce(&m, N), rig_on_card ? ncclSuccess : ncclInProgress, "");
        check(!pthread_create(&thread, NULL, destroy, m.comm));
        job_await(FLAG_READY);
        usleep(30000);
        check_nccl(ncclCommAbort(m.comm));
        check(!pthread_join(thread, NULL));
        m.comm = NULL;
    }
    job_barrier();
    member_close(&m);
}

static void test_an_abort_ends_a_destroy_that_waits(void **state)
{
    (void)state;
    job_run(rig_job(2, true), destroy_in_vain);
}

static void send_to_the_dead(job_rank *self)
{
    member m = member_join(self, NULL);
    int32_t *values = member_ramp(&m, N, 0);
    ncclResult_t result = ncclSuccess;

    job_barrier();
    if (m.rank == 1)
        raise(SIGKILL);
    for (int i = 0; i < (rig_on_card ? 9 : 200) && !result; i++)
        result = ncclSend(values, N, ncclInt32, 1, m.comm, m.native);
    check_blames(&m, result, ncclRemoteError, 1, "died");
    member_close(&m);
}

static void test_short_sends_find_a_death_when_their_room_is_used_up(void **state)
{
    job j = rig_job(2, true);

    (void)state;
    j.doomed = 2;
    job_run(j, send_to_the_dead);
}

static void wait_in_vain(job_rank *self)
{
    member m = member_join(self, NULL);

    if (m.rank == 0)
        check_blames(&m, allreduce(&m, N), ncclRemoteError, 1, "still waiting for rank 1");
    job_barrier();
    member_close(&m);
}

static void test_a_timeout_applies_if_it_is_set(void **state)
{
    job j = rig_job(2, true);

    (void)state;
    if (rig_on_card || JOB_SLOWDOWN > 1)
        skip();
    j.settings[0] = "TUTTI_TIMEOUT=1.5";
    job_run(j, wait_in_vain);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_mismatch_names_the_rank),
        cmocka_unit_test(test_survivors_of_a_death_shrink),
        cmocka_unit_test(test_a_stuck_rank_is_left_out),
        cmocka_unit_test(test_a_healthy_communicator_outlives_shrinks_and_an_idle_abort),
        cmocka_unit_test(test_a_revoked_communicator_can_be_split),
        cmocka_unit_test(test_a_failed_split_is_reported_until_a_shrink_answers_it),
        cmocka_unit_test(test_an_abort_ends_a_destroy_that_waits),
        cmocka_unit_test(test_short_sends_find_a_death_when_their_room_is_used_up),
        cmocka_unit_test(test_a_timeout_applies_if_it_is_set),
    };

    rig_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
