#include "sample_runs.h"

#include <stdlib.h>
#include <string.h>

#include "comm/comm.h"

enum { MOST_BLOCKS = 3, UNTOUCHED = -77 };

/* The last takes many rounds. */
static const size_t counts[] = {0, 1, 1001, 300007};

typedef struct {
    size_t count;
    int32_t *host, *send, *recv;
    tutti_stream *stream;
} buffers;

static int32_t input(int rank, size_t block, size_t i)
{
    return (int32_t)((i * 7 + block * 1009) % 65521) * (rank + 1) + rank * rank;
}

static int32_t sum_of(int first, int end, size_t block, size_t i)
{
    int32_t sum = 0;

    for (int rank = first; rank < end; rank++)
        sum += input(rank, block, i);
    return sum;
}

static buffers open_buffers(const job_rank *self, size_t count)
{
    size_t bytes = (MOST_BLOCKS * count + 1) * sizeof(int32_t);
    buffers b = {.count = count, .host = malloc(bytes)};
    tutti_device *device = tutti_comm_device(self->comm);

    job_note("count %zu", count);
    check(b.host);
    check_ok(tutti_malloc(device, bytes, (void **)&b.send));
    check_ok(tutti_malloc(device, bytes, (void **)&b.recv));
    if (count % 2)
        check_ok(tutti_stream_create(device, &b.stream));
    for (size_t i = 0; i < MOST_BLOCKS * count; i++)
        b.host[i] = input(self->rank, i / count, i % count);
    check_ok(tutti_memcpy(b.send, b.host, bytes - sizeof(int32_t), NULL));
    return b;
}

/* Brings the result to `host`. */
static void fetch(buffers *b, const int32_t *result)
{
    if (b->stream)
        check_ok(tutti_stream_wait(b->stream));
    check_ok(tutti_memcpy(b->host, result, MOST_BLOCKS * b->count * sizeof(int32_t), NULL));
}

static void close_buffers(buffers *b)
{
    tutti_stream_destroy(b->stream);
    tutti_free(b->recv);
    tutti_free(b->send);
    free(b->host);
}

void run_allreduce(job_rank *self)
{
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        buffers b = open_buffers(self, counts[c]);
        for (int call = 0; call < 2; call++) {
            int32_t *recv = call == 1 && self->rank != 1 ? b.send : b.recv;
            check_ok(tutti_allreduce(b.send, recv, b.count, TUTTI_I32, TUTTI_SUM, self->comm, b.stream));
            fetch(&b, recv);
            for (size_t i = 0; i < b.count; i++)
                check(b.host[i] == sum_of(0, self->size, 0, i));
        }
        close_buffers(&b);
    }
    check(!strcmp(comm_latest_algorithm(self->comm), self->config.algorithm));
}

static void call_operator(const job_rank *self, buffers *b, const tutti_operator *which, int root)
{
    for (size_t i = 0; i < MOST_BLOCKS * b->count; i++)
        b->host[i] = UNTOUCHED;
    check_ok(tutti_memcpy(b->recv, b->host, MOST_BLOCKS * b->count * sizeof(int32_t), NULL));
    check_ok(tutti_operator_call(which, b->send, which == tally && self->rank != root ? NULL : b->recv,
                                 b->count, TUTTI_I32, TUTTI_SUM, root, self->comm, b->stream));
    fetch(b, b->recv);
}

/* 256 + 1 is no bfloat16, so a sum that were rounded on its way would stay at 256. */
static void scan_rounds_once(const job_rank *self)
{
    buffers b = open_buffers(self, 2);
    uint16_t value = self->rank == 0 ? 0x4380 : 0x3f80;

    check_ok(tutti_memcpy(b.send, &value, sizeof value, NULL));
    check_ok(tutti_operator_call(scan, b.send, b.recv, 1, TUTTI_BF16, TUTTI_SUM, 0, self->comm, NULL));
    check_ok(tutti_memcpy(&value, b.recv, sizeof value, NULL));
    check(self->rank % 2 || value == 0x4380 + self->rank / 2);
    close_buffers(&b);
}

void run_operators(job_rank *self)
{
    int rank = self->rank, size = self->size;

    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        buffers b = open_buffers(self, counts[c]);
        const int32_t *first = b.host, *second = first + b.count, *third = second + b.count;
        int root = (int)c % size;

        call_operator(self, &b, halo, 99);
        for (size_t i = 0; i < b.count; i++)
            check(first[i] == (rank > 0 ? input(rank - 1, 1, i) : UNTOUCHED) &&
                  second[i] == (rank < size - 1 ? input(rank + 1, 0, i) : UNTOUCHED) &&
                  third[i] == UNTOUCHED);
        call_operator(self, &b, scan, 0);
        for (size_t i = 0; i < b.count; i++)
            check(first[i] == sum_of(0, rank + 1, 0, i) && second[i] == UNTOUCHED);
        call_operator(self, &b, tally, root);
        for (size_t i = 0; i < b.count && rank == root; i++)
            check(first[i] == (size > 1 ? sum_of(0, size, 0, i) - input(rank, 0, i) : UNTOUCHED) &&
                  second[i] == input(rank, 1, i) && third[i] == input(rank, 0, i) + input(rank, 1, i));
        close_buffers(&b);
    }
    scan_rounds_once(self);
}
