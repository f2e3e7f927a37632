/* Properties of tutti_reduce_local, for any memory and stream. */
#ifndef TESTS_COMM_LOCAL_H
#define TESTS_COMM_LOCAL_H

#include "rig.h"

typedef struct {
    rig rig;
    memory_kind memory;
    stream_kind stream;
    uint64_t random;
} local_setup;

/* Aligned or not, and into one of the inputs or not, as the seed has it. */
void local_try(local_setup *s, size_t inputs, size_t count, tutti_dtype dtype, tutti_op op);

/* These two take one in `shares` of their pairs of a type and an operation. */
void local_try_types_and_ops(local_setup *s, size_t inputs, int share, int shares);

/* All pairs of 8-bit floats; and every 16-bit float with partners that lead to ties, overflow and subnormals.
 */
void local_try_narrow_floats(local_setup *s, int share, int shares);

#endif
