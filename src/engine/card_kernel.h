/* Generated kernels. A kernel runs a table of tasks; a task evaluates one formula over equally long sources,
 * element by element and in registers, and writes the result to its targets. */
#ifndef ENGINE_CARD_KERNEL_H
#define ENGINE_CARD_KERNEL_H

#include "base/types.h"
#include "device/cuda/cuda.h"

/* The table travels as the kernel's parameter, of at most 4 KiB. */
enum {
    CARD_TABLE_WORDS = 500,
    CARD_TASK_HEADER = 2,
    CARD_MOST_OPERANDS = CARD_TABLE_WORDS - CARD_TASK_HEADER
};

typedef struct {
    char *formula; /* S(i) is source i, and C(a, b) combines: "C(C(S(0),S(1)),S(2))" */
    int sources, targets;
} card_shape;

typedef struct {
    card_shape *shapes;
    size_t shape_count;
    size_t most_tasks; /* that a launch may have, which sizes the table */
    bool reduces;      /* if not, it copies, and one kernel serves all types */
    cuda_kernel *kernels[DTYPE_COUNT][OP_COUNT];
} card_routine;

/* The caller frees `source`. */
tutti_status card_routine_source(const card_routine *routine, tutti_dtype dtype, tutti_op op, char **source);

/* Tasks on their way to a stream. */
typedef struct {
    const card_routine *routine;
    cuda_kernel *kernel;
    tutti_device *device;
    tutti_stream *stream;
    size_t element_bytes, unit_bytes; /* the kernel counts in units: elements, or bytes for a copy */
    size_t task_words, capacity, tasks;
    const cuda_flag_step *gate; /* queued before the first kernel */
    size_t gate_steps;
    bool reaches_out; /* some operands are host memory or another card's */
    struct {
        /* The address of a host word, or 0. If the word is from 1 to `call` the kernel writes nothing. */
        uint64_t cancelled_from;
        uint64_t verdict; /* with that: the address of a word on the card that only kernels in turn use */
        uint64_t call, serial, ranks, prefetches;
        uint64_t words[CARD_TABLE_WORDS];
    } table;
} card_batch;

/* Compiles and loads the kernel the first time, which waits for the card. The caller may then fill in the
 * table's fields for cancellation. */
tutti_status card_batch_begin(card_batch *batch, card_routine *routine, tutti_dtype dtype, tutti_op op,
                              tutti_device *device, tutti_stream *stream);

/* `addresses` are the shape's sources, then its targets; a target may be 0. Launches when the table is full.
 */
tutti_status card_batch_add(card_batch *batch, size_t shape, size_t count, const uint64_t *addresses);
tutti_status card_batch_launch(card_batch *batch);

#endif
