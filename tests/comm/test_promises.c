/* What the collectives promise, in cases whose answers are known without the reference. */
#include <stdio.h>
#include <string.h>

#include "algorithm/algorithm.h"
#include "bits.h"
#include "properties.h"
#include "support/reference.h"

typedef void comm_check(tutti_comm *comm, rig *r, memory_kind memory);

static void with_each_algorithm(job_rank *self, collective kind, bool any_order_too, comm_check *body)
{
    rig r = {.device = tutti_comm_device(self->comm)};

    body(self->comm, &r, MEMORY_HOST);
    for (int i = 0; i < algorithm_count; i++) {
        const algorithm *which = algorithm_table[i];
        tutti_comm *forced;
        char choice[64];
        if (!which->forms[kind].build || (which->forms[kind].any_order && !any_order_too))
            continue;
        snprintf(choice, sizeof choice, "%s=%s", collective_table[kind].name, which->name);
        job_note("%s", choice);
        check_ok(join_again(self->comm, (tutti_config){.algorithm = choice}, &forced));
        body(forced, &r, MEMORY_HOST);
        check_ok(tutti_comm_destroy(forced));
    }
    rig_close(&r);
}

static void round_once(job_rank *self)
{
    with_each_algorithm(self, COLLECTIVE_ALLREDUCE, true, bits_bfloat16_is_rounded_once);
}

static void test_bfloat16_is_rounded_once(void **state)
{
    (void)state;
    job_run((job){.size = 5, .processes = true}, round_once);
}

static void move_about(job_rank *self)
{
    with_each_algorithm(self, COLLECTIVE_ALLREDUCE, false, bits_do_not_depend_on_place);
}

static void test_bits_do_not_depend_on_size_or_place(void **state)
{
    (void)state;
    for (int size = 3; size <= 7; size += 2)
        job_run((job){.size = size, .processes = true}, move_about);
}

/* ((x0+x1)+(x2+x3))+x4 loses both 1s; adding from left to right would give 5. */
static void add_in_order(tutti_comm *comm, rig *r, memory_kind memory)
{
    static const float held[] = {0x1p30F, 1, -0x1p30F, 1, 4};
    float *sum = (float *)rig_memory(r, memory, sizeof *sum);

    check_ok(tutti_allreduce(&held[tutti_comm_rank(comm)], sum, 1, TUTTI_F32, TUTTI_SUM, comm, NULL));
    check(*sum == 4);
}

static void keep_order(job_rank *self)
{
    with_each_algorithm(self, COLLECTIVE_ALLREDUCE, false, add_in_order);
}

static void test_five_ranks_add_in_pairs(void **state)
{
    (void)state;
    job_run((job){.size = 5, .processes = true}, keep_order);
}

static void compare_with_rank_0(tutti_comm *comm, rig *r, memory_kind memory)
{
    size_t count = 3001, bytes = count * sizeof(float);
    char *ours = rig_memory(r, memory, 2 * bytes), *theirs = ours + bytes;

    for (tutti_dtype dtype = TUTTI_F8E4M3; dtype <= TUTTI_F32; dtype++) {
        reference_fill(ours, count, dtype, (uint64_t)tutti_comm_rank(comm));
        check_ok(tutti_allreduce(ours, ours, count, dtype, TUTTI_SUM, comm, NULL));
        check_ok(tutti_broadcast(ours, theirs, count, dtype, 0, comm, NULL));
        check(!memcmp(ours, theirs, count * tutti_dtype_size(dtype)));
    }
}

static void agree(job_rank *self)
{
    with_each_algorithm(self, COLLECTIVE_ALLREDUCE, true, compare_with_rank_0);
}

static void test_ranks_agree_even_outside_the_canonical_order(void **state)
{
    (void)state;
    for (int size = 3; size <= 8; size++)
        job_run((job){.size = size, .processes = true}, agree);
}

static void average_alone(job_rank *self)
{
    enum { COUNT = 100003 };
    static float input[COUNT], output[3][COUNT];

    for (int i = 0; i < COUNT; i++)
        input[i] = (float)i + 0.5F;
    check_ok(tutti_allreduce(input, output[0], COUNT, TUTTI_F32, TUTTI_AVG, self->comm, NULL));
    check_ok(tutti_reduce(input, output[1], COUNT, TUTTI_F32, TUTTI_AVG, 0, self->comm, NULL));
    check_ok(tutti_reduce_scatter(input, output[2], COUNT, TUTTI_F32, TUTTI_AVG, self->comm, NULL));
    for (int i = 0; i < 3 * COUNT; i++)
        check(output[i / COUNT][i % COUNT] == input[i % COUNT]);
}

static void test_one_ranks_average_writes_every_element(void **state)
{
    (void)state;
    job_run((job){.size = 1}, average_alone);
}

static _Atomic int *late_arrivals;

/* Each rank in turn comes late, and counts itself just before it does. */
static void wait_for_each(tutti_comm *comm, rig *r, memory_kind memory)
{
    static int barriers;

    (void)r;
    (void)memory;
    for (int late = 0; late < tutti_comm_size(comm); late++) {
        if (tutti_comm_rank(comm) == late) {
            clock_sleep(3e-3);
            ++*late_arrivals;
        }
        check_ok(tutti_barrier(comm, NULL));
        check(*late_arrivals >= ++barriers);
    }
}

static void hold_back(job_rank *self)
{
    with_each_algorithm(self, COLLECTIVE_BARRIER, true, wait_for_each);
}

static void test_nobody_leaves_a_barrier_early(void **state)
{
    (void)state;
    late_arrivals = job_shared(sizeof *late_arrivals);
    job_run((job){.size = 5, .processes = true}, hold_back);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bfloat16_is_rounded_once),
        cmocka_unit_test(test_bits_do_not_depend_on_size_or_place),
        cmocka_unit_test(test_five_ranks_add_in_pairs),
        cmocka_unit_test(test_ranks_agree_even_outside_the_canonical_order),
        cmocka_unit_test(test_one_ranks_average_writes_every_element),
        cmocka_unit_test(test_nobody_leaves_a_barrier_early),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
