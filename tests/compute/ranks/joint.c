#include "compute/ranks/joint.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/types.h"
#include "base/util.h"
#include "support/reference.h"

/* A matrix in the caller's terms. Its buffer has one element before it and one behind it. */
typedef struct {
    tutti_dtype dtype;
    size_t height, width, stride, slots, bytes;
    bool by_rows, conjugate, read;
    uint64_t seed;
    char *buffer;
} shared_matrix;

static size_t parts_in(tutti_dtype dtype)
{
    return dtype_table[dtype].family == FAMILY_COMPLEX ? 2 : 1;
}

static tutti_dtype real_type(tutti_dtype dtype)
{
    return parts_in(dtype) == 1 ? dtype : dtype == TUTTI_COMPLEX_F32 ? TUTTI_F32 : TUTTI_F64;
}

static void store(double complex value, tutti_dtype dtype, void *to)
{
    reference_convert(&value, TUTTI_F64, to, real_type(dtype), parts_in(dtype));
}

static double complex load(const void *from, tutti_dtype dtype)
{
    double complex value = 0;

    reference_convert(from, real_type(dtype), &value, TUTTI_F64, parts_in(dtype));
    return value;
}

static double complex number(const int *parts, tutti_dtype dtype)
{
    return parts[0] + (parts_in(dtype) == 2 ? parts[1] : 0) * I;
}

/* Element (row, column) of op(x). */
static double complex given(const shared_matrix *x, size_t row, size_t column)
{
    uint64_t bits = hash_mix(hash_mix(x->seed, row), column) >> 8;

    return number((int[]){(int)(bits % 9) - 3, (int)(bits / 9 % 9) - 4}, x->dtype);
}

/* False for a slot outside the matrix. */
static bool find_slot(const shared_matrix *x, size_t slot, size_t *row, size_t *column)
{
    if (!slot || !x->stride)
        return false;
    *(x->by_rows ? row : column) = (slot - 1) / x->stride;
    *(x->by_rows ? column : row) = (slot - 1) % x->stride;
    return *row < x->height && *column < x->width;
}

static void write_inputs(const job_rank *self, const shared_matrix *x)
{
    size_t each = divide_up(x->slots, (size_t)self->size),
           first = each * (size_t)(self->size - 1 - self->rank);

    for (size_t slot = first, row, column; slot < size_min(first + each, x->slots); slot++) {
        double complex value = x->read && find_slot(x, slot, &row, &column) ? given(x, row, column) : NAN;
        store(x->conjugate ? conj(value) : value, x->dtype, x->buffer + slot * tutti_dtype_size(x->dtype));
    }
}

static void check_result(const job_rank *self, const trial *t, const shared_matrix *x)
{
    const shared_matrix *c = &x[2];
    double complex alpha = number(t->alpha, c->dtype), beta = number(t->beta, c->dtype), rounded;

    for (size_t slot = (size_t)self->rank, row, column; slot < c->slots; slot += (size_t)self->size) {
        double complex got = load(c->buffer + slot * tutti_dtype_size(c->dtype), c->dtype), sum = 0;
        if (!find_slot(c, slot, &row, &column)) {
            check_that(isnan(creal(got)), "slot %zu, outside C, holds %g", slot, creal(got));
            continue;
        }
        for (size_t l = 0; l < t->args.k; l++)
            sum += given(&x[0], row, l) * given(&x[1], l, column);
        store(alpha * sum + beta * given(c, row, column), c->dtype, &rounded);
        check_that(got == load(&rounded, c->dtype), "C(%zu, %zu) is %g, not %g", row, column, creal(got),
                   creal(load(&rounded, c->dtype)));
    }
}

static shared_matrix describe(const trial *t, int which)
{
    const tutti_gemm_args *args = &t->args;
    tutti_trans trans = (tutti_trans[]){args->trans_a, args->trans_b, TUTTI_NO_TRANS}[which];
    shared_matrix x = {.dtype = which == 2 && args->c_dtype ? args->c_dtype : args->dtype,
                       .height = which == 1 ? args->k : args->m,
                       .width = which == 0 ? args->k : args->n,
                       .by_rows = (args->order == TUTTI_ROW_MAJOR) == (trans == TUTTI_NO_TRANS),
                       .conjugate = trans == TUTTI_CONJ_TRANS,
                       .read = number(which == 2 ? t->beta : t->alpha, args->dtype) != 0,
                       .seed = t->seed * 3 + (uint64_t)which};

    x.stride = (x.by_rows ? x.width : x.height) + t->gaps[which];
    x.slots = (x.by_rows ? x.height : x.width) * x.stride + 2;
    x.bytes = round_up(x.slots * tutti_dtype_size(x.dtype), 4);
    return x;
}

void check_joint_trial(job_rank *self, tutti_dsm *dsm, const trial *t, const tutti_dsm_layout *layout,
                       double *shares)
{
    shared_matrix x[3] = {describe(t, 0), describe(t, 1), describe(t, 2)};
    tutti_gemm_args args = t->args;
    tutti_dtype scalar_type = tutti_dtype_size(args.dtype) == 2 ? TUTTI_F32 : args.dtype;
    double complex alpha, beta;
    void *allocations[3] = {NULL};

    job_note("trial %llu: %s, order %d, transposes %d %d, m %zu n %zu k %zu, spread %d",
             (unsigned long long)t->seed, tutti_dtype_name(args.dtype), args.order, args.trans_a,
             args.trans_b, args.m, args.n, args.k, layout ? (int)layout->spread : 0);
    for (int i = 0; i < 3; i++) {
        if (!t->together || !i)
            check_ok(tutti_dsm_alloc(dsm, t->together ? x[0].bytes + x[1].bytes + x[2].bytes : x[i].bytes,
                                     layout, &allocations[i]));
        x[i].buffer = t->together && i ? x[i - 1].buffer + x[i - 1].bytes : allocations[i];
    }
    for (int i = 0; i < 3; i++)
        write_inputs(self, &x[i]);
    store(number(t->alpha, args.dtype), scalar_type, &alpha);
    store(number(t->beta, args.dtype), scalar_type, &beta);

    /* Odd ranks use the defaults where they can. */
    bool terse = self->rank % 2;
    args.size = sizeof args;
    args.alpha = terse && number(t->alpha, args.dtype) == 1 ? NULL : &alpha;
    args.beta = terse && !x[2].read ? NULL : &beta;
    args.a = terse && !x[0].read ? NULL : x[0].buffer + tutti_dtype_size(x[0].dtype);
    args.b = x[1].buffer + tutti_dtype_size(x[1].dtype);
    args.c = x[2].buffer + tutti_dtype_size(x[2].dtype);
    args.lda = terse && !t->gaps[0] ? 0 : x[0].stride;
    args.ldb = x[1].stride;
    args.ldc = terse && !t->gaps[2] ? 0 : x[2].stride;
    args.shares = shares;
    check_ok(tutti_dsm_gemm(&args, dsm));
    check_result(self, t, x);
    for (int i = 0; i < 3; i++)
        check_ok(tutti_dsm_free(dsm, allocations[i]));
}

void check_random_joint_trials(job_rank *self, tutti_dsm *dsm, uint64_t count, size_t side, bool on_device)
{
    for (uint64_t i = 0; i < count; i++) {
        trial t = trial_random(self->seed * 1000 + i, side, (tutti_device *[]){NULL}, 1);
        tutti_dsm_layout layout = {sizeof layout, (tutti_spread)(i % 3), .on_device = on_device && i % 4};
        double shares[JOB_MAX_RANKS], sum = 0;
        if (layout.spread == TUTTI_BLOCK_CYCLIC)
            layout.block_bytes = 4096;
        if (layout.spread == TUTTI_ONE_HOME)
            layout.home_rank = self->size - 1;
        /* Gaps of whole pages, which are not fetched. */
        if (i % 7 == 6)
            t.gaps[i / 7 % 3] = 9000 / tutti_dtype_size(t.args.dtype);
        /* Each precision takes CLBlast seconds to compile. */
        if (on_device && tutti_dtype_size(t.args.dtype) > 2)
            t.args.dtype = t.args.c_dtype = TUTTI_F32;
        check_joint_trial(self, dsm, &t, &layout, shares);
        for (int rank = 0; rank < self->size; rank++)
            sum += shares[rank];
        check(fabs(sum - (t.args.m && t.args.n)) < 1e-9);
    }
}

void check_blocks_of_one_matrix(job_rank *self, tutti_dsm *dsm, const tutti_dsm_layout *layout)
{
    enum { SIDE = 48, STRIDE = 3 * SIDE };
    void *memory;

    check_ok(tutti_dsm_alloc(dsm, sizeof(float[SIDE][STRIDE]), layout, &memory));
    float(*x)[STRIDE] = memory;
    for (int i = self->rank; i < SIDE; i += self->size) {
        for (int j = 0; j < SIDE; j++)
            x[i][j] = (float)(100 * i + j);
        x[i][SIDE + (i + 1) % SIDE] = 2;
    }
    tutti_gemm_args args = {sizeof args,   TUTTI_F32,     .m = SIDE,        .n = SIDE,
                            .k = SIDE,     .a = &x[0][0], .b = x[0] + SIDE, .c = &x[0][STRIDE - SIDE],
                            .lda = STRIDE, .ldb = STRIDE, .ldc = STRIDE};
    check_ok(tutti_dsm_gemm(&args, dsm));
    args.a = args.c;
    args.c = &x[0][0];
    check_ok(tutti_dsm_gemm(&args, dsm));
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++)
            check(x[i][(j + 2) % SIDE] == (float)(4 * (100 * i + j)));
    }
}

tutti_gemm_args square_product(tutti_dsm *dsm, size_t side)
{
    void *x[3];

    for (int i = 0; i < 3; i++)
        check_ok(tutti_dsm_alloc(dsm, side * side * sizeof(float), NULL, &x[i]));
    return (tutti_gemm_args){
        sizeof(tutti_gemm_args), TUTTI_F32, .m = side, .n = side, .k = side, .a = x[0], .b = x[1], .c = x[2]};
}

static void run_with_shared_memory(job_rank *self)
{
    tutti_dsm *dsm;

    check_ok(tutti_dsm_create(self->comm, &dsm));
    (*(void (**)(job_rank *, tutti_dsm *))self->context)(self, dsm);
    check_ok(tutti_dsm_destroy(dsm));
}

void run_joint(job description, void (*body)(job_rank *self, tutti_dsm *dsm))
{
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    description.processes = true;
    description.context = (void *)&body;
    job_run(description, run_with_shared_memory);
}
