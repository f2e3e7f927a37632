/* Rank 1 uses pages that are at home with rank 0, on another host. Rank 0 waits in a barrier meanwhile. */
#include <stdlib.h>

#include "bare_ucx.h"
#include "dsm.h"

enum { PAGE_WORDS = 512, PAGES = 65536, MISSES = 500, CHANGED_PAGES = 256, BARRIERS = 10 };

#define WORDS ((size_t)PAGES * PAGE_WORDS)

typedef struct {
    uint64_t *words, *copy, round;
    size_t next_page;
    bool home_computes;
    MPI_Win window;
} store;

/* MPI's barrier spins, so to Tutti a rank that is in it computes. */
static double rank_1_alone(double start, bool in_mpi)
{
    double seconds = rank == 1 ? now() - start : 0;

    if (in_mpi)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        require(tutti_dsm_barrier(dsm));
    return seconds;
}

/* No page comes twice, nor near the last few. */
static size_t next_word(store *s)
{
    return s->next_page++ * 40503 % PAGES * PAGE_WORDS;
}

static double miss_pages(void *context)
{
    store *s = context;
    double start = now();

    for (int i = 0; i < MISSES && rank == 1; i++) {
        size_t at = next_word(s);
        verify(s->words[at] == at + s->round, "a miss");
    }
    return rank_1_alone(start, s->home_computes) / MISSES;
}

static double get_pages(void *context)
{
    store *s = context;
    double start = now();

    for (int i = 0; i < MISSES && rank == 1; i++) {
        size_t at = next_word(s);
        MPI_Get(s->copy + at, PAGE_WORDS, MPI_UINT64_T, 0, (MPI_Aint)at, PAGE_WORDS, MPI_UINT64_T, s->window);
        MPI_Win_flush(0, s->window);
    }
    return rank_1_alone(start, true) / MISSES;
}

static double round_trip(void *unused)
{
    double start = now();

    (void)unused;
    bare_round_trips(MISSES);
    return (now() - start) / MISSES;
}

/* Only the barrier is timed, from a common start. */
static double publish_bytes(void *context)
{
    store *s = context;
    double seconds = 0;

    for (int round = 0; round < BARRIERS; round++) {
        s->round++;
        for (size_t page = 0; page < CHANGED_PAGES && rank == 1; page++)
            ((unsigned char *)(s->words + page * PAGE_WORDS))[page] = (unsigned char)s->round;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now();
        require(tutti_dsm_barrier(dsm));
        seconds += now() - start;
        for (size_t page = 0; page < CHANGED_PAGES && rank == 0; page++)
            verify(((unsigned char *)(s->words + page * PAGE_WORDS))[page] == (unsigned char)s->round,
                   "a barrier");
        require(tutti_dsm_barrier(dsm));
    }
    return seconds / BARRIERS;
}

static double put_bytes(void *context)
{
    store *s = context;
    double start = now();

    for (int round = 0; round < BARRIERS; round++) {
        for (size_t page = 0; page < CHANGED_PAGES && rank == 1; page++)
            MPI_Put(&round, 1, MPI_BYTE, 0, (MPI_Aint)(page * PAGE_WORDS), 1, MPI_BYTE, s->window);
        MPI_Win_flush(0, s->window);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return (now() - start) / BARRIERS;
}

static void rewrite(store *s)
{
    uint64_t *words = s->words, round = ++s->round;

    require(tutti_dsm_barrier(dsm));
    for (size_t at = 0; at < WORDS && rank == 0; at++)
        words[at] = at + round;
    require(tutti_dsm_barrier(dsm));
}

static uint64_t sum_of(const uint64_t *words)
{
    uint64_t sum = 0;

    for (size_t at = 0; at < WORDS; at++)
        sum += words[at];
    return sum;
}

static double read_again(void *context)
{
    store *s = context;

    rewrite(s);
    double start = now();
    verify(rank == 0 || sum_of(s->words) == WORDS * (WORDS - 1) / 2 + WORDS * s->round, "a stream");
    return rank_1_alone(start, false);
}

static double read_fresh(void *context)
{
    store *s = context;

    require(tutti_dsm_free(dsm, s->words));
    s->words = shared_bytes(WORDS * sizeof(uint64_t), true);
    return read_again(s);
}

static double stream(void *unused)
{
    double start = now();

    (void)unused;
    bare_stream(WORDS * sizeof(uint64_t));
    return now() - start;
}

static double get_all(void *context)
{
    store *s = context;
    double start = now();

    if (rank == 1) {
        MPI_Get(s->copy, WORDS, MPI_UINT64_T, 0, 0, WORDS, MPI_UINT64_T, s->window);
        MPI_Win_flush(0, s->window);
        verify(sum_of(s->copy) == WORDS, "MPI_Get");
    }
    return rank_1_alone(start, true);
}

void race_pages(void)
{
    store s = {.words = shared_bytes(WORDS * sizeof(uint64_t), true)};

    MPI_Win_allocate(WORDS * sizeof(uint64_t), sizeof(uint64_t), MPI_INFO_NULL, MPI_COMM_WORLD,
                     (void *)&s.copy, &s.window);
    for (size_t at = 0; at < WORDS; at++)
        s.copy[at] = 1;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, s.window);
    bare_open();
    rewrite(&s);
    race("a read miss on a random page",
         (entrant[]){{"", miss_pages, &s},
                     {"UCX round trip", round_trip, NULL},
                     {"MPI_Get of a page", get_pages, &s}},
         3, 15);
    s.home_computes = true;
    race("the same, while its home computes",
         (entrant[]){{"", miss_pages, &s}, {"UCX round trip", round_trip, NULL}}, 2, 7);
    race("reading 256 MiB, the first time", (entrant[]){{"", read_fresh, &s}, {"UCX stream", stream, NULL}},
         2, 3);
    race("reading 256 MiB, invalidated",
         (entrant[]){{"", read_again, &s}, {"UCX stream", stream, NULL}, {"MPI_Get", get_all, &s}}, 3, 5);
    race("a barrier after 256 changed pages",
         (entrant[]){
             {"", publish_bytes, &s}, {"UCX round trip", round_trip, NULL}, {"256 MPI_Puts", put_bytes, &s}},
         3, 15);
    bare_close();
    MPI_Win_unlock_all(s.window);
    MPI_Win_free(&s.window);
    require(tutti_dsm_free(dsm, s.words));
}
