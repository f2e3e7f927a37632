/* `tutti bench`: what the command asks its ranks to measure. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include "plan/plan.h"
#include "tutti.h"

typedef struct {
    collective kind; /* SEND: each rank sends to the next and receives from the last */
    bool unequal;    /* through the function for unequal blocks */
    bool in_place, json;
    size_t least_bytes, most_bytes;
    int factor, root, warmups, iterations, check;
    tutti_dtype first_dtype, last_dtype;
    tutti_op first_op, last_op;
    const char *algorithm;
    const tutti_operator *custom; /* for COLLECTIVE_OPERATOR */
} bench_spec;

/* One row of the table, on one rank. */
typedef struct {
    const bench_spec *spec;
    tutti_comm *comm;
    tutti_stream *stream; /* null on the CPU */
    int rank, size;
    tutti_dtype dtype;
    tutti_op op;
    size_t count;   /* of a block */
    size_t *counts; /* `count` for each rank */
    char *send, *recv;
    const plan_shape *stated; /* an operator's result */
} bench_trial;

/* bench_rank.c: runs as a rank of a job, and returns its exit status. */
int bench_rank(const bench_spec *spec);

/* Makes so many calls back to back, and waits for them. */
tutti_status trial_repeat(const bench_trial *t, size_t calls);

/* bench_gemm.c: `tutti bench gemm`, with argv from "gemm" on. */
int bench_gemm(int argc, char **argv);

/* bench_data.c. How many mantissa bits a float, or a part of a complex number, has. */
int mantissa_bits(tutti_dtype dtype);
int trial_blocks(const bench_trial *t, plan_buffer buffer);
tutti_status trial_fill(const bench_trial *t);
tutti_status trial_count_wrong(const bench_trial *t, uint64_t *wrong);

#endif
