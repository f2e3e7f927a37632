/* One call, the data that goes into it, and what every byte in and around its buffers must be afterwards.
 * A trial is the same on all ranks, and its seed decides all that it leaves open: unequal counts, offsets,
 * alignment, and which ranks run in place. So no rank needs another to know what to expect. */
#ifndef TESTS_COMM_TRIAL_H
#define TESTS_COMM_TRIAL_H

#include "base/collective.h"
#include "support/job.h"

typedef struct {
    collective kind; /* COLLECTIVE_SEND is an alltoall made of sends and recvs, in a random order */
    bool unequal;    /* then `count` bounds the blocks' counts */
    bool exact;      /* data whose result is the same in any order, if it is rounded only once */
    tutti_dtype dtype;
    tutti_op op;
    size_t count;
    int root; /* of sends and recvs, the one rank that may make them without a group */
    uint64_t seed;
} trial;

/* A buffer between guard bytes. */
typedef struct {
    size_t bytes;
    char *before, *after; /* its contents, in host memory */
    char *memory;         /* where the caller has put `before`, aligned to a cache line */
} area;

typedef struct {
    int blocks;
    size_t counts[JOB_MAX_RANKS], offsets[JOB_MAX_RANKS], extent;
    bool packed, null;
    int area;
    size_t start; /* bytes into the area */
} side;

/* One rank's part in a trial. */
typedef struct {
    trial trial;
    tutti_comm *comm;
    int rank, size;
    side send, recv;
    area areas[2];
    int area_count; /* 1 in place */
} part;

bool trial_may_be_unequal(collective kind);

void part_prepare(part *p, trial t, tutti_comm *comm);
void part_call(const part *p, tutti_stream *stream);

/* The caller has copied each area's memory back over `before`. Frees the part. */
void part_verify(part *p);

#endif
