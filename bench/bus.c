/* An allreduce between a CUDA rank and a CPU rank, beside the bus's copy of as many bytes each way at once,
 * in alternating batches.
 *
 *     tutti run -n 2 --devices cuda:0,cpu bench_bus pinned|pageable SIZES
 *
 * Prints the CPU rank's kind of memory, bytes, microseconds for a call and for the copy, and the median
 * ratio. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { BATCHES = 9 };

#define BATCH_BYTES ((size_t)1 << 30)
#define MOST_CALLS 500

static bool pinned;

/* The card's rank has all of these. The other has only `host`, which are its buffers. */
typedef struct {
    float *host[2], *card[2];
    tutti_stream *streams[2];
} gear;

static double time_calls(const workload *w, size_t calls)
{
    require(tutti_barrier(w->comm, NULL));
    double start = now();
    for (size_t i = 0; i < calls; i++)
        workload_run(w);
    return slowest(now() - start, w->comm) / (double)calls;
}

/* By the card's own clock, from before the first copy to after the last. */
static double time_copies(const workload *w, const gear *g, size_t calls)
{
    tutti_event *marks[2];
    double seconds = 0;

    if (w->rank != 0)
        return slowest(seconds, w->comm) / (double)calls;
    for (int i = 0; i < 2; i++)
        require(tutti_event_create(tutti_comm_device(w->comm), &marks[i]));
    require(tutti_event_record(marks[0], g->streams[0]));
    require(tutti_stream_after(g->streams[1], g->streams[0]));
    for (size_t i = 0; i < calls; i++) {
        require(tutti_memcpy(g->card[0], g->host[0], w->send_bytes, g->streams[0]));
        require(tutti_memcpy(g->host[1], g->card[1], w->send_bytes, g->streams[1]));
    }
    require(tutti_stream_after(g->streams[0], g->streams[1]));
    require(tutti_event_record(marks[1], g->streams[0]));
    require(tutti_event_elapsed(marks[0], marks[1], &seconds));
    for (int i = 0; i < 2; i++)
        tutti_event_destroy(marks[i]);
    return slowest(seconds, w->comm) / (double)calls;
}

static void open_gear(workload *w, gear *g)
{
    tutti_device *device = tutti_comm_device(w->comm);

    for (int i = 0; i < 2; i++) {
        require((pinned || w->rank == 0 ? tutti_malloc_pinned : tutti_malloc)(device, w->send_bytes,
                                                                              (void **)&g->host[i]));
        for (size_t j = 0; j < w->count; j++)
            g->host[i][j] = sample(i ? -1 : w->rank, j);
        if (w->rank == 0) {
            require(tutti_malloc(device, w->send_bytes, (void **)&g->card[i]));
            require(tutti_memcpy(g->card[i], g->host[i], w->send_bytes, NULL));
            require(tutti_stream_create(device, &g->streams[i]));
        }
    }
    w->send = w->rank == 0 ? g->card[0] : g->host[0];
    w->recv = w->rank == 0 ? g->card[1] : g->host[1];
}

static void check(const workload *w, const gear *g)
{
    float expected;

    if (w->rank == 0)
        require(tutti_memcpy(g->host[1], w->recv, w->recv_bytes, NULL));
    for (size_t i = 0; i < w->count && workload_expects(w, i, &expected); i++) {
        if (g->host[1][i] != expected) {
            fprintf(stderr, "rank %d got %g for element %zu, not %g\n", w->rank, g->host[1][i], i, expected);
            exit(1);
        }
    }
}

static void compare(workload *w)
{
    double seconds[BATCHES], copies[BATCHES], ratios[BATCHES];
    size_t calls = BATCH_BYTES / w->send_bytes < MOST_CALLS ? BATCH_BYTES / w->send_bytes + 1 : MOST_CALLS;
    gear g = {0};

    open_gear(w, &g);
    time_calls(w, 1);
    for (int batch = 0; batch < BATCHES; batch++) {
        copies[batch] = time_copies(w, &g, calls);
        seconds[batch] = time_calls(w, calls);
        ratios[batch] = seconds[batch] / copies[batch];
    }
    check(w, &g);
    if (w->rank == 0) {
        printf("%-9s %10zu %10.1f us %10.1f us %6.2f\n", pinned ? "pinned" : "pageable", w->send_bytes,
               median(seconds, BATCHES) * 1e6, median(copies, BATCHES) * 1e6, median(ratios, BATCHES));
        fflush(stdout);
    }
    for (int i = 0; i < 2; i++) {
        tutti_stream_destroy(g.streams[i]);
        tutti_free(g.card[i]);
        tutti_free(g.host[i]);
    }
}

int main(int argc, char **argv)
{
    tutti_comm *world;

    pinned = argc == 3 && !strcmp(argv[1], "pinned");
    if (argc != 3 || (!pinned && strcmp(argv[1], "pageable") != 0)) {
        fprintf(stderr, "usage: %s pinned|pageable SIZES\n", argv[0]);
        return 2;
    }
    require(tutti_init(NULL, &world));
    for_each_workload(world, "allreduce", argv[2], compare);
    require(tutti_comm_destroy(world));
    return 0;
}
