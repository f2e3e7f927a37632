/* Ranks that share a card, beside the card's own copy of as many bytes, in alternating batches.
 *
 *     tutti run -n 2 --devices cuda:0 bench_card OPERATIONS SIZES
 *
 * Prints operation, ranks, bytes, microseconds per call back to back on a stream, the rate at which it moves
 * the least bytes that it must, the copy's rate (both count reads and writes), and the median share. */
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"

enum { BATCHES = 7, WINDOW = 1 << 20 };

#define BATCH_SECONDS 20e-3
#define COPY_BYTES ((size_t)1 << 30)

static tutti_stream *stream;
static void *copy_buffers[2];
static tutti_event *copy_marks[2];
static float window[WINDOW];

/* Every input that counts is read once, and every output written once. */
static double least_bytes(const workload *w)
{
    double n = w->size, sent = (double)w->send_bytes, received = (double)w->recv_bytes;

    switch (w->kind) {
    case BROADCAST:
        return sent + (n - 1) * received;
    case REDUCE:
    case GATHER:
    case GATHERV:
        return n * sent + received;
    case SCATTER:
    case SCATTERV:
        return sent + n * received;
    default:
        return n * (sent + received);
    }
}

static double time_batch(const workload *w, size_t calls)
{
    require(tutti_barrier(w->comm, NULL));
    double start = now();
    for (size_t i = 0; i < calls; i++)
        workload_run(w);
    require(tutti_stream_wait(stream));
    return slowest(now() - start, w->comm) / (double)calls;
}

/* Bytes per second by the card's own clock, while the other ranks are idle. The first copy is not timed. */
static double copy_rate(const workload *w)
{
    enum { COPIES = 8 };
    double seconds = 0;

    if (w->rank == 0) {
        for (int i = 0; i <= COPIES; i++) {
            require(tutti_memcpy(copy_buffers[1], copy_buffers[0], COPY_BYTES, stream));
            if (i % COPIES == 0)
                require(tutti_event_record(copy_marks[i / COPIES], stream));
        }
        require(tutti_event_elapsed(copy_marks[0], copy_marks[1], &seconds));
    }
    return 2.0 * COPY_BYTES * COPIES / slowest(seconds, w->comm);
}

static void fill(float *buffer, size_t count, int rank)
{
    for (size_t first = 0; first < count; first += WINDOW) {
        size_t length = count - first < WINDOW ? count - first : WINDOW;
        for (size_t i = 0; i < length; i++)
            window[i] = sample(rank, first + i);
        require(tutti_memcpy(buffer + first, window, length * sizeof(float), NULL));
    }
}

static void check(const workload *w)
{
    size_t count = w->recv_bytes / sizeof(float);
    float expected;

    for (size_t i = 0; i < count && workload_expects(w, i, &expected); i++) {
        if (i % WINDOW == 0)
            require(tutti_memcpy(window, (float *)w->recv + i,
                                 (count - i < WINDOW ? count - i : WINDOW) * sizeof(float), NULL));
        if (window[i % WINDOW] != expected) {
            fprintf(stderr, "%s gave rank %d %g for element %zu, not %g\n", operation_name(w->kind), w->rank,
                    window[i % WINDOW], i, expected);
            exit(1);
        }
    }
}

static void compare(workload *w)
{
    tutti_device *device = tutti_comm_device(w->comm);
    double seconds[BATCHES], copies[BATCHES], shares[BATCHES];
    size_t calls = 2;

    w->stream = stream;
    require(tutti_malloc(device, w->send_bytes, &w->send));
    require(tutti_malloc(device, w->recv_bytes, &w->recv));
    fill(w->send, w->send_bytes / sizeof(float), w->rank);
    fill(w->recv, w->recv_bytes / sizeof(float), -1);
    time_batch(w, calls);
    /* Twice in a row, since a rank's first launch loads the kernel. */
    for (int enough = 0; enough < 2; calls *= enough ? 1 : 2)
        enough = time_batch(w, calls) * (double)calls < BATCH_SECONDS ? 0 : enough + 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        copies[batch] = copy_rate(w);
        seconds[batch] = time_batch(w, calls);
        shares[batch] = least_bytes(w) / seconds[batch] / copies[batch];
    }
    check(w);
    double typical = median(seconds, BATCHES);
    if (w->rank == 0) {
        printf("%-16s %3d %10zu %10.1f us %6.0f GB/s %6.0f GB/s %5.1f%%\n", operation_name(w->kind), w->size,
               w->send_bytes > w->recv_bytes ? w->send_bytes : w->recv_bytes, typical * 1e6,
               least_bytes(w) / typical * 1e-9, median(copies, BATCHES) * 1e-9,
               median(shares, BATCHES) * 100);
        fflush(stdout);
    }
    tutti_free(w->send);
    tutti_free(w->recv);
}

int main(int argc, char **argv)
{
    tutti_comm *world;

    if (argc != 3) {
        fprintf(stderr, "usage: %s OPERATIONS SIZES\n", argv[0]);
        return 2;
    }
    require(tutti_init(NULL, &world));
    require(tutti_stream_create(tutti_comm_device(world), &stream));
    for (int i = 0; i < 2 && tutti_comm_rank(world) == 0; i++) {
        require(tutti_malloc(tutti_comm_device(world), COPY_BYTES, &copy_buffers[i]));
        require(tutti_event_create(tutti_comm_device(world), &copy_marks[i]));
        fill(copy_buffers[i], COPY_BYTES / sizeof(float), i);
    }
    for_each_workload(world, argv[1], argv[2], compare);
    tutti_stream_destroy(stream);
    require(tutti_comm_destroy(world));
    for (int i = 0; i < 2; i++) {
        tutti_event_destroy(copy_marks[i]);
        tutti_free(copy_buffers[i]);
    }
    return 0;
}
