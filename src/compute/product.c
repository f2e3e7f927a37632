#include "compute/product.h"

#include <limits.h>
#include <string.h>

#include "base/sized.h"
#include "base/types.h"
#include "base/util.h"
#include "device/device.h"

static const char *const matrix_names[MATRIX_COUNT] = {"A", "B", "C"};
static const char *const stride_names[MATRIX_COUNT] = {"lda", "ldb", "ldc"};

tutti_status product_check_types(tutti_dtype dtype, tutti_dtype c_dtype)
{
    bool half = dtype == TUTTI_F16 || dtype == TUTTI_BF16;

    TRY(dtype_check(dtype));
    TRY(dtype_check(c_dtype));
    if (!half && dtype != TUTTI_F32 && dtype != TUTTI_F64 && dtype_table[dtype].family != FAMILY_COMPLEX)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "dtype is %s, but must be float16, bfloat16, float32, float64, complex64 or "
                         "complex128",
                         tutti_dtype_name(dtype));
    if (c_dtype != dtype && !(half && c_dtype == TUTTI_F32))
        return error_set(TUTTI_ERR_UNSUPPORTED, "c_dtype is %s, but %s inputs give %s%s",
                         tutti_dtype_name(c_dtype), tutti_dtype_name(dtype), tutti_dtype_name(dtype),
                         half ? " or float32" : "");
    return TUTTI_OK;
}

static tutti_status check_choice(const char *field, int value, int last, const char *type)
{
    if (value < 0 || value > last)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is %d, which is no %s", field, value, type);
    return TUTTI_OK;
}

/* Returns whether the scalar differs from zero. */
static bool read_scalar(const void *given, tutti_dtype dtype, float fallback, scalar *value)
{
    bool wide = dtype == TUTTI_F64 || dtype == TUTTI_COMPLEX_F64;

    memset(value, 0, sizeof *value);
    if (given)
        memcpy(value, given, dtype_table[dtype].wide_bytes);
    else if (wide)
        value->wide[0] = fallback;
    else
        value->narrow[0] = fallback;
    return wide ? value->wide[0] != 0 || value->wide[1] != 0 : value->narrow[0] != 0 || value->narrow[1] != 0;
}

tutti_status check_host_memory(const char *name, const void *given, size_t bytes)
{
    tutti_device *memory = NULL;

    if (given)
        TRY(memory_locate(name, given, bytes, &memory));
    if (memory)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is in the memory of %s, but must be in host memory", name,
                         memory->info.name);
    return TUTTI_OK;
}

/* op(x) is `height` by `width`. Stored by rows, x is its own transpose stored by columns. */
static matrix shape(const void *data, tutti_dtype dtype, size_t height, size_t width, size_t stride,
                    tutti_trans trans, tutti_order order)
{
    bool turned = (trans != TUTTI_NO_TRANS) != (order == TUTTI_ROW_MAJOR);
    matrix x = {(char *)data, dtype, turned ? width : height, turned ? height : width, stride, trans, NULL};

    if (!stride)
        x.stride = x.rows;
    return x;
}

static tutti_status check_int(const char *name, size_t value)
{
    if (value > INT_MAX)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s is %zu, but a BLAS takes at most %d", name, value,
                         INT_MAX);
    return TUTTI_OK;
}

/* For a matrix that the call uses. */
static tutti_status check_memory(int which, matrix *x)
{
    const char *name = matrix_names[which];
    size_t element = tutti_dtype_size(x->dtype), elements, bytes;

    if (!x->data)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is null", name);
    if (x->columns == 1)
        x->stride = x->rows;
    if (__builtin_mul_overflow(x->columns - 1, x->stride, &elements) ||
        __builtin_add_overflow(elements, x->rows, &elements) ||
        __builtin_mul_overflow(elements, element, &bytes) || bytes > PTRDIFF_MAX ||
        bytes > UINTPTR_MAX - (uintptr_t)x->data)
        return error_set(TUTTI_ERR_ARGUMENT, "the size of %s overflows: %zu by %zu (%s) elements of %s", name,
                         x->columns, x->stride, stride_names[which], tutti_dtype_name(x->dtype));
    TRY(memory_locate(name, x->data, bytes, &x->memory));

    /* A card loads a complex number at once, and a misaligned load ends its context. */
    size_t alignment = dtype_table[x->dtype].family == FAMILY_COMPLEX && !x->memory ? element / 2 : element;
    if ((uintptr_t)x->data % alignment)
        return error_set(TUTTI_ERR_ARGUMENT, "%s is at %p, but %s elements need a multiple of %zu", name,
                         (void *)x->data, tutti_dtype_name(x->dtype), alignment);
    return TUTTI_OK;
}

/* Exact, because blocks of one larger matrix interleave without sharing an element. */
static bool share_elements(const matrix *c, const matrix *x)
{
    size_t span = matrix_span_bytes(x), pitch = matrix_pitch(x);

    if (!ranges_overlap(c->data, matrix_span_bytes(c), x->data, span))
        return false;
    for (size_t j = 0; j < c->columns; j++) {
        const char *column = matrix_at(c, 0, j);
        uintptr_t end = (uintptr_t)column + matrix_column_bytes(c);
        if (end <= (uintptr_t)x->data)
            continue;
        /* If any column of x meets this one, the last that starts before its end does. */
        size_t last = size_min((end - 1 - (uintptr_t)x->data) / pitch, x->columns - 1);
        if (ranges_overlap(column, matrix_column_bytes(c), matrix_at(x, 0, last), matrix_column_bytes(x)))
            return true;
    }
    return false;
}

static tutti_status check_matrices(product *p, tutti_order order)
{
    matrix *x = p->matrices;

    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (x[i].stride < x[i].rows)
            return error_set(TUTTI_ERR_ARGUMENT, "%s is %zu, but each stored %s of %s has %zu elements",
                             stride_names[i], x[i].stride, order == TUTTI_ROW_MAJOR ? "row" : "column",
                             matrix_names[i], x[i].rows);
    }
    if (!p->m || !p->n)
        p->m = p->n = p->k = 0;
    for (int i = 0; i < MATRIX_COUNT; i++) {
        /* A BLAS checks the strides of matrices that it does not read: these pass for any m and n. */
        if (i == MATRIX_C ? !p->m : !p->k)
            x[i] = (matrix){.dtype = x[i].dtype, .stride = size_max(p->m, p->n)};
        else
            TRY(check_memory(i, &x[i]));
    }
    TRY(check_int("m", p->m));
    TRY(check_int("n", p->n));
    TRY(check_int("k", p->k));
    for (int i = 0; i < MATRIX_COUNT; i++)
        TRY(check_int(stride_names[i], x[i].stride));
    for (int i = 0; i < MATRIX_C; i++) {
        if (share_elements(&x[MATRIX_C], &x[i]))
            return error_set(TUTTI_ERR_ARGUMENT, "C (at %p) overlaps %s (at %p)", (void *)x[MATRIX_C].data,
                             matrix_names[i], (void *)x[i].data);
    }
    return TUTTI_OK;
}

tutti_status product_from_args(const tutti_gemm_args *args, product *checked, double **shares)
{
    tutti_gemm_args a;

    if (!args)
        return error_set(TUTTI_ERR_ARGUMENT, "args is null");
    TRY(sized_read("tutti_gemm_args", args, &a, sizeof a));
    if (!a.c_dtype)
        a.c_dtype = a.dtype;
    TRY(product_check_types(a.dtype, a.c_dtype));
    TRY(check_choice("order", (int)a.order, TUTTI_COLUMN_MAJOR, "tutti_order"));
    TRY(check_choice("trans_a", (int)a.trans_a, TUTTI_CONJ_TRANS, "tutti_trans"));
    TRY(check_choice("trans_b", (int)a.trans_b, TUTTI_CONJ_TRANS, "tutti_trans"));
    TRY(check_host_memory("alpha", a.alpha, dtype_table[a.dtype].wide_bytes));
    TRY(check_host_memory("beta", a.beta, dtype_table[a.dtype].wide_bytes));

    product p = {.m = a.m,
                 .n = a.n,
                 .matrices = {shape(a.a, a.dtype, a.m, a.k, a.lda, a.trans_a, a.order),
                              shape(a.b, a.dtype, a.k, a.n, a.ldb, a.trans_b, a.order),
                              shape(a.c, a.c_dtype, a.m, a.n, a.ldc, TUTTI_NO_TRANS, a.order)}};
    p.k = read_scalar(a.alpha, a.dtype, 1, &p.alpha) ? a.k : 0;
    p.reads_c = read_scalar(a.beta, a.dtype, 0, &p.beta);
    TRY(check_matrices(&p, a.order));

    /* A BLAS may still multiply its empty sum by alpha, which could be infinite. */
    if (!p.k)
        memset(&p.alpha, 0, sizeof p.alpha);
    *checked = p;
    if (shares)
        *shares = a.shares;
    if (a.order == TUTTI_ROW_MAJOR) {
        /* The transpose of A B is the transpose of B times that of A. */
        checked->m = p.n;
        checked->n = p.m;
        checked->matrices[MATRIX_A] = p.matrices[MATRIX_B];
        checked->matrices[MATRIX_B] = p.matrices[MATRIX_A];
    }
    return TUTTI_OK;
}

matrix matrix_block(const matrix *x, size_t row, size_t column, size_t rows, size_t columns)
{
    matrix block = *x;

    block.data = matrix_at(x, row, column);
    block.rows = rows;
    block.columns = columns;
    return block;
}

matrix matrix_moved(const matrix *x, void *data, tutti_device *device)
{
    return (matrix){
        data, x->dtype, x->rows, x->columns, x->rows, x->trans, device == device_cpu() ? NULL : device};
}

/* The block of op(x) that starts at (row, column). */
static matrix operand_block(const matrix *x, size_t row, size_t column, size_t height, size_t width)
{
    if (x->trans == TUTTI_NO_TRANS)
        return matrix_block(x, row, column, height, width);
    /* NOLINTNEXTLINE(readability-suspicious-call-argument): it is stored transposed. */
    return matrix_block(x, column, row, width, height);
}

product product_step(const product *p, piece part, size_t first, size_t depth)
{
    const matrix *x = p->matrices;
    product step = *p;

    step.m = part.height;
    step.n = part.width;
    step.k = size_min(depth, p->k - first);
    step.matrices[MATRIX_C] = operand_block(&x[MATRIX_C], part.row, part.column, step.m, step.n);
    if (step.k) {
        step.matrices[MATRIX_A] = operand_block(&x[MATRIX_A], part.row, first, step.m, step.k);
        step.matrices[MATRIX_B] = operand_block(&x[MATRIX_B], first, part.column, step.k, step.n);
    }
    if (first)
        step.reads_c = read_scalar(NULL, x[MATRIX_C].dtype, 1, &step.beta);
    return step;
}

double product_element_flops(const product *p)
{
    return (dtype_table[p->matrices[MATRIX_C].dtype].family == FAMILY_COMPLEX ? 8 : 2) *
           (double)size_max(p->k, 1);
}
