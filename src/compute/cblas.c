/* GEMM on the CPU, by whichever CBLAS is installed. */
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "base/registry.h"
#include "base/settings.h"
#include "compute/engine.h"
#include "device/cpu/float_mode.h"
#include "device/cpu/reduce.h"
#include "dsm/order.h"

/* The CBLAS standard's values. Its transposes are in tutti_trans's order. */
enum { CBLAS_COLUMN_MAJOR = 102, CBLAS_NO_TRANS = 111 };

#define GEMM_PARAMETERS(scalar_type)                                                                       \
    (int, int, int, int, int, int, scalar_type, const void *, int, const void *, int, scalar_type, void *, \
     int)

#define CBLAS_FUNCTIONS(X)                                     \
    X(sgemm, cblas_sgemm, void, GEMM_PARAMETERS(float))        \
    X(dgemm, cblas_dgemm, void, GEMM_PARAMETERS(double))       \
    X(cgemm, cblas_cgemm, void, GEMM_PARAMETERS(const void *)) \
    X(zgemm, cblas_zgemm, void, GEMM_PARAMETERS(const void *))

static struct {
    CBLAS_FUNCTIONS(LIBRARY_MEMBER)
} cblas;

static const char *const symbols[] = {CBLAS_FUNCTIONS(LIBRARY_SYMBOL)};
static library cblas_library = LIBRARY(
    "a CBLAS", "install OpenBLAS (libopenblas0 on Debian and Ubuntu), or name a CBLAS library in TUTTI_BLAS",
    symbols, &cblas);

/* 16-bit matrices are widened to float32 in tiles of this side. */
#define TILE ((size_t)1024)

static tutti_status load(const char **file)
{
    static const char *const usual[] = {"libopenblas.so.0", "libcblas.so.3", "libblas.so.3", NULL};
    const char *chosen[] = {cblas_library.tried ? "" : setting_text(SETTING_BLAS), NULL};

    TRY(library_load(&cblas_library, *chosen[0] ? chosen : usual));
    *file = cblas_library.file;
    return TUTTI_OK;
}

static void call_cblas(const product *p)
{
    const matrix *a = &p->matrices[MATRIX_A], *b = &p->matrices[MATRIX_B], *c = &p->matrices[MATRIX_C];

#define ARGUMENTS(alpha, beta)                                                                            \
    CBLAS_COLUMN_MAJOR, CBLAS_NO_TRANS + (int)a->trans, CBLAS_NO_TRANS + (int)b->trans, (int)p->m,        \
        (int)p->n, (int)p->k, (alpha), a->data, (int)a->stride, b->data, (int)b->stride, (beta), c->data, \
        (int)c->stride
    if (c->dtype == TUTTI_F32)
        cblas.sgemm(ARGUMENTS(p->alpha.narrow[0], p->beta.narrow[0]));
    else if (c->dtype == TUTTI_F64)
        cblas.dgemm(ARGUMENTS(p->alpha.wide[0], p->beta.wide[0]));
    else
        (c->dtype == TUTTI_COMPLEX_F32 ? cblas.cgemm : cblas.zgemm)(ARGUMENTS(&p->alpha, &p->beta));
#undef ARGUMENTS
}

/* Between float32 and a 16-bit type. A sum of one input does nothing but widen it, or round it. */
static void convert(const matrix *to, const matrix *from)
{
    bool narrows = from->dtype == TUTTI_F32;
    loop_shape shape = {.dtype = narrows ? to->dtype : from->dtype,
                        .op = TUTTI_SUM,
                        .inputs = 1,
                        .wide = &narrows,
                        .ranks = narrows,
                        .outputs = 1};
    loop_fn loop = reduce_loop_select(&shape);
    uint64_t mode = float_mode_enter();

    for (size_t j = 0; j < from->columns; j++)
        loop(&shape, (void *[]){matrix_at(to, 0, j), matrix_at(from, 0, j)}, 0, from->rows);
    float_mode_leave(mode);
}

/* The block of op(x) that starts at (row, column). */
static matrix block_of(const matrix *x, size_t row, size_t column, size_t height, size_t width)
{
    matrix block = *x;
    bool turned = x->trans != TUTTI_NO_TRANS;

    block.data = turned ? matrix_at(x, column, row) : matrix_at(x, row, column);
    block.rows = turned ? width : height;
    block.columns = turned ? height : width;
    return block;
}

static matrix wide_like(const matrix *x, float *room)
{
    return (matrix){(char *)room, TUTTI_F32, x->rows, x->columns, x->rows, x->trans, NULL};
}

static matrix widen(matrix block, float *room)
{
    matrix wide = wide_like(&block, room);

    convert(&wide, &block);
    return wide;
}

/* A tile of C stays in float32 until all of k is summed, so it is rounded once. */
static void multiply_tile(const product *p, size_t row, size_t column, float *room)
{
    product tile = *p;
    matrix *x = tile.matrices;

    tile.m = size_min(TILE, p->m - row);
    tile.n = size_min(TILE, p->n - column);
    matrix c = block_of(&p->matrices[MATRIX_C], row, column, tile.m, tile.n);
    bool narrow = c.dtype != TUTTI_F32;
    x[MATRIX_C] = !narrow ? c : p->reads_c ? widen(c, room) : wide_like(&c, room);
    if (!p->k)
        call_cblas(&tile);
    for (size_t done = 0; done < p->k; done += TILE) {
        tile.k = size_min(TILE, p->k - done);
        x[MATRIX_A] = widen(block_of(&p->matrices[MATRIX_A], row, done, tile.m, tile.k), room + TILE * TILE);
        x[MATRIX_B] =
            widen(block_of(&p->matrices[MATRIX_B], done, column, tile.k, tile.n), room + 2 * TILE * TILE);
        call_cblas(&tile);
        tile.beta.narrow[0] = 1;
    }
    if (narrow)
        convert(&c, &x[MATRIX_C]);
}

static size_t workspace_bytes(const product *p)
{
    return tutti_dtype_size(p->matrices[MATRIX_A].dtype) == 2 ? MATRIX_COUNT * TILE * TILE * sizeof(float)
                                                              : 0;
}

static void multiply_now(const product *p, void *workspace)
{
    if (!workspace) {
        call_cblas(p);
        return;
    }
    for (size_t column = 0; column < p->n; column += TILE) {
        for (size_t row = 0; row < p->m; row += TILE)
            multiply_tile(p, row, column, workspace);
    }
}

typedef struct {
    product product;
    void *workspace;
    registry_entry *pins[MATRIX_COUNT];
} queued_product;

static void run_queued(void *argument, bool sound)
{
    queued_product *job = argument;

    if (sound)
        multiply_now(&job->product, job->workspace);
    for (int i = 0; i < MATRIX_COUNT; i++)
        registry_unpin(job->pins[i]);
    free(job);
}

static tutti_status multiply(const product *p, void *workspace, tutti_device *device, tutti_stream *stream)
{
    (void)device;
    if (!stream) {
        multiply_now(p, workspace);
        return TUTTI_OK;
    }
    queued_product *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory("a queued product");
    *job = (queued_product){.product = *p, .workspace = workspace};
    for (int i = 0; i < MATRIX_COUNT; i++)
        job->pins[i] = registry_pin(p->matrices[i].data);
    return stream_call(stream, run_queued, job);
}

const gemm_engine cblas_engine = {"cblas", load, workspace_bytes, multiply};
