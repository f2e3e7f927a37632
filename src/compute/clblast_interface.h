/* As much of CLBlast's C interface as Tutti uses, so that building needs no CLBlast. A test compares it with
 * CLBlast's header. */
#ifndef COMPUTE_CLBLAST_INTERFACE_H
#define COMPUTE_CLBLAST_INTERFACE_H

#include "device/opencl/driver.h"

/* X(our name, CLBlast's name, value) */
#define BLAST_CONSTANTS(X)                                     \
    X(BLAST_COLUMN_MAJOR, CLBlastLayoutColMajor, 102)          \
    X(BLAST_NO_TRANS, CLBlastTransposeNo, 111)                 \
    X(BLAST_TRANS, CLBlastTransposeYes, 112)                   \
    X(BLAST_CONJ_TRANS, CLBlastTransposeConjugate, 113)        \
    X(BLAST_INVALID_DIMENSION, CLBlastInvalidDimension, -1017) \
    X(BLAST_F32, CLBlastPrecisionSingle, 32)                   \
    X(BLAST_F64, CLBlastPrecisionDouble, 64)                   \
    X(BLAST_COMPLEX_F32, CLBlastPrecisionComplexSingle, 3232)  \
    X(BLAST_COMPLEX_F64, CLBlastPrecisionComplexDouble, 6464)

enum {
#define X(ours, theirs, value) ours = (value),
    BLAST_CONSTANTS(X)
#undef X
};

/* These are passed as cl_float2 and cl_double2 are. */
typedef struct {
    _Alignas(8) float parts[2];
} blast_complex_f32;

typedef struct {
    _Alignas(16) double parts[2];
} blast_complex_f64;

/* The order, the transposes, m, n and k. */
#define BLAST_SHAPE unsigned, unsigned, unsigned, size_t, size_t, size_t

/* A matrix is a buffer, an offset and a leading dimension. */
#define BLAST_GEMM(scalar_type)                                                                        \
    (BLAST_SHAPE, scalar_type, ocl_mem, size_t, size_t, ocl_mem, size_t, size_t, scalar_type, ocl_mem, \
     size_t, size_t, ocl_queue *, ocl_event *, ocl_mem)
#define BLAST_ROOM (BLAST_SHAPE, size_t, size_t, size_t, size_t, size_t, size_t, ocl_queue *, size_t *)

#define BLAST_FUNCTIONS(X)                                                   \
    X(sgemm, CLBlastSgemmWithTempBuffer, int, BLAST_GEMM(float))             \
    X(dgemm, CLBlastDgemmWithTempBuffer, int, BLAST_GEMM(double))            \
    X(cgemm, CLBlastCgemmWithTempBuffer, int, BLAST_GEMM(blast_complex_f32)) \
    X(zgemm, CLBlastZgemmWithTempBuffer, int, BLAST_GEMM(blast_complex_f64)) \
    X(s_room, CLBlastSGemmTempBufferSize, int, BLAST_ROOM)                   \
    X(d_room, CLBlastDGemmTempBufferSize, int, BLAST_ROOM)                   \
    X(c_room, CLBlastCGemmTempBufferSize, int, BLAST_ROOM)                   \
    X(z_room, CLBlastZGemmTempBufferSize, int, BLAST_ROOM)                   \
    X(set_parameters, CLBlastOverrideParameters, int,                        \
      (ocl_device, const char *, unsigned, size_t, const char **, const size_t *))

#endif
