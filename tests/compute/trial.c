#include "compute/trial.h"

#include <complex.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/engine.h"
#include "device/fixtures.h"
#include "support/reference.h"

static const tutti_dtype type_pairs[][2] = {
    {TUTTI_F32, 0}, {TUTTI_F64, TUTTI_F64}, {TUTTI_COMPLEX_F32, 0}, {TUTTI_COMPLEX_F64, 0},
    {TUTTI_F16, 0}, {TUTTI_F16, TUTTI_F32}, {TUTTI_BF16, 0},        {TUTTI_BF16, TUTTI_F32}};

/* A matrix as the caller stores it, one element into its buffer and with one to spare behind it. */
typedef struct {
    tutti_dtype dtype;
    size_t stride, count, bytes, row_step, column_step; /* the steps are those of op(X) */
    bool conjugate;
    double complex *values;
    char *host, *home;
} operand;

static bool is_complex(tutti_dtype dtype)
{
    return dtype == TUTTI_COMPLEX_F32 || dtype == TUTTI_COMPLEX_F64;
}

static tutti_dtype part_of(tutti_dtype dtype)
{
    return dtype == TUTTI_COMPLEX_F32 ? TUTTI_F32 : dtype == TUTTI_COMPLEX_F64 ? TUTTI_F64 : dtype;
}

static void encode(const double complex *values, size_t count, tutti_dtype dtype, void *to)
{
    for (size_t i = 0; i < count; i++)
        reference_convert(&values[i], TUTTI_F64, (char *)to + i * tutti_dtype_size(dtype), part_of(dtype),
                          is_complex(dtype) ? 2 : 1);
}

static double complex *element(const operand *x, size_t row, size_t column)
{
    return &x->values[1 + row * x->row_step + column * x->column_step];
}

static double complex value_of(const operand *x, size_t row, size_t column)
{
    return x->conjugate ? conj(*element(x, row, column)) : *element(x, row, column);
}

static double complex typed(tutti_dtype dtype, double real, double imaginary)
{
    return real + (is_complex(dtype) ? imaginary : 0) * I;
}

static operand operand_make(const trial *t, int which, tutti_dtype dtype, size_t height, size_t width,
                            tutti_trans trans, bool read)
{
    bool by_rows = (t->args.order == TUTTI_ROW_MAJOR) == (trans == TUTTI_NO_TRANS);
    operand x = {.dtype = dtype, .stride = (by_rows ? width : height) + t->gaps[which]};
    uint64_t state = (t->seed * 3 + (uint64_t)which) << 24;

    x.conjugate = trans == TUTTI_CONJ_TRANS;
    x.row_step = by_rows ? x.stride : 1;
    x.column_step = by_rows ? 1 : x.stride;
    x.count = (by_rows ? height : width) * x.stride + 2;
    x.bytes = x.count * tutti_dtype_size(dtype);
    x.values = malloc(x.count * sizeof *x.values);
    x.host = malloc(x.bytes);
    for (size_t i = 0; i < x.count; i++)
        x.values[i] = NAN;
    for (size_t i = 0; read && i < height * width; i++) {
        uint64_t bits = test_random(&state);
        *element(&x, i / width, i % width) = typed(dtype, (double)(bits % 9) - 3, (double)(bits / 9 % 9) - 4);
    }
    encode(x.values, x.count, dtype, x.host);
    return x;
}

static tutti_status place(operand *x, tutti_device *home, tutti_stream *stream)
{
    void *memory = home ? NULL : malloc(x->bytes);
    tutti_status status = home ? tutti_malloc(home, x->bytes, &memory) : TUTTI_OK;

    x->home = memory;
    return status ? status : tutti_memcpy(memory, x->host, x->bytes, stream);
}

static void multiply_plainly(const tutti_gemm_args *args, double complex alpha, double complex beta,
                             const operand *x)
{
    for (size_t i = 0; i < args->m; i++) {
        for (size_t j = 0; j < args->n; j++) {
            double complex sum = 0, *c = element(&x[2], i, j);
            for (size_t l = 0; alpha != 0 && l < args->k; l++)
                sum += value_of(&x[0], i, l) * value_of(&x[1], l, j);
            *c = alpha * sum + (beta != 0 ? beta * *c : 0);
        }
    }
}

/* As numbers, since the sign of a zero is the BLAS's to choose. */
static bool matches(const operand *c, const char *got)
{
    tutti_dtype part = part_of(c->dtype);
    size_t bytes = tutti_dtype_size(part);

    encode(c->values, c->count, c->dtype, c->host);
    for (size_t at = 0; at < c->bytes; at += bytes) {
        double want, have;
        reference_convert(c->host + at, part, &want, TUTTI_F64, 1);
        reference_convert(got + at, part, &have, TUTTI_F64, 1);
        if (want != have && !(isnan(want) && isnan(have))) {
            print_error("byte %zu of C's buffer holds %g, not %g\n", at, have, want);
            return false;
        }
    }
    return true;
}

static tutti_status call_gemm(const trial *t, double complex alpha, double complex beta, const operand *x,
                              tutti_device *device, tutti_stream *stream)
{
    tutti_gemm_args args = t->args;
    tutti_dtype scalar = tutti_dtype_size(args.dtype) == 2 ? TUTTI_F32 : args.dtype;
    double scalars[2][2];

    encode(&alpha, 1, scalar, scalars[0]);
    encode(&beta, 1, scalar, scalars[1]);
    args.size = sizeof args;
    args.alpha = alpha == 1 && t->seed % 2 ? NULL : scalars[0];
    args.beta = beta == 0 && t->seed % 2 ? NULL : scalars[1];
    args.a = x[0].home + tutti_dtype_size(x[0].dtype);
    args.b = x[1].home + tutti_dtype_size(x[1].dtype);
    args.c = x[2].home + tutti_dtype_size(x[2].dtype);
    args.lda = t->gaps[0] ? x[0].stride : 0;
    args.ldb = x[1].stride;
    args.ldc = t->gaps[2] ? x[2].stride : 0;
    return tutti_gemm(&args, &device, 1, stream);
}

bool trial_passes(const trial *t, tutti_device *device, tutti_stream *stream)
{
    const tutti_gemm_args *args = &t->args;
    tutti_dtype dtype = args->dtype, c_dtype = args->c_dtype ? args->c_dtype : dtype;
    double complex alpha = typed(dtype, t->alpha[0], t->alpha[1]),
                   beta = typed(dtype, t->beta[0], t->beta[1]);
    operand x[3] = {operand_make(t, 0, dtype, args->m, args->k, args->trans_a, alpha != 0),
                    operand_make(t, 1, dtype, args->k, args->n, args->trans_b, alpha != 0),
                    operand_make(t, 2, c_dtype, args->m, args->n, TUTTI_NO_TRANS, beta != 0)};
    char *got = malloc(x[2].bytes);
    bool ok = !place(&x[0], t->homes[0], stream) && !place(&x[1], t->homes[1], stream) &&
              !place(&x[2], t->homes[2], stream) && !call_gemm(t, alpha, beta, x, device, stream) &&
              !tutti_memcpy(got, x[2].home, x[2].bytes, stream);

    if (tutti_stream_wait(stream) || !ok) {
        print_error("%s\n", tutti_last_error());
        ok = false;
    }
    multiply_plainly(args, alpha, beta, x);
    ok = ok && matches(&x[2], got);
    if (!ok)
        print_error("seed %llu: %s to %s, order %d, transposes %d %d, m %zu n %zu k %zu, alpha %g, beta %g\n",
                    (unsigned long long)t->seed, tutti_dtype_name(dtype), tutti_dtype_name(c_dtype),
                    args->order, args->trans_a, args->trans_b, args->m, args->n, args->k, creal(alpha),
                    creal(beta));
    for (int i = 0; i < 3; i++) {
        (t->homes[i] ? tutti_free : free)(x[i].home);
        free(x[i].host);
        free(x[i].values);
    }
    free(got);
    return ok;
}

trial trial_random(uint64_t seed, size_t side, tutti_device *const *homes, size_t home_count)
{
    static const int scalars[][2] = {{0, 0}, {1, 0}, {1, 0}, {-1, 0}, {2, -1}, {0, 1}};
    uint64_t state = seed << 8;
    const tutti_dtype *types = type_pairs[test_random(&state) % COUNT_OF(type_pairs)];
    trial t = {.args = {.dtype = types[0], .c_dtype = types[1]}, .seed = seed};
    size_t *sizes[] = {&t.args.m, &t.args.n, &t.args.k};

    t.args.order = test_random(&state) % 2;
    t.args.trans_a = test_random(&state) % 3;
    t.args.trans_b = test_random(&state) % 3;
    memcpy(t.alpha, scalars[test_random(&state) % COUNT_OF(scalars)], sizeof t.alpha);
    memcpy(t.beta, scalars[test_random(&state) % COUNT_OF(scalars)], sizeof t.beta);
    for (int i = 0; i < 3; i++) {
        uint64_t bound = test_random(&state) % 5 ? side + 1 : 2;
        *sizes[i] = test_random(&state) % bound;
        t.gaps[i] = test_random(&state) % 2 ? 0 : test_random(&state) % 6;
        t.homes[i] = homes[test_random(&state) % home_count];
    }
    return t;
}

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
    for (uint64_t seed = 0; seed < 1000; seed++) {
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

void queued_products_wait_their_turn(void **state)
{
    tutti_device *device = *state;
    tutti_stream *stream;
    stream_gate gate;
    float alpha = 2;
    void *a;

    assert_ok(tutti_malloc(device_cpu(), sizeof left, &a));
    tutti_gemm_args args = square(memset(a, 0, sizeof left), right, results[0]);
    args.alpha = &alpha;
    args.m = args.n = args.k = SIDE - 1;
    args.lda = args.ldb = args.ldc = SIDE;

    /* A card loads a kernel at its first launch, and waits for held streams to do so. */
    assert_ok(tutti_gemm(&args, &device, 1, NULL));
    assert_ok(tutti_stream_create(device, &stream));
    gate_shut(&gate, stream);
    assert_ok(tutti_gemm(&args, &device, 1, stream));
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
        assert_true(results[0][i] == (i / SIDE < SIDE - 1 && i % SIDE < SIDE - 1 ? 6 * (SIDE - 1) : -1));
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

typedef struct {
    pthread_t thread;
    tutti_device *device;
    tutti_stream *stream;
    uint64_t seed;
    bool ok;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    tutti_device *homes[] = {NULL, self->device, bare_device(0)};

    for (uint64_t i = 0; i < 100 && self->ok; i++) {
        trial t = trial_random(self->seed + i, 24, homes, COUNT_OF(homes));
        self->ok = trial_passes(&t, self->device, self->stream);
    }
    return NULL;
}

void run_trials_on_threads(tutti_device *device)
{
    worker workers[4];

    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (worker){.device = device, .seed = 1000 * (i + 1), .ok = true};
        if (i % 2)
            assert_ok(tutti_stream_create(device, &workers[i].stream));
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        tutti_stream_destroy(workers[i].stream);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        assert_true(workers[i].ok);
}

void require_blas(tutti_device *device)
{
    const gemm_engine *engine;

    if (engine_for(device, &engine)) {
        printf("skipped: %s\n", tutti_last_error());
        exit(77);
    }
}
