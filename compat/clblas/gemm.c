/* The four GEMM functions. */
#include "call.h"

static cl_int gemm(gemm_call call)
{
    cl_context context;

    TRY(call_check(&call, &context));
    if (call.order == clblasRowMajor) {
        /* Stored by rows, a matrix is its transpose stored by columns; and (A B)' is B' A'. */
        gemm_call given = call;
        call.order = clblasColumnMajor;
        call.m = given.n;
        call.n = given.m;
        call.matrices[MATRIX_A] = given.matrices[MATRIX_B];
        call.matrices[MATRIX_B] = given.matrices[MATRIX_A];
    }
    return call_split(&call, context);
}

#define GEMM_PARAMETERS(scalar)                                                                          \
    clblasOrder order, clblasTranspose transA, clblasTranspose transB, size_t M, size_t N, size_t K,     \
        scalar alpha, cl_mem A, size_t offA, size_t lda, cl_mem B, size_t offB, size_t ldb, scalar beta, \
        cl_mem C, size_t offC, size_t ldc, cl_uint numCommandQueues, cl_command_queue *commandQueues,    \
        cl_uint numEventsInWaitList, const cl_event *eventWaitList, cl_event *events

#define GEMM_CALL(dtype, reads_c)                                                                         \
    (clblasStatus)                                                                                        \
        gemm((gemm_call){dtype,                                                                           \
                         order,                                                                           \
                         M,                                                                               \
                         N,                                                                               \
                         K,                                                                               \
                         &alpha,                                                                          \
                         &beta,                                                                           \
                         reads_c,                                                                         \
                         {{A, offA, lda, transA}, {B, offB, ldb, transB}, {C, offC, ldc, clblasNoTrans}}, \
                         numCommandQueues,                                                                \
                         numEventsInWaitList,                                                             \
                         commandQueues,                                                                   \
                         eventWaitList,                                                                   \
                         events})

clblasStatus clblasSgemm(GEMM_PARAMETERS(cl_float))
{
    return GEMM_CALL(TUTTI_F32, beta != 0);
}

clblasStatus clblasDgemm(GEMM_PARAMETERS(cl_double))
{
    return GEMM_CALL(TUTTI_F64, beta != 0);
}

clblasStatus clblasCgemm(GEMM_PARAMETERS(FloatComplex))
{
    return GEMM_CALL(TUTTI_COMPLEX_F32, CREAL(beta) != 0 || CIMAG(beta) != 0);
}

clblasStatus clblasZgemm(GEMM_PARAMETERS(DoubleComplex))
{
    return GEMM_CALL(TUTTI_COMPLEX_F64, CREAL(beta) != 0 || CIMAG(beta) != 0);
}
