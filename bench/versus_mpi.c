/* Tutti beside MPI, in one process and in alternating batches, on buffers from malloc.
 *
 *     mpirun -n 2 bench_openmpi OPERATIONS SIZES [bfloat16]
 *
 * Prints operation, ranks, bytes, Tutti's and the peer's microseconds, the median ratio, and a barrier's
 * nanoseconds meanwhile. With "bfloat16" the peer is Tutti's own bfloat16 allreduce of as many bytes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { BATCHES = 21 };

#define BATCH_SECONDS 4e-3

/* Up to here a clock reading would distort a call's time, so a batch is timed whole, rewriting included. */
#define TIMED_WHOLE_BYTES 4096

typedef void (*contender)(const workload *w);

static bool against_bfloat16;

static void run_mpi(const workload *w)
{
    static int counts[MOST_RANKS], offsets[MOST_RANKS];
    int n = (int)w->count;
    MPI_Comm all = MPI_COMM_WORLD;

    for (int rank = 0; rank < w->size && counts[w->size - 1] != n; rank++) {
        counts[rank] = n;
        offsets[rank] = rank * n;
    }
    switch (w->kind) {
    case ALLREDUCE:
        MPI_Allreduce(w->send, w->recv, n, MPI_FLOAT, MPI_SUM, all);
        break;
    case REDUCE:
        MPI_Reduce(w->send, w->recv, n, MPI_FLOAT, MPI_SUM, 0, all);
        break;
    case BROADCAST:
        MPI_Bcast(w->rank == 0 ? w->send : w->recv, n, MPI_FLOAT, 0, all);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(w->send, w->recv, n, MPI_FLOAT, MPI_SUM, all);
        break;
    case REDUCE_SCATTERV:
        MPI_Reduce_scatter(w->send, w->recv, counts, MPI_FLOAT, MPI_SUM, all);
        break;
    case ALLGATHER:
        MPI_Allgather(w->send, n, MPI_FLOAT, w->recv, n, MPI_FLOAT, all);
        break;
    case ALLGATHERV:
        MPI_Allgatherv(w->send, n, MPI_FLOAT, w->recv, counts, offsets, MPI_FLOAT, all);
        break;
    case GATHER:
        MPI_Gather(w->send, n, MPI_FLOAT, w->recv, n, MPI_FLOAT, 0, all);
        break;
    case GATHERV:
        MPI_Gatherv(w->send, n, MPI_FLOAT, w->recv, counts, offsets, MPI_FLOAT, 0, all);
        break;
    case SCATTER:
        MPI_Scatter(w->send, n, MPI_FLOAT, w->recv, n, MPI_FLOAT, 0, all);
        break;
    case SCATTERV:
        MPI_Scatterv(w->send, counts, offsets, MPI_FLOAT, w->recv, n, MPI_FLOAT, 0, all);
        break;
    case ALLTOALL:
        MPI_Alltoall(w->send, n, MPI_FLOAT, w->recv, n, MPI_FLOAT, all);
        break;
    case ALLTOALLV:
        MPI_Alltoallv(w->send, counts, offsets, MPI_FLOAT, w->recv, counts, offsets, MPI_FLOAT, all);
        break;
    case SENDRECV:
        MPI_Sendrecv(w->send, n, MPI_FLOAT, (w->rank + 1) % w->size, 0, w->recv, n, MPI_FLOAT,
                     (w->rank + w->size - 1) % w->size, 0, all, MPI_STATUS_IGNORE);
        break;
    default:
        MPI_Barrier(all);
    }
}

static void run_bfloat16(const workload *w)
{
    require(tutti_allreduce(w->send, w->recv, 2 * w->count, TUTTI_BF16, TUTTI_SUM, w->comm, NULL));
}

#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
static void
negate(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = -values[i];
}

/* Seconds per call on the slowest rank. `calls` is even, so the last call has the first data. */
static double time_batch(const workload *w, contender run, size_t calls)
{
    bool whole = w->send_bytes <= TIMED_WHOLE_BYTES && w->recv_bytes <= TIMED_WHOLE_BYTES;
    double seconds = 0;

    /* Untimed, so that neither side pays for what the other left in the caches. */
    run(w);
    require(tutti_barrier(w->comm, NULL));
    double start = now();
    for (size_t i = 0; i < calls; i++) {
        negate(w->send, w->send_bytes / sizeof(float));
        if (!whole) {
            require(tutti_barrier(w->comm, NULL));
            start = now();
        }
        run(w);
        if (!whole) {
            seconds += now() - start;
            require(tutti_barrier(w->comm, NULL));
        }
    }
    return slowest(whole ? now() - start : seconds, w->comm) / (double)calls;
}

static void check(const workload *w, const char *who)
{
    const float *got = w->recv;
    float expected;

    for (size_t i = 0; i < w->recv_bytes / sizeof(float) && workload_expects(w, i, &expected); i++) {
        if (got[i] != expected) {
            fprintf(stderr, "%s: %s gave rank %d %g for element %zu, not %g\n", operation_name(w->kind), who,
                    w->rank, got[i], i, expected);
            exit(1);
        }
    }
}

/* On a virtual machine the distance between two cores changes within seconds, and every time with it. */
static double time_barrier(const workload *w)
{
    enum { BARRIERS = 100 };

    require(tutti_barrier(w->comm, NULL));
    double start = now();
    for (int i = 0; i < BARRIERS; i++)
        require(tutti_barrier(w->comm, NULL));
    return (now() - start) / BARRIERS;
}

static size_t calls_per_batch(const workload *w, contender run)
{
    size_t calls = 2;

    time_batch(w, run, calls);
    while (time_batch(w, run, calls) * (double)calls < BATCH_SECONDS / 2)
        calls *= 2;
    return calls;
}

static void compare(workload *w)
{
    contender runs[2] = {workload_run, against_bfloat16 ? run_bfloat16 : run_mpi};
    double seconds[2][BATCHES], ratios[BATCHES], barriers[BATCHES];
    size_t calls[2];

    w->send = malloc(w->send_bytes + 1);
    w->recv = malloc(w->recv_bytes + 1);
    if (!w->send || !w->recv) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    for (size_t i = 0; i < w->send_bytes / sizeof(float); i++)
        ((float *)w->send)[i] = sample(w->rank, i);
    for (int who = 0; who < 2; who++)
        calls[who] = calls_per_batch(w, runs[who]);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int who = 0; who < 2; who++) {
            bool checked = batch % (BATCHES - 1) == 0 && runs[who] != run_bfloat16;
            if (checked)
                memset(w->recv, 0xff, w->recv_bytes);
            seconds[who][batch] = time_batch(w, runs[who], calls[who]);
            if (checked)
                check(w, who ? "MPI" : "Tutti");
        }
        barriers[batch] = time_barrier(w);
        ratios[batch] = seconds[1][batch] / seconds[0][batch];
    }
    if (w->rank == 0) {
        printf("%-16s %3d %10zu %12.3f %12.3f %7.2f %10.0f\n", operation_name(w->kind), w->size,
               w->send_bytes > w->recv_bytes ? w->send_bytes : w->recv_bytes,
               median(seconds[0], BATCHES) * 1e6, median(seconds[1], BATCHES) * 1e6, median(ratios, BATCHES),
               median(barriers, BATCHES) * 1e9);
        fflush(stdout);
    }
    free(w->send);
    free(w->recv);
}

static int gather_through_mpi(const void *send, void *recv, size_t bytes, void *context)
{
    (void)context;
    return MPI_Allgather(send, (int)bytes, MPI_BYTE, recv, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    tutti_config config = {.size = sizeof config, .device = "cpu"};
    tutti_comm *comm;
    int rank, size;

    if (argc < 3) {
        fprintf(stderr, "usage: %s OPERATIONS SIZES [bfloat16]\n", argv[0]);
        return 2;
    }
    against_bfloat16 = argc > 3 && !strcmp(argv[3], "bfloat16");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(tutti_init_with_allgather(rank, size, gather_through_mpi, NULL, &config, &comm));
    for_each_workload(comm, argv[1], argv[2], compare);
    require(tutti_comm_destroy(comm));
    MPI_Finalize();
    return 0;
}
