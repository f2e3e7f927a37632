/* What a communicator tells of itself, and the ways in which it ends. */
#include "group.h"

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    TRY(handle_await_size(__func__, comm));
    if (!count)
        return fail_for_null(__func__, "the place for the count");
    *count = comm->size;
    return ncclSuccess;
}
PROFILED(ncclCommCount);

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    TRY(handle_await_size(__func__, comm));
    if (!rank)
        return fail_for_null(__func__, "the place for the rank");
    *rank = comm->rank;
    return ncclSuccess;
}
PROFILED(ncclCommUserRank);

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    TRY(handle_check(__func__, comm));
    if (!device)
        return fail_for_null(__func__, "the place for the device");
    *device = comm->terms.place.card;
    return ncclSuccess;
}
PROFILED(ncclCommCuDevice);

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    TRY(handle_check(__func__, comm));
    if (!asyncError)
        return fail_for_null(__func__, "the place for the error");
    *asyncError = handle_status(comm);
    return ncclSuccess;
}
PROFILED(ncclCommGetAsyncError);

static ncclResult_t stop_calls(const char *function, ncclComm_t comm, handle_state state)
{
    handle_state was = HANDLE_OPEN;

    if (atomic_compare_exchange_strong(&comm->state, &was, state))
        return ncclSuccess;
    TRY(handle_check(function, comm));
    return fail(ncclInvalidArgument, "%s: \"%s\" has been %s", function, comm->terms.name,
                was == HANDLE_REVOKED ? "revoked" : "finalized");
}

static ncclResult_t finalize(ncclComm_t comm)
{
    TRY(stop_calls("ncclCommFinalize", comm, HANDLE_FINALIZED));
    if (comm->terms.blocking)
        handle_await_calls(comm);
    return handle_status(comm);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_check(__func__, comm));
    return group_add_ending(finalize, comm);
}
PROFILED(ncclCommFinalize);

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_check(__func__, comm));
    if (revokeFlags != NCCL_REVOKE_DEFAULT)
        return fail(ncclInvalidArgument, "%s: the flags are %d, but must be 0", __func__, revokeFlags);
    TRY(stop_calls(__func__, comm, HANDLE_REVOKED));
    comm->excused = true;
    handle_interrupt(comm);
    handle_await_calls(comm);
    return ncclSuccess;
}
PROFILED(ncclCommRevoke);

/* The handle stays open while it waits for other ranks, so that a watchdog can still abort it. */
static ncclResult_t destroy(ncclComm_t comm)
{
    handle_await_jobs(comm);
    handle_await_calls(comm);
    return handle_release(comm);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_check(__func__, comm));
    return group_add_ending(destroy, comm);
}
PROFILED(ncclCommDestroy);

static ncclResult_t discard(ncclComm_t comm)
{
    handle_release(comm);
    return ncclSuccess;
}

/* Freeing waits for all of the card's work. In a group it therefore follows the interruption of every
 * communicator that the group aborts. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_check(__func__, comm));
    comm->state = HANDLE_CLOSED;
    handle_interrupt(comm);
    return group_add_ending(discard, comm);
}
PROFILED(ncclCommAbort);
