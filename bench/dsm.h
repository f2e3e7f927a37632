/* What the benchmarks of shared memory beside MPI share. They run on two ranks. */
#ifndef BENCH_DSM_H
#define BENCH_DSM_H

#include <mpi.h>
#include <stdint.h>

#include "harness.h"

enum { MOST_BATCHES = 31 };

extern tutti_comm *world;
extern tutti_dsm *dsm;
extern int rank;

/* Does one batch, and returns the seconds that this rank took for one unit of it. */
typedef struct {
    const char *name;
    double (*run)(void *context);
    void *context;
} entrant;

/* Runs batches of all in turn, and prints the first's time beside each other's, with the median over the
 * batches of ours divided by theirs. Each time is the slowest rank's. */
void race(const char *title, const entrant *entrants, size_t count, int batches);

/* With a null layout, or all at home with rank 0. */
void *shared_bytes(size_t bytes, bool on_rank_0);

/* Exits unless `right`. */
void verify(bool right, const char *what);

void race_jacobi(size_t side, bool one_host);
void race_small_calls(void);
void race_pages(void);

#endif
