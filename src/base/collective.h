/* The list of collectives, and the shape of each one's buffers. */
#ifndef BASE_COLLECTIVE_H
#define BASE_COLLECTIVE_H

#include <stdbool.h>

#include "tutti/status.h"

/* How many blocks a buffer has: none, one, or one per rank; on every rank, or on the root alone. */
typedef enum {
    BLOCKS_NONE,
    BLOCKS_ONE,
    BLOCKS_ALL,
    BLOCKS_ONE_AT_ROOT,
    BLOCKS_ALL_AT_ROOT,
    BLOCKS_ONE_OFF_ROOT,
    BLOCKS_STATED /* as an operator's result says (plan/shape.h) */
} block_shape;

/* X(enumerator, name, input, output, reduces, has a root, may be in place)
 * The forms with unequal blocks share these. SEND is a send with its recv: two ranks, of which 0 sends.
 * In place, two buffers of one block coincide, and a buffer of one block is the rank's own block of a
 * buffer of all. */
#define COLLECTIVE_LIST(X)                                         \
    X(ALLREDUCE, allreduce, ONE, ONE, true, false, true)           \
    X(REDUCE, reduce, ONE, ONE_AT_ROOT, true, true, true)          \
    X(REDUCE_SCATTER, reduce_scatter, ALL, ONE, true, false, true) \
    X(BROADCAST, broadcast, ONE_AT_ROOT, ONE, false, true, true)   \
    X(ALLGATHER, allgather, ONE, ALL, false, false, true)          \
    X(GATHER, gather, ONE, ALL_AT_ROOT, false, true, true)         \
    X(SCATTER, scatter, ALL_AT_ROOT, ONE, false, true, true)       \
    X(ALLTOALL, alltoall, ALL, ALL, false, false, false)           \
    X(BARRIER, barrier, NONE, NONE, false, false, false)           \
    X(SEND, send, ONE_AT_ROOT, ONE_OFF_ROOT, false, false, false)

typedef enum {
#define X(id, ...) COLLECTIVE_##id,
    COLLECTIVE_LIST(X)
#undef X
        COLLECTIVE_COUNT,
    COLLECTIVE_OPERATOR = COLLECTIVE_COUNT /* any that a program has registered */
} collective;

typedef struct {
    const char *name;
    block_shape input, output;
    bool reduces, rooted, in_place;
} collective_info;

/* In the header, so that code for one collective folds its shape away. */
static const collective_info collective_table[COLLECTIVE_COUNT + 1] = {
#define X(id, name, input, output, reduces, rooted, in_place) \
    {#name, BLOCKS_##input, BLOCKS_##output, reduces, rooted, in_place},
    COLLECTIVE_LIST(X)
#undef X
        {"operator", BLOCKS_STATED, BLOCKS_STATED, true, true, false}};

/* A collective without a root passes root 0. */
static inline int block_count(block_shape shape, int rank, int size, int root)
{
    switch (shape) {
    case BLOCKS_ONE:
        return 1;
    case BLOCKS_ALL:
        return size;
    case BLOCKS_ONE_AT_ROOT:
        return rank == root;
    case BLOCKS_ALL_AT_ROOT:
        return rank == root ? size : 0;
    case BLOCKS_ONE_OFF_ROOT:
        return rank != root;
    default:
        return 0;
    }
}

static inline bool blocks_per_rank(block_shape shape)
{
    return shape == BLOCKS_ALL || shape == BLOCKS_ALL_AT_ROOT;
}

/* Case, '_' and '-' don't matter, so nccl-tests' "all_reduce" is understood. */
tutti_status collective_parse(const char *name, collective *kind);

/* Compares two names in that way. */
bool names_match(const char *a, const char *b);

#endif
