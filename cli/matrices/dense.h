/* A matrix in host memory, as a file holds it. */
#ifndef CLI_MATRICES_DENSE_H
#define CLI_MATRICES_DENSE_H

#include <complex.h>

#include "base/types.h"

typedef struct {
    tutti_dtype dtype; /* float16, float32, float64, complex64 or complex128 */
    size_t rows, columns;
    bool by_columns;
    int dimensions; /* below 2 for NumPy's vectors and scalars, which have one row */
    char *data;
} dense_matrix;

/* Told, now and then, of the fraction that has been read or written. */
typedef void (*file_progress)(double fraction);

static inline bool dense_is_complex(const dense_matrix *x)
{
    return dtype_table[x->dtype].family == FAMILY_COMPLEX;
}

static inline size_t dense_index(const dense_matrix *x, size_t row, size_t column)
{
    return x->by_columns ? column * x->rows + row : row * x->columns + column;
}

double half_to_double(uint16_t bits);
double complex dense_get(const dense_matrix *x, size_t index);

/* Rounds to the matrix's type, which is not float16. */
void dense_set(dense_matrix *x, size_t index, double complex value);

/* Gives it zeros, for `free`. */
tutti_status dense_allocate(dense_matrix *x, const char *name);

#endif
