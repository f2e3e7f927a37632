#include <string.h>

#include "local.h"
#include "properties.h"
#include "support/reference.h"

static local_setup setup_on(const job_rank *self, stream_kind stream)
{
    return (local_setup){.rig.device = tutti_comm_device(self->comm),
                         .memory = stream ? MEMORY_DEVICE : MEMORY_HOST,
                         .stream = stream,
                         .random = self->seed};
}

static void any_type(job_rank *self)
{
    for (size_t inputs = 1; inputs <= 9; inputs++) {
        local_setup s = setup_on(self, inputs % 3 ? STREAM_NONE : STREAM_CPU);
        local_try_types_and_ops(&s, inputs, (int)inputs % JOB_SLOWDOWN, JOB_SLOWDOWN);
        rig_close(&s.rig);
    }
}

static void test_all_types_and_operations(void **state)
{
    (void)state;
    job_run((job){.size = 1}, any_type);
}

static void narrow_floats(job_rank *self)
{
    local_setup s = setup_on(self, STREAM_NONE);

    local_try_narrow_floats(&s, 0, 1);
    rig_close(&s.rig);
}

static void test_every_narrow_float(void **state)
{
    (void)state;
    job_run((job){.size = 1}, narrow_floats);
}

static void many_inputs(job_rank *self)
{
    static const size_t inputs[] = {31, 32, 33, 129, 1000, 65536};

    for (size_t i = 0; i < 2 * COUNT_OF(inputs); i++) {
        local_setup s = setup_on(self, i % 2 ? STREAM_CPU : STREAM_NONE);
        s.random += i << 32;
        local_try(&s, inputs[i / 2], 70000 / inputs[i / 2], TUTTI_BF16, TUTTI_AVG);
        local_try(&s, inputs[i / 2], 70000 / inputs[i / 2], TUTTI_I8, TUTTI_AVG);
        rig_close(&s.rig);
    }
}

static void test_many_inputs(void **state)
{
    (void)state;
    job_run((job){.size = 1}, many_inputs);
}

/* With a power of two of shards on each rank, the ranks' subtrees are those of one rank that has them all. */
static void shard(job_rank *self)
{
    enum { SHARDS = 8, COUNT = 1000 };
    uint32_t shards[SHARDS][COUNT], whole[COUNT], combined[COUNT];
    const void *inputs[SHARDS];
    size_t each = SHARDS / (size_t)self->size;

    for (size_t i = 0; i < SHARDS; i++) {
        reference_fill(shards[i], COUNT, TUTTI_F32, i);
        inputs[i] = shards[i];
    }
    check_ok(tutti_reduce_local(inputs, SHARDS, whole, COUNT, TUTTI_F32, TUTTI_SUM, NULL));
    check_ok(tutti_reduce_local(inputs + (size_t)self->rank * each, each, combined, COUNT, TUTTI_F32,
                                TUTTI_SUM, NULL));
    check_ok(tutti_allreduce(combined, combined, COUNT, TUTTI_F32, TUTTI_SUM, self->comm, NULL));
    check(!memcmp(combined, whole, sizeof whole));
}

static void test_fixed_shards_give_the_same_bits_on_any_ranks(void **state)
{
    (void)state;
    for (int size = 2; size <= 8; size *= 2)
        job_run((job){.size = size}, shard);
}

#define assert_refused(text, ...) \
    assert_fails(tutti_reduce_local(__VA_ARGS__, NULL), TUTTI_ERR_ARGUMENT, "reduce_local: " text)

static void test_refusals(void **state)
{
    float data[8] = {1, 2, 3, 4}, *out = data + 4;
    const void *inputs[] = {data, data + 2, NULL};

    (void)state;
    assert_refused("the list of inputs is null", NULL, 2, out, 2, TUTTI_F32, TUTTI_SUM);
    assert_refused("input 2 is null", inputs, 3, out, 2, TUTTI_F32, TUTTI_SUM);
    assert_refused("the output is null", inputs, 2, NULL, 2, TUTTI_F32, TUTTI_SUM);
    assert_refused("there must be from 1 to 65536 inputs, not 0", inputs, 0, out, 2, TUTTI_F32, TUTTI_SUM);
    assert_refused("there must be from 1 to 65536 inputs, not 65537", inputs, 65537, out, 2, TUTTI_F32,
                   TUTTI_SUM);
    assert_refused("input 1 (", inputs, 2, data + 3, 2, TUTTI_F32, TUTTI_SUM);
    assert_refused("count 18446744073709551615 of float32 overflows", inputs, 2, out, SIZE_MAX, TUTTI_F32,
                   TUTTI_SUM);
    assert_refused("operation xor is not defined for type float32", inputs, 2, out, 2, TUTTI_F32, TUTTI_XOR);
    assert_refused("type 0 is no tutti_dtype", inputs, 2, out, 2, TUTTI_DTYPE_NONE, TUTTI_SUM);
    assert_ok(tutti_reduce_local(NULL, 2, NULL, 0, TUTTI_F32, TUTTI_SUM, NULL));
    assert_true(data[3] == 4 && out[0] == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_types_and_operations),
        cmocka_unit_test(test_every_narrow_float),
        cmocka_unit_test(test_many_inputs),
        cmocka_unit_test(test_fixed_shards_give_the_same_bits_on_any_ranks),
        cmocka_unit_test(test_refusals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
