/* Counts above 2^31 and buffers above 4 GiB. These need 7 GiB, so they run only with TEST_LARGE_MEMORY=1. */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "support/job.h"

#define COUNT (2 * GIB + 4104)
#define WORDS (COUNT / sizeof(uint64_t))

static uint64_t word_of(int rank, size_t index)
{
    return (index + 1) * (rank ? UINT64_C(0x9e3779b97f4a7c15) : UINT64_C(0xd6e8feb86659fd93));
}

/* The rank's own words come first, and a zero follows the last block. */
static uint64_t *allocate(int rank, size_t blocks)
{
    uint64_t *words = calloc(blocks * WORDS + 1, sizeof *words);

    check(words);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = word_of(rank, i);
    return words;
}

static void expect(const uint64_t *words, bool from_0, bool from_1)
{
    for (size_t i = 0; i < WORDS; i++)
        check_that(words[i] == ((from_0 ? word_of(0, i) : 0) ^ (from_1 ? word_of(1, i) : 0)), "word %zu", i);
}

static void gather(job_rank *self)
{
    uint64_t *words = allocate(self->rank, self->rank == 0 ? 2 : 1);

    check_ok(tutti_gather(words, words, COUNT, TUTTI_U8, 0, self->comm, NULL));
    if (self->rank == 0) {
        expect(words, true, false);
        expect(words + WORDS, false, true);
        check(words[2 * WORDS] == 0);
    }
    free(words);
}

static void combine_and_send(job_rank *self)
{
    uint64_t *words = allocate(self->rank, 1);

    check_ok(tutti_allreduce(words, words, COUNT, TUTTI_U8, TUTTI_XOR, self->comm, NULL));
    expect(words, true, true);
    if (self->rank == 0) {
        uint64_t *again = allocate(0, 1);
        check_ok(
            tutti_reduce_local((const void *[]){words, again}, 2, words, COUNT, TUTTI_U8, TUTTI_XOR, NULL));
        free(again);
        check_ok(tutti_send(words, COUNT, TUTTI_U8, 1, self->comm, NULL));
    } else {
        check_ok(tutti_recv(words, COUNT, TUTTI_U8, 0, self->comm, NULL));
    }
    expect(words, false, true);
    check(words[WORDS] == 0);
    free(words);
}

static void test_a_gather_of_more_than_4_gib(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true}, gather);
}

static void test_counts_above_2_to_the_31(void **state)
{
    (void)state;
    job_run((job){.size = 2, .processes = true}, combine_and_send);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_gather_of_more_than_4_gib),
                                       cmocka_unit_test(test_counts_above_2_to_the_31)};

    if (!getenv("TEST_LARGE_MEMORY")) {
        printf("skipped, since it needs 7 GiB: set TEST_LARGE_MEMORY=1\n");
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
