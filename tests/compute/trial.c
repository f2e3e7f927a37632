#include "compute/trial.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compute/engine.h"
#include "compute/gemm.h"
#include "device/fixtures.h"
#include "support/reference.h"

const tutti_dtype type_pairs[TYPE_PAIRS][2] = {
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

/* Fills `allocations`, which start null. */
static tutti_status place(const trial *t, operand *x, void **allocations, tutti_stream *stream)
{
    size_t starts[3] = {0}, end = 0;

    for (int i = 0; t->together && i < 3; i++) {
        starts[i] = round_up(end, tutti_dtype_size(x[i].dtype));
        end = starts[i] + x[i].bytes;
    }
    for (int i = 0; i < 3; i++) {
        size_t bytes = t->together ? end : x[i].bytes;
        if (t->together && i > 0)
            allocations[i] = NULL;
        else if (t->homes[i])
            TRY(tutti_malloc(t->homes[i], bytes, &allocations[i]));
        else
            allocations[i] = malloc(bytes);
        x[i].home = (char *)allocations[t->together ? 0 : i] + starts[i];
        TRY(tutti_memcpy(x[i].home, x[i].host, x[i].bytes, stream));
    }
    return TUTTI_OK;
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
                              tutti_device *const *devices, size_t count, tutti_stream *stream)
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
    return gemm_run(&args, devices, count, &(gemm_options){.tile_side = t->tile_side}, stream);
}

static bool shares_add_up(const tutti_gemm_args *args, size_t count)
{
    double sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += args->shares[i];
    if (fabs(sum - (args->m && args->n)) < 1e-9)
        return true;
    print_error("the shares add up to %g\n", sum);
    return false;
}

bool trial_passes(const trial *t, tutti_device *device, tutti_stream *stream)
{
    return trial_passes_on(t, &device, 1, stream);
}

bool trial_passes_on(const trial *given, tutti_device *const *devices, size_t count, tutti_stream *stream)
{
    double shares[] = {NAN, NAN, NAN, NAN};
    trial copy = *given, *t = &copy;
    void *allocations[3] = {NULL};

    t->args.shares = shares;
    const tutti_gemm_args *args = &t->args;
    tutti_dtype dtype = args->dtype, c_dtype = args->c_dtype ? args->c_dtype : dtype;
    double complex alpha = typed(dtype, t->alpha[0], t->alpha[1]),
                   beta = typed(dtype, t->beta[0], t->beta[1]);
    operand x[3] = {operand_make(t, 0, dtype, args->m, args->k, args->trans_a, alpha != 0),
                    operand_make(t, 1, dtype, args->k, args->n, args->trans_b, alpha != 0),
                    operand_make(t, 2, c_dtype, args->m, args->n, TUTTI_NO_TRANS, beta != 0)};
    char *got = malloc(x[2].bytes);
    bool ok = !place(t, x, allocations, stream) && !call_gemm(t, alpha, beta, x, devices, count, stream) &&
              !tutti_memcpy(got, x[2].home, x[2].bytes, stream);

    if (tutti_stream_wait(stream) || !ok) {
        print_error("%s\n", tutti_last_error());
        ok = false;
    }
    multiply_plainly(args, alpha, beta, x);
    ok = ok && matches(&x[2], got) && shares_add_up(args, count);
    if (!ok)
        print_error("seed %llu: %s to %s, order %d, transposes %d %d, m %zu n %zu k %zu, alpha %g, beta %g\n",
                    (unsigned long long)t->seed, tutti_dtype_name(dtype), tutti_dtype_name(c_dtype),
                    args->order, args->trans_a, args->trans_b, args->m, args->n, args->k, creal(alpha),
                    creal(beta));
    for (int i = 0; i < 3; i++) {
        (t->homes[i] ? tutti_free : free)(allocations[i]);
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
    t.together = test_random(&state) % 4 == 0;
    return t;
}

void require_blas(tutti_device *device)
{
    if (engine_check(device, TUTTI_F32)) {
        printf("skipped: %s\n", tutti_last_error());
        exit(77);
    }
}
