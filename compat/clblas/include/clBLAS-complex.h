/* clBLAS's complex numbers. */
#ifndef TUTTI_CLBLAS_COMPLEX_H
#define TUTTI_CLBLAS_COMPLEX_H

#include <CL/cl.h>

typedef cl_float2 FloatComplex;
typedef cl_double2 DoubleComplex;

#define CREAL(number) ((number).s[0])
#define CIMAG(number) ((number).s[1])

static __inline FloatComplex floatComplex(float real, float imaginary)
{
    FloatComplex number;

    CREAL(number) = real;
    CIMAG(number) = imaginary;
    return number;
}

static __inline DoubleComplex doubleComplex(double real, double imaginary)
{
    DoubleComplex number;

    CREAL(number) = real;
    CIMAG(number) = imaginary;
    return number;
}

#endif
