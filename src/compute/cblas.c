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

static matrix widen(const matrix *x, float *room, bool read)
{
    matrix wide = matrix_moved(x, room, NULL);

    wide.dtype = TUTTI_F32;
    if (read)
        convert(&wide, x);
    return wide;
}

/* A tile of C stays in float32 until all of k is summed, so it is rounded once. */
static void multiply_tile(const product *p, piece tile, float *room)
{
    matrix c = matrix_block(&p->matrices[MATRIX_C], tile.row, tile.column, tile.height, tile.width);
    matrix sums = c.dtype == TUTTI_F32 ? c : widen(&c, room, p->reads_c);
    size_t done = 0;

    do {
        product step = product_step(p, tile, done, TILE);
        float *next = room + tile.height * tile.width;
        for (int i = 0; step.k && i < MATRIX_C; i++) {
            matrix *x = &step.matrices[i];
            *x = widen(x, next, true);
            next += x->rows * x->columns;
        }
        step.matrices[MATRIX_C] = sums;
        call_cblas(&step);
        done += TILE;
    } while (done < p->k);
    if (c.dtype != TUTTI_F32)
        convert(&c, &sums);
}

static size_t workspace_bytes(const product *p, tutti_device *device)
{
    size_t m = size_min(p->m, TILE), n = size_min(p->n, TILE), k = size_min(p->k, TILE);

    (void)device;
    return tutti_dtype_size(p->matrices[MATRIX_A].dtype) == 2 ? (m * n + m * k + k * n) * sizeof(float) : 0;
}

static void multiply_now(const product *p, void *workspace)
{
    if (!workspace) {
        call_cblas(p);
        return;
    }
    for (size_t column = 0; column < p->n; column += TILE) {
        for (size_t row = 0; row < p->m; row += TILE)
            multiply_tile(p, (piece){row, column, size_min(TILE, p->m - row), size_min(TILE, p->n - column)},
                          workspace);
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

static bool reaches(const tutti_device *device, const matrix *x)
{
    (void)device;
    return !x->memory;
}

const gemm_engine cblas_engine = {
    .name = "cblas",
    .lanes = 1,
    .load = load,
    .reaches = reaches,
    .workspace_bytes = workspace_bytes,
    .multiply = multiply,
};
