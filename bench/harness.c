#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const struct {
    const char *name;
    bool sends_all, receives_all;
} operations[OPERATION_COUNT] = {
#define X(id, name, sends_all, receives_all) {#name, sends_all, receives_all},
    OPERATION_LIST(X)
#undef X
};

const char *operation_name(operation kind)
{
    return operations[kind].name;
}

static void refuse(const char *what, const char *list)
{
    fprintf(stderr, "can't read the %s at \"%s\"\n", what, list);
    exit(2);
}

static void for_each_size(tutti_comm *comm, operation kind, const char *sizes, void (*visit)(workload *w))
{
    static const char units[] = "KMG";

    for (const char *next = kind == BARRIER ? "0" : sizes; *next; next += *next == ',') {
        workload w = {.kind = kind,
                      .dtype = TUTTI_F32,
                      .comm = comm,
                      .rank = tutti_comm_rank(comm),
                      .size = tutti_comm_size(comm)};
        size_t sent = operations[kind].sends_all ? (size_t)w.size : 1,
               received = operations[kind].receives_all ? (size_t)w.size : 1;
        char *end;
        size_t bytes = strtoull(next, &end, 10);
        if (end == next)
            refuse("size", next);
        if (*end && strchr(units, *end))
            bytes <<= 10 * (strchr(units, *end++) - units + 1);
        next = end;
        w.count = bytes / sizeof(float) / (sent > received ? sent : received);
        w.send_bytes = sent * w.count * sizeof(float);
        w.recv_bytes = received * w.count * sizeof(float);
        for (int rank = 0; rank < w.size; rank++)
            w.counts[rank] = w.count;
        visit(&w);
    }
}

void for_each_workload(tutti_comm *comm, const char *names, const char *sizes, void (*visit)(workload *w))
{
    if (tutti_comm_size(comm) > MOST_RANKS) {
        fprintf(stderr, "the benchmarks take at most %d ranks\n", MOST_RANKS);
        exit(2);
    }
    for (const char *next = names; *next; next += *next == ',') {
        size_t length = strcspn(next, ","), found = 0;
        for (operation kind = 0; kind < OPERATION_COUNT; kind++) {
            if (!strcmp(next, "all") ||
                (strlen(operations[kind].name) == length && !strncmp(next, operations[kind].name, length))) {
                for_each_size(comm, kind, sizes, visit);
                found++;
            }
        }
        if (!found)
            refuse("operation", next);
        next += length;
    }
}

static tutti_status call(const workload *w)
{
    switch (w->kind) {
    case ALLREDUCE:
        return tutti_allreduce(w->send, w->recv, w->count, w->dtype, TUTTI_SUM, w->comm, w->stream);
    case REDUCE:
        return tutti_reduce(w->send, w->recv, w->count, w->dtype, TUTTI_SUM, 0, w->comm, w->stream);
    case BROADCAST:
        return tutti_broadcast(w->send, w->rank == 0 ? w->send : w->recv, w->count, w->dtype, 0, w->comm,
                               w->stream);
    case REDUCE_SCATTER:
        return tutti_reduce_scatter(w->send, w->recv, w->count, w->dtype, TUTTI_SUM, w->comm, w->stream);
    case REDUCE_SCATTERV:
        return tutti_reduce_scatterv(w->send, w->recv, w->counts, NULL, w->dtype, TUTTI_SUM, w->comm,
                                     w->stream);
    case ALLGATHER:
        return tutti_allgather(w->send, w->recv, w->count, w->dtype, w->comm, w->stream);
    case ALLGATHERV:
        return tutti_allgatherv(w->send, w->recv, w->counts, NULL, w->dtype, w->comm, w->stream);
    case GATHER:
        return tutti_gather(w->send, w->recv, w->count, w->dtype, 0, w->comm, w->stream);
    case GATHERV:
        return tutti_gatherv(w->send, w->recv, w->counts, NULL, w->dtype, 0, w->comm, w->stream);
    case SCATTER:
        return tutti_scatter(w->send, w->recv, w->count, w->dtype, 0, w->comm, w->stream);
    case SCATTERV:
        return tutti_scatterv(w->send, w->recv, w->counts, NULL, w->dtype, 0, w->comm, w->stream);
    case ALLTOALL:
        return tutti_alltoall(w->send, w->recv, w->count, w->dtype, w->comm, w->stream);
    case ALLTOALLV:
        return tutti_alltoallv(w->send, w->counts, NULL, w->recv, w->counts, NULL, w->dtype, w->comm,
                               w->stream);
    case SENDRECV:
        tutti_group_begin();
        tutti_send(w->send, w->count, w->dtype, (w->rank + 1) % w->size, w->comm, w->stream);
        tutti_recv(w->recv, w->count, w->dtype, (w->rank + w->size - 1) % w->size, w->comm, w->stream);
        return tutti_group_end();
    default:
        return tutti_barrier(w->comm, w->stream);
    }
}

void workload_run(const workload *w)
{
    require(call(w));
}

float sample(int rank, size_t index)
{
    uint64_t x = (index + 1) * 0x9e3779b97f4a7c15U + (uint64_t)rank * 0xd6e8feb86659fd93U;

    return (float)((int)((x ^ x >> 31) * 0xd6e8feb86659fd93U >> 50) - 8192);
}

bool workload_expects(const workload *w, size_t index, float *value)
{
    size_t source = (operations[w->kind].sends_all ? (size_t)w->rank * w->count : 0) + index % w->count;

    if (w->kind == ALLREDUCE || w->kind == REDUCE || w->kind == REDUCE_SCATTER ||
        w->kind == REDUCE_SCATTERV) {
        *value = 0;
        for (int rank = 0; rank < w->size; rank++)
            *value += sample(rank, source);
    } else {
        *value =
            sample(w->kind == SENDRECV ? (w->rank + w->size - 1) % w->size : (int)(index / w->count), source);
    }
    return w->kind == REDUCE || w->kind == GATHER || w->kind == GATHERV
               ? w->rank == 0
               : w->kind != BROADCAST || w->rank != 0;
}

void require(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(1);
    }
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double slowest(double seconds, tutti_comm *comm)
{
    require(tutti_allreduce(&seconds, &seconds, 1, TUTTI_F64, TUTTI_MAX, comm, NULL));
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
