/* A user's allreduces, written with the public builder, beside those that ship, in alternating batches.
 *
 *     tutti run -n 2 bench_plans SIZES BASELINE OTHER...
 *
 * Each is an algorithm, perhaps with a TUTTI_ENGINE: two_shot, my_two_shot, my_ring@host. Prints ranks,
 * bytes, and for each its microseconds per call and the median ratio of its time to the baseline's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* Where a communicator's shared memory happens to lie can matter more than its plan. So each contender gets a
 * new one several times. */
enum { MOST_CONTENDERS = 4, MEETINGS = 9, BATCHES_EACH = 5, BATCHES = MEETINGS * BATCHES_EACH };

#define BATCH_SECONDS 2e-3

static char **contenders;
static int contender_count;
static tutti_stream *stream;

static int after(const tutti_plan_call *call, int rank, int distance)
{
    return (rank + call->ranks + distance) % call->ranks;
}

/* Sends every other rank its piece, or the whole block, and returns all ranks' shares for this one. */
static tutti_slice *exchange(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, bool whole)
{
    tutti_slice *shares = tutti_plan_workspace(builder);

    for (int i = 1; i < call->ranks; i++)
        tutti_plan_send(builder, after(call, rank, i), tutti_input(whole ? 0 : after(call, rank, i)));
    for (int peer = 0; peer < call->ranks; peer++)
        shares[peer] = peer == rank ? tutti_input(whole ? 0 : rank) : tutti_plan_receive(builder, peer);
    return shares;
}

static void one_shot(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_reduce(builder, tutti_output(0), exchange(builder, call, rank, true), call->ranks);
}

static void two_shot(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_pieces(builder, call->ranks);
    const tutti_slice *shares = exchange(builder, call, rank, false);
    tutti_slice sum = shares[after(call, rank, 1)];
    tutti_plan_reduce(builder, sum, shares, call->ranks);
    tutti_plan_copy(builder, tutti_output(rank), sum);
    for (int i = 1; i < call->ranks; i++)
        tutti_plan_send(builder, after(call, rank, i), sum);
    for (int i = 1; i < call->ranks; i++) {
        int peer = after(call, rank, -i);
        tutti_plan_copy(builder, tutti_output(peer), tutti_plan_receive(builder, peer));
    }
}

static void ring(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    int next = after(call, rank, 1), previous = after(call, rank, -1);
    tutti_slice passed = tutti_input(previous);

    tutti_plan_pieces(builder, call->ranks);
    for (int round = 1; round < call->ranks; round++) {
        tutti_plan_send(builder, next, passed);
        passed = tutti_plan_slot(builder);
        tutti_plan_reduce_pair(builder, passed, tutti_plan_receive(builder, previous),
                               tutti_input(after(call, previous, -round)));
    }
    tutti_plan_copy(builder, tutti_output(rank), passed);
    tutti_plan_send(builder, next, passed);
    for (int round = 1; round < call->ranks; round++) {
        passed = tutti_plan_receive(builder, previous);
        if (round < call->ranks - 1)
            tutti_plan_send(builder, next, passed);
        tutti_plan_copy(builder, tutti_output(after(call, rank, -round)), passed);
    }
}

static tutti_comm *join(const char *contender)
{
    char name[64];
    const char *engine = strchr(contender, '@');
    tutti_comm *comm;

    snprintf(name, sizeof name, "%.*s", (int)strcspn(contender, "@"), contender);
    setenv("TUTTI_ENGINE", engine ? engine + 1 : "auto", true);
    require(tutti_init(&(tutti_config){.size = sizeof(tutti_config), .algorithm = name}, &comm));
    return comm;
}

static double time_batch(workload w, tutti_comm *comm, size_t calls)
{
    tutti_comm *world = w.comm;

    w.comm = comm;
    require(tutti_barrier(world, NULL));
    double start = now();
    for (size_t i = 0; i < calls; i++)
        workload_run(&w);
    if (stream)
        require(tutti_stream_wait(stream));
    return slowest(now() - start, world) / (double)calls;
}

/* One call on fresh buffers, whose result is checked. */
static void try_out(const workload *w, tutti_comm *comm, float *values)
{
    float expected;

    for (size_t i = 0; i < w->count; i++)
        values[i] = sample(w->rank, i);
    require(tutti_memcpy(w->send, values, w->send_bytes, NULL));
    require(tutti_memcpy(w->recv, values, w->recv_bytes, NULL));
    time_batch(*w, comm, 1);
    require(tutti_memcpy(values, w->recv, w->recv_bytes, NULL));
    for (size_t i = 0; i < w->count; i++) {
        if (workload_expects(w, i, &expected) && values[i] != expected) {
            fprintf(stderr, "rank %d got %g for element %zu, not %g\n", w->rank, values[i], i, expected);
            exit(1);
        }
    }
}

/* Fills `batches` entries of each contender's `seconds`, from `first` on. */
static void meet(const workload *w, float *values, int first, int batches, double seconds[][BATCHES])
{
    tutti_comm *comms[MOST_CONTENDERS];
    size_t calls[MOST_CONTENDERS];

    for (int i = 0; i < contender_count; i++) {
        comms[i] = join(contenders[i]);
        try_out(w, comms[i], values);
        /* Twice in a row, since a rank's first launch loads the kernel. */
        calls[i] = 2;
        for (int enough = 0; enough < 2; calls[i] *= enough ? 1 : 2)
            enough = time_batch(*w, comms[i], calls[i]) * (double)calls[i] < BATCH_SECONDS ? 0 : enough + 1;
    }
    for (int batch = first; batch < first + batches; batch++) {
        for (int turn = 0; turn < contender_count; turn++) {
            int i = (turn + batch) % contender_count;
            time_batch(*w, comms[i], 2);
            seconds[i][batch] = time_batch(*w, comms[i], stream ? 10 * calls[i] : calls[i]);
        }
    }
    for (int i = 0; i < contender_count; i++)
        require(tutti_comm_destroy(comms[i]));
}

static void compare(workload *w)
{
    double seconds[MOST_CONTENDERS][BATCHES], ratios[MOST_CONTENDERS][BATCHES];
    float *values = malloc(w->send_bytes);
    int meetings = stream ? 1 : MEETINGS, each = stream ? MEETINGS : BATCHES_EACH;
    size_t batches = (size_t)meetings * (size_t)each;

    if (!values) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    w->stream = stream;
    require(tutti_malloc(tutti_comm_device(w->comm), w->send_bytes, &w->send));
    require(tutti_malloc(tutti_comm_device(w->comm), w->recv_bytes, &w->recv));
    for (int meeting = 0; meeting < meetings; meeting++)
        meet(w, values, meeting * each, each, seconds);
    for (size_t i = 0; i < (size_t)contender_count * batches; i++)
        ratios[i / batches][i % batches] = seconds[i / batches][i % batches] / seconds[0][i % batches];
    for (int i = 0; i < contender_count && w->rank == 0; i++)
        printf("%3d %10zu  %-18s %10.2f us %7.3f\n", w->size, w->send_bytes, contenders[i],
               median(seconds[i], batches) * 1e6, median(ratios[i], batches));
    fflush(stdout);
    tutti_free(w->send);
    tutti_free(w->recv);
    free(values);
}

int main(int argc, char **argv)
{
    const tutti_algorithm_spec mine[] = {{sizeof *mine, "my_one_shot", TUTTI_ALLREDUCE, one_shot, NULL},
                                         {sizeof *mine, "my_two_shot", TUTTI_ALLREDUCE, two_shot, NULL},
                                         {sizeof *mine, "my_ring", TUTTI_ALLREDUCE, ring, NULL}};
    tutti_device_info device = {.size = sizeof device};
    tutti_comm *world;

    contenders = argv + 2;
    contender_count = argc - 2;
    if (contender_count < 2 || contender_count > MOST_CONTENDERS) {
        fprintf(stderr, "usage: %s SIZES BASELINE OTHER... (up to %d others)\n", argv[0],
                MOST_CONTENDERS - 1);
        return 2;
    }
    for (size_t i = 0; i < sizeof mine / sizeof *mine; i++)
        require(tutti_algorithm_register(&mine[i]));
    require(tutti_init(NULL, &world));
    require(tutti_device_describe(tutti_comm_device(world), &device));
    if (device.kind != TUTTI_DEVICE_CPU)
        require(tutti_stream_create(tutti_comm_device(world), &stream));
    for_each_workload(world, "allreduce", argv[1], compare);
    tutti_stream_destroy(stream);
    require(tutti_comm_destroy(world));
    return 0;
}
