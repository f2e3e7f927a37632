/* The matrix products of clBLAS 2.12, made by Tutti on all the queues that they are given. */
#ifndef TUTTI_CLBLAS_H
#define TUTTI_CLBLAS_H

#include "clBLAS-complex.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum clblasOrder_ { clblasRowMajor = 0, clblasColumnMajor = 1 } clblasOrder;
typedef enum clblasTranspose_ { clblasNoTrans = 0, clblasTrans = 1, clblasConjTrans = 2 } clblasTranspose;

/* No function here takes these three, but programs name them. */
typedef enum clblasUplo_ { clblasUpper = 0, clblasLower = 1 } clblasUplo;
typedef enum clblasDiag_ { clblasUnit = 0, clblasNonUnit = 1 } clblasDiag;
typedef enum clblasSide_ { clblasLeft = 0, clblasRight = 1 } clblasSide;

/* A function may also pass on any other OpenCL error. */
typedef enum clblasStatus_ {
    clblasSuccess = CL_SUCCESS,
    clblasCompilerNotAvailable = CL_COMPILER_NOT_AVAILABLE,
    clblasOutOfResources = CL_OUT_OF_RESOURCES,
    clblasOutOfHostMemory = CL_OUT_OF_HOST_MEMORY,
    clblasBuildProgramFailure = CL_BUILD_PROGRAM_FAILURE,
    clblasInvalidValue = CL_INVALID_VALUE,
    clblasInvalidDevice = CL_INVALID_DEVICE,
    clblasInvalidContext = CL_INVALID_CONTEXT,
    clblasInvalidCommandQueue = CL_INVALID_COMMAND_QUEUE,
    clblasInvalidMemObject = CL_INVALID_MEM_OBJECT,
    clblasInvalidEventWaitList = CL_INVALID_EVENT_WAIT_LIST,
    clblasInvalidOperation = CL_INVALID_OPERATION,

    clblasNotImplemented = -1024,
    clblasNotInitialized = -1023,
    clblasInvalidMatA = -1022,
    clblasInvalidMatB = -1021,
    clblasInvalidMatC = -1020,
    clblasInvalidVecX = -1019,
    clblasInvalidVecY = -1018,
    clblasInvalidDim = -1017,
    clblasInvalidLeadDimA = -1016,
    clblasInvalidLeadDimB = -1015,
    clblasInvalidLeadDimC = -1014,
    clblasInvalidIncX = -1013,
    clblasInvalidIncY = -1012,
    clblasInsufficientMemMatA = -1011,
    clblasInsufficientMemMatB = -1010,
    clblasInsufficientMemMatC = -1009,
    clblasInsufficientMemVecX = -1008,
    clblasInsufficientMemVecY = -1007
} clblasStatus;

/* Gives 2, 12 and 0. Needs no set-up. */
clblasStatus clblasGetVersion(cl_uint *major, cl_uint *minor, cl_uint *patch);

/* Set-ups are counted, and the library works until as many teardowns have followed. Any thread may call any
 * function at any time. */
clblasStatus clblasSetup(void);
void clblasTeardown(void);

/* C = alpha op(A) op(B) + beta C, where op(A) is M by K and op(B) is K by N. Offsets and leading dimensions
 * count elements. The matrices may share a buffer, but C shares no element with A or B.
 *
 * The queues belong to the buffers' context, and each computes a part of C. They start after the wait list,
 * and after the work that is on any of them. The call itself waits for nothing but the compiler.
 *
 * `events` is null, or gets one event for each queue, which the caller releases. Any one of them, like any
 * one queue, completes only with all of C. A call that fails fills in none. */
clblasStatus clblasSgemm(clblasOrder order, clblasTranspose transA, clblasTranspose transB, size_t M,
                         size_t N, size_t K, cl_float alpha, cl_mem A, size_t offA, size_t lda, cl_mem B,
                         size_t offB, size_t ldb, cl_float beta, cl_mem C, size_t offC, size_t ldc,
                         cl_uint numCommandQueues, cl_command_queue *commandQueues,
                         cl_uint numEventsInWaitList, const cl_event *eventWaitList, cl_event *events);
clblasStatus clblasDgemm(clblasOrder order, clblasTranspose transA, clblasTranspose transB, size_t M,
                         size_t N, size_t K, cl_double alpha, cl_mem A, size_t offA, size_t lda, cl_mem B,
                         size_t offB, size_t ldb, cl_double beta, cl_mem C, size_t offC, size_t ldc,
                         cl_uint numCommandQueues, cl_command_queue *commandQueues,
                         cl_uint numEventsInWaitList, const cl_event *eventWaitList, cl_event *events);
clblasStatus clblasCgemm(clblasOrder order, clblasTranspose transA, clblasTranspose transB, size_t M,
                         size_t N, size_t K, FloatComplex alpha, cl_mem A, size_t offA, size_t lda, cl_mem B,
                         size_t offB, size_t ldb, FloatComplex beta, cl_mem C, size_t offC, size_t ldc,
                         cl_uint numCommandQueues, cl_command_queue *commandQueues,
                         cl_uint numEventsInWaitList, const cl_event *eventWaitList, cl_event *events);
clblasStatus clblasZgemm(clblasOrder order, clblasTranspose transA, clblasTranspose transB, size_t M,
                         size_t N, size_t K, DoubleComplex alpha, cl_mem A, size_t offA, size_t lda, cl_mem B,
                         size_t offB, size_t ldb, DoubleComplex beta, cl_mem C, size_t offC, size_t ldc,
                         cl_uint numCommandQueues, cl_command_queue *commandQueues,
                         cl_uint numEventsInWaitList, const cl_event *eventWaitList, cl_event *events);

#ifdef __cplusplus
}
#endif

#endif
