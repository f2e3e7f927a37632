/* As much of cuBLAS's interface as Tutti uses, so that building needs no CUDA. A test compares it with the
 * toolkit's headers. */
#ifndef COMPUTE_CUBLAS_INTERFACE_H
#define COMPUTE_CUBLAS_INTERFACE_H

#include <stddef.h>

/* X(our name, NVIDIA's name, value) */
#define BLAS_CONSTANTS(X)                                                    \
    X(BLAS_OK, CUBLAS_STATUS_SUCCESS, 0)                                     \
    X(BLAS_NO_MEMORY, CUBLAS_STATUS_ALLOC_FAILED, 3)                         \
    X(BLAS_OLD_CARD, CUBLAS_STATUS_ARCH_MISMATCH, 8)                         \
    X(BLAS_UNSUPPORTED, CUBLAS_STATUS_NOT_SUPPORTED, 15)                     \
    X(BLAS_NO_TRANS, CUBLAS_OP_N, 0)                                         \
    X(BLAS_TRANS, CUBLAS_OP_T, 1)                                            \
    X(BLAS_CONJ_TRANS, CUBLAS_OP_C, 2)                                       \
    X(BLAS_F32, CUDA_R_32F, 0)                                               \
    X(BLAS_F64, CUDA_R_64F, 1)                                               \
    X(BLAS_F16, CUDA_R_16F, 2)                                               \
    X(BLAS_COMPLEX_F32, CUDA_C_32F, 4)                                       \
    X(BLAS_COMPLEX_F64, CUDA_C_64F, 5)                                       \
    X(BLAS_BF16, CUDA_R_16BF, 14)                                            \
    X(BLAS_SUM_IN_F32, CUBLAS_COMPUTE_32F, 68)                               \
    X(BLAS_SUM_IN_F64, CUBLAS_COMPUTE_64F, 70)                               \
    X(BLAS_WIDE_PARTS, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
    X(BLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT, -1)

enum {
#define X(ours, theirs, value) ours = (value),
    BLAS_CONSTANTS(X)
#undef X
};

typedef struct cublasContext *blas_handle;
struct CUstream_st;

#define BLAS_FUNCTIONS(X)                                                                         \
    X(create, cublasCreate_v2, unsigned, (blas_handle *))                                         \
    X(set_math, cublasSetMathMode, unsigned, (blas_handle, unsigned))                             \
    X(set_stream, cublasSetStream_v2, unsigned, (blas_handle, struct CUstream_st *))              \
    X(set_workspace, cublasSetWorkspace_v2, unsigned, (blas_handle, void *, size_t))              \
    X(status_text, cublasGetStatusString, const char *, (unsigned))                               \
    X(gemm, cublasGemmEx, unsigned,                                                               \
      (blas_handle, unsigned, unsigned, int, int, int, const void *, const void *, unsigned, int, \
       const void *, unsigned, int, const void *, void *, unsigned, int, unsigned, int))

#endif
