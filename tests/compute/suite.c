/* What must hold on every device. */
#include <pthread.h>
#include <string.h>

#include "compute/gemm.h"
#include "compute/trial.h"
#include "device/fixtures.h"

void every_type_order_and_transpose_is_exact(void **state)
{
    tutti_device *device = *state;

    for (size_t i = 0; i < COUNT_OF(type_pairs) * 18; i++) {
        trial t = {.args = {.dtype = type_pairs[i / 18][0],
                            .c_dtype = type_pairs[i / 18][1],
                            .m = 5,
                            .n = 7,
                            .k = 3},
                   .alpha = {2, 1},
                   .beta = {-1, 3},
                   .gaps = {1, 2, 3},
                   .homes = {device, device, device},
                   .seed = i};
        t.args.order = i % 2;
        t.args.trans_a = i / 2 % 3;
        t.args.trans_b = i / 6 % 3;
        assert_true(trial_passes(&t, device, NULL));

        /* With nothing to sum, C is only scaled, or cleared. */
        t.args.k = i % 2 ? 0 : 3;
        t.alpha[0] = t.alpha[1] = (int)(i % 2);
        if (i / 2 % 2)
            t.beta[0] = t.beta[1] = 0;
        assert_true(trial_passes(&t, device, NULL));
    }
}

void random_products_are_exact(void **state)
{
    tutti_device *device = *state, *homes[] = {NULL, device_cpu(), device, bare_device(0)};
    tutti_stream *stream;

    assert_ok(tutti_stream_create(device, &stream));
    for (uint64_t seed = 0; seed < (device->info.kind == TUTTI_DEVICE_OPENCL ? 200 : 1000); seed++) {
        trial t = trial_random(seed, seed % 100 ? 20 : 150, homes, COUNT_OF(homes));
        assert_true(trial_passes(&t, device, seed % 3 ? stream : NULL));
    }
    tutti_stream_destroy(stream);
}

/* These sums pass what 16 bits hold exactly, and each size in turn passes a tile's. */
void narrow_inputs_are_summed_wide(void **state)
{
    static const size_t sizes[][3] = {{3, 2, 4099}, {1030, 2, 5}, {2, 1030, 5}, {1025, 2, 0}};

    for (size_t i = 0; i < 4 * COUNT_OF(sizes) * 2; i++) {
        const size_t *size = sizes[i / 4 % COUNT_OF(sizes)];
        trial t = {.args = {.dtype = type_pairs[4 + i % 4][0], .c_dtype = type_pairs[4 + i % 4][1]},
                   .alpha = {1},
                   .beta = {3},
                   .gaps = {1, 0, 2},
                   .seed = i};
        t.args.trans_a = t.args.trans_b = i / (4 * COUNT_OF(sizes));
        t.args.m = size[0];
        t.args.n = size[1];
        t.args.k = size[2];
        assert_true(trial_passes(&t, *state, NULL));
    }
}

enum { SIDE = 256, CELLS = SIDE * SIDE };

static float left[CELLS], right[CELLS], results[4][CELLS];

static tutti_gemm_args square(const void *a, const void *b, void *c)
{
    tutti_gemm_args args = {.size = sizeof args, .dtype = TUTTI_F32, .a = a, .b = b, .c = c};

    args.m = args.n = args.k = SIDE;
    return args;
}

/* TF32 would keep only 10 bits of each fraction. */
void float32_keeps_all_its_bits(void **state)
{
    tutti_gemm_args args = square(left, right, results[0]);
    tutti_device *device = *state;

    for (size_t i = 0; i < CELLS; i++) {
        left[i] = 1 + (float)i * 0x1p-23F;
        right[i] = (float)(i / SIDE == i % SIDE);
    }
    assert_ok(tutti_gemm(&args, &device, 1, NULL));
    assert_memory_equal(results[0], left, sizeof left);
}

void results_repeat_bit_for_bit(void **state)
{
    tutti_device *device = *state;
    tutti_stream *streams[COUNT_OF(results)] = {NULL};
    uint64_t seed = 0;

    for (size_t i = 0; i < CELLS; i++) {
        left[i] = (float)test_random(&seed) * 0x1p-63F - 1;
        right[i] = (float)test_random(&seed) * 0x1p-63F - 1;
    }
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        /* Short and deep, which invites a BLAS to split the sum. */
        tutti_gemm_args args = square(left, right, memset(results[i], 0, sizeof results[i]));
        args.m = args.n = 16;
        args.k = CELLS / 16;
        if (i > 0)
            assert_ok(tutti_stream_create(device, &streams[i]));
        assert_ok(tutti_gemm(&args, &device, 1, streams[i]));
    }
    assert_true(results[0][0] != 0);
    for (size_t i = 1; i < COUNT_OF(results); i++) {
        assert_ok(tutti_stream_wait(streams[i]));
        assert_memory_equal(results[i], results[0], sizeof results[0]);
        tutti_stream_destroy(streams[i]);
    }
}

static void check_turn(tutti_device *device, size_t tile_side)
{
    enum { USED = 40 };
    gemm_options options = {.tile_side = tile_side};
    tutti_stream *stream;
    stream_gate gate;
    float alpha = 2;
    void *a;

    assert_ok(tutti_malloc(device_cpu(), sizeof left, &a));
    tutti_gemm_args args = square(memset(a, 0, sizeof left), right, results[0]);
    args.alpha = &alpha;
    args.m = args.n = args.k = USED;
    args.lda = args.ldb = args.ldc = SIDE;

    /* A card loads a kernel at its first launch, and waits for held streams to do so. */
    assert_ok(gemm_run(&args, &device, 1, &options, NULL));
    assert_ok(tutti_stream_create(device, &stream));
    gate_shut(&gate, stream);
    assert_ok(gemm_run(&args, &device, 1, &options, stream));
    alpha = 100;
    for (size_t i = 0; i < CELLS; i++) {
        ((float *)a)[i] = 3;
        right[i] = 1;
        results[0][i] = -1;
    }
    gate_open(&gate, 0.05);
    tutti_free(a);
    assert_ok(tutti_stream_wait(stream));
    for (size_t i = 0; i < CELLS; i++)
        assert_true(results[0][i] == (i / SIDE < USED && i % SIDE < USED ? 6 * USED : -1));
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

void queued_products_wait_their_turn(void **state)
{
    check_turn(*state, 0);
}

void queued_tiles_wait_their_turn(void **state)
{
    check_turn(*state, 20);
}

void run_tiled_trials(tutti_device *const *devices, size_t count, tutti_device *const *homes,
                      size_t home_count, uint64_t trials)
{
    for (uint64_t seed = 0; seed < trials; seed++) {
        trial t = trial_random(seed + 10000 * count, 18, homes, home_count);
        tutti_stream *stream = NULL;
        t.tile_side = 3 + seed % 7;
        if (seed % 2)
            assert_ok(tutti_stream_create(devices[seed / 2 % count], &stream));
        assert_true(trial_passes_on(&t, devices, count, stream));
        tutti_stream_destroy(stream);
    }
}

void tiled_products_are_exact(void **state)
{
    tutti_device *device = *state, *homes[] = {NULL, device_cpu(), device, bare_device(0)};

    run_tiled_trials(&device, 1, homes, COUNT_OF(homes), 150);
}

typedef struct {
    pthread_t thread;
    tutti_device *const *devices;
    size_t count;
    tutti_stream *stream;
    uint64_t seed;
    bool ok;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    tutti_device *homes[] = {NULL, self->devices[0], bare_device(0)};

    for (uint64_t i = 0; i < 40 && self->ok; i++) {
        trial t = trial_random(self->seed + i, 24, homes, COUNT_OF(homes));
        t.tile_side = i % 2 ? 9 : 0;
        self->ok = trial_passes_on(&t, self->devices, self->count, self->stream);
    }
    return NULL;
}

void run_trials_on_threads(tutti_device *const *devices, size_t count)
{
    worker workers[4];

    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (worker){.devices = devices, .count = count, .seed = 1000 * (i + 1), .ok = true};
        if (i % 2)
            assert_ok(tutti_stream_create(devices[i / 2 % count], &workers[i].stream));
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        tutti_stream_destroy(workers[i].stream);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        assert_true(workers[i].ok);
}
