/* Products on OpenCL devices: alone, in one context, in several, and beside the CPU. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/gemm.h"
#include "compute/quick_compiler.h"
#include "compute/trial.h"
#include "device/fixtures.h"
#include "device/opencl/opencl.h"

#if __has_include(<CL/cl_icd.h>)
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#endif

/* Two devices with a context each, and the same two in one context. */
static tutti_device *apart[2], *joined[2];

static void devices_of_one_context_share_a_product(void **state)
{
    tutti_device *homes[] = {NULL, joined[0], joined[1]};

    (void)state;
    run_tiled_trials(joined, COUNT_OF(joined), homes, COUNT_OF(homes), 100);
}

static void unlike_devices_share_a_product(void **state)
{
    tutti_device *devices[] = {apart[0], device_cpu(), apart[1]},
                 *homes[] = {NULL, apart[0], apart[1], bare_device(0)};

    (void)state;
    require_blas(device_cpu());
    run_tiled_trials(devices, COUNT_OF(devices), homes, COUNT_OF(homes), 100);
}

static void threads_multiply_at_once(void **state)
{
    (void)state;
    run_trials_on_threads(joined, COUNT_OF(joined));
}

static void a_held_stream_holds_all_devices(void **state)
{
    enum { SIDE = 24 };
    float a[SIDE * SIDE] = {0}, c[SIDE * SIDE] = {0};
    tutti_gemm_args args = {sizeof args, TUTTI_F32, .m = SIDE, .n = SIDE, .k = SIDE, .a = a, .b = a, .c = c};
    tutti_stream *stream;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_stream_create(joined[1], &stream));
    gate_shut(&gate, stream);
    assert_ok(gemm_run(&args, joined, COUNT_OF(joined), &(gemm_options){.tile_side = 8}, stream));
    for (size_t i = 0; i < COUNT_OF(a); i++)
        a[i] = 2;
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(stream));
    for (size_t i = 0; i < COUNT_OF(c); i++)
        assert_true(c[i] == 4 * SIDE);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

#ifdef CL_TARGET_OPENCL_VERSION
/* Stands in for a driver that stalls whoever adds to a long queue, until that has moved on. */
static struct {
    cl_icd_dispatch real, stalling;
    stream_gate gate;
    _Atomic float *awaited; /* written by the work at the queue's head */
    bool stalled, gave_up;
} full_queue;

static cl_int CL_API_CALL launch_when_there_is_room(cl_command_queue queue, cl_kernel kernel,
                                                    cl_uint dimensions, const size_t *offset,
                                                    const size_t *items, const size_t *group,
                                                    cl_uint wait_count, const cl_event *waits,
                                                    cl_event *event)
{
    if (!full_queue.stalled)
        gate_open(&full_queue.gate, 0);
    full_queue.stalled = true;
    for (double began = clock_now(); *full_queue.awaited == 0 && !full_queue.gave_up; clock_sleep(1e-3))
        full_queue.gave_up = clock_now() - began > 60;
    return full_queue.real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, items, group, wait_count,
                                                  waits, event);
}

/* The first product is on host memory, and so a task that calls CLBlast when its turn comes. The second goes
 * straight to the queue behind it. */
static void a_full_queue_does_not_hold_up_the_product_at_its_head(void **state)
{
    static const float three = 3;
    static _Atomic float first;
    tutti_device *device = *state;
    tutti_gemm_args args = {sizeof args, TUTTI_F32,   .m = 1,      .n = 1,
                            .k = 1,      .a = &three, .b = &three, .c = (void *)&first};
    tutti_stream *stream;
    float *there, second;

    assert_ok(tutti_malloc(device, 2 * sizeof *there, (void **)&there));
    assert_ok(tutti_memcpy(there, &three, sizeof three, NULL));
    assert_ok(tutti_stream_create(device, &stream));
    /* Every object of an OpenCL driver starts with its table of functions. */
    cl_icd_dispatch **table = stream->native, *own = *table;
    full_queue.real = full_queue.stalling = *own;
    full_queue.stalling.clEnqueueNDRangeKernel = launch_when_there_is_room;
    full_queue.awaited = &first;
    gate_shut(&full_queue.gate, stream);
    assert_ok(tutti_gemm(&args, &device, 1, stream));
    *table = &full_queue.stalling;
    args.a = args.b = there;
    args.c = there + 1;
    assert_ok(tutti_gemm(&args, &device, 1, stream));
    assert_true(full_queue.stalled);
    assert_ok(tutti_stream_wait(stream));
    *table = own;
    assert_false(full_queue.gave_up);
    assert_ok(tutti_memcpy(&second, there + 1, sizeof second, NULL));
    assert_true(first == 9 && second == 9);
    gate_destroy(&full_queue.gate);
    tutti_stream_destroy(stream);
    tutti_free(there);
}
#else
static void a_full_queue_does_not_hold_up_the_product_at_its_head(void **state)
{
    (void)state;
    skip();
}
#endif

/* This is large enough for CLBlast's fast kernel, which needs a workspace. */
static void a_large_product_is_exact(void **state)
{
    trial t = {.args = {.dtype = TUTTI_F32, .m = 259, .n = 261, .k = 257},
               .alpha = {2},
               .beta = {-1},
               .gaps = {1, 0, 2},
               .homes = {*state, NULL, *state}};

    assert_true(trial_passes(&t, *state, NULL));
}

static void nothing_keeps_a_wrapped_device(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        assert_int_equal(joined[i]->references, joined[0] == joined[1] ? 2 : 1);
}

static int set_up(void **state)
{
    *state = apart[0];
    return 0;
}

static void open_devices(void)
{
    ocl_result result;

    setenv("POCL_DEVICES", "pthread pthread", 0);
    use_quick_compiler();
    if (tutti_device_open("opencl:0", &apart[0])) {
        print_message("skipped: %s\n", tutti_last_error());
        exit(77);
    }
    require_blas(apart[0]);
    if (tutti_device_open("opencl:1", &apart[1]) ||
        opencl_of(apart[1])->platform != opencl_of(apart[0])->platform)
        apart[1] = apart[0];
    ocl_device ids[] = {opencl_of(apart[0])->id, opencl_of(apart[1])->id};
    ocl_context context =
        opencl_driver.context_create(NULL, ids[0] == ids[1] ? 1 : 2, ids, NULL, NULL, &result);
    assert_int_equal(result, OCL_SUCCESS);
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        assert_ok(tutti_device_wrap_opencl(context, ids[i], &joined[i]));
    opencl_driver.context_release(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_DEVICE,
        cmocka_unit_test(a_large_product_is_exact),
        cmocka_unit_test(devices_of_one_context_share_a_product),
        cmocka_unit_test(unlike_devices_share_a_product),
        cmocka_unit_test(threads_multiply_at_once),
        cmocka_unit_test(a_held_stream_holds_all_devices),
        cmocka_unit_test(a_full_queue_does_not_hold_up_the_product_at_its_head),
        cmocka_unit_test(nothing_keeps_a_wrapped_device),
    };

    open_devices();
    return cmocka_run_group_tests(tests, set_up, NULL);
}
