/* What an ncclComm_t points to, and how threads share it. */
#ifndef NCCL_HANDLE_H
#define NCCL_HANDLE_H

#include <pthread.h>
#include <stdatomic.h>

#include "place.h"
#include "workspace.h"

enum { NAME_BYTES = 64 };

typedef enum { HANDLE_OPEN, HANDLE_FINALIZED, HANDLE_REVOKED, HANDLE_CLOSED } handle_state;

/* What the program chose. */
typedef struct {
    place place;
    bool blocking;
    char name[NAME_BYTES];
} handle_terms;

/* `data` carries the program's calls. `control` has the same ranks on the CPU, and only makes further
 * communicators; so that works after `data` has failed, and never waits for a stream. */
typedef struct {
    tutti_comm *data, *control;
    uint64_t clique; /* the same for all ranks of one communicator */
} handle_links;

/* A handle outlives its communicator, since a thread may be just about to use one that another aborts. */
struct ncclComm {
    uint64_t magic;
    ncclComm_t next;
    handle_terms terms;
    atomic_int rank, size; /* 0 until they are known */
    workspace workspace;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    handle_links links; /* fixed while there are users or jobs */
    _Atomic handle_state state;
    unsigned users;            /* calls under way on `data` */
    unsigned issued, finished; /* jobs, which run in the order of their tickets */
    failure failure;           /* of the job that made it, or of one that had no caller to tell */
    atomic_bool excused;       /* the program has answered a failure with a revoke or a shrink */
    struct registration *registrations;
    struct operation *operations;
};

ncclResult_t handle_create(const handle_terms *terms, ncclComm_t *created);

/* Refuses what is no handle, or a closed one. */
ncclResult_t handle_check(const char *function, ncclComm_t comm);

/* Waits for the handle's jobs, and makes the caller a user of links.data until it leaves. */
ncclResult_t handle_enter(const char *function, ncclComm_t comm);
void handle_leave(ncclComm_t comm);

/* Rank and size, after waiting for the job that finds them. */
ncclResult_t handle_await_size(const char *function, ncclComm_t comm);

/* A job makes the communicator, derives another from it, or runs its calls in the background. Meanwhile a
 * non-blocking one is in progress. The failure, which may be null, becomes the communicator's. */
unsigned handle_begin_job(ncclComm_t comm);
void handle_await_turn(ncclComm_t comm, unsigned ticket);
void handle_end_job(ncclComm_t comm, const failure *outcome);
void handle_await_jobs(ncclComm_t comm);

/* Ends this rank's calls, if it has any. Other ranks hear of it only then. */
void handle_interrupt(ncclComm_t comm);

/* Waits until this rank's calls have ended, also on the card. */
void handle_await_calls(ncclComm_t comm);

/* What ncclCommGetAsyncError gives. */
ncclResult_t handle_status(ncclComm_t comm);

/* Closes the handle, waits for its users and jobs, and frees what it holds. */
ncclResult_t handle_release(ncclComm_t comm);

#endif
