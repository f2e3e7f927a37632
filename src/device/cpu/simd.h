/* The instruction sets that the loops are written for. All give the same bits. */
#ifndef DEVICE_CPU_SIMD_H
#define DEVICE_CPU_SIMD_H

#include "device/cpu/reduce.h"

typedef struct {
    const char *name;
    bool (*supported)(void);
    loop_fn (*select_reduce)(const loop_shape *shape);
    loop_fn (*select_copy)(const loop_shape *shape);
    loop_fn (*select_relay)(const loop_shape *shape); /* may be null */
} simd_set;

/* Each exists only on its own architecture. */
extern const simd_set simd_avx512, simd_avx2, simd_neon, simd_plain;

/* The sets of this build, best first, then null. */
extern const simd_set *const simd_sets[];

/* The most partial results that wait at once for the other half of their subtree. */
enum { MAX_TREE_DEPTH = 32 };

/* Inputs are pushed on a stack in order. This is how often its top two are then combined: once for each
 * subtree that `input` completes, and after the last input until one value is left. */
static inline int merges_after(int input, int inputs)
{
    return input == inputs - 1 ? __builtin_popcount((unsigned)input) : __builtin_ctz(~(unsigned)input);
}

#endif
