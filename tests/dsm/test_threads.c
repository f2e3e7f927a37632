/* Ranks that are threads of one process. */
#include "device/fixtures.h"
#include "dsm/ranks.h"

enum { THREADS = 4, ROUNDS = 200 };

typedef struct {
    pthread_t thread;
    rank_state *rank;
    int *counter;
} worker;

static void *count_through_views(void *argument)
{
    worker *self = argument;
    tutti_dsm *dsm = self->rank->dsm;
    tutti_stream *stream;

    check_ok(tutti_stream_create(self->rank->device, &stream));
    for (int round = 0; round < ROUNDS; round++) {
        void *view;
        int value;
        check_ok(tutti_dsm_view_open(dsm, self->counter, sizeof value, TUTTI_READ_WRITE, self->rank->device,
                                     stream, &view));
        check_ok(tutti_memcpy(&value, view, sizeof value, stream));
        check_ok(tutti_stream_wait(stream));
        value++;
        check_ok(tutti_memcpy(view, &value, sizeof value, NULL));
        check_ok(tutti_dsm_view_close(dsm, view, stream));
    }
    tutti_stream_destroy(stream);
    return NULL;
}

static void view_from_many_threads(rank_state *self)
{
    int *counters = shared_alloc(self, (size_t)self->size * THREADS * sizeof *counters);
    worker workers[THREADS];

    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.rank = self, .counter = &counters[self->rank * THREADS + i]};
        check(pthread_create(&workers[i].thread, NULL, count_through_views, &workers[i]) == 0);
    }
    for (int i = 0; i < 50; i++) {
        check_ok(tutti_dsm_free(self->dsm, shared_alloc(self, 1)));
        check_ok(tutti_dsm_barrier(self->dsm));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int i = 0; i < self->size * THREADS; i++)
        check(counters[i] == ROUNDS);
}

static void threads_of_a_rank_use_views_at_once(void **state)
{
    run_ranks(*state, 2, view_from_many_threads);
}

static int set_up(void **state)
{
    static job threads = {.processes = false};

    *state = &threads;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {TESTS_FOR_EVERY_JOB,
                                       cmocka_unit_test(threads_of_a_rank_use_views_at_once)};

    return cmocka_run_group_tests(tests, set_up, NULL);
}
