/* Reduction and copy loops for host memory. */
#ifndef DEVICE_CPU_REDUCE_H
#define DEVICE_CPU_REDUCE_H

#include <stdbool.h>

#include "base/types.h"

/* What a loop does; fixed before its addresses are known. */
typedef struct {
    tutti_dtype dtype;
    tutti_op op;
    int inputs;       /* 1 or more, combined pairwise by position: ((0 1)(2 3))4 */
    const bool *wide; /* which inputs hold partial sums (dtype_info.wide_bytes each); null for none */
    int ranks;        /* 0: the result is a partial sum. Else it is final: AVG divides by this, the value is
                       * rounded once, and a NaN becomes the type's fixed one. */
    int outputs;      /* 1 or 2, which get the same values */
    bool streaming;   /* output 0 will not be read soon, so its whole cache lines may bypass the cache */
} loop_shape;

/* Runs elements [first, first + count) of the operands: `shape->outputs` pointers, then `shape->inputs`.
 * Pointers have any alignment. An output may coincide with inputs of its own width, but not otherwise
 * overlap them. Callers run a loop on as little as 8 bytes, and on 1 KiB tiles in turn with other loops. */
typedef void (*loop_fn)(const loop_shape *shape, void *const *operands, size_t first, size_t count);

/* Needs op_suits(op, dtype), and runs between float_mode_enter and float_mode_leave. */
loop_fn reduce_loop_select(const loop_shape *shape);

/* Copies one input of `dtype` elements to the outputs, bit for bit; `op`, `wide` and `ranks` are ignored. */
loop_fn copy_loop_select(const loop_shape *shape);

/* Three loops in one, or null where there is no such kernel: the reduction `shape`, which has two inputs and
 * two outputs, and two copies through one buffer. After the reduction's four operands come a target, that
 * buffer, and a source: the buffer is copied to the target, then filled from the source. It runs whole bursts
 * only. There is none for a shape that streams, since streaming stores are faster in longer runs. */
enum { RELAY_OPERANDS = 7, RELAY_BURST_BYTES = 256 };
loop_fn relay_loop_select(const loop_shape *shape);

/* Orders streaming stores before the stores that follow. */
static inline void loop_fence(void)
{
#if defined(__x86_64__)
    __builtin_ia32_sfence();
#endif
}

/* Applies TUTTI_SIMD, once in a process; refuses a set that this processor lacks. The select functions
 * fall back to the best set if this was never called. */
tutti_status simd_init(void);

/* The set in use: "avx512", "avx2", "neon" or "plain". */
const char *simd_name(void);

#endif
