/* The host engine's shortcuts, each at a size or in a pattern that takes it. */
#include <stdlib.h>
#include <string.h>

#include "algorithm/algorithm.h"
#include "base/types.h"
#include "engine/host_program.h"
#include "support/job.h"
#include "support/reference.h"

static uint32_t relay_of(const char *name, collective kind, int size)
{
    algorithm_set set;
    host_program *program;
    plan *p;

    assert_ok(algorithm_parse(name, &set));
    assert_ok(algorithm_build(algorithm_table[__builtin_ctz(set)], &(plan_call){kind, size, 0, NULL}, &p));
    assert_ok(plan_resolve(p));
    assert_ok(host_program_compile(p, 0, &program));
    uint32_t relay = program->relay;
    host_program_destroy(program);
    plan_destroy(p);
    return relay;
}

static void test_only_slots_with_one_last_reader_are_relayed(void **state)
{
    (void)state;
    assert_int_equal(relay_of("two_shot", COLLECTIVE_ALLREDUCE, 2), 2);
    assert_int_equal(relay_of("one_shot", COLLECTIVE_ALLGATHER, 2), 1);
    assert_int_equal(relay_of("one_shot", COLLECTIVE_ALLTOALL, 7), 1);
    assert_int_equal(relay_of("one_shot", COLLECTIVE_REDUCE_SCATTER, 4), 1);
    assert_int_equal(relay_of("two_shot", COLLECTIVE_ALLREDUCE, 3), 0);
    assert_int_equal(relay_of("one_shot", COLLECTIVE_ALLGATHER, 3), 0);
    assert_int_equal(relay_of("one_shot", COLLECTIVE_BROADCAST, 2), 0);
}

static void reduce_over_many_rounds(job_rank *self)
{
    enum { BYTES = 150 * 1024 };
    char *memory = malloc(4 * (size_t)BYTES + 1), *inputs[2] = {memory + 1, memory + BYTES};
    char *expected = memory + 2 * (size_t)BYTES, *got = memory + 3 * (size_t)BYTES + self->rank;

    for (tutti_dtype dtype = TUTTI_I8; (int)dtype < DTYPE_COUNT; dtype++) {
        for (tutti_op op = TUTTI_SUM; op <= TUTTI_AVG; op += TUTTI_AVG - TUTTI_SUM) {
            size_t count = BYTES / tutti_dtype_size(dtype) - 7 - dtype;
            job_note("%s of %s", tutti_op_name(op), tutti_dtype_name(dtype));
            for (int rank = 0; rank < 2; rank++)
                reference_fill(inputs[rank], count, dtype, 100 * (uint64_t)dtype + (uint64_t)rank);
            reference_reduce((const void *const *)inputs, 2, expected, count, dtype, op);
            check_ok(tutti_allreduce(inputs[self->rank], got, count, dtype, op, self->comm, NULL));
            check(!memcmp(got, expected, count * tutti_dtype_size(dtype)));
            check_ok(
                tutti_allreduce(inputs[self->rank], inputs[self->rank], count, dtype, op, self->comm, NULL));
            check(!memcmp(inputs[self->rank], expected, count * tutti_dtype_size(dtype)));
        }
    }
    free(memory);
}

/* Pieces of 16 KiB at most give five rounds, so some beats run all three loops as one. */
static void test_the_fused_loop_keeps_the_bits(void **state)
{
    (void)state;
    job_run((job){.size = 2, .config.algorithm = "two_shot", .settings = {"TUTTI_SCRATCH=1M"}},
            reduce_over_many_rounds);
    job_run((job){.size = 2, .config.algorithm = "one_shot", .settings = {"TUTTI_SCRATCH=1M"}},
            reduce_over_many_rounds);
}

static void send_both_ways(job_rank *self)
{
    enum { COUNT = 300001 };
    uint32_t *values = malloc(COUNT * sizeof *values);

    for (uint32_t call = 0; call < 10; call++) {
        for (uint32_t i = 0; i < COUNT; i++)
            values[i] = self->rank == 0 ? i * 31 + call : 0;
        check_ok(tutti_broadcast(values, values, COUNT, TUTTI_U32, 0, self->comm, NULL));
        for (uint32_t i = 0; i < COUNT; i++)
            check(values[i] == i * 31 + call);
    }
    free(values);
}

static void test_a_sender_may_bypass_the_caches(void **state)
{
    (void)state;
    job_run((job){.size = 2, .settings = {"TUTTI_SCRATCH=1M"}}, send_both_ways);
}

enum { MOST_RANKS = 4, MOST_COUNT = 40 };

/* Mostly nothing changes; sometimes one pair's count does, or one rank's offsets. */
static void repeat_exchange(job_rank *self)
{
    size_t counts[MOST_RANKS][MOST_RANKS] = {{0}}, received[MOST_RANKS], offsets[MOST_RANKS], shift = 0;
    int32_t send[MOST_RANKS * MOST_COUNT], recv[MOST_RANKS * MOST_COUNT + 1];
    uint64_t seed = 1, size = (uint64_t)self->size;

    for (int32_t call = 0; call < 20000 / JOB_SLOWDOWN; call++) {
        uint64_t change = test_random(&seed) % 8, from = test_random(&seed) % size,
                 to = test_random(&seed) % size;
        if (change == 0)
            counts[from][to] = test_random(&seed) % MOST_COUNT;
        shift ^= change == 1 && from == (uint64_t)self->rank;
        for (int peer = 0, at = 0; peer < self->size; peer++) {
            received[peer] = counts[peer][self->rank];
            offsets[peer] = (size_t)peer * MOST_COUNT + shift;
            for (size_t i = 0; i < counts[self->rank][peer]; i++)
                send[at++] = call * 1000 + self->rank * 200 + peer * MOST_COUNT + (int32_t)i;
        }
        check_ok(tutti_alltoallv(send, counts[self->rank], NULL, recv, received, offsets, TUTTI_I32,
                                 self->comm, NULL));
        for (int peer = 0; peer < self->size; peer++) {
            for (size_t i = 0; i < received[peer]; i++)
                check(recv[offsets[peer] + i] ==
                      call * 1000 + peer * 200 + self->rank * MOST_COUNT + (int32_t)i);
        }
    }
    received[0] += self->rank == 1;
    check_fails(
        tutti_alltoallv(send, counts[self->rank], NULL, recv, received, offsets, TUTTI_I32, self->comm, NULL),
        TUTTI_ERR_MISMATCH, "passed recv_counts[0]");
}

static void test_a_guess_at_the_others_counts_is_checked(void **state)
{
    (void)state;
    for (int size = 2; size <= MOST_RANKS; size++)
        job_run((job){.size = size}, repeat_exchange);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_slots_with_one_last_reader_are_relayed),
        cmocka_unit_test(test_the_fused_loop_keeps_the_bits),
        cmocka_unit_test(test_a_sender_may_bypass_the_caches),
        cmocka_unit_test(test_a_guess_at_the_others_counts_is_checked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
