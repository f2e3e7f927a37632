#include "handle.h"

#include <stdlib.h>
#include <time.h>

#include "operation.h"
#include "registration.h"

#define HANDLE_MAGIC UINT64_C(0x6c63636e69747574)

static _Atomic(ncclComm_t) handles;

ncclResult_t handle_create(const handle_terms *terms, ncclComm_t *created)
{
    ncclComm_t comm = malloc(sizeof *comm);

    if (!comm)
        return fail_for_memory("a communicator");
    *comm = (struct ncclComm){.magic = HANDLE_MAGIC,
                              .terms = *terms,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    comm->next = atomic_exchange(&handles, comm);
    *created = comm;
    return ncclSuccess;
}

ncclResult_t handle_check(const char *function, ncclComm_t comm)
{
    if (!comm)
        return fail_for_null(function, "the communicator");
    if (comm->magic != HANDLE_MAGIC)
        return fail(ncclInvalidArgument, "%s: %p is no communicator of Tutti's libnccl.so.2", function,
                    (void *)comm);
    if (comm->state == HANDLE_CLOSED)
        return fail(ncclInvalidArgument, "%s: \"%s\" has been destroyed or aborted", function,
                    comm->terms.name);
    return ncclSuccess;
}

/* These need the lock. */

static void await_jobs(ncclComm_t comm)
{
    while (comm->finished != comm->issued)
        pthread_cond_wait(&comm->changed, &comm->lock);
}

static bool has_calls(ncclComm_t comm)
{
    return comm->users > 0 || tutti_comm_busy(comm->links.data);
}

static ncclResult_t check_made(const char *function, ncclComm_t comm)
{
    TRY(handle_check(function, comm));
    if (comm->links.data)
        return ncclSuccess;
    TRY(failure_raise(&comm->failure));
    return fail(ncclInvalidUsage, "%s: \"%s\" is not made until its group ends", function, comm->terms.name);
}

static ncclResult_t check_open(const char *function, ncclComm_t comm)
{
    TRY(check_made(function, comm));
    if (comm->state != HANDLE_OPEN)
        return fail(ncclInvalidUsage, "%s: \"%s\" has been %s", function, comm->terms.name,
                    comm->state == HANDLE_REVOKED ? "revoked" : "finalized");
    if (comm->excused)
        comm->excused = false;
    return failure_raise(&comm->failure);
}

static ncclResult_t status_of(ncclComm_t comm)
{
    if (!comm->terms.blocking && comm->finished != comm->issued)
        return ncclInProgress;
    if (comm->excused)
        return ncclSuccess;
    TRY(failure_raise(&comm->failure));
    if (!comm->links.data)
        return comm->terms.blocking ? ncclSuccess : ncclInProgress;
    bool flushing = !comm->terms.blocking && comm->state == HANDLE_FINALIZED && has_calls(comm);
    TRY(from_tutti(tutti_comm_query(comm->links.data)));
    return flushing ? ncclInProgress : ncclSuccess;
}

ncclResult_t handle_enter(const char *function, ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    await_jobs(comm);
    ncclResult_t result = check_open(function, comm);
    comm->users += !result;
    pthread_mutex_unlock(&comm->lock);
    return result;
}

void handle_leave(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    if (--comm->users == 0 && comm->state != HANDLE_OPEN)
        pthread_cond_broadcast(&comm->changed);
    pthread_mutex_unlock(&comm->lock);
}

ncclResult_t handle_await_size(const char *function, ncclComm_t comm)
{
    TRY(handle_check(function, comm));
    if (comm->size > 0)
        return ncclSuccess;
    pthread_mutex_lock(&comm->lock);
    await_jobs(comm);
    ncclResult_t result = check_made(function, comm);
    pthread_mutex_unlock(&comm->lock);
    return result;
}

unsigned handle_begin_job(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    unsigned ticket = comm->issued++;
    pthread_mutex_unlock(&comm->lock);
    return ticket;
}

void handle_await_turn(ncclComm_t comm, unsigned ticket)
{
    pthread_mutex_lock(&comm->lock);
    while (comm->finished != ticket)
        pthread_cond_wait(&comm->changed, &comm->lock);
    pthread_mutex_unlock(&comm->lock);
}

void handle_end_job(ncclComm_t comm, const failure *outcome)
{
    pthread_mutex_lock(&comm->lock);
    if (outcome && comm->state != HANDLE_CLOSED)
        failure_keep(&comm->failure, failure_raise(outcome));
    comm->finished++;
    pthread_cond_broadcast(&comm->changed);
    pthread_mutex_unlock(&comm->lock);
}

void handle_await_jobs(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    await_jobs(comm);
    pthread_mutex_unlock(&comm->lock);
}

void handle_interrupt(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    if (has_calls(comm))
        tutti_comm_abort(comm->links.data);
    pthread_mutex_unlock(&comm->lock);
}

void handle_await_calls(ncclComm_t comm)
{
    enum { SHORTEST_NANOSECONDS = 20000, LONGEST_NANOSECONDS = 10000000 };

    pthread_mutex_lock(&comm->lock);
    for (long pause = SHORTEST_NANOSECONDS; has_calls(comm);
         pause += pause < LONGEST_NANOSECONDS ? pause / 4 : 0) {
        pthread_mutex_unlock(&comm->lock);
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        pthread_mutex_lock(&comm->lock);
    }
    pthread_mutex_unlock(&comm->lock);
}

ncclResult_t handle_status(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    ncclResult_t result = status_of(comm);
    pthread_mutex_unlock(&comm->lock);
    return result;
}

ncclResult_t handle_release(ncclComm_t comm)
{
    pthread_mutex_lock(&comm->lock);
    comm->state = HANDLE_CLOSED;
    while (comm->users > 0 || comm->finished != comm->issued)
        pthread_cond_wait(&comm->changed, &comm->lock);
    handle_links links = comm->links;
    workspace space = comm->workspace;
    comm->links = (handle_links){0};
    comm->workspace = (workspace){0};
    failure_forget(&comm->failure);
    operations_free(&comm->operations);
    registrations_free(&comm->registrations);
    pthread_mutex_unlock(&comm->lock);

    tutti_comm_destroy(links.control);
    ncclResult_t result = from_tutti(tutti_comm_destroy(links.data));
    workspace_free(&space);
    return result;
}
