/* Results, their texts, and what goes to standard error. */
#ifndef NCCL_REPORT_H
#define NCCL_REPORT_H

#include <nccl.h>
#include <stdbool.h>
#include <tutti.h>

/* Follows the definition of each exported function. */
#define PROFILED(name) extern __typeof__(name) p##name __attribute__((alias(#name)))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                         \
    do {                                  \
        ncclResult_t try_result = (call); \
        if (try_result != ncclSuccess)    \
            return try_result;            \
    } while (0)

/* Sets the last error, and has `result` as its value. A macro, so that the compiler sees that value. */
#define fail(result, ...) (report_error(__VA_ARGS__), (ncclResult_t)(result))
#define fail_for_memory(what) fail(ncclSystemError, "out of host memory for %s", (what))
#define fail_for_null(function, what) fail(ncclInvalidArgument, "%s: %s is null", (function), (what))

void report_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Fails a function that has no counterpart in Tutti. */
ncclResult_t report_absence(const char *function, const char *what);

/* With NCCL_DEBUG=INFO. */
void report_info(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* With any NCCL_DEBUG, once in a process. */
void report_version(void);

ncclResult_t report_status(tutti_status status) __attribute__((cold));

/* The result for one of Tutti's calls, whose error text becomes the last error. */
static inline ncclResult_t from_tutti(tutti_status status)
{
    return status ? report_status(status) : ncclSuccess;
}

/* A failure kept for later, or for another thread. */
typedef struct {
    ncclResult_t result;
    char *text;
} failure;

/* Keeps `result` and this thread's text, unless a failure is kept already. Returns `result`. */
ncclResult_t failure_keep(failure *kept, ncclResult_t result);

/* Makes a kept failure this thread's, and returns its result. Taking it also empties `kept`. */
ncclResult_t failure_raise(const failure *kept);
ncclResult_t failure_take(failure *kept);
void failure_forget(failure *kept);

#endif
