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

/* Refusals use the caller's names for the matrices, whatever their order. */
tutti_status product_from_args(const tutti_gemm_args *args, product *checked);

static inline size_t matrix_column_bytes(const matrix *x)
{
    return x->rows * tutti_dtype_size(x->dtype);
}

static inline char *matrix_at(const matrix *x, size_t row, size_t column)
{
    return x->data + (column * x->stride + row) * tutti_dtype_size(x->dtype);
}

#endif
