/* `tutti check -n N -- PROGRAM`, with this program as the ranks: its argument names what they do. */
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/journal.h"
#include "base/util.h"
#include "support/test.h"

static tutti_comm *world, *other;
static int rank, size;
static char self[4096];

static void send_to(int peer, tutti_stream *stream)
{
    static const int32_t value = 1;

    assert_ok(tutti_send(&value, 1, TUTTI_I32, peer, world, stream));
}

static void recv_from(int peer, tutti_stream *stream)
{
    static int32_t value;

    assert_ok(tutti_recv(&value, 1, TUTTI_I32, peer, world, stream));
}

static tutti_status broadcast(int root, tutti_comm *comm)
{
    int32_t value = 0;

    return tutti_broadcast(&value, &value, 1, TUTTI_I32, root, comm, NULL);
}

static void ring(void)
{
    send_to((rank + 1) % size, NULL);
    recv_from((rank + size - 1) % size, NULL);
}

static void grouped_ring(void)
{
    assert_ok(tutti_group_begin());
    ring();
    assert_ok(tutti_group_end());
}

static void pass_round_on_streams(bool waits_between, bool orders_streams)
{
    tutti_stream *out, *in;

    assert_ok(tutti_stream_create(tutti_comm_device(world), &out));
    assert_ok(tutti_stream_create(tutti_comm_device(world), &in));
    send_to((rank + 1) % size, out);
    if (waits_between)
        assert_ok(tutti_stream_wait(out));
    if (orders_streams)
        assert_ok(tutti_stream_after(in, out));
    recv_from((rank + size - 1) % size, in);
    tutti_stream_destroy(out);
    tutti_stream_destroy(in);
}

static void two_streams(void)
{
    pass_round_on_streams(false, false);
}

static void awaited_stream(void)
{
    pass_round_on_streams(true, false);
}

static void ordered_streams(void)
{
    pass_round_on_streams(false, true);
}

static void opposite_orders(void)
{
    assert_ok(broadcast(0, rank ? other : world));
    assert_ok(broadcast(0, rank ? world : other));
}

/* It may be found at once, or not at all. */
static void two_roots(void)
{
    broadcast(rank, world);
    _exit(EXIT_SUCCESS);
}

static void forgotten_recv(void)
{
    if (rank == 0)
        send_to(1, NULL);
    assert_ok(tutti_barrier(world, NULL));
}

static void *meet(void *unused)
{
    assert_ok(tutti_barrier(world, NULL));
    return unused;
}

/* Rank 1 comes only after both of rank 0's threads, which it sees in the journal's growth. */
static void racing_threads(void)
{
    pthread_t thread;
    FILE *journal = fopen(getenv("TUTTI_JOURNAL"), "re");

    assert_non_null(journal);
    assert_ok(tutti_barrier(other, NULL));
    if (rank == 0) {
        assert_int_equal(pthread_create(&thread, NULL, meet, NULL), 0);
        meet(NULL);
        pthread_join(thread, NULL);
    }
    while (rank && !fseek(journal, 0, SEEK_END) && ftell(journal) < 6 * (long)sizeof(journal_entry))
        clock_sleep(1e-3);
    for (int i = 0; i < 2 && rank; i++)
        meet(NULL);
    fclose(journal);
}

static void fails_by_itself(void)
{
    meet(NULL);
    exit(3);
}

static const struct {
    void (*run)(void);
    const char *flags;
    int status;
    const char *says[3];
} cases[] = {
    {grouped_ring, "-n 3", 0, {"9 calls checked"}},
    {two_streams, "-n 3", 0, {"9 calls checked"}},
    {ring,
     "-n 3",
     1,
     {"deadlock:",
      "\n  rank 0 waits in send to rank 1, call 1 on \"world\" (1 int32), which rank 1 has not reached\n  "
      "rank 1",
      "1 fault in 9 calls, although this run passed"}},
    {awaited_stream, "-n 2", 1, {"deadlock:", "rank 1's stream waits in send to rank 0"}},
    {ordered_streams, "-n 2", 1, {"deadlock:", "rank 0's stream waits in send to rank 1"}},
    {opposite_orders,
     "-n 2",
     1,
     {"rank 0 waits in broadcast, call 2 on \"world\"", "rank 1 waits in broadcast, call 1 on \"world/0\""}},
    {two_roots, "-n 2", 1, {"mismatch:", "rank 1: broadcast, call 2 on \"world\" (1 int32, root 1)"}},
    {forgotten_recv, "-n 2", 1, {"unmatched: rank 0 called send to rank 1, call 1", "rank 1 never joined"}},
    {racing_threads, "-n 2", 1, {"race: two threads of rank 0"}},
    {fails_by_itself, "-n 1", 1, {"the program failed, though the order of its 2 calls has no fault"}},
};

static void assert_says(const char *arguments, int status, const char *const *says, size_t count)
{
    char folder[sizeof self], command[3 * sizeof self], output[8192];

    snprintf(command, sizeof command, "'%s/../bin/tutti' check %s 2>&1",
             dirname(memcpy(folder, self, sizeof self)), arguments);
    FILE *pipe = popen(command, "re"); /* NOLINT(cert-env33-c): the command is this test's own. */
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    int ended = pclose(pipe);
    for (size_t i = 0; i < count && says[i]; i++) {
        if (!strstr(output, says[i]) || !WIFEXITED(ended) || WEXITSTATUS(ended) != status)
            fail_msg("%s: expected status %d and \"%s\", got %#x and\n%s", arguments, status, says[i], ended,
                     output);
    }
}

static void each_order_gets_its_verdict(void **state)
{
    char arguments[2 * sizeof self];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(arguments, sizeof arguments, "%s -- '%s' %zu", cases[i].flags, self, i);
        assert_says(arguments, cases[i].status, cases[i].says, COUNT_OF(cases[i].says));
    }
}

static void nothing_is_called_checked_that_was_not(void **state)
{
    (void)state;
    assert_says("-n 2 -- true", 2, (const char *[]){"nothing was checked"}, 1);
    assert_says("-- true", 2, (const char *[]){"say how many ranks"}, 1);
    assert_says("-n 2 -- ./no-such-program", 127, (const char *[]){"no-such-program"}, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_order_gets_its_verdict),
                                       cmocka_unit_test(nothing_is_called_checked_that_was_not)};

    if (argc == 1) {
        assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
        return cmocka_run_group_tests(tests, NULL, NULL);
    }
    assert_ok(tutti_init(NULL, &world));
    rank = tutti_comm_rank(world);
    size = tutti_comm_size(world);
    assert_ok(tutti_comm_split(world, 0, 0, &other));
    cases[strtoul(argv[1], NULL, 10) % COUNT_OF(cases)].run();
    assert_ok(tutti_comm_destroy(other));
    assert_ok(tutti_comm_destroy(world));
    return EXIT_SUCCESS;
}
