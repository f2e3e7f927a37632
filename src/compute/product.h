/* A GEMM call that has been checked, and brought to column-major order. */
#ifndef COMPUTE_PRODUCT_H
#define COMPUTE_PRODUCT_H

#include <stdbool.h>

#include "tutti/gemm.h"

/* As it is stored: column j starts j * stride elements in. A matrix that the call does not use is empty. */
typedef struct {
    char *data;
    tutti_dtype dtype;
    size_t rows, columns, stride;
    tutti_trans trans;
    tutti_device *memory; /* as memory_locate gives it */
} matrix;

/* The real part, then the imaginary part. */
typedef union {
    float narrow[2];
    _Alignas(16) double wide[2]; /* as cuDoubleComplex is */
} scalar;

enum { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_COUNT };

typedef struct {
    size_t m, n, k; /* at most INT_MAX, like the strides; k is 0 if alpha is */
    scalar alpha, beta;
    bool reads_c;
    matrix matrices[MATRIX_COUNT];
} product;

/* A block of C. */
typedef struct {
    size_t row, column, height, width;
} piece;

/* Refusals use the caller's names for the matrices, whatever their order. `shares` may be null. */
tutti_status product_from_args(const tutti_gemm_args *args, product *checked, double **shares);

tutti_status product_check_types(tutti_dtype dtype, tutti_dtype c_dtype);

/* Refuses an argument that is in a device's memory. It may be null. */
tutti_status check_host_memory(const char *name, const void *given, size_t bytes);

/* What the terms from `first` to `first + depth` of the sums add to a piece of C. Only the step that starts
 * at 0 scales C. */
product product_step(const product *p, piece part, size_t first, size_t depth);

/* Real operations for each element of C. */
double product_element_flops(const product *p);

/* The block of x, as it is stored, that starts at (row, column). */
matrix matrix_block(const matrix *x, size_t row, size_t column, size_t rows, size_t columns);

/* x's shape without gaps, at `data` in the memory of `device`. */
matrix matrix_moved(const matrix *x, void *data, tutti_device *device);

static inline size_t matrix_column_bytes(const matrix *x)
{
    return x->rows * tutti_dtype_size(x->dtype);
}

static inline size_t matrix_bytes(const matrix *x)
{
    return matrix_column_bytes(x) * x->columns;
}

/* Bytes from one column to the next. */
static inline size_t matrix_pitch(const matrix *x)
{
    return x->stride * tutti_dtype_size(x->dtype);
}

/* From the first element to the end of the last. */
static inline size_t matrix_span_bytes(const matrix *x)
{
    return x->columns ? (x->columns - 1) * matrix_pitch(x) + matrix_column_bytes(x) : 0;
}

static inline bool matrix_has_gaps(const matrix *x)
{
    return x->columns > 1 && x->stride != x->rows;
}

static inline char *matrix_at(const matrix *x, size_t row, size_t column)
{
    return x->data + (column * x->stride + row) * tutti_dtype_size(x->dtype);
}

#endif
