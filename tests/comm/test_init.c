/* Each way to make a communicator. Run with an argument, the program is a rank of `tutti run`. */
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "properties.h"

enum { SIZE = 3, BOARD_BYTES = 4096 };

static const tutti_config on_cpu = {.size = sizeof on_cpu, .device = "cpu"};

static void use_and_destroy(tutti_comm *comm, int rank, int size)
{
    driver d;

    check(tutti_comm_rank(comm) == rank && tutti_comm_size(comm) == size);
    check_ok(tutti_comm_query(comm));
    driver_open(&d, &comm, 1, 0);
    try_all_collectives(&d, 2, 16 * KIB);
    driver_close(&d);
    check_ok(tutti_comm_destroy(comm));
}

/* The second world is used first, since the two are independent. */
static void join_twice(int rank, int size)
{
    tutti_comm *first, *second;

    check_ok(tutti_init(&on_cpu, &first));
    check_ok(tutti_init(&on_cpu, &second));
    use_and_destroy(second, rank, size);
    use_and_destroy(first, rank, size);
}

static void test_without_a_launcher_there_is_one_rank(void **state)
{
    (void)state;
    join_twice(0, 1);
}

static void test_under_the_launcher(void **state)
{
    char program[PATH_MAX] = "", folder[PATH_MAX], launcher[PATH_MAX + 16];
    char *arguments[] = {launcher, "run", "-n", "3", "--devices", "cpu", program, "rank", NULL};
    int status;
    pid_t pid;

    (void)state;
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    memcpy(folder, program, sizeof folder);
    snprintf(launcher, sizeof launcher, "%s/../bin/tutti", dirname(folder));
    assert_int_equal(posix_spawn(&pid, launcher, NULL, NULL, arguments, environ), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void join_by_id_backwards(job_rank *self)
{
    int rank = self->size - 1 - self->rank;
    tutti_comm *comm;

    check_ok(tutti_init_with_id(rank, self->size, &self->id, &self->config, &comm));
    use_and_destroy(comm, rank, self->size);
}

static void test_with_an_id(void **state)
{
    (void)state;
    job_run((job){.size = SIZE, .unjoined = true, .processes = true}, join_by_id_backwards);
    job_run((job){.size = SIZE, .unjoined = true}, join_by_id_backwards);
}

static int gather_on_a_board(const void *send, void *recv, size_t bytes, void *context)
{
    const job_rank *self = context;

    check((size_t)self->size * bytes <= BOARD_BYTES);
    memcpy((char *)self->context + (size_t)self->rank * bytes, send, bytes);
    job_barrier();
    memcpy(recv, self->context, (size_t)self->size * bytes);
    job_barrier();
    return 0;
}

static void join_by_gathering(job_rank *self)
{
    tutti_comm *comm;

    check_ok(
        tutti_init_with_allgather(self->rank, self->size, gather_on_a_board, self, &self->config, &comm));
    use_and_destroy(comm, self->rank, self->size);
}

static void test_with_the_programs_allgather(void **state)
{
    void *board = job_shared(BOARD_BYTES);

    (void)state;
    job_run((job){.size = SIZE, .unjoined = true, .processes = true, .context = board}, join_by_gathering);
    job_run((job){.size = SIZE, .unjoined = true, .context = board}, join_by_gathering);
}

static void take_a_rank(job_rank *self)
{
    use_and_destroy(((tutti_comm **)self->context)[self->rank], self->rank, self->size);
}

static void test_all_ranks_at_once_for_threads_to_take(void **state)
{
    tutti_comm *comms[SIZE];

    (void)state;
    assert_ok(tutti_init_all(SIZE, (const char *const[]){"cpu", NULL, "cpu"}, &on_cpu, comms));
    job_run((job){.size = SIZE, .unjoined = true, .context = (void *)comms}, take_a_rank);
}

static void test_bad_arguments(void **state)
{
    tutti_comm *comms[2] = {0};
    tutti_id id = {{0}};

    (void)state;
    assert_fails(tutti_init(&on_cpu, NULL), TUTTI_ERR_ARGUMENT, "the place for the communicator is null");
    assert_fails(tutti_id_create(NULL), TUTTI_ERR_ARGUMENT, "the place for the id is null");
    assert_fails(tutti_init_with_id(0, 1, NULL, NULL, comms), TUTTI_ERR_ARGUMENT, "the id is null");
    assert_fails(tutti_init_with_id(0, 1, &id, NULL, comms), TUTTI_ERR_ARGUMENT,
                 "did not come from tutti_id_create");
    assert_fails(tutti_init_with_id(2, 2, &id, NULL, comms), TUTTI_ERR_ARGUMENT, "rank 2 is not from 0 to 1");
    assert_fails(tutti_init_with_allgather(0, 1, NULL, NULL, NULL, comms), TUTTI_ERR_ARGUMENT,
                 "function is null");
    assert_fails(tutti_init_all(0, NULL, NULL, comms), TUTTI_ERR_ARGUMENT, "from 1 to 1024 ranks, not 0");
    assert_fails(tutti_init_all(INT_MAX, NULL, NULL, comms), TUTTI_ERR_ARGUMENT, "not 2147483647");
    assert_fails(tutti_init_all(2, (const char *const[]){"cpu", "gpu"}, NULL, comms), TUTTI_ERR_ARGUMENT,
                 "no device \"gpu\"");
    assert_fails(tutti_init(&(tutti_config){.size = sizeof on_cpu, .timeout_seconds = -1}, comms),
                 TUTTI_ERR_ARGUMENT, "timeout_seconds is -1");
    assert_true(!comms[0] && !comms[1]);
    assert_true(tutti_comm_rank(NULL) == -1 && tutti_comm_size(NULL) == -1 && !tutti_comm_device(NULL));
    assert_ok(tutti_comm_destroy(NULL));
}

static void test_bad_settings(void **state)
{
    static const char *const settings[][2] = {{"TUTTI_SCRATCH", "lots"},      {"TUTTI_SCRATCH", "4K"},
                                              {"TUTTI_SCRATCH", "5G"},        {"TUTTI_TIMEOUT", "soon"},
                                              {"TUTTI_REDUCE_ORDER", "fast"}, {"TUTTI_ALGORITHM", "rnig"},
                                              {"TUTTI_LOG", "%s%n"}};
    tutti_comm *comm;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], 1);
        tutti_status status = tutti_init(&on_cpu, &comm);
        unsetenv(settings[i][0]);
        assert_fails(status, TUTTI_ERR_ARGUMENT, settings[i][0]);
        assert_fails(status, TUTTI_ERR_ARGUMENT, settings[i][1]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_without_a_launcher_there_is_one_rank),
        cmocka_unit_test(test_under_the_launcher),
        cmocka_unit_test(test_with_an_id),
        cmocka_unit_test(test_with_the_programs_allgather),
        cmocka_unit_test(test_all_ranks_at_once_for_threads_to_take),
        cmocka_unit_test(test_bad_arguments),
        cmocka_unit_test(test_bad_settings),
    };
    const char *rank = getenv("TUTTI_RANK");

    (void)argv;
    if (argc == 1)
        return cmocka_run_group_tests(tests, NULL, NULL);
    join_twice(rank ? (int)strtol(rank, NULL, 10) : -1, SIZE);
    return 0;
}
