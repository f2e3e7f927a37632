/* Products in tiles: several devices, little memory, progress and failures. The CPU stands for each device,
 * and the bare devices hold the matrices that must be copied. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/engine.h"
#include "compute/gemm.h"
#include "compute/trial.h"
#include "device/backend.h"
#include "device/fixtures.h"

enum { SIDE = 96, CELLS = SIDE * SIDE };

static float a[CELLS], b[CELLS], c[CELLS];

/* A bare device that counts the bytes that are read from it. */
static device_backend counting_backend;
static tutti_device counting;
static atomic_size_t bytes_read;

static tutti_status counting_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    address_range range;

    if (registry_find(from, &range) && range.device == device)
        bytes_read += bytes;
    return bare_device(0)->backend->copy(device, to, from, bytes);
}

/* A device that the CBLAS can multiply on, with little free memory. */
static atomic_size_t free_bytes;

static tutti_status cramped_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    if (bytes > free_bytes)
        return TUTTI_ERR_MEMORY;
    free_bytes -= bytes;
    return device_cpu()->backend->allocate(device, bytes, pointer);
}

static void cramped_release(tutti_device *device, void *pointer, size_t bytes)
{
    free_bytes += bytes;
    device_cpu()->backend->release(device, pointer, bytes);
}

static tutti_status cramped_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    return device_cpu()->backend->copy(device, to, from, bytes);
}

static const device_backend cramped_backend = {
    .name = "cramped", .allocate = cramped_allocate, .release = cramped_release, .copy = cramped_copy};
static tutti_device cramped = {&cramped_backend, .info = {.name = "cramped:0", .memory_bytes = GIB}};

static tutti_gemm_args square(void)
{
    return (tutti_gemm_args){
        sizeof(tutti_gemm_args), TUTTI_F32, .m = SIDE, .n = SIDE, .k = SIDE, .a = a, .b = b, .c = c};
}

static void *far_copy(tutti_device *device, const float *host)
{
    void *far;

    assert_ok(tutti_malloc(device, sizeof a, &far));
    assert_ok(tutti_memcpy(far, host, sizeof a, NULL));
    return far;
}

static void several_devices_are_exact(void **state)
{
    tutti_device *cpu = device_cpu(), *devices[] = {cpu, cpu, cpu, cpu};
    tutti_device *homes[] = {NULL, cpu, bare_device(0), bare_device(1)};

    (void)state;
    for (size_t count = 2; count <= COUNT_OF(devices); count++)
        run_tiled_trials(devices, count, homes, COUNT_OF(homes), 100);
}

static void matrices_may_be_larger_than_the_budget(void **state)
{
    tutti_device *homes[] = {bare_device(0), bare_device(0), NULL};

    (void)state;
    setenv("TUTTI_GEMM_MEMORY", "12K", 1);
    for (uint64_t seed = 0; seed < 60; seed++) {
        trial t = trial_random(seed, 60, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, device_cpu(), NULL));
    }
}

static void a_useless_budget_is_refused(void **state)
{
    tutti_device *cpu = device_cpu();
    tutti_gemm_args args = square();
    void *far = far_copy(bare_device(0), a);

    (void)state;
    args.a = far;
    c[0] = 7;
    setenv("TUTTI_GEMM_MEMORY", "4", 1);
    assert_fails(tutti_gemm(&args, &cpu, 1, NULL), TUTTI_ERR_MEMORY,
                 "but has 4 for them (see TUTTI_GEMM_MEMORY)");
    setenv("TUTTI_GEMM_MEMORY", "plenty", 1);
    assert_fails(tutti_gemm(&args, &cpu, 1, NULL), TUTTI_ERR_ARGUMENT, "TUTTI_GEMM_MEMORY");
    assert_true(c[0] == 7);
    tutti_free(far);
}

static void tiles_shrink_where_memory_is_taken(void **state)
{
    tutti_device *devices[] = {device_cpu(), &cramped};
    trial t = {.args = {.dtype = TUTTI_F64, .m = 150, .n = 140, .k = 130},
               .alpha = {1},
               .beta = {2},
               .homes = {bare_device(0), bare_device(0), bare_device(0)}};
    tutti_gemm_args args = square();
    void *far = far_copy(bare_device(0), a);

    (void)state;
    args.a = far;
    c[0] = 7;
    assert_fails(tutti_gemm(&args, &devices[1], 1, NULL), TUTTI_ERR_MEMORY, "out of memory on cramped:0");
    assert_true(c[0] == 7);
    tutti_free(far);
    free_bytes = 60 * KIB;
    assert_true(trial_passes(&t, &cramped, NULL));
    t.tile_side = 100;
    assert_true(trial_passes_on(&t, devices, COUNT_OF(devices), NULL));
}

static void tiles_come_from_the_cache_and_bits_repeat(void **state)
{
    static float first[CELLS];
    tutti_device *cpu = device_cpu();
    gemm_options options = {.tile_side = SIDE / 4};
    tutti_gemm_args args = square();
    void *far_a = far_copy(&counting, a), *far_b = far_copy(&counting, b);

    (void)state;
    args.a = far_a;
    args.b = far_b;
    assert_ok(gemm_run(&args, &cpu, 1, &options, NULL));
    assert_int_equal(bytes_read, sizeof a + sizeof b);
    memcpy(first, c, sizeof c);

    /* That holds a band of A, but not all of B. */
    setenv("TUTTI_GEMM_MEMORY", "30K", 1);
    bytes_read = 0;
    memset(c, 0, sizeof c);
    assert_ok(gemm_run(&args, &cpu, 1, &options, NULL));
    assert_in_range(bytes_read, sizeof a + sizeof b + 1, sizeof a + 4 * sizeof b);
    assert_memory_equal(c, first, sizeof c);
    tutti_free(far_b);
    tutti_free(far_a);
}

static void note_progress(double fraction, void *context)
{
    double *seen = context;

    seen[0] += fraction > seen[1];
    seen[1] = fraction;
}

static void progress_rises_to_one(void **state)
{
    tutti_device *devices[] = {device_cpu(), device_cpu()};
    tutti_gemm_args args = square();

    (void)state;
    for (size_t count = 1; count <= COUNT_OF(devices); count++) {
        double seen[2] = {0};
        assert_ok(gemm_run(&args, devices, count, &(gemm_options){{note_progress, seen}, SIDE / 4}, NULL));
        assert_true(seen[0] >= 16 && seen[1] == 1);
    }
}

static void a_small_product_is_not_shared(void **state)
{
    tutti_device *devices[] = {device_cpu(), device_cpu()};
    double shares[] = {-1, -1};
    tutti_gemm_args args = square();

    (void)state;
    args.shares = shares;
    assert_ok(tutti_gemm(&args, devices, COUNT_OF(devices), NULL));
    assert_true(shares[0] == 1 && shares[1] == 0);

    /* A caller from before `shares`. */
    args.size = offsetof(tutti_gemm_args, shares);
    shares[0] = -1;
    assert_ok(tutti_gemm(&args, devices, COUNT_OF(devices), NULL));
    assert_true(shares[0] == -1);
}

static void a_failing_device_is_reported(void **state)
{
    tutti_device *devices[] = {device_cpu(), device_cpu()};
    gemm_options options = {.tile_side = SIDE / 4};
    tutti_gemm_args args = square();
    void *far = far_copy(bare_device(0), b);
    tutti_stream *stream;

    (void)state;
    args.b = far;
    assert_ok(tutti_stream_create(devices[0], &stream));
    bare_copies_fail = true;
    assert_fails(gemm_run(&args, devices, 2, &options, NULL), TUTTI_ERR_DEVICE, "bare:0 failed to copy");
    assert_ok(gemm_run(&args, devices, 2, &options, stream));
    assert_fails(tutti_stream_wait(stream), TUTTI_ERR_DEVICE, "tutti_gemm: bare:0 failed to copy");
    bare_copies_fail = false;
    assert_ok(gemm_run(&args, devices, 2, &options, stream));
    assert_ok(tutti_stream_wait(stream));
    tutti_stream_destroy(stream);
    tutti_free(far);
}

static int set_up(void **state)
{
    uint64_t seed = 0;

    (void)state;
    for (size_t i = 0; i < CELLS; i++) {
        a[i] = (float)test_random(&seed) * 0x1p-63F - 1;
        b[i] = (float)test_random(&seed) * 0x1p-63F - 1;
    }
    counting_backend = *bare_device(0)->backend;
    counting_backend.copy = counting_copy;
    counting.backend = &counting_backend;
    counting.info = bare_device(0)->info;
    return 0;
}

static int lift_budget(void **state)
{
    (void)state;
    return unsetenv("TUTTI_GEMM_MEMORY");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_devices_are_exact),
        cmocka_unit_test_teardown(matrices_may_be_larger_than_the_budget, lift_budget),
        cmocka_unit_test_teardown(a_useless_budget_is_refused, lift_budget),
        cmocka_unit_test_teardown(tiles_come_from_the_cache_and_bits_repeat, lift_budget),
        cmocka_unit_test(tiles_shrink_where_memory_is_taken),
        cmocka_unit_test(progress_rises_to_one),
        cmocka_unit_test(a_small_product_is_not_shared),
        cmocka_unit_test(a_failing_device_is_reported),
    };

    require_blas(device_cpu());
    return cmocka_run_group_tests(tests, set_up, NULL);
}
