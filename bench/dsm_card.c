/* What a view of shared memory costs on a card, beside a copy from pinned memory. Run by tutti run -n 2. */
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"

enum { ROUNDS = 9, REPEATS = 101 };

static tutti_dsm *dsm;
static tutti_device *card;
static tutti_stream *stream;
static uint64_t *words;
static size_t bytes;

static uint64_t bytes_moved(void)
{
    tutti_dsm_counters counters = {.size = sizeof counters};

    require(tutti_dsm_count(dsm, &counters));
    return counters.bytes_to_device;
}

/* Times the opening until the stream has run it, then checks a word of the view. */
static double open_view(size_t checked)
{
    uint64_t word;
    void *view;
    double start = now();

    require(tutti_dsm_view_open(dsm, words, bytes, TUTTI_READ, card, stream, &view));
    require(tutti_stream_wait(stream));
    double seconds = now() - start;
    require(tutti_memcpy(&word, (uint64_t *)view + checked, sizeof word, NULL));
    require(tutti_dsm_view_close(dsm, view, stream));
    require(tutti_stream_wait(stream));
    if (word != words[checked]) {
        fprintf(stderr, "word %zu of the view is wrong\n", checked);
        exit(1);
    }
    return seconds;
}

static void time_stale(int rank)
{
    double ours[ROUNDS], theirs[ROUNDS], ratios[ROUNDS], first = 0;
    void *pinned = NULL, *target = NULL;

    require(tutti_malloc_pinned(card, rank ? 0 : bytes, &pinned));
    require(tutti_malloc(card, rank ? 0 : bytes, &target));
    for (size_t round = 0; round <= ROUNDS; round++) {
        for (size_t at = 0; at < bytes / sizeof *words && rank == 1; at++)
            words[at] = at * 0x9e3779b97f4a7c15U + round;
        require(tutti_dsm_barrier(dsm));
        if (rank == 0) {
            size_t kept = round ? round - 1 : 0;
            ours[kept] = open_view(round * 1000003 % (bytes / sizeof *words));
            first = round ? first : ours[kept];
            double start = now();
            require(tutti_memcpy(target, pinned, bytes, stream));
            require(tutti_stream_wait(stream));
            theirs[kept] = now() - start;
            ratios[kept] = theirs[kept] / ours[kept];
        }
        require(tutti_dsm_barrier(dsm));
    }
    if (rank == 0)
        printf("stale: %.1f GB/s, pinned copy %.1f GB/s, ratio %.2f; the first view took %.0f ms\n",
               (double)bytes / median(ours, ROUNDS) * 1e-9, (double)bytes / median(theirs, ROUNDS) * 1e-9,
               median(ratios, ROUNDS), first * 1e3);
    tutti_free(pinned);
    tutti_free(target);
}

static void time_unchanged(int rank, const char *after, int way)
{
    double seconds[REPEATS];
    uint64_t before = bytes_moved();

    for (size_t i = 0; i < REPEATS; i++) {
        if (way == 1)
            require(tutti_dsm_barrier(dsm));
        if (way == 2 && rank == 0) {
            require(tutti_dsm_lock(dsm, 1));
            require(tutti_dsm_unlock(dsm, 1));
        }
        if (rank == 0)
            seconds[i] = open_view(i);
    }
    if (rank == 0)
        printf("unchanged%s: %.1f us, %llu bytes moved\n", after, median(seconds, REPEATS) * 1e6,
               (unsigned long long)(bytes_moved() - before));
    require(tutti_dsm_barrier(dsm));
}

int main(int argc, char **argv)
{
    tutti_comm *world;
    void *address;

    bytes = (argc > 1 ? strtoul(argv[1], NULL, 10) : 1024) << 20;
    require(tutti_init(NULL, &world));
    if (tutti_comm_size(world) != 2 || !bytes) {
        fprintf(stderr, "usage: tutti run -n 2 --devices cuda:0,cpu %s [MEBIBYTES]\n", argv[0]);
        return 2;
    }
    int rank = tutti_comm_rank(world);
    card = tutti_comm_device(world);
    require(tutti_stream_create(card, &stream));
    require(tutti_dsm_create(world, &dsm));
    require(tutti_dsm_alloc(dsm, bytes, NULL, &address));
    words = address;
    time_stale(rank);
    time_unchanged(rank, "", 0);
    time_unchanged(rank, ", after a barrier", 1);
    time_unchanged(rank, ", after a lock", 2);
    tutti_stream_destroy(stream);
    require(tutti_dsm_destroy(dsm));
    require(tutti_comm_destroy(world));
    return 0;
}
