/* Jobs under the real `tutti run`. With an argument this program is one of their ranks, also for the tests of
 * `tutti status` and of traces. */
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scene.h"

enum { LARGE = 1 << 18 };

static int32_t buffers[2][LARGE];
static char program[PATH_MAX], launcher[PATH_MAX + 16];

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        clock_sleep(5e-3);
}

/* Until `path` exists: rank 0 is in a barrier, 1 in a send and a recv, 2 in no call, 3 in a recv elsewhere.
 */
static void stand_still(tutti_comm *world, const char *path)
{
    int rank = tutti_comm_rank(world);
    size_t too_much = 40 * MIB; /* for a send to finish without its recv */
    char *message = calloc(too_much, 1);
    tutti_comm *part;

    assert_ok(tutti_comm_split(world, rank / 2, 0, &part));
    assert_works(world);
    if (rank == 1) {
        assert_ok(tutti_group_begin());
        assert_ok(tutti_send(message, too_much, TUTTI_U8, 2, world, NULL));
        assert_ok(tutti_recv(buffers[1], 1, TUTTI_I32, 2, world, NULL));
        assert_ok(tutti_group_end());
    } else if (rank == 2) {
        await_file(path);
        assert_ok(tutti_recv(message, too_much, TUTTI_U8, 1, world, NULL));
        assert_ok(tutti_send(buffers[0], 1, TUTTI_I32, 1, world, NULL));
        assert_ok(tutti_send(buffers[0], 1, TUTTI_I32, 1, part, NULL));
    } else if (rank == 3) {
        assert_ok(tutti_recv(buffers[1], 1, TUTTI_I32, 0, part, NULL));
    }
    assert_ok(tutti_barrier(world, NULL));
    assert_ok(tutti_comm_destroy(part));
    free(message);
}

/* Ten small and ten large allreduces, each pair followed by a send to the next rank. */
static void make_calls(tutti_comm *world)
{
    int rank = tutti_comm_rank(world), size = tutti_comm_size(world);

    for (int i = 0; i < 10; i++) {
        assert_works(world);
        assert_ok(tutti_allreduce(buffers[0], buffers[1], LARGE, TUTTI_I32, TUTTI_SUM, world, NULL));
        assert_ok(tutti_group_begin());
        assert_ok(tutti_send(buffers[0], LARGE, TUTTI_I32, (rank + 1) % size, world, NULL));
        assert_ok(tutti_recv(buffers[1], LARGE, TUTTI_I32, (rank + size - 1) % size, world, NULL));
        assert_ok(tutti_group_end());
    }
}

/* Rank 1 is killed while it computes. It first leaves in `torn_file` what a kill in the middle of a write
 * would. */
static void lose_rank_1(tutti_comm *world, const char *torn_file)
{
    tutti_comm *survivors;

    make_calls(world);
    assert_ok(tutti_barrier(world, NULL));
    if (tutti_comm_rank(world) == 1) {
        clock_sleep(1);
        FILE *file = torn_file ? fopen(torn_file, "r+e") : NULL;
        if (file && !fseek(file, -4, SEEK_END))
            fputs(",\n{\"ph\":\"B\",\"pid\":2,\"na", file);
        if (file)
            fclose(file);
        raise(SIGKILL);
    }
    assert_fails(tutti_barrier(world, NULL), TUTTI_ERR_PEER_LOST, "rank 1 (");
    assert_ok(tutti_comm_shrink(world, &survivors));
    assert_works(survivors);
    assert_ok(tutti_comm_destroy(survivors));
}

/* Each job sums its own number, and goes on until both have been running at once. */
static void run_beside_another_job(tutti_comm *world, const char *number, const char *directory)
{
    char own[PATH_MAX], other[PATH_MAX];
    int32_t job = (int32_t)strtol(number, NULL, 10);

    snprintf(own, sizeof own, "%s/%d", directory, job);
    snprintf(other, sizeof other, "%s/%d", directory, 3 - job);
    if (tutti_comm_rank(world) == 0)
        assert_int_equal(symlink("here", own), 0);
    for (int together = 0; together < 200;) {
        char target;
        int32_t values[2] = {job, readlink(other, &target, 1) > 0};
        assert_ok(tutti_allreduce(values, values, 2, TUTTI_I32, TUTTI_SUM, world, NULL));
        assert_int_equal(values[0], job * tutti_comm_size(world));
        together += values[1] > 0;
    }
}

static int be_a_rank(char **arguments)
{
    tutti_config config = {.size = sizeof config, .device = "cpu", .name = getenv("WORLD_NAME")};
    const char *role = arguments[0], *rank = getenv("TUTTI_RANK");
    tutti_comm *world;

    setenv("CMOCKA_TEST_ABORT", "1", true);
    if (!strcmp(role, "join-late") && rank && !strcmp(rank, "1"))
        await_file(arguments[1]);
    assert_ok(tutti_init(&config, &world));
    if (!strcmp(role, "stand-still"))
        stand_still(world, arguments[1]);
    else if (!strcmp(role, "make-calls"))
        make_calls(world);
    else if (!strcmp(role, "lose-rank-1"))
        lose_rank_1(world, arguments[1]);
    else if (!strcmp(role, "beside"))
        run_beside_another_job(world, arguments[1], arguments[2]);
    assert_ok(tutti_comm_destroy(world));
    return EXIT_SUCCESS;
}

static pid_t start(char *const *arguments)
{
    pid_t pid;

    assert_int_equal(posix_spawn(&pid, launcher, NULL, NULL, arguments, environ), 0);
    return pid;
}

static int exit_status(pid_t pid)
{
    int status;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void two_jobs_with_one_environment_stay_apart(void **state)
{
    char directory[] = "/tmp/tutti-test-XXXXXX", path[sizeof directory + 2], *numbers[] = {"1", "2"};
    pid_t jobs[2];

    (void)state;
    assert_non_null(mkdtemp(directory));
    for (int i = 0; i < 2; i++)
        jobs[i] =
            start((char *[]){"tutti", "run", "-n", "2", program, "beside", numbers[i], directory, NULL});
    int failures = (exit_status(jobs[0]) != 0) + (exit_status(jobs[1]) != 0);
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "%s/%s", directory, numbers[i]);
        unlink(path);
    }
    rmdir(directory);
    assert_int_equal(failures, 0);
}

static void survivors_finish_under_keep_going(void **state)
{
    (void)state;
    assert_int_equal(exit_status(start((char *[]){"tutti", "run", "-n", "3", "--keep-going", program,
                                                  "lose-rank-1", NULL})),
                     0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_jobs_with_one_environment_stay_apart),
        cmocka_unit_test(survivors_finish_under_keep_going),
    };

    if (argc > 1)
        return be_a_rank(argv + 1);
    if (!realpath("/proc/self/exe", program))
        return EXIT_FAILURE;
    snprintf(launcher, sizeof launcher, "%.*s/../bin/tutti", (int)(strrchr(program, '/') - program), program);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
