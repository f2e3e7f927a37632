/* Runs a function on every rank of a job, as threads or as forked processes. */
#ifndef TESTS_SUPPORT_JOB_H
#define TESTS_SUPPORT_JOB_H

#include <sys/types.h>

#include "support/test.h"

#define JOB_MAX_RANKS 64
#define JOB_FLAGS 64

/* How many times slower than a release build this one is taken to be. */
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define JOB_SLOWDOWN 10
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
#define JOB_SLOWDOWN 10
#endif
#endif
#ifndef JOB_SLOWDOWN
#define JOB_SLOWDOWN 1
#endif

typedef struct {
    int rank, size;
    tutti_comm *comm; /* destroyed after the body, which must succeed, unless the body sets it to null */
    tutti_id id;      /* made by rank 0 */
    tutti_config config;
    uint64_t seed;
    void *context;
} job_rank;

typedef struct {
    int size;
    bool processes;             /* else threads */
    bool unjoined;              /* `comm` starts null: the body joins by itself */
    tutti_config config;        /* its size is filled in, and its device is "cpu" by default */
    const char *const *devices; /* one a rank, in place of the config's */
    const char *hosts; /* to emulate, as "4" or "3+2+1", for every communicator made while the job runs */
    const char *settings[4]; /* "NAME=value", in the environment while the job runs */
    uint64_t doomed;         /* a bit for each process that may end in any way but by a failed check */
    double deadline_seconds; /* 240 by default */
    uint64_t seed;           /* added to the environment's TEST_SEED */
    void *context;
} job;

/* Fails the cmocka test if a rank fails a check, dies or misses the deadline. Threads that can't be ended
 * take the test program with them. One job runs at a time. */
void job_run(job description, void (*body)(job_rank *self));

/* Checks for any thread. A failed one prints the rank, the seed, the note and tutti_last_error, aborts the
 * rank's communicator and ends the thread or process. Outside a job it fails the cmocka test. */
#define check(condition) ((condition) ? (void)0 : job_fail(__FILE__, __LINE__, "%s", #condition))
#define check_that(condition, ...) ((condition) ? (void)0 : job_fail(__FILE__, __LINE__, __VA_ARGS__))
#define check_ok(call) job_check_status((call), TUTTI_OK, "", __FILE__, __LINE__)

/* The call must give `status`, with a message that contains `text`. */
#define check_fails(call, status, text) job_check_status((call), (status), (text), __FILE__, __LINE__)

_Noreturn void job_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void job_check_status(tutti_status got, tutti_status want, const char *text, const char *file, int line);

/* What this rank is doing, to be shown if it fails or the job hangs. */
void job_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Handshakes that do not go through Tutti. Flags count from 0 to JOB_FLAGS - 1, and stay raised. */
void job_barrier(void);
void job_raise(int flag);
bool job_is_raised(int flag);
void job_await(int flag);

pid_t job_pid(int rank);

/* Zeroed memory that later jobs' processes share with the caller. It lasts as long as the program. */
void *job_shared(size_t bytes);

/* These ask a child process, since a process that has started CUDA can't fork ranks that use it. */
bool job_has_cuda(void);
void job_require_cuda(void); /* exits as skipped without a card */

#endif
