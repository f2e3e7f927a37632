/* tutti_reduce_local on an OpenCL device: its kernel, and the host where the device can't keep the contract.
 * With the argument "brief" it does little enough for a simulator. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/opencl/opencl.h"
#include "device/opencl/reduce.h"
#include "local.h"
#include "support/reference.h"

static tutti_device *device;
static bool brief;
static atomic_size_t launches;
static opencl_functions real_driver;

static ocl_result count_launch(ocl_queue queue, ocl_kernel kernel, unsigned dimensions, const size_t *offset,
                               const size_t *items, const size_t *group, unsigned wait_count,
                               const ocl_event *waits, ocl_event *done)
{
    launches++;
    return real_driver.launch(queue, kernel, dimensions, offset, items, group, wait_count, waits, done);
}

static local_setup setup_on(stream_kind stream, uint64_t seed)
{
    return (local_setup){
        .rig.device = device, .memory = MEMORY_DEVICE, .stream = stream, .random = seed << 32};
}

/* With aligned buffers, in place. Tells whether the device did the arithmetic. */
static bool reduce_rows(local_setup *s, const char *data, size_t inputs, size_t count, tutti_dtype dtype,
                        tutti_op op)
{
    size_t bytes = count * tutti_dtype_size(dtype), before = launches;
    char *memory = rig_memory(&s->rig, s->memory, inputs * bytes), *results = malloc(2 * bytes);
    const void **rows = calloc(inputs, sizeof *rows);
    tutti_stream *stream = rig_stream(&s->rig, s->stream);

    for (size_t i = 0; i < inputs; i++)
        rows[i] = data + i * bytes;
    reference_reduce(rows, (int)inputs, results, count, dtype, op);
    for (size_t i = 0; i < inputs; i++)
        rows[i] = memory + i * bytes;
    assert_ok(tutti_memcpy(memory, data, inputs * bytes, stream));
    assert_ok(tutti_reduce_local(rows, inputs, memory, count, dtype, op, stream));
    assert_ok(tutti_memcpy(results + bytes, memory, bytes, stream));
    assert_ok(tutti_stream_wait(stream));
    if (memcmp(results, results + bytes, bytes) != 0)
        fail_msg("the %s of %zu inputs of %s is wrong", tutti_op_name(op), inputs, tutti_dtype_name(dtype));
    free((void *)rows);
    free(results);
    return launches > before;
}

static bool reduce_random(local_setup *s, size_t inputs, size_t count, tutti_dtype dtype, tutti_op op)
{
    char *data = malloc(inputs * count * tutti_dtype_size(dtype));

    reference_fill(data, inputs * count, dtype, test_random(&s->random));
    bool on_device = reduce_rows(s, data, inputs, count, dtype, op);
    free(data);
    return on_device;
}

static bool suits(tutti_dtype dtype, tutti_op op)
{
    return opencl_reduction_suits(&(opencl_reduction){device, dtype, op, (void *[]){NULL}, 0, 1});
}

/* Each type is a compilation, which takes PoCL a second. So it gets one of each sort, and Oclgrind all. */
static bool is_tried(tutti_dtype dtype)
{
    if (device->info.is_gpu || dtype == TUTTI_BF16)
        return true;
    return JOB_SLOWDOWN == 1 &&
           (dtype == TUTTI_I16 || dtype == TUTTI_F8E4M3 || dtype == TUTTI_F16 || dtype == TUTTI_COMPLEX_F64);
}

static void the_device_gives_the_canonical_bits(void **state)
{
    local_setup s = setup_on(STREAM_DEVICE, 1);
    size_t on_device = 0;

    (void)state;
    for (tutti_dtype dtype = TUTTI_I8; (int)dtype < DTYPE_COUNT; dtype++) {
        for (tutti_op op = TUTTI_SUM; (int)op < OP_COUNT && is_tried(dtype); op++) {
            for (size_t inputs = brief ? 11 : 1; inputs <= 11 && op_suits(op, dtype); inputs++) {
                assert_int_equal(reduce_random(&s, inputs, brief ? 37 : 2053, dtype, op), suits(dtype, op));
                on_device += suits(dtype, op);
            }
        }
    }
    assert_true(on_device > 0);
    rig_close(&s.rig);
}

/* Every code alone and beside others, which covers widening, ties, overflow and subnormals. */
static void every_narrow_float(void **state)
{
    enum { CODES = 1 << 16 };
    local_setup s = setup_on(STREAM_NONE, 2);
    static uint16_t codes[2 * CODES];

    (void)state;
    for (tutti_dtype dtype = TUTTI_F8E4M3; dtype <= TUTTI_BF16; dtype++) {
        for (tutti_op op = TUTTI_SUM; op <= TUTTI_AVG && is_tried(dtype); op++) {
            for (size_t i = 0; i < CODES; i++) {
                if (tutti_dtype_size(dtype) == 1) {
                    ((uint8_t *)codes)[i] = (uint8_t)i;
                    ((uint8_t *)codes)[CODES + i] = (uint8_t)(i >> 8);
                } else {
                    codes[i] = (uint16_t)i;
                    codes[CODES + i] =
                        (uint16_t)(i ^ (test_random(&s.random) & (op == TUTTI_PROD ? 0xffff : 0x8fff)));
                }
            }
            for (size_t inputs = 1; inputs <= 2; inputs++)
                assert_int_equal(reduce_rows(&s, (char *)codes, inputs, CODES, dtype, op), suits(dtype, op));
        }
    }
    rig_close(&s.rig);
}

static void many_inputs_are_a_tree_of_launches(void **state)
{
    static const size_t inputs[] = {16, 17, 64, 65, 513, 4097};
    local_setup s = setup_on(STREAM_DEVICE, 3);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        assert_int_equal(reduce_random(&s, inputs[i], 33, TUTTI_BF16, TUTTI_AVG),
                         suits(TUTTI_BF16, TUTTI_AVG));
    if (JOB_SLOWDOWN == 1)
        reduce_random(&s, 9, 4 * MIB / 16 + 5, TUTTI_COMPLEX_F64, TUTTI_SUM);
    rig_close(&s.rig);
}

static void any_alignment_memory_and_stream(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 48; i++) {
        local_setup s = setup_on((stream_kind)(i % 3), i);
        s.memory = i % 4 ? MEMORY_DEVICE : MEMORY_HOST;
        local_try(&s, 1 + i % 10, 257, TUTTI_BF16, TUTTI_SUM);
        rig_close(&s.rig);
    }
}

static void the_host_does_what_the_device_cannot(void **state)
{
    opencl_unit *unit = opencl_of(device);
    uint64_t floats = unit->float_config, doubles = unit->double_config;
    local_setup s = setup_on(STREAM_DEVICE, 4);

    (void)state;
    unit->double_config = 0;
    assert_false(reduce_random(&s, 3, 999, TUTTI_F64, TUTTI_SUM));
    assert_false(reduce_random(&s, 3, 999, TUTTI_COMPLEX_F64, TUTTI_PROD));
    unit->float_config &= ~(uint64_t)OCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    assert_false(reduce_random(&s, 3, 999, TUTTI_BF16, TUTTI_AVG));
    assert_int_equal(reduce_random(&s, 3, 999, TUTTI_BF16, TUTTI_SUM), (floats & OCL_FP_DENORM) != 0);
    unit->float_config &= ~(uint64_t)OCL_FP_DENORM;
    for (tutti_dtype dtype = TUTTI_F8E4M3; dtype <= TUTTI_COMPLEX_F64; dtype++)
        assert_false(reduce_random(&s, 3, 999, dtype, TUTTI_PROD));
    assert_true(suits(TUTTI_I32, TUTTI_AVG));
    unit->float_config = floats;
    unit->double_config = doubles;
    rig_close(&s.rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_device_gives_the_canonical_bits),
        cmocka_unit_test(every_narrow_float),
        cmocka_unit_test(many_inputs_are_a_tree_of_launches),
        cmocka_unit_test(any_alignment_memory_and_stream),
        cmocka_unit_test(the_host_does_what_the_device_cannot),
    };

    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    if (!test_open_opencl(&device)) {
        printf("skipped, for want of an OpenCL device: %s\n", tutti_last_error());
        return 77;
    }
    brief = argc > 1 && !strcmp(argv[1], "brief");
    if (brief)
        cmocka_set_test_filter("the_device_*");
    real_driver = opencl_driver;
    opencl_driver.launch = count_launch;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
