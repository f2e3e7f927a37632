/* Collectives, sends and receives, and groups of them. */
#ifndef TUTTI_COLLECTIVES_H
#define TUTTI_COLLECTIVES_H

#include "comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What holds for every call here:
 * - Every rank makes the same collectives in the same order, with equal counts, types, operations and
 *   roots. Calls that two threads make on one communicator run in the order in which they entered.
 * - Counts are elements. A buffer is host memory or the rank's device's memory, at any alignment. It may be
 *   null where the rank does not use it. Buffers may overlap only in the stated in-place form.
 * - With a stream, the buffers must live until it has run; arrays of counts and offsets are copied. Failures
 *   then come from the call or from tutti_stream_wait.
 * - Reductions give the same bits on every rank, at every size and on every device.
 * - A refused call (TUTTI_ERR_ARGUMENT, TUTTI_ERR_UNSUPPORTED) still counts as a call: if every rank's is
 *   refused the communicator lives on, otherwise the others fail with its reason. After any other failure
 *   `recv` is undefined and `comm` can only be shrunk or destroyed. */

/* Combines `count` elements of every rank's `send` into every rank's `recv`. In place: send == recv. */
TUTTI_API tutti_status tutti_allreduce(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                       tutti_op op, tutti_comm *comm, tutti_stream *stream);

/* As allreduce, into the root's `recv` alone. In place: send == recv. */
TUTTI_API tutti_status tutti_reduce(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                    tutti_op op, int root, tutti_comm *comm, tutti_stream *stream);

/* `send` holds a block of `count` per rank; rank r receives the combined blocks r.
 * In place: recv == send + rank * count. */
TUTTI_API tutti_status tutti_reduce_scatter(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                            tutti_op op, tutti_comm *comm, tutti_stream *stream);

/* Copies the root's `send` to every rank's `recv`. In place: send == recv. */
TUTTI_API tutti_status tutti_broadcast(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                       int root, tutti_comm *comm, tutti_stream *stream);

/* Rank r's `send` becomes block r of every `recv`. In place: send == recv + rank * count. */
TUTTI_API tutti_status tutti_allgather(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                       tutti_comm *comm, tutti_stream *stream);

/* Rank r's `send` becomes block r of the root's `recv`. In place: send == recv + root * count. */
TUTTI_API tutti_status tutti_gather(const void *send, void *recv, size_t count, tutti_dtype dtype, int root,
                                    tutti_comm *comm, tutti_stream *stream);

/* Block r of the root's `send` becomes rank r's `recv`. In place: recv == send + root * count. */
TUTTI_API tutti_status tutti_scatter(const void *send, void *recv, size_t count, tutti_dtype dtype, int root,
                                     tutti_comm *comm, tutti_stream *stream);

/* Block d of rank s's `send` becomes block s of rank d's `recv`. Never in place. */
TUTTI_API tutti_status tutti_alltoall(const void *send, void *recv, size_t count, tutti_dtype dtype,
                                      tutti_comm *comm, tutti_stream *stream);

/* The forms with unequal blocks. Block r has counts[r] elements and starts offsets[r] elements into the
 * buffer that holds all blocks; null offsets pack them in rank order. Every rank passes the same `counts`,
 * root or not; offsets are each rank's own. In place, the small buffer is the rank's own block. */
TUTTI_API tutti_status tutti_allgatherv(const void *send, void *recv, const size_t *counts,
                                        const size_t *offsets, tutti_dtype dtype, tutti_comm *comm,
                                        tutti_stream *stream);
TUTTI_API tutti_status tutti_reduce_scatterv(const void *send, void *recv, const size_t *counts,
                                             const size_t *offsets, tutti_dtype dtype, tutti_op op,
                                             tutti_comm *comm, tutti_stream *stream);
TUTTI_API tutti_status tutti_gatherv(const void *send, void *recv, const size_t *counts,
                                     const size_t *offsets, tutti_dtype dtype, int root, tutti_comm *comm,
                                     tutti_stream *stream);
TUTTI_API tutti_status tutti_scatterv(const void *send, void *recv, const size_t *counts,
                                      const size_t *offsets, tutti_dtype dtype, int root, tutti_comm *comm,
                                      tutti_stream *stream);

/* Rank s's send_counts[d] must equal rank d's recv_counts[s]. Never in place. */
TUTTI_API tutti_status tutti_alltoallv(const void *send, const size_t *send_counts,
                                       const size_t *send_offsets, void *recv, const size_t *recv_counts,
                                       const size_t *recv_offsets, tutti_dtype dtype, tutti_comm *comm,
                                       tutti_stream *stream);

/* Finishes on no rank before every rank has reached it. */
TUTTI_API tutti_status tutti_barrier(tutti_comm *comm, tutti_stream *stream);

/* The k-th send from one rank to another meets that rank's k-th recv from it, with the same count and type.
 * A send may wait for its recv, so put an exchange in a group. A rank sends to itself only in a group. */
TUTTI_API tutti_status tutti_send(const void *send, size_t count, tutti_dtype dtype, int peer,
                                  tutti_comm *comm, tutti_stream *stream);
TUTTI_API tutti_status tutti_recv(void *recv, size_t count, tutti_dtype dtype, int peer, tutti_comm *comm,
                                  tutti_stream *stream);

/* For a layer over Tutti that finds a fault in its own caller's arguments: takes the turn of the call `name`
 * ("allreduce", "gatherv", "send", "comm_split" and so on) and refuses it for `reason`, as Tutti refuses a
 * bad argument. So the other ranks learn why, and never wait for it. `peer` is for a send or recv. */
TUTTI_API tutti_status tutti_refuse(const char *name, const char *reason, int peer, tutti_comm *comm,
                                    tutti_stream *stream);

/* Never waits. `waiting` becomes 1 if another rank, `peer`, has begun a send for which this rank has not yet
 * called a recv, else 0. If there is none and the peer has gone, the result is TUTTI_ERR_PEER_LOST, which
 * here does not end the communicator. */
TUTTI_API tutti_status tutti_probe(int peer, tutti_comm *comm, int *waiting);

/* Between begin and end, this thread's calls are only noted. The outermost end starts them all together, so
 * their order can't deadlock, and returns the first failure. No call of a group may use another's result.
 * Groups may span communicators and streams, which must live until the end. */
TUTTI_API tutti_status tutti_group_begin(void);
TUTTI_API tutti_status tutti_group_end(void);

/* Combines `input_count` buffers of one process exactly as an allreduce would if they were ranks.
 * The buffers are all host memory or all one device's. `output` may be one of the inputs. */
TUTTI_API tutti_status tutti_reduce_local(const void *const *inputs, size_t input_count, void *output,
                                          size_t count, tutti_dtype dtype, tutti_op op, tutti_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
