#include <pthread.h>

#include "base/util.h"
#include "support/test.h"

enum { RANKS = 16 };

static void *abort_soon(void *comm)
{
    clock_sleep(200e-6);
    tutti_comm_abort(comm);
    return NULL;
}

static void test_the_woken_thread_may_destroy_at_once(void **state)
{
    tutti_config config = {.size = sizeof config, .device = "cpu"};
    tutti_comm *comms[RANKS];
    pthread_t watchdog;

    (void)state;
    for (int round = 0; round < 200; round++) {
        assert_ok(tutti_init_all(RANKS, NULL, &config, comms));
        assert_int_equal(pthread_create(&watchdog, NULL, abort_soon, comms[0]), 0);
        assert_fails(tutti_barrier(comms[0], NULL), TUTTI_ERR_ABORTED, "aborted \"world\"");
        for (int rank = 0; rank < RANKS; rank++)
            assert_ok(tutti_comm_destroy(comms[rank]));
        pthread_join(watchdog, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_woken_thread_may_destroy_at_once)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
