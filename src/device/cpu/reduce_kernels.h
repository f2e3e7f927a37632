/* What the vector sets have in common: a table of kernels, and the way from a shape to one of them. */
#ifndef DEVICE_CPU_REDUCE_KERNELS_H
#define DEVICE_CPU_REDUCE_KERNELS_H

#include "device/cpu/simd.h"

/* A kernel is a loop that makes one pass, in registers. Its type and operation are compiled in. */
typedef enum {
    KERNEL_WIDEN,   /* one input to a partial sum: a copy, for all but the 8- and 16-bit floats */
    KERNEL_FINISH,  /* one partial sum to the final result */
    KERNEL_PAIR,    /* two narrow inputs to the final result */
    KERNEL_SEVERAL, /* the same for 3 to MAX_KERNEL_INPUTS inputs; SUM and AVG only */
    KERNEL_RELAY,   /* KERNEL_PAIR with the two copies of relay_loop_select; SUM and AVG only */
    KERNEL_KINDS
} kernel_kind;

enum { MAX_KERNEL_INPUTS = 8 };

typedef struct {
    loop_fn kernels[KERNEL_KINDS][DTYPE_COUNT][OP_COUNT];
    loop_fn tree; /* kernels_run_tree with this table */
} kernel_table;

loop_fn kernels_select_reduce(const kernel_table *table, const loop_shape *shape);
loop_fn kernels_select_copy(const kernel_table *table, const loop_shape *shape);
loop_fn kernels_select_relay(const kernel_table *table, const loop_shape *shape);

/* Runs any shape as a series of kernels, a block at a time. */
void kernels_run_tree(const kernel_table *table, const loop_shape *shape, void *const *operands, size_t first,
                      size_t count);

/* For a streaming kernel whose output 0, of `bytes` an element, starts inside a cache line: runs the elements
 * before the next line without streaming, then the rest. */
void kernels_run_unaligned(const loop_shape *shape, void *const *operands, size_t first, size_t count,
                           loop_fn kernel, size_t bytes);

#endif
