/* A collective, send or recv, from the moment that it is checked until Tutti has it. */
#ifndef NCCL_CALL_H
#define NCCL_CALL_H

#include "handle.h"

typedef enum {
    CALL_ALLREDUCE,
    CALL_REDUCE,
    CALL_REDUCE_SCATTER,
    CALL_BROADCAST,
    CALL_ALLGATHER,
    CALL_ALLTOALL,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_SEND,
    CALL_RECV
} call_kind;

typedef struct call {
    const char *function;
    call_kind kind;
    ncclComm_t comm;
    cudaStream_t native;
    const char *send;
    char *recv;
    size_t send_bytes, recv_bytes; /* 0 for a buffer that this rank does not use */
    size_t count;
    tutti_dtype dtype;
    tutti_op op;
    factor by;
    int root;        /* or the peer */
    bool needs_copy; /* of its input, which has a factor or overlaps an output */

    /* For a batch's own use. */
    struct call *lead;     /* the batch's first call on the communicator */
    size_t ordinal;        /* how many collectives on it precede this call */
    tutti_stream *wrapper; /* of `native`; null if that is the lead's */
    tutti_stream *stream;
    struct call *unit;          /* the first of the calls that must start together with this one */
    size_t wave;                /* of a unit's first call */
    struct call *twin;          /* a transfer's other end, if that is in the batch and has been looked for */
    size_t round, latest_round; /* of a transfer; and of a lead, the rank's latest */
    size_t room;                /* of a lead: what the present wave needs of the workspace */
    bool moves_input, moves_output;
    char *home; /* of an output that has moved to the workspace */
} call;

static inline bool call_is_transfer(const call *c)
{
    return c->kind >= CALL_SEND;
}

static inline bool call_is_to_self(const call *c)
{
    return call_is_transfer(c) && c->root == c->comm->rank;
}

static inline tutti_device *call_device(const call *c)
{
    return tutti_comm_device(c->comm->links.data);
}

static inline bool ranges_overlap(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    return a_bytes && b_bytes &&
           ((uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes);
}

/* batch.c: starts the calls of a group, or one alone. The caller has entered the communicator of each. */
ncclResult_t batch_run(call *calls, size_t count);

/* detour.c: gives the calls of a wave stand-ins for their buffers where they need them; and afterwards, if
 * the calls were started, brings their results home. The end is needed even if the beginning fails. */
ncclResult_t detours_begin(call *calls, size_t count, size_t wave);
ncclResult_t detours_end(call *calls, size_t count, bool started);

/* waves.c: sets `twin`, for all transfers or only for those of a rank with itself. */
void waves_pair(call *calls, size_t count, bool only_own);

/* Sets `unit` and `wave`. Calls run together if their units' waves are equal, and else in that order. */
ncclResult_t waves_assign(call *calls, size_t count);

#endif
