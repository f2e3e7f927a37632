/* Ranks that are threads, one thread for many ranks, and many threads for one rank. */
#include <pthread.h>
#include <stdlib.h>

#include "properties.h"

enum { TURNS = SCALED(3000), CALLERS = 2 };

static void drive(tutti_comm *const *comms, int count, uint64_t seed)
{
    driver d;

    driver_open(&d, comms, count, seed);
    try_all_collectives(&d, SCALED(30), 256 * KIB);
    driver_begin(&d, NULL, (manner){.depth = 5, .groups = true});
    try_all_collectives(&d, SCALED(20), 256 * KIB);
    try_algorithms(&d, SCALED(4), 128 * KIB);
    driver_close(&d);
}

static void drive_own_rank(job_rank *self)
{
    drive(&self->comm, 1, self->seed);
}

static void test_a_thread_for_each_rank(void **state)
{
    (void)state;
    job_run((job){.size = 2, .seed = 1}, drive_own_rank);
    job_run((job){.size = 5, .seed = 2, .settings = {"TUTTI_SCRATCH=1M"}}, drive_own_rank);
}

static void drive_all_ranks(job_rank *self)
{
    tutti_comm *comms[JOB_MAX_RANKS];

    for (int size = 2; size <= 6; size += 4) {
        check_ok(tutti_init_all(size, NULL, &self->config, comms));
        drive(comms, size, self->seed);
        for (int rank = 0; rank < size; rank++)
            check_ok(tutti_comm_destroy(comms[rank]));
    }
}

static void test_one_thread_for_all_ranks(void **state)
{
    (void)state;
    job_run((job){.size = 1, .unjoined = true, .seed = 3, .settings = {"TUTTI_SCRATCH=1M"}}, drive_all_ranks);
}

typedef struct {
    const job_rank *self;
    int number;
    int32_t (*met)[2]; /* for each of its calls, what the two ranks brought */
} caller;

static void run_callers(caller *callers, void *(*body)(void *))
{
    pthread_t threads[CALLERS];

    for (int i = 0; i < CALLERS; i++)
        check(!pthread_create(&threads[i], NULL, body, &callers[i]));
    for (int i = 0; i < CALLERS; i++)
        check(!pthread_join(threads[i], NULL));
}

static void *gather_turns(void *argument)
{
    const caller *c = argument;

    for (int32_t turn = 0; turn < TURNS; turn++) {
        int32_t label = c->number * TURNS + turn;
        check_ok(tutti_allgather(&label, c->met[label], 1, TUTTI_I32, c->self->comm, NULL));
    }
    return NULL;
}

/* Which of the peer's calls a call meets is a race, but both ranks must see the same pairs. */
static void race_on_one_communicator(job_rank *self)
{
    int32_t(*met)[CALLERS * TURNS][2] = self->context;
    caller callers[CALLERS] = {{self, 0, met[self->rank]}, {self, 1, met[self->rank]}};

    run_callers(callers, gather_turns);
    job_barrier();
    for (int32_t label = 0; label < CALLERS * TURNS; label++) {
        int32_t theirs = met[self->rank][label][!self->rank];
        check(met[self->rank][label][self->rank] == label);
        check(theirs >= 0 && theirs < CALLERS * TURNS && met[!self->rank][theirs][self->rank] == label);
    }
}

static void test_two_threads_make_collectives_on_one_communicator(void **state)
{
    static int32_t met[2][CALLERS * TURNS][2];

    (void)state;
    job_run((job){.size = 2, .context = met}, race_on_one_communicator);
}

/* Too long to be sent before its recv has started. */
static void *send_or_receive(void *argument)
{
    const caller *c = argument;
    int rank = c->self->rank, size = c->self->size, from = (rank + size - 1) % size;
    size_t count = 300 * KIB;
    int32_t *data = calloc(count, sizeof *data);

    check(data);
    for (int turn = 1; turn <= 5; turn++) {
        if (c->number == 0) {
            data[0] = data[count - 1] = rank * 100 + turn;
            check_ok(tutti_send(data, count, TUTTI_I32, (rank + 1) % size, c->self->comm, NULL));
        } else {
            check_ok(tutti_recv(data, count, TUTTI_I32, from, c->self->comm, NULL));
            check(data[0] == from * 100 + turn && data[count - 1] == data[0]);
        }
    }
    free(data);
    return NULL;
}

static void pass_round_a_ring(job_rank *self)
{
    run_callers((caller[CALLERS]){{self, 0, NULL}, {self, 1, NULL}}, send_or_receive);
}

static void test_one_thread_sends_while_another_receives(void **state)
{
    (void)state;
    job_run((job){.size = 3, .settings = {"TUTTI_SCRATCH=1M"}}, pass_round_a_ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_thread_for_each_rank),
        cmocka_unit_test(test_one_thread_for_all_ranks),
        cmocka_unit_test(test_two_threads_make_collectives_on_one_communicator),
        cmocka_unit_test(test_one_thread_sends_while_another_receives),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
