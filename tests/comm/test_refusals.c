/* Bad arguments. Both ranks pass them, so after each the communicator must work and no buffer has changed. */
#include <stdio.h>

#include "support/job.h"

#define I32 TUTTI_I32
#define SUM TUTTI_SUM
#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define refused(call, text) (check_fails(call, TUTTI_ERR_ARGUMENT, text), still_works(self))

static _Thread_local int32_t a[16], b[16];

static void still_works(const job_rank *self)
{
    int32_t sum = self->rank + 1;

    check_ok(tutti_allreduce(&sum, &sum, 1, I32, SUM, self->comm, NULL));
    check(sum == 3);
    for (size_t i = 0; i < COUNT_OF(a); i++)
        check(a[i] == 1 + self->rank && b[i] == 0);
}

static void null_buffers(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    refused(tutti_allreduce(NULL, b, 3, I32, SUM, comm, stream),
            "allreduce, call 1 on \"world\": the send buffer is null, but must hold 12 bytes");
    refused(tutti_allreduce(a, NULL, 3, I32, SUM, comm, stream), "the receive buffer is null");
    refused(tutti_reduce(NULL, b, 3, I32, SUM, 0, comm, stream), "the send buffer is null");
    refused(tutti_reduce_scatter(NULL, b, 3, I32, SUM, comm, stream), "must hold 24 bytes");
    refused(tutti_broadcast(a, NULL, 3, I32, 0, comm, stream), "the receive buffer is null");
    refused(tutti_allgather(a, NULL, 3, I32, comm, stream), "must hold 24 bytes");
    refused(tutti_gather(NULL, b, 3, I32, 0, comm, stream), "the send buffer is null");
    refused(tutti_scatter(a, NULL, 3, I32, 0, comm, stream), "the receive buffer is null");
    refused(tutti_alltoall(a, NULL, 3, I32, comm, stream), "the receive buffer is null");
    refused(tutti_allgatherv(a, NULL, SIZES(1, 2), SIZES(5, 0), I32, comm, stream), "must hold 24 bytes");
    refused(tutti_allgatherv(a, b, NULL, NULL, I32, comm, stream), "the counts are null");
    refused(tutti_reduce_scatterv(a, b, NULL, NULL, I32, SUM, comm, stream), "the counts are null");
    refused(tutti_gatherv(a, b, NULL, NULL, I32, 0, comm, stream), "the counts are null");
    refused(tutti_scatterv(a, b, NULL, NULL, I32, 0, comm, stream), "the counts are null");
    refused(tutti_alltoallv(a, SIZES(1, 1), NULL, b, NULL, NULL, I32, comm, stream), "the counts are null");
}

static void overlaps(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    int32_t *others = a + 2 * !self->rank;

    refused(tutti_allreduce(a, a + 1, 2, I32, SUM, comm, stream), "overlap; in place, send == recv");
    refused(tutti_allreduce((char *)a + 7, a, 2, I32, SUM, comm, stream), "overlap");
    refused(tutti_allgather(others, a, 2, I32, comm, stream),
            "in place, send is the rank's own block of recv");
    refused(tutti_reduce_scatter(a, others, 2, I32, SUM, comm, stream),
            "recv is the rank's own block of send");
    refused(tutti_alltoall(a, a, 2, I32, comm, stream), "can't run in place");
    refused(tutti_allgatherv(others, a, SIZES(2, 2), NULL, I32, comm, stream), "overlap");
    refused(tutti_reduce_scatterv(a, a + 1, SIZES(2, 2), NULL, I32, SUM, comm, stream), "overlap");
    refused(tutti_allgatherv(a, b, SIZES(2, 2), SIZES(1, 0), I32, comm, stream),
            "blocks 0 and 1 of the receive buffer overlap");
    refused(tutti_alltoallv(a, SIZES(1, 1), NULL, a + 1, SIZES(1, 1), NULL, I32, comm, stream),
            "can't run in place");
}

static void overflows(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    size_t wraps = SIZE_MAX / 4 + 2, half = (size_t)PTRDIFF_MAX / 8 + 1;
    void *small;

    refused(tutti_allreduce(a, b, (size_t)-1, I32, SUM, comm, stream),
            "count 18446744073709551615 of int32 overflows");
    refused(tutti_broadcast(a, b, wraps, I32, 0, comm, stream), "overflows");
    refused(tutti_gather(a, b, half, I32, 0, comm, stream), "overflows");
    refused(tutti_scatter(a, b, half, I32, 0, comm, stream), "overflows");
    refused(tutti_alltoall(a, b, half, I32, comm, stream), "overflows");
    refused(tutti_allgatherv(a, b, SIZES(half, half), NULL, I32, comm, stream), "overflows");
    refused(tutti_allgatherv(a, b, SIZES(1, 1), SIZES(0, SIZE_MAX), I32, comm, stream),
            "block 1, of count 1 at offset 18446744073709551615, overflows");
    refused(tutti_gatherv(a, b, SIZES(wraps, 1), NULL, I32, 0, comm, stream), "overflows");
    refused(tutti_scatterv(a, b, SIZES(wraps, 1), NULL, I32, 0, comm, stream), "overflows");
    check_ok(tutti_malloc(tutti_comm_device(comm), 8, &small));
    refused(tutti_allreduce(a, small, 3, I32, SUM, comm, stream), "the receive buffer needs 12 bytes");
    tutti_free(small);
}

static void types_and_ops(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    char words[128];

    refused(tutti_allgather(a, b, 1, TUTTI_DTYPE_NONE, comm, stream), "type 0 is no tutti_dtype");
    refused(tutti_allreduce(a, b, 0, (tutti_dtype)-7, SUM, comm, stream), "type -7 is no tutti_dtype");
    refused(tutti_allreduce(a, b, 1, I32, (tutti_op)8, comm, stream), "operation 8 is no tutti_op");
    for (tutti_dtype dtype = TUTTI_F8E4M3; dtype <= TUTTI_COMPLEX_F64; dtype++) {
        for (tutti_op op = dtype >= TUTTI_COMPLEX_F32 ? TUTTI_MIN : TUTTI_AND; op <= TUTTI_XOR; op++) {
            snprintf(words, sizeof words, "operation %s is not defined for type %s", tutti_op_name(op),
                     tutti_dtype_name(dtype));
            if (op != TUTTI_AVG)
                refused(tutti_reduce_scatter(a, b, 1, dtype, op, comm, stream), words);
        }
    }
}

static void ranks(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    refused(tutti_broadcast(a, b, 1, I32, 2, comm, stream), "root 2 is not from 0 to 1");
    refused(tutti_reduce(a, b, 1, I32, SUM, -1, comm, stream), "root -1 is not from 0 to 1");
    refused(tutti_gatherv(a, b, SIZES(1, 1), NULL, I32, 2, comm, stream), "root 2");
    refused(tutti_send(a, 1, I32, 2, comm, stream), "send on \"world\": peer 2 is not from 0 to 1");
    refused(tutti_recv(b, 1, I32, -1, comm, stream), "recv on \"world\": peer -1 is not from 0 to 1");
    refused(tutti_send(a, 1, I32, self->rank, comm, stream), "is its own peer, which needs a group");
    refused(tutti_allreduce(a, b, 1, I32, SUM, NULL, stream), "allreduce: the communicator is null");
    refused(tutti_gatherv(a, b, SIZES(1, 1), NULL, I32, -1, NULL, stream), "the communicator is null");
    refused(tutti_recv(b, 1, I32, 0, NULL, stream), "recv: the communicator is null");
}

static void messages(const job_rank *self, tutti_comm *comm, tutti_stream *stream)
{
    int32_t value = self->rank ? 0 : 42;

    if (self->rank == 0) {
        refused(tutti_send(NULL, 1, I32, 1, comm, stream),
                "send to rank 1, call 1 on \"world\": the send buffer is null");
        check_ok(tutti_send(&value, 1, I32, 1, comm, NULL));
    } else {
        refused(tutti_recv(NULL, 1, I32, 0, comm, stream),
                "recv from rank 0, call 1 on \"world\": the receive buffer is null");
        check_ok(tutti_recv(&value, 1, I32, 0, comm, NULL));
    }
    check(value == 42);
}

static void refuse_everything(job_rank *self)
{
    tutti_stream *stream = NULL;

    if (self->context)
        check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    for (size_t i = 0; i < COUNT_OF(a); i++)
        a[i] = 1 + self->rank;
    null_buffers(self, self->comm, stream);
    overlaps(self, self->comm, stream);
    overflows(self, self->comm, stream);
    types_and_ops(self, self->comm, stream);
    ranks(self, self->comm, stream);
    messages(self, self->comm, stream);
    for (int i = 0; i < 1000; i++)
        check_fails(tutti_broadcast(a, b, 1, I32, 2, self->comm, stream), TUTTI_ERR_ARGUMENT, "root 2");
    still_works(self);
    tutti_stream_destroy(stream);
}

static void test_refusals(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true}, refuse_everything);
}

static void test_refusals_come_at_once_on_a_stream(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true, .context = &(bool){true}}, refuse_everything);
}

static void come_close(job_rank *self)
{
    int32_t data[4] = {10 + self->rank, 0, 20 + self->rank, 0};
    size_t ones[] = {1, 1};

    check_ok(tutti_alltoallv(data, ones, SIZES(0, 2), data, ones, SIZES(3, 1), I32, self->comm, NULL));
    check(data[3] == 10 * (self->rank + 1) && data[1] == data[3] + 1);
    check_ok(tutti_alltoallv(data, ones, SIZES(0, 0), data + 1, ones, NULL, I32, self->comm, NULL));
    check(data[1] == 10 && data[2] == 11);
    check_ok(tutti_allreduce(data, data + 2, 2, I32, SUM, self->comm, NULL));
    check(data[2] == 21 && data[3] == 20);
    check_ok(tutti_allgatherv(data, data + 1, SIZES(0, 1), SIZES(SIZE_MAX, 0), I32, self->comm, NULL));
    check(data[1] == 11);
}

/* Blocks that interleave, one block sent twice, buffers that touch, and any offset for an empty block. */
static void test_what_is_only_nearly_wrong_is_accepted(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true}, come_close);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_refusals_come_at_once_on_a_stream),
        cmocka_unit_test(test_what_is_only_nearly_wrong_is_accepted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
