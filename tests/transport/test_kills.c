/* Seeded runs in which random ranks are killed at random moments, and the survivors finish the work.
 * Arguments: the number of runs (100), and the first seed (1). */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "scene.h"
#include "transport/arena.h"

enum { STEPS = 16, LARGEST_JOB = 5, MOST_COUNT = 60000, MOST_VICTIMS = 2 };
enum { ALLREDUCE, BROADCAST, ALLTOALL, RING, QUEUED, SPLIT, SHRINK, KIND_COUNT };

/* Beside the steps, the moments at which a victim's clock may start. */
enum { AT_INIT = -1, AT_RECOVERY = -2 };

static int runs = 100, first_seed = 1;
static int32_t input[LARGEST_JOB * MOST_COUNT], output[LARGEST_JOB * MOST_COUNT];

typedef struct {
    int size;
    way way;
    struct {
        int rank, moment;
        double delay;
    } victims[MOST_VICTIMS];
} plot;

static int below(uint64_t *state, int limit)
{
    return (int)(test_random(state) % (uint64_t)limit);
}

static plot plot_of(int seed)
{
    uint64_t state = hash_mix(0, (uint64_t)seed);
    plot p = {.size = 2 + below(&state, LARGEST_JOB - 1)};

    p.way = (way)below(&state, WAY_COUNT);
    for (int i = 0; i < MOST_VICTIMS; i++) {
        p.victims[i].rank = below(&state, p.size);
        p.victims[i].moment = below(&state, STEPS);
        /* From microseconds to milliseconds. */
        p.victims[i].delay = 1e-6 * below(&state, 64 << below(&state, 6));
    }
    /* Nothing can tell that a rank died before it used an id. */
    if (p.way != BY_ID && below(&state, 4) == 0)
        p.victims[0].moment = AT_INIT;
    p.victims[1].moment = AT_RECOVERY;
    if (p.size < 3 || below(&state, 2))
        p.victims[1].rank = -1;
    return p;
}

static void tempt_fate(const player *self, const plot *p, int moment)
{
    for (int i = 0; i < MOST_VICTIMS; i++) {
        if (p->victims[i].rank == self->rank && p->victims[i].moment == moment) {
            scene_doom(self);
            signal_after(SIGKILL, p->victims[i].delay);
        }
    }
}

static int32_t sample(int step, int rank, size_t index)
{
    return (int32_t)(hash_mix((uint64_t)step * LARGEST_JOB + (uint64_t)rank, index) % 100000);
}

static void assert_block(const int32_t *block, size_t count, int step, int from, size_t first)
{
    for (size_t i = 0; i < count; i++) {
        if (block[i] != sample(step, from, first + i))
            fail_msg("step %d: element %zu from rank %d is wrong", step, i, from);
    }
}

static void prepare(tutti_comm *comm, int step, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        input[i] = sample(step, tutti_comm_rank(comm), i);
        output[i] = -1;
    }
}

static tutti_status sum(tutti_comm *comm, int step, size_t count, tutti_stream *stream)
{
    prepare(comm, step, count);
    TRY(tutti_allreduce(input, output, count, TUTTI_I32, TUTTI_SUM, comm, stream));
    TRY(tutti_stream_wait(stream));
    for (size_t i = 0; i < count; i++) {
        for (int rank = 1; rank < tutti_comm_size(comm); rank++)
            output[i] -= sample(step, rank, i);
    }
    assert_block(output, count, step, 0, 0);
    return TUTTI_OK;
}

static tutti_status pass_round(tutti_comm *comm, int step, size_t count)
{
    int rank = tutti_comm_rank(comm), size = tutti_comm_size(comm), previous = (rank + size - 1) % size;

    prepare(comm, step, count);
    assert_ok(tutti_group_begin());
    assert_ok(tutti_send(input, count, TUTTI_I32, (rank + 1) % size, comm, NULL));
    assert_ok(tutti_recv(output, count, TUTTI_I32, previous, comm, NULL));
    TRY(tutti_group_end());
    assert_block(output, count, step, previous, 0);
    return TUTTI_OK;
}

static tutti_status sum_in_new_communicator(tutti_comm *comm, int step, size_t count, bool splits)
{
    tutti_comm *derived;

    TRY(splits ? tutti_comm_split(comm, tutti_comm_rank(comm) % 2, 0, &derived)
               : tutti_comm_shrink(comm, &derived));
    tutti_status status = sum(derived, step, count, NULL);
    assert_ok(tutti_comm_destroy(derived));
    return status;
}

/* A shrink here and another rank's recovery would be one and the same shrink, so this one has a copy to
 * itself. */
static tutti_status sum_after_shrink(tutti_comm *comm, int step, size_t count)
{
    tutti_comm *copy;

    TRY(tutti_comm_split(comm, 0, 0, &copy));
    tutti_status status = sum_in_new_communicator(copy, step, count, false);
    assert_ok(tutti_comm_destroy(copy));
    return status;
}

static tutti_status run_step(const player *self, int step, tutti_stream *stream)
{
    uint64_t state = hash_mix((uint64_t)self->variant, (uint64_t)step);
    tutti_comm *comm = self->comm;
    int kind = below(&state, KIND_COUNT), size = tutti_comm_size(comm);
    size_t count = (size_t)below(&state, below(&state, 3) ? 300 : MOST_COUNT);

    switch (kind) {
    case BROADCAST:
        prepare(comm, step, count);
        TRY(tutti_broadcast(input, output, count, TUTTI_I32, step % size, comm, NULL));
        assert_block(output, count, step, step % size, 0);
        return TUTTI_OK;
    case ALLTOALL:
        prepare(comm, step, count * (size_t)size);
        TRY(tutti_alltoall(input, output, count, TUTTI_I32, comm, NULL));
        for (int from = 0; from < size; from++)
            assert_block(output + (size_t)from * count, count, step, from,
                         (size_t)tutti_comm_rank(comm) * count);
        return TUTTI_OK;
    case RING:
        return pass_round(comm, step, count);
    case SPLIT:
        return sum_in_new_communicator(comm, step, count, true);
    case SHRINK:
        return sum_after_shrink(comm, step, count);
    default:
        return sum(comm, step, count, kind == QUEUED ? stream : NULL);
    }
}

static void assert_only_victims_missing(const plot *p, const int32_t *seats, int size)
{
    for (int seat = 0, rank = 0; seat < p->size; seat++) {
        if (rank < size && seats[rank] == seat)
            rank++;
        else
            assert_true(seat == p->victims[0].rank || seat == p->victims[1].rank);
    }
}

/* Ranks may have failed in different steps, so they resume at the earliest. */
static tutti_status recover(player *self, const plot *p, int32_t *step)
{
    tutti_comm *survivors;
    int32_t earliest, seats[LARGEST_JOB];

    tempt_fate(self, p, AT_RECOVERY);
    assert_ok(tutti_comm_shrink(self->comm, &survivors));
    assert_ok(tutti_comm_destroy(self->comm));
    self->comm = survivors;
    TRY(tutti_allgather(&(int32_t){self->rank}, seats, 1, TUTTI_I32, survivors, NULL));
    if (*step < STEPS)
        assert_only_victims_missing(p, seats, tutti_comm_size(survivors));
    TRY(tutti_allreduce(step, &earliest, 1, TUTTI_I32, TUTTI_MIN, survivors, NULL));
    *step = earliest;
    return TUTTI_OK;
}

static int count_entries(const char *directory, const char *in_link)
{
    DIR *entries = opendir(directory);
    int count = 0;

    assert_non_null(entries);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        char target[256] = "";
        count += readlinkat(dirfd(entries), entry->d_name, target, sizeof target - 1) > 0 &&
                 strstr(target, in_link);
    }
    closedir(entries);
    return count;
}

static int count_holdings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    int count = count_entries("/proc/self/fd", ARENA_FILE_NAME) + count_entries("/proc/self/fd", "socket:");

    assert_non_null(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, ARENA_FILE_NAME) != NULL;
    fclose(maps);
    return count;
}

static void work(player *self, const plot *p)
{
    tutti_stream *stream;
    tutti_status status = TUTTI_OK;

    assert_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    for (int32_t step = 0; step < STEPS || status;) {
        if (status) {
            assert_fails(status, TUTTI_ERR_PEER_LOST, "rank");
            status = recover(self, p, &step);
        } else {
            tempt_fate(self, p, step);
            status = run_step(self, step, stream);
            step += !status;
            /* No rank leaves before all have done every step. */
            if (step == STEPS)
                status = tutti_barrier(self->comm, NULL);
        }
    }
    tutti_stream_destroy(stream);
    if (tutti_comm_size(self->comm) < self->size)
        fprintf(stderr, "finished without %d\n", self->size - tutti_comm_size(self->comm));
}

static void play(player *self)
{
    plot p = plot_of(self->variant);
    int holdings = count_holdings();

    tempt_fate(self, &p, AT_INIT);
    tutti_status status = scene_join(self, NULL, &self->comm);
    if (status) {
        assert_int_equal(p.victims[0].moment, AT_INIT);
        assert_true(status == TUTTI_ERR_PEER_LOST || says(tutti_last_error(), "allgather function failed"));
        fprintf(stderr, "lost in init\n");
    } else {
        work(self, &p);
    }
    assert_ok(tutti_comm_destroy(self->comm));
    self->comm = NULL;
    /* An id's thread ends a moment after its last guest has left. */
    while (count_holdings() > holdings)
        clock_sleep(1e-3);
}

static void survivors_finish(void **state)
{
    int holdings = count_holdings(), in_init = 0, shrunk = 0, twice = 0;

    (void)state;
    for (int seed = first_seed; seed < first_seed + runs; seed++) {
        plot p = plot_of(seed);
        const char *log = scene_run(
            &(scene){.size = p.size, .play = play, .variant = seed, .way = p.way, .joins_itself = true});
        assert_int_equal(occurrences(log, "warning"), 0);
        assert_int_equal(count_holdings(), holdings);
        in_init += says(log, "lost in init");
        shrunk += says(log, "finished without");
        twice += says(log, "finished without 2");
    }
    print_message("%d runs: %d lost a rank in initialisation; %d finished after a shrink, %d of them without "
                  "two ranks\n",
                  runs, in_init, shrunk, twice);
    assert_true(runs < 20 || in_init + shrunk > runs / 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(survivors_finish)};

    if ((argc > 1 && parse_int("the number of runs", argv[1], 1, 1000000000, &runs)) ||
        (argc > 2 && parse_int("the first seed", argv[2], 0, 1000000000, &first_seed))) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 2;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
