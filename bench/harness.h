/* What the benchmarks share: the operations by name, sizes, time and medians. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdbool.h>

#include <tutti.h>

enum { MOST_RANKS = 64 };

/* X(enumerator, name, the send buffer has a block per rank, so has the receive buffer) */
#define OPERATION_LIST(X)                            \
    X(ALLREDUCE, allreduce, false, false)            \
    X(REDUCE, reduce, false, false)                  \
    X(BROADCAST, broadcast, false, false)            \
    X(REDUCE_SCATTER, reduce_scatter, true, false)   \
    X(REDUCE_SCATTERV, reduce_scatterv, true, false) \
    X(ALLGATHER, allgather, false, true)             \
    X(ALLGATHERV, allgatherv, false, true)           \
    X(GATHER, gather, false, true)                   \
    X(GATHERV, gatherv, false, true)                 \
    X(SCATTER, scatter, true, false)                 \
    X(SCATTERV, scatterv, true, false)               \
    X(ALLTOALL, alltoall, true, true)                \
    X(ALLTOALLV, alltoallv, true, true)              \
    X(SENDRECV, sendrecv, false, false)              \
    X(BARRIER, barrier, false, false)

typedef enum {
#define X(id, ...) id,
    OPERATION_LIST(X)
#undef X
        OPERATION_COUNT
} operation;

/* One operation at one size. The root is rank 0, and broadcasts in place from `send`, as MPI's does. */
typedef struct {
    operation kind;
    tutti_dtype dtype;
    tutti_comm *comm;
    tutti_stream *stream;
    int rank, size;
    size_t count, counts[MOST_RANKS]; /* of a block */
    size_t send_bytes, recv_bytes;
    void *send, *recv;
} workload;

const char *operation_name(operation kind);

/* Calls `visit` for each operation and size of "allreduce,gather" (or "all") and "8,1K,1000000". A size is
 * that of a rank's larger buffer. The workload is float32 and has no buffers yet. */
void for_each_workload(tutti_comm *comm, const char *names, const char *sizes, void (*visit)(workload *w));

void workload_run(const workload *w);

/* Small whole numbers from a seed, as float32, so that sums are exact in any order. */
float sample(int rank, size_t index);

/* What element `index` of the rank's result must be, if element i of rank r's send buffer is sample(r, i).
 * False for a rank that gets no result. */
bool workload_expects(const workload *w, size_t index, float *value);

/* Exits with the error's text. */
void require(tutti_status status);
double now(void);
double slowest(double seconds, tutti_comm *comm);

/* Sorts `values`. */
double median(double *values, size_t count);

#endif
