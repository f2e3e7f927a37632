/* NCCL's types and reduction operations, in Tutti's terms. */
#ifndef NCCL_OPERATION_H
#define NCCL_OPERATION_H

#include "handle.h"

ncclResult_t operation_dtype(const char *function, ncclDataType_t type, tutti_dtype *dtype);

/* A pre-multiplied sum is TUTTI_SUM with a factor. */
ncclResult_t operation_find(const char *function, ncclComm_t comm, ncclRedOp_t op, tutti_dtype dtype,
                            tutti_op *found, factor *by);

void operations_free(struct operation **list);

#endif
