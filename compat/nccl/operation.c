#include "operation.h"

#include <stdlib.h>
#include <string.h>

/* Numbers are dealt out across the process, so that no communicator knows another's, or a destroyed one. */
typedef struct operation {
    ncclRedOp_t number;
    tutti_dtype dtype;
    factor by;
    struct operation *next;
} operation;

ncclResult_t operation_dtype(const char *function, ncclDataType_t type, tutti_dtype *dtype)
{
    static const tutti_dtype dtypes[ncclNumTypes] = {
        [ncclInt8] = TUTTI_I8,       [ncclUint8] = TUTTI_U8,          [ncclInt32] = TUTTI_I32,
        [ncclUint32] = TUTTI_U32,    [ncclInt64] = TUTTI_I64,         [ncclUint64] = TUTTI_U64,
        [ncclFloat16] = TUTTI_F16,   [ncclFloat32] = TUTTI_F32,       [ncclFloat64] = TUTTI_F64,
        [ncclBfloat16] = TUTTI_BF16, [ncclFloat8e4m3] = TUTTI_F8E4M3, [ncclFloat8e5m2] = TUTTI_F8E5M2};

    if ((unsigned)type >= ncclNumTypes)
        return fail(ncclInvalidArgument, "%s: type %d is not from 0 to %d", function, (int)type,
                    ncclNumTypes - 1);
    *dtype = dtypes[type];
    return ncclSuccess;
}

static ncclResult_t look_up(const char *function, ncclComm_t comm, ncclRedOp_t op, bool removes,
                            operation *copy)
{
    pthread_mutex_lock(&comm->lock);
    operation **link = &comm->operations;
    while (*link && (*link)->number != op)
        link = &(*link)->next;
    operation *found = *link;
    if (found)
        *copy = *found;
    if (found && removes)
        *link = found->next;
    pthread_mutex_unlock(&comm->lock);
    if (!found)
        return fail(ncclInvalidArgument, "%s: operation %d is none that was made for \"%s\" and still exists",
                    function, (int)op, comm->terms.name);
    if (removes)
        free(found);
    return ncclSuccess;
}

ncclResult_t operation_find(const char *function, ncclComm_t comm, ncclRedOp_t op, tutti_dtype dtype,
                            tutti_op *found, factor *by)
{
    static const tutti_op ops[ncclNumOps] = {[ncclSum] = TUTTI_SUM,
                                             [ncclProd] = TUTTI_PROD,
                                             [ncclMax] = TUTTI_MAX,
                                             [ncclMin] = TUTTI_MIN,
                                             [ncclAvg] = TUTTI_AVG};
    operation made;

    if ((unsigned)op < ncclNumOps) {
        *found = ops[op];
        return ncclSuccess;
    }
    TRY(look_up(function, comm, op, false, &made));
    if (made.dtype != dtype)
        return fail(ncclInvalidArgument, "%s: the operation was made for %s, but the call's type is %s",
                    function, tutti_dtype_name(made.dtype), tutti_dtype_name(dtype));
    *found = TUTTI_SUM;
    *by = made.by;
    return ncclSuccess;
}

void operations_free(operation **list)
{
    for (operation *entry; (entry = *list);) {
        *list = entry->next;
        free(entry);
    }
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm)
{
    static atomic_uint made;
    tutti_dtype dtype;

    TRY(handle_check(__func__, comm));
    TRY(operation_dtype(__func__, datatype, &dtype));
    if (!op || !scalar)
        return fail_for_null(__func__, op ? "the scalar" : "the place for the operation");
    if (residence != ncclScalarDevice && residence != ncclScalarHostImmediate)
        return fail(ncclInvalidArgument, "%s: residence %d is neither 0 nor 1", __func__, (int)residence);
    operation *entry = malloc(sizeof *entry);
    if (!entry)
        return fail_for_memory("an operation");
    *entry = (operation){.number = (ncclRedOp_t)(ncclNumOps + made++ % (ncclMaxRedOp - ncclNumOps)),
                         .dtype = dtype,
                         .by.bytes = tutti_dtype_size(dtype)};
    if (residence == ncclScalarDevice)
        entry->by.address = scalar;
    else
        memcpy(&entry->by.value, scalar, entry->by.bytes);
    *op = entry->number;
    pthread_mutex_lock(&comm->lock);
    entry->next = comm->operations;
    comm->operations = entry;
    pthread_mutex_unlock(&comm->lock);
    return ncclSuccess;
}
PROFILED(ncclRedOpCreatePreMulSum);

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    TRY(handle_check(__func__, comm));
    return look_up(__func__, comm, op, true, &(operation){0});
}
PROFILED(ncclRedOpDestroy);
