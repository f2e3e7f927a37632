/* A call of tutti.Communicator, whose arguments are arrays. */
#ifndef CALL_H
#define CALL_H

#include "handle.h"

/* How many blocks an array has: none, one, or one for each rank; on every rank, or on the root alone. */
typedef enum { NONE = 0, ONE = 1, ALL = 2, AT_ROOT = 4 } blocks;

enum { REDUCES = 1, ROOTED = 2, UNEQUAL = 4, PAIRED = 8 };

/* X(enumerator, name, `x`, `out`, traits) */
#define CALL_LIST(X)                                                 \
    X(ALLREDUCE, allreduce, ONE, ONE, REDUCES)                       \
    X(REDUCE, reduce, ONE, ONE | AT_ROOT, REDUCES | ROOTED)          \
    X(REDUCE_SCATTER, reduce_scatter, ALL, ONE, REDUCES)             \
    X(BROADCAST, broadcast, ONE | AT_ROOT, ONE, ROOTED)              \
    X(ALLGATHER, allgather, ONE, ALL, 0)                             \
    X(GATHER, gather, ONE, ALL | AT_ROOT, ROOTED)                    \
    X(SCATTER, scatter, ALL | AT_ROOT, ONE, ROOTED)                  \
    X(ALLTOALL, alltoall, ALL, ALL, 0)                               \
    X(ALLGATHERV, allgatherv, ONE, ALL, UNEQUAL)                     \
    X(REDUCE_SCATTERV, reduce_scatterv, ALL, ONE, UNEQUAL | REDUCES) \
    X(GATHERV, gatherv, ONE, ALL | AT_ROOT, UNEQUAL | ROOTED)        \
    X(SCATTERV, scatterv, ALL | AT_ROOT, ONE, UNEQUAL | ROOTED)      \
    X(ALLTOALLV, alltoallv, ALL, ALL, UNEQUAL)                       \
    X(BARRIER, barrier, NONE, NONE, 0)                               \
    X(SEND, send, ONE, NONE, PAIRED)                                 \
    X(RECV, recv, NONE, ONE, PAIRED)

typedef enum {
#define X(id, ...) CALL_##id,
    CALL_LIST(X)
#undef X
        CALL_KINDS
} call_kind;

typedef struct {
    const char *name;
    unsigned blocks[2], traits;
} call_info;

enum { IN, OUT };

/* The arguments of _native.call. An alltoallv has all four tables, and the other unequal forms two. */
enum { GIVEN_KIND, GIVEN_COMM, GIVEN_STREAM, GIVEN_X, GIVEN_OUT, GIVEN_OP, GIVEN_RANK, GIVEN_TABLES };
enum { COUNTS, OFFSETS, RECV_COUNTS, RECV_OFFSETS, TABLE_COUNT };

typedef struct {
    call_kind kind;
    const call_info *info;
    PyObject *const *given;
    loan *loan;
    int rank; /* the root or the peer */
    table tables[TABLE_COUNT];
    int table_count; /* that have been read */

    bool in_place;
    void *buffers[2];
    size_t count;
    tutti_dtype dtype;
    tutti_op op;
    PyObject *result; /* owned; null for None */
} call;

/* arguments.c: fills in the rest from the kind, the arguments and the loan's handles, or raises. */
bool call_read_arguments(call *c);

bool calls_start(PyObject *module);

#endif
