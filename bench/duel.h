/* Two ways to make one matrix product, timed in turn. Matrices are square, float32 and column-major. */
#ifndef BENCH_DUEL_H
#define BENCH_DUEL_H

#include "harness.h"

typedef struct {
    size_t side;
    float *a, *b, *c;
} operands;

typedef struct contender {
    const char *name;
    operands x;

    /* C = A B, complete on return. Null means tutti_gemm on the devices. */
    void (*multiply)(const struct contender *self);
    tutti_device *devices[2];
    const char *memory_limit;
} contender;

/* Random matrices, from `allocate` on the device, or from malloc if that is null. */
operands operands_make(size_t side, tutti_status (*allocate)(tutti_device *, size_t, void **),
                       tutti_device *device);

/* A function of a library, or exits. */
void (*peer_function(const char *file, const char *name))(void);

/* Prints a row: both rates, the median of ours over the peer's, and our first device's share. Each call gets
 * a new column of A, and a sample of its result is checked. */
void duel(const contender *ours, const contender *peer, int rounds);

#endif
