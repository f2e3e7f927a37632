/* Several ranks in one process, and the ways of making them. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "later.h"
#include "rig.h"

enum { RANKS = 4, N = 100, LONG = 100000 };

static const int one_card[RANKS];

/* One thread drives all, and each rank's second call uses the result of its first. */
static void prove_all(const ncclComm_t *comms, int count)
{
    member m[RANKS];
    int32_t *values[RANKS], *got[RANKS];

    for (int i = 0; i < count; i++) {
        m[i] = member_open(comms[i]);
        values[i] = member_ramp(&m[i], LONG, m[i].rank);
        got[i] = member_ramp(&m[i], LONG, -1);
    }
    check_nccl(ncclGroupStart());
    for (int i = 0; i < count; i++) {
        check_nccl(ncclAllReduce(values[i], values[i], LONG, ncclInt32, ncclSum, comms[i], m[i].native));
        check_nccl(ncclSend(values[i], LONG, ncclInt32, m[i].next, comms[i], m[i].native));
        check_nccl(ncclRecv(got[i], LONG, ncclInt32, m[i].previous, comms[i], m[i].native));
    }
    check_nccl(rig_settle(ncclGroupEnd(), comms[0]));
    for (int i = 0; i < count; i++) {
        check_nccl(rig_settle(ncclInProgress, comms[i]));
        check_steps(&m[i], got[i], LONG, m[i].size * (m[i].size - 1) / 2, m[i].size);
    }
    for (int i = 0; i < count; i++) {
        m[i].comm = NULL;
        member_close(&m[i]);
    }
}

static void destroy_all(const ncclComm_t *comms, int count)
{
    check_nccl(ncclGroupStart());
    for (int i = 0; i < count; i++)
        check_nccl(ncclCommDestroy(comms[i]));
    check_nccl(ncclGroupEnd());
}

static void test_init_all_repeats_a_card_and_splits_in_a_group(void **state)
{
    ncclComm_t comms[RANKS], parts[RANKS], evens[RANKS];
    int rank, card = -1;

    (void)state;
    check_nccl(ncclCommInitAll(comms, RANKS, one_card));
    check_nccl(ncclCommCuDevice(comms[3], &card));
    assert_int_equal(card, 0);
    prove_all(comms, RANKS);
    check_nccl(ncclGroupStart());
    for (int i = 0; i < RANKS; i++) {
        check_nccl(ncclCommSplit(comms[i], i / 2, -i, &parts[i], NULL));
        check_nccl(ncclCommSplit(comms[i], i % 2 ? NCCL_SPLIT_NOCOLOR : 7, 0, &evens[i], NULL));
    }
    check_nccl(ncclGroupEnd());
    destroy_all(comms, RANKS);
    check_nccl(ncclCommUserRank(parts[2], &rank));
    assert_int_equal(rank, 1);
    prove_all(parts, RANKS);
    assert_true(!evens[1] && !evens[3]);
    prove_all((ncclComm_t[]){evens[0], evens[2]}, 2);
    destroy_all(parts, RANKS);
    destroy_all(evens, RANKS);
}

/* Each thread drives half of the ranks, or one drives all. */
static void relay(job_rank *self)
{
    int count = RANKS / self->size;
    ncclComm_t comms[RANKS];
    member m[RANKS];
    int32_t *all[RANKS];

    check_nccl(ncclGroupStart());
    for (int i = 0; i < count; i++)
        check_nccl(ncclCommInitRank(&comms[i], RANKS, rig_id(self), self->rank * count + i));
    check_nccl(ncclGroupEnd());
    for (int i = 0; i < count; i++)
        m[i] = member_open(comms[i]);
    for (int recv_first = 0; recv_first < 2; recv_first++) {
        for (int i = 0; i < count; i++)
            all[i] = member_begin_ring(&m[i], LONG);
        job_barrier();
        check_nccl(ncclGroupStart());
        for (int i = 0; i < count; i++)
            member_pass_round_ring(&m[i], all[i], LONG, recv_first);
        check_nccl(ncclGroupEnd());
        for (int i = 0; i < count; i++)
            check_ramp(&m[i], all[i], RANKS * LONG, 0);
    }
    job_barrier();
    for (int i = 0; i < count; i++)
        member_close(&m[i]);
}

static void test_a_group_passes_on_what_it_receives(void **state)
{
    (void)state;
    job_run(rig_job(1, false), relay);
    job_run(rig_job(2, false), relay);
}

static void test_ranks_take_the_current_card(void **state)
{
    unsigned (*retain)(void **, int), (*push)(void *), (*pop)(void **);
    ncclComm_t comms[2];
    ncclUniqueId id;
    void *context;
    int card;

    (void)state;
    if (!rig_on_card || rig_on_real_card())
        skip();
    rig_driver("cuDevicePrimaryCtxRetain", (void *)&retain);
    rig_driver("cuCtxPushCurrent_v2", (void *)&push);
    rig_driver("cuCtxPopCurrent_v2", (void *)&pop);
    check_nccl(ncclGetUniqueId(&id));
    check_nccl(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++) {
        assert_true(!retain(&context, 3 - rank) && !push(context));
        check_nccl(ncclCommInitRank(&comms[rank], 2, id, rank));
        assert_false(pop(&context));
    }
    check_nccl(ncclGroupEnd());
    void *values[2];
    int32_t sum;
    for (int rank = 0; rank < 2; rank++) {
        check_nccl(ncclCommCuDevice(comms[rank], &card));
        assert_int_equal(card, 3 - rank);
        assert_true(!retain(&context, card) && !push(context));
        check_nccl(ncclMemAlloc(&values[rank], sizeof sum));
        assert_false(pop(&context));
        assert_ok(tutti_memcpy(values[rank], &(int32_t){card}, sizeof sum, NULL));
    }
    check_nccl(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++)
        check_nccl(ncclAllReduce(values[rank], values[rank], 1, ncclInt32, ncclSum, comms[rank], NULL));
    check_nccl(ncclGroupEnd());
    assert_ok(tutti_memcpy(&sum, values[1], sizeof sum, NULL));
    assert_int_equal(sum, 5);
    destroy_all(comms, 2);
    for (int rank = 0; rank < 2; rank++)
        check_nccl(ncclMemFree(values[rank]));
    check_gives(ncclCommInitAll(comms, 2, (int[]){0, 9}), ncclUnhandledCudaError, "no device \"cuda:9\"");
    assert_null(comms[0]);
}

static void test_scalable_init_in_a_group_and_growth(void **state)
{
    ncclComm_t comms[3], grown[RANKS];
    ncclUniqueId ids[2];

    (void)state;
    check_nccl(ncclGetUniqueId(&ids[0]));
    check_nccl(ncclGetUniqueId(&ids[1]));
    check_nccl(ncclGroupStart());
    for (int rank = 0; rank < 3; rank++)
        check_nccl(ncclCommInitRankScalable(&comms[rank], 3, rank, 2, ids, NULL));
    check_nccl(ncclGroupEnd());
    prove_all(comms, 3);

    check_nccl(ncclCommGetUniqueId(comms[1], ids));
    check_nccl(ncclGroupStart());
    for (int rank = 0; rank < 3; rank++)
        check_nccl(ncclCommGrow(comms[rank], RANKS, rank == 1 ? ids : NULL, -1, &grown[rank], NULL));
    check_nccl(ncclCommGrow(NULL, RANKS, ids, 3, &grown[3], NULL));
    check_nccl(ncclGroupEnd());
    prove_all(grown, RANKS);
    destroy_all(comms, 3);
    destroy_all(grown, RANKS);
}

/* A program of release 2.14 has only the first of the choices, and one of a later release has more than ours.
 */
static void test_non_blocking_init_with_other_releases_configurations(void **state)
{
    struct {
        ncclConfig_t known;
        int unknown[9];
    } newer = {NCCL_CONFIG_INITIALIZER, {0}};
    size_t older_bytes = offsetof(ncclConfig_t, minCTAs);
    ncclConfig_t draft = {older_bytes, newer.known.magic, NCCL_VERSION(2, 14, 3), .blocking = 0};
    void *older = malloc(older_bytes);
    ncclComm_t comms[2];
    ncclUniqueId id;
    ncclResult_t result;

    (void)state;
    memcpy(older, &draft, older_bytes);
    newer.known.size = sizeof newer;
    newer.known.version = NCCL_VERSION(2, 32, 3);
    newer.known.blocking = 0;
    check_nccl(ncclGetUniqueId(&id));
    check_gives(ncclCommInitRankConfig(&comms[0], 2, id, 0, older), ncclInProgress, "");
    free(older);
    check_nccl(ncclCommGetAsyncError(comms[0], &result));
    assert_int_equal(result, ncclInProgress);
    check_gives(ncclCommInitRankConfig(&comms[1], 2, id, 1, &newer.known), ncclInProgress, "");
    for (int rank = 0; rank < 2; rank++)
        check_nccl(rig_settle(ncclInProgress, comms[rank]));
    prove_all(comms, 2);
    destroy_all(comms, 2);
}

static void test_bad_inits_are_refused(void **state)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id = {{0}};
    ncclComm_t comm;

    (void)state;
    check_gives(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument, "rank 2 is not from 0 to 1");
    check_gives(ncclCommInitRank(NULL, 2, id, 0), ncclInvalidArgument, "is null");
    check_gives(ncclCommInitAll(&comm, 0, NULL), ncclInvalidArgument, "from 1 to 1024 ranks");
    check_gives(ncclCommInitRank(&comm, 2, id, 0), ncclInvalidArgument, "pass all its 128 bytes");
    assert_null(comm);
    check_gives(ncclCommInitRankConfig(&comm, 1, id, 0, &(ncclConfig_t){0}), ncclInvalidArgument,
                "NCCL_CONFIG_INITIALIZER");
    config.blocking = 2;
    check_gives(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "blocking is 2");
    config.blocking = 0;
    check_gives(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInProgress, "");
    check_gives(rig_settle(ncclInProgress, comm), ncclInvalidArgument, "pass all its 128 bytes");
    check_nccl(ncclCommAbort(comm));
    check_gives(ncclCommCount((ncclComm_t)(uint64_t[64]){0}, &(int){0}), ncclInvalidArgument,
                "no communicator of Tutti's");
}

static void test_an_init_that_waits_can_be_aborted(void **state)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id;
    ncclComm_t comm;

    (void)state;
    config.blocking = 0;
    check_nccl(ncclGetUniqueId(&id));
    check_gives(ncclCommInitRankConfig(&comm, 2, id, 1, &config), ncclInProgress, "");
    check_nccl(ncclCommAbort(comm));
    check_gives(ncclCommInitRank(&comm, 2, id, 0), ncclRemoteError, "");
}

static void *abort_soon(void *comm)
{
    usleep(100000);
    check_nccl(ncclCommAbort(comm));
    return NULL;
}

static void with_a_thread_each(job_rank *self)
{
    member m = member_join(self, NULL);
    int32_t *values = member_ramp(&m, N, m.rank);
    pthread_t watchdog;

    member_prove(&m);
    for (int round = 0; round < 6 * m.size + 1; round++) {
        check_nccl(ncclSend(values, N, ncclInt32, m.next, m.comm, m.native));
        check_nccl(ncclRecv(values, N, ncclInt32, m.previous, m.comm, m.native));
    }
    check_ramp(&m, values, N, m.previous);
    job_barrier();
    if (m.rank == 0) {
        check(!pthread_create(&watchdog, NULL, abort_soon, m.comm));
        ncclResult_t result = ncclAllReduce(values, values, N, ncclInt32, ncclSum, m.comm, m.native);
        check_gives(result, result == ncclInvalidArgument ? result : ncclRemoteError, "aborted");
        check(!pthread_join(watchdog, NULL));
        m.comm = NULL;
    }
    job_barrier();
    member_close(&m);
}

static void test_a_thread_for_each_rank_and_an_abort_from_another(void **state)
{
    (void)state;
    job_run(rig_job(3, false), with_a_thread_each);
}

static void test_registrations_and_absent_functions(void **state)
{
    ncclResult_t (*absent)(ncclComm_t, const void *, void *);
    void *buffer, *handle, *found = dlsym(RTLD_DEFAULT, "ncclDevCommCreate");
    ncclWindow_t window;
    ncclComm_t comm;

    (void)state;
    check_nccl(ncclCommInitAll(&comm, 1, NULL));
    check_nccl(ncclMemAlloc(&buffer, N));
    assert_true(!rig_on_card || (uintptr_t)buffer % NCCL_WIN_REQUIRED_ALIGNMENT == 0);
    check_nccl(ncclCommRegister(comm, buffer, N, &handle));
    check_nccl(ncclCommWindowRegister(comm, buffer, N, &window, NCCL_WIN_COLL_SYMMETRIC));
    check_gives(ncclCommDeregister(comm, window), ncclInvalidUsage, "is no registration");
    check_nccl(ncclCommDeregister(comm, handle));
    check_nccl(ncclWinGetUserPtr(comm, window, &handle));
    assert_ptr_equal(handle, buffer);
    check_nccl(ncclCommWindowDeregister(comm, window));
    check_gives(ncclCommWindowDeregister(comm, window), ncclInvalidUsage, "is no window");
    check_nccl(ncclCommRegister(comm, buffer, N, &handle));
    memcpy((void *)&absent, (const void *)&found, sizeof found);
    check_gives(absent(comm, NULL, NULL), ncclInvalidUsage, "has no device-side API");
    prove_all(&comm, 1);
    check_nccl(pncclCommDestroy(comm));
    check_nccl(ncclMemFree(buffer));
    check_gives(ncclMemAlloc(&buffer, SIZE_MAX), ncclSystemError, "out of memory");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_init_all_repeats_a_card_and_splits_in_a_group),
        cmocka_unit_test(test_a_group_passes_on_what_it_receives),
        cmocka_unit_test(test_ranks_take_the_current_card),
        cmocka_unit_test(test_scalable_init_in_a_group_and_growth),
        cmocka_unit_test(test_non_blocking_init_with_other_releases_configurations),
        cmocka_unit_test(test_bad_inits_are_refused),
        cmocka_unit_test(test_an_init_that_waits_can_be_aborted),
        cmocka_unit_test(test_a_thread_for_each_rank_and_an_abort_from_another),
        cmocka_unit_test(test_registrations_and_absent_functions),
    };

    rig_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
