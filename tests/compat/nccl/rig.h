/* What the tests of libnccl.so.2 share. They run on the CPU, or with the argument `card` on the first card.
 */
#ifndef TESTS_COMPAT_NCCL_RIG_H
#define TESTS_COMPAT_NCCL_RIG_H

#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "support/job.h"

/* The call must give `result`, and the last error must then contain `text`. */
#define check_gives(call, result, text) rig_check((call), (result), (text), __FILE__, __LINE__)
#define check_nccl(call) check_gives(call, ncclSuccess, "")

/* All `count` elements must be `first`, `first + 1` and so on. */
#define check_ramp(m, buffer, count, first) \
    rig_check_ramp((m), (buffer), (count), (first), 1, __FILE__, __LINE__)
#define check_steps(m, buffer, count, first, step) \
    rig_check_ramp((m), (buffer), (count), (first), (step), __FILE__, __LINE__)

enum { MOST_BUFFERS = 16 };

typedef struct {
    ncclComm_t comm;
    int rank, size, next, previous;
    tutti_stream *stream; /* null on the CPU */
    cudaStream_t native;
    void *buffers[MOST_BUFFERS];
    int buffer_count;
    bool pooled; /* they come from the card's pool, which other processes can't map; that needs a context */
} member;

extern bool rig_on_card;

/* Exits as skipped if a card is asked for and absent. A second argument picks the tests that match it. */
void rig_start(int argc, char **argv);
bool rig_on_real_card(void);

/* One of the driver's functions. */
void rig_driver(const char *name, void *function);

/* Makes the first card current, as cudaSetDevice would. */
void rig_enter_card(void);

job rig_job(int size, bool processes);
ncclUniqueId rig_id(const job_rank *self);
tutti_stream *rig_stream(void);

/* Opening gives the member a stream. Closing destroys the communicator, unless that is null, and the rest. */
member member_open(ncclComm_t comm);
member member_join(const job_rank *self, ncclConfig_t *config);
void member_close(member *m);

/* These last until the member is closed or tidied. A ramp is `first`, `first + 1` and so on. */
void *member_alloc(member *m, size_t bytes);
int32_t *member_ramp(member *m, size_t count, int32_t first);
void member_tidy(member *m);

/* Both wait for the member's stream. */
void member_write(const member *m, void *to, const void *from, size_t bytes);
void member_read(const member *m, void *to, const void *from, size_t bytes);

/* An allreduce that must give the right sum. */
void member_prove(member *m);

/* An allgather made of sends and receives, which leaves a ramp from 0. */
int32_t *member_begin_ring(member *m, size_t count);
void member_pass_round_ring(const member *m, int32_t *all, size_t count, bool recv_first);

/* Polls until the communicator is not in progress; or, for a call that returned `result`, until it fails. */
ncclResult_t rig_settle(ncclResult_t result, ncclComm_t comm);
ncclResult_t rig_await_failure(ncclResult_t result, ncclComm_t comm);

void rig_check(ncclResult_t got, ncclResult_t want, const char *text, const char *file, int line);
void rig_check_ramp(const member *m, const int32_t *buffer, size_t count, int32_t first, int32_t step,
                    const char *file, int line);

#endif
