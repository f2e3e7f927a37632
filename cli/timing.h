/* What a rank needs to time collectives of float32 sums, for commands that measure this machine. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include "bench.h"

typedef struct {
    tutti_comm *world;
    tutti_comm *control;  /* for the stopwatch's own collectives */
    tutti_stream *stream; /* null on the CPU */
    char *buffers[2];
    int rank, size;
} stopwatch;

enum { MOST_SAMPLES = 15 };

/* One call, and its times so far. They are the slowest rank's, so all ranks have the same. */
typedef struct {
    tutti_comm *comm;
    collective kind;
    size_t bytes; /* of a rank's larger buffer */
    size_t calls; /* in a batch; 0 before the first */
    int count;
    double seconds[MOST_SAMPLES];
} timed_call;

/* Joins the enclosing job, ignoring TUTTI_TUNING and TUTTI_ALGORITHM. Close it even after a failure. */
tutti_status stopwatch_open(stopwatch *watch, size_t most_bytes);
void stopwatch_close(stopwatch *watch);

/* The elements of a block, in a call whose larger buffer has about `bytes`. At least one. */
size_t block_elements(collective kind, int size, size_t bytes);

/* Collective. Adds the mean of one batch of calls back to back, which lasts about a millisecond. */
tutti_status stopwatch_sample(const stopwatch *watch, timed_call *call);

/* Reorders the values. */
double median_of(double *values, int count);

#endif
