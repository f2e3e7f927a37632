#include "dense.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

double half_to_double(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);

    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

double complex dense_get(const dense_matrix *x, size_t index)
{
    const void *data = x->data;

    switch (x->dtype) {
    case TUTTI_F16:
        return half_to_double(((const uint16_t *)data)[index]);
    case TUTTI_F32:
        return ((const float *)data)[index];
    case TUTTI_F64:
        return ((const double *)data)[index];
    case TUTTI_COMPLEX_F32:
        return ((const float complex *)data)[index];
    default:
        return ((const double complex *)data)[index];
    }
}

void dense_set(dense_matrix *x, size_t index, double complex value)
{
    void *data = x->data;

    if (x->dtype == TUTTI_F32)
        ((float *)data)[index] = (float)creal(value);
    else if (x->dtype == TUTTI_F64)
        ((double *)data)[index] = creal(value);
    else if (x->dtype == TUTTI_COMPLEX_F32)
        ((float complex *)data)[index] = (float complex)value;
    else
        ((double complex *)data)[index] = value;
}

tutti_status dense_allocate(dense_matrix *x, const char *name)
{
    x->data = calloc(size_max(x->rows * x->columns, 1), dtype_table[x->dtype].bytes);
    if (!x->data)
        return error_set(TUTTI_ERR_MEMORY, "out of host memory for %.900s, which is %zu x %zu of %s", name,
                         x->rows, x->columns, dtype_table[x->dtype].name);
    return TUTTI_OK;
}
