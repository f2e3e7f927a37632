/* Runs trials in batches, for one rank or for all ranks of a tutti_init_all. On a stream, a copy just before
 * each call brings its input and one just after takes its result, so a call that is out of order fails. */
#ifndef TESTS_COMM_DRIVER_H
#define TESTS_COMM_DRIVER_H

#include "rig.h"
#include "trial.h"

#define KIND(kind) (1U << (kind))

/* How this thread makes its calls. Other ranks may do otherwise. */
typedef struct {
    unsigned memories; /* each buffer takes one of these kinds; host memory by default */
    unsigned streams;  /* each batch takes one of these kinds; none by default */
    size_t depth;      /* the most calls before a wait; 1 by default */
    bool groups;       /* half of the batches are one group */
    bool reallocates;  /* frees its memory after each batch */
    bool dawdles;      /* pauses at random before calls */
    bool hostile;      /* calls while rounding towards zero and flushing subnormals */
} manner;

typedef struct {
    int size, driven;
    tutti_comm *comms[JOB_MAX_RANKS];
    rig rigs[JOB_MAX_RANKS];
    manner manner;
    uint64_t common; /* a generator that all ranks must draw from alike */
    uint64_t own;
    bool frugal; /* reductions keep to two types and operations, since a card compiles a kernel for each */
    double started;
    struct entry *batch;
    size_t batch_count, batch_capacity, batch_bytes;
} driver;

/* The communicators stay the caller's. */
void driver_open(driver *d, tutti_comm *const *comms, int count, uint64_t seed);
void driver_close(driver *d);

/* Finishes the trials so far, and goes on in another manner. A title is printed, to show progress. */
void driver_begin(driver *d, const char *title, manner how);

void driver_submit(driver *d, trial t);

/* For a driver of one rank, on another communicator of the same device. */
void driver_submit_on(driver *d, trial t, tutti_comm *comm);

/* Runs, waits for and verifies all trials that were submitted. */
void driver_flush(driver *d);

#endif
