/* A rank of `tutti bench`. */
#include <stdlib.h>
#include <unistd.h>

#include "algorithm/custom.h"
#include "base/types.h"
#include "bench.h"
#include "comm/comm.h"
#include "command.h"
#include "json.h"
#include "options.h"

typedef struct {
    bench_trial trial;
    tutti_comm *control; /* for the harness's own collectives, which no forced algorithm may refuse */
    char *buffers[2];
    json_writer json;
    uint64_t wrong;
} session;

typedef struct {
    size_t bytes;
    double seconds;
    uint64_t wrong;
    const char *algorithm;
} measurement;

static tutti_status exchange(const bench_trial *t)
{
    tutti_group_begin();
    tutti_send(t->send, t->count, t->dtype, (t->rank + 1) % t->size, t->comm, t->stream);
    tutti_recv(t->recv, t->count, t->dtype, (t->rank + t->size - 1) % t->size, t->comm, t->stream);
    return tutti_group_end();
}

static tutti_status call_unequal(const bench_trial *t)
{
    switch (t->spec->kind) {
    case COLLECTIVE_REDUCE_SCATTER:
        return tutti_reduce_scatterv(t->send, t->recv, t->counts, NULL, t->dtype, t->op, t->comm, t->stream);
    case COLLECTIVE_ALLGATHER:
        return tutti_allgatherv(t->send, t->recv, t->counts, NULL, t->dtype, t->comm, t->stream);
    case COLLECTIVE_GATHER:
        return tutti_gatherv(t->send, t->recv, t->counts, NULL, t->dtype, t->spec->root, t->comm, t->stream);
    case COLLECTIVE_SCATTER:
        return tutti_scatterv(t->send, t->recv, t->counts, NULL, t->dtype, t->spec->root, t->comm, t->stream);
    default:
        return tutti_alltoallv(t->send, t->counts, NULL, t->recv, t->counts, NULL, t->dtype, t->comm,
                               t->stream);
    }
}

static tutti_status call_equal(const bench_trial *t)
{
    switch (t->spec->kind) {
    case COLLECTIVE_ALLREDUCE:
        return tutti_allreduce(t->send, t->recv, t->count, t->dtype, t->op, t->comm, t->stream);
    case COLLECTIVE_REDUCE:
        return tutti_reduce(t->send, t->recv, t->count, t->dtype, t->op, t->spec->root, t->comm, t->stream);
    case COLLECTIVE_REDUCE_SCATTER:
        return tutti_reduce_scatter(t->send, t->recv, t->count, t->dtype, t->op, t->comm, t->stream);
    case COLLECTIVE_BROADCAST:
        return tutti_broadcast(t->send, t->recv, t->count, t->dtype, t->spec->root, t->comm, t->stream);
    case COLLECTIVE_ALLGATHER:
        return tutti_allgather(t->send, t->recv, t->count, t->dtype, t->comm, t->stream);
    case COLLECTIVE_GATHER:
        return tutti_gather(t->send, t->recv, t->count, t->dtype, t->spec->root, t->comm, t->stream);
    case COLLECTIVE_SCATTER:
        return tutti_scatter(t->send, t->recv, t->count, t->dtype, t->spec->root, t->comm, t->stream);
    case COLLECTIVE_ALLTOALL:
        return tutti_alltoall(t->send, t->recv, t->count, t->dtype, t->comm, t->stream);
    case COLLECTIVE_BARRIER:
        return tutti_barrier(t->comm, t->stream);
    case COLLECTIVE_OPERATOR:
        return tutti_operator_call(t->spec->custom, t->send, t->recv, t->count, t->dtype, t->op,
                                   t->spec->root, t->comm, t->stream);
    default:
        return exchange(t);
    }
}

tutti_status trial_repeat(const bench_trial *t, size_t calls)
{
    for (size_t i = 0; i < calls; i++)
        TRY(t->spec->unequal ? call_unequal(t) : call_equal(t));
    return t->stream ? tutti_stream_wait(t->stream) : TUTTI_OK;
}

static size_t blocks_in_size(const bench_trial *t)
{
    const collective_info *info = &collective_table[t->spec->kind];

    if (t->stated)
        return size_max(1, size_max((size_t)t->stated->most_blocks[PLAN_INPUT],
                                    (size_t)t->stated->most_blocks[PLAN_OUTPUT]));
    return blocks_per_rank(info->input) || blocks_per_rank(info->output) ? (size_t)t->size : 1;
}

/* nccl-tests' factor, which makes bandwidths comparable between collectives and rank counts. */
static double bus_factor(const bench_trial *t)
{
    double others = (double)(t->size - 1) / t->size;

    return t->spec->kind == COLLECTIVE_ALLREDUCE ? 2 * others
           : blocks_in_size(t) > 1 && !t->stated ? others
                                                 : 1;
}

static void place_buffers(session *s, size_t bytes)
{
    bench_trial *t = &s->trial;
    const collective_info *info = &collective_table[t->spec->kind];

    t->count = bytes / blocks_in_size(t) / tutti_dtype_size(t->dtype);
    for (int rank = 0; rank < t->size; rank++)
        t->counts[rank] = t->count;
    t->send = s->buffers[0];
    t->recv = s->buffers[!t->spec->in_place];
    if (t->spec->in_place && t->count && blocks_per_rank(info->output))
        t->send += (size_t)t->rank * t->count * tutti_dtype_size(t->dtype);
    if (t->spec->in_place && t->count && blocks_per_rank(info->input))
        t->recv += (size_t)t->rank * t->count * tutti_dtype_size(t->dtype);
}

static tutti_status measure(session *s, measurement *m)
{
    const bench_trial *t = &s->trial;
    const bench_spec *spec = t->spec;
    size_t calls =
        spec->iterations ? (size_t)spec->iterations : size_max(20, 16 * MIB / (m->bytes + 8 * KIB));

    TRY(trial_fill(t));
    TRY(trial_repeat(t, (size_t)spec->warmups));
    TRY(tutti_barrier(s->control, NULL));
    double start = clock_now();
    TRY(trial_repeat(t, calls));
    m->seconds = (clock_now() - start) / (double)calls;
    TRY(tutti_allreduce(&m->seconds, &m->seconds, 1, TUTTI_F64, TUTTI_MAX, s->control, NULL));
    for (int i = 0; i < spec->check; i++) {
        TRY(trial_fill(t));
        TRY(trial_repeat(t, 1));
        TRY(trial_count_wrong(t, &m->wrong));
    }
    m->algorithm = spec->kind == COLLECTIVE_SEND ? "one_shot" : comm_latest_algorithm(t->comm);
    return tutti_allreduce(&m->wrong, &m->wrong, 1, TUTTI_U64, TUTTI_SUM, s->control, NULL);
}

static bool reduces(const bench_trial *t)
{
    return t->stated ? t->stated->reduces : collective_table[t->spec->kind].reduces;
}

static void print_row(session *s, const measurement *m)
{
    const bench_trial *t = &s->trial;
    const char *op = reduces(t) ? tutti_op_name(t->op) : "none";
    double algbw = (double)m->bytes / m->seconds * 1e-9, busbw = algbw * bus_factor(t);

    if (!t->spec->json) {
        printf("%12zu %12zu %12s %5s %11.2f %8.2f %8.2f ", m->bytes, t->count, tutti_dtype_name(t->dtype), op,
               m->seconds * 1e6, algbw, busbw);
        if (t->spec->check)
            printf("%7llu  %s\n", (unsigned long long)m->wrong, m->algorithm);
        else
            printf("%7s  %s\n", "N/A", m->algorithm);
        fflush(stdout);
        return;
    }
    json_begin_object(&s->json, NULL);
    json_integer(&s->json, "size", (int64_t)m->bytes);
    json_integer(&s->json, "count", (int64_t)t->count);
    json_string(&s->json, "type", tutti_dtype_name(t->dtype));
    json_string(&s->json, "op", op);
    json_number(&s->json, "time_us", m->seconds * 1e6);
    json_number(&s->json, "algbw", algbw);
    json_number(&s->json, "busbw", busbw);
    if (t->spec->check)
        json_integer(&s->json, "wrong", (int64_t)m->wrong);
    else
        json_string(&s->json, "wrong", NULL);
    json_string(&s->json, "algorithm", m->algorithm);
    json_end_object(&s->json);
}

static void print_heading(session *s, const tutti_device_info *devices)
{
    const bench_trial *t = &s->trial;
    char name[CUSTOM_NAME_BYTES + 8];

    snprintf(name, sizeof name, "%s%s",
             t->stated ? operator_algorithm(t->spec->custom)->name : collective_table[t->spec->kind].name,
             t->spec->kind == COLLECTIVE_SEND ? "recv"
             : t->spec->unequal               ? "v"
                                              : "");
    if (!t->spec->json) {
        printf("# tutti %s: %s on %d rank%s, %s\n", tutti_version(), name, t->size, t->size == 1 ? "" : "s",
               t->spec->in_place ? "in place" : "out of place");
        for (int rank = 0; rank < t->size; rank++)
            printf("#   rank %d: %s (%s)\n", rank, devices[rank].name, devices[rank].model);
        printf("#%11s %12s %12s %5s %11s %8s %8s %7s  %s\n", "size", "count", "type", "op", "time", "algbw",
               "busbw", "wrong", "algorithm");
        printf("#%11s %12s %12s %5s %11s %8s %8s\n", "(B)", "(elements)", "", "", "(us)", "(GB/s)", "(GB/s)");
        return;
    }
    json_begin_object(&s->json, NULL);
    json_integer(&s->json, "format", 1);
    json_string(&s->json, "collective", name);
    json_integer(&s->json, "ranks", t->size);
    json_bool(&s->json, "in_place", t->spec->in_place);
    json_begin_array(&s->json, "devices");
    for (int rank = 0; rank < t->size; rank++)
        json_string(&s->json, NULL, devices[rank].name);
    json_end_array(&s->json);
    json_begin_array(&s->json, "results");
}

static tutti_status sweep_sizes(session *s)
{
    bench_trial *t = &s->trial;
    const bench_spec *spec = t->spec;

    for (size_t bytes = spec->least_bytes;; bytes = size_max(1, bytes * (size_t)spec->factor)) {
        place_buffers(s, bytes);
        measurement m = {.bytes = t->count * blocks_in_size(t) * tutti_dtype_size(t->dtype)};
        TRY(measure(s, &m));
        s->wrong += m.wrong;
        if (t->rank == 0)
            print_row(s, &m);
        if (bytes > spec->most_bytes / (size_t)spec->factor || spec->most_bytes == 0)
            return TUTTI_OK;
    }
}

static tutti_status prepare(session *s)
{
    bench_trial *t = &s->trial;
    tutti_device *device = tutti_comm_device(t->comm);
    tutti_device_info own = {.size = sizeof own};

    t->rank = tutti_comm_rank(t->comm);
    t->size = tutti_comm_size(t->comm);
    if (t->spec->custom)
        TRY(operator_shape(t->spec->custom, t->size, t->spec->root, &t->stated));
    TRY(comm_duplicate(t->comm, "bench", &s->control));
    TRY(tutti_device_describe(device, &own));
    if (own.kind != TUTTI_DEVICE_CPU)
        TRY(tutti_stream_create(device, &t->stream));
    /* Touching more than there is would get a rank killed, with no word of why. */
    if (own.kind == TUTTI_DEVICE_CPU &&
        t->spec->most_bytes > own.memory_bytes / (size_t)t->size / (t->spec->in_place ? 1 : 2))
        return error_set(TUTTI_ERR_MEMORY,
                         "buffers of %zu bytes for %d ranks don't fit this machine's %llu bytes of memory",
                         t->spec->most_bytes, t->size, (unsigned long long)own.memory_bytes);
    for (int i = 0; i <= !t->spec->in_place; i++)
        TRY(tutti_malloc(device, t->spec->most_bytes, (void **)&s->buffers[i]));

    t->counts = calloc((size_t)t->size, sizeof *t->counts);
    tutti_device_info *devices = calloc((size_t)t->size, sizeof *devices);
    tutti_status status = t->counts && devices
                              ? tutti_allgather(&own, devices, sizeof own, TUTTI_U8, s->control, NULL)
                              : error_no_memory("the list of ranks");
    if (!status && t->rank == 0)
        print_heading(s, devices);
    free(devices);
    return status;
}

static tutti_status run(session *s)
{
    bench_trial *t = &s->trial;
    const bench_spec *spec = t->spec;

    TRY(tutti_init(&(tutti_config){.size = sizeof(tutti_config), .algorithm = spec->algorithm}, &t->comm));
    TRY(prepare(s));
    for (t->dtype = spec->first_dtype; t->dtype <= spec->last_dtype; t->dtype++) {
        for (t->op = spec->first_op; t->op <= spec->last_op; t->op++) {
            /* With all operations asked for, an operator runs those that mean something to it. */
            bool idle = t->stated && t->op > spec->first_op && (t->op == TUTTI_AVG || !reduces(t));
            if (op_suits(t->op, t->dtype) && !idle)
                TRY(sweep_sizes(s));
        }
    }
    if (t->rank == 0 && spec->json) {
        json_end_array(&s->json);
        json_end_object(&s->json);
    }
    return TUTTI_OK;
}

int bench_rank(const bench_spec *spec)
{
    session s = {.trial.spec = spec, .json.out = stdout};
    int status = EXIT_SUCCESS;

    if (run(&s))
        status = complain(EXIT_FAULT, "%s", tutti_last_error());
    else if (s.wrong && s.trial.rank == 0)
        status = complain(EXIT_FAULT, "%llu elements were wrong", (unsigned long long)s.wrong);
    tutti_stream_destroy(s.trial.stream);
    tutti_comm_destroy(s.control);
    tutti_comm_destroy(s.trial.comm);
    tutti_free(s.buffers[0]);
    tutti_free(s.buffers[1]);
    free(s.trial.counts);
    return status;
}
