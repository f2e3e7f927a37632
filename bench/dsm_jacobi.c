/* One Jacobi sweep on a square of doubles, whose halves belong to two ranks or threads. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dsm.h"

/* Even, so that a batch ends in the grid in which it began. */
enum { SWEEPS = 20 };

typedef struct {
    double *grids[2];
    void (*exchange)(void *plate, double *written);
    atomic_uint arrivals;
    cpu_set_t other_cpus;
    MPI_Win windows[2];
} plate;

static size_t side;

static __attribute__((noinline)) void sweep(const double *restrict from, double *restrict to, int half)
{
    size_t n = side;

    for (size_t row = half ? n / 2 : 1; row < (half ? n - 1 : n / 2); row++) {
        for (size_t at = row * n + 1; at < row * n + n - 1; at++)
            to[at] = 0.25 * (from[at - n] + from[at + n] + from[at - 1] + from[at + 1]);
    }
}

static double run_half(plate *p, int half)
{
    double start = now();

    for (int i = 0; i < SWEEPS; i++) {
        sweep(p->grids[i % 2], p->grids[1 - i % 2], half);
        p->exchange(p, p->grids[1 - i % 2]);
    }
    return (now() - start) / SWEEPS;
}

static double run_ranks(void *p)
{
    return run_half(p, rank);
}

static void meet_in_tutti(void *p, double *written)
{
    (void)p, (void)written;
    require(tutti_dsm_barrier(dsm));
}

static void meet_by_spinning(void *context, double *written)
{
    plate *p = context;
    unsigned all = (p->arrivals++ | 1) + 1;

    (void)written;
    while (p->arrivals < all)
        continue;
}

static void *run_second_thread(void *context)
{
    plate *p = context;

    meet_by_spinning(p, NULL);
    run_half(p, 1);
    return NULL;
}

/* Rank 1 sleeps, and lends its core to rank 0's second thread. */
static double run_threads(void *context)
{
    plate *p = context;
    pthread_attr_t placed;
    pthread_t thread;
    double seconds = 0;
    MPI_Request over;

    if (rank == 0) {
        pthread_attr_init(&placed);
        pthread_attr_setaffinity_np(&placed, sizeof p->other_cpus, &p->other_cpus);
        verify(!pthread_create(&thread, &placed, run_second_thread, p), "no thread");
        pthread_attr_destroy(&placed);
        meet_by_spinning(p, NULL);
        seconds = run_half(p, 0);
        pthread_join(thread, NULL);
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &over);
    for (int done = 0; MPI_Test(&over, &done, MPI_STATUS_IGNORE), !done;)
        usleep(5000);
    return seconds;
}

static size_t edge_of(int half)
{
    return (half ? side / 2 : side / 2 - 1) * side;
}

static void exchange_halos(void *p, double *written)
{
    (void)p;
    MPI_Sendrecv(written + edge_of(rank), (int)side, MPI_DOUBLE, 1 - rank, 0, written + edge_of(1 - rank),
                 (int)side, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void put_halos(void *context, double *written)
{
    plate *p = context;
    MPI_Win window = p->windows[written == p->grids[1]];

    MPI_Put(written + edge_of(rank), (int)side, MPI_DOUBLE, 1 - rank, (MPI_Aint)edge_of(rank), (int)side,
            MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
}

/* Every grid starts on a page boundary, so all lie alike in the caches. */
static void make_plate(plate *p, bool shared)
{
    size_t count = side * side;

    for (int i = 0; i < 2; i++) {
        p->grids[i] = shared ? shared_bytes(count * sizeof(double), false)
                             : aligned_alloc(4096, count * sizeof(double));
        verify(p->grids[i], "no memory");
        for (size_t at = shared && rank ? count / 2 : 0; at < (shared && !rank ? count / 2 : count); at++)
            p->grids[i][at] = sample(0, at);
    }
    require(tutti_dsm_barrier(dsm));
}

static void verify_alike(const plate *ours, const plate *theirs, int half)
{
    size_t count = side * side / 2, first = half ? count : 0;

    for (size_t at = first; at < first + count; at++)
        verify(ours->grids[0][at] == theirs->grids[0][at], "Jacobi");
}

void race_jacobi(size_t grid_side, bool one_host)
{
    plate ours = {.exchange = meet_in_tutti},
          theirs = {.exchange = one_host ? meet_by_spinning : exchange_halos},
          one_sided = {.exchange = put_halos};
    entrant entrants[] = {
        {"", run_ranks, &ours},
        {one_host ? "threads" : "MPI_Sendrecv", one_host ? run_threads : run_ranks, &theirs},
        {"MPI_Put and fence", run_ranks, &one_sided}};
    char title[40];

    side = grid_side;
    sched_getaffinity(0, sizeof theirs.other_cpus, &theirs.other_cpus);
    MPI_Bcast(&theirs.other_cpus, sizeof theirs.other_cpus, MPI_BYTE, 1, MPI_COMM_WORLD);
    make_plate(&ours, true);
    make_plate(&theirs, false);
    make_plate(&one_sided, false);
    for (int i = 0; i < 2 && !one_host; i++) {
        MPI_Win_create(one_sided.grids[i], (MPI_Aint)(side * side * sizeof(double)), sizeof(double),
                       MPI_INFO_NULL, MPI_COMM_WORLD, &one_sided.windows[i]);
        MPI_Win_fence(0, one_sided.windows[i]);
    }
    snprintf(title, sizeof title, "Jacobi %zu x %zu, a sweep", side, side);
    race(title, entrants, one_host ? 2 : 3, one_host ? MOST_BATCHES : 15);
    if (!one_host || rank == 0)
        verify_alike(&ours, &theirs, one_host ? 1 : rank);
    for (int i = 0; i < 2; i++) {
        if (!one_host)
            MPI_Win_free(&one_sided.windows[i]);
        require(tutti_dsm_free(dsm, ours.grids[i]));
        free(theirs.grids[i]);
        free(one_sided.grids[i]);
    }
}
