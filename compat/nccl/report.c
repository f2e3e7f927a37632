#include "report.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { TEXT_BYTES = 2048, REMEMBERED_TEXTS = 16 };

typedef enum { DEBUG_NONE, DEBUG_UNSET, DEBUG_VERSION, DEBUG_WARN, DEBUG_INFO } debug_level;

/* Tutti's vendor engine takes no library that has this symbol for NCCL. */
const int tutti_nccl_drop_in = 1;

static _Thread_local char own_text[TEXT_BYTES], borrowed_text[TEXT_BYTES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char latest_text[TEXT_BYTES];
static uint64_t printed[REMEMBERED_TEXTS];
static size_t printed_count;

static debug_level level(void)
{
    static const struct {
        const char *name;
        debug_level level;
    } levels[] = {{"NONE", DEBUG_NONE}, {"VERSION", DEBUG_VERSION}, {"WARN", DEBUG_WARN},
                  {"INFO", DEBUG_INFO}, {"ABORT", DEBUG_INFO},      {"TRACE", DEBUG_INFO}};
    const char *name = getenv("NCCL_DEBUG"), *log = getenv("TUTTI_LOG");

    for (size_t i = 0; name && i < sizeof levels / sizeof *levels; i++) {
        if (!strcasecmp(name, levels[i].name))
            return levels[i].level;
    }
    return log && !strcasecmp(log, "off") ? DEBUG_NONE : DEBUG_UNSET;
}

static void print(const char *kind, const char *text)
{
    fprintf(stderr, "tutti (pid %d): NCCL %s %s\n", getpid(), kind, text);
}

/* Needs the lock. A watchdog meets the same failure at every poll. */
static bool is_news(const char *text)
{
    uint64_t hash = 1;

    for (; *text; text++)
        hash = hash * 1099511628211U + (unsigned char)*text;
    for (size_t i = 0; i < REMEMBERED_TEXTS; i++) {
        if (printed[i] == hash)
            return false;
    }
    printed[printed_count++ % REMEMBERED_TEXTS] = hash;
    return true;
}

static void publish(const char *text, debug_level least)
{
    snprintf(own_text, sizeof own_text, "%s", text);
    pthread_mutex_lock(&lock);
    memcpy(latest_text, own_text, sizeof latest_text);
    bool prints = level() >= least && is_news(own_text);
    pthread_mutex_unlock(&lock);
    if (prints)
        print("WARN", own_text);
}

void report_error(const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    publish(text, DEBUG_WARN);
}

ncclResult_t report_absence(const char *function, const char *what)
{
    char text[TEXT_BYTES];

    snprintf(text, sizeof text, "%s is not supported: Tutti's libnccl.so.2 has no %s", function, what);
    publish(text, DEBUG_UNSET);
    return ncclInvalidUsage;
}

void report_info(const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (level() >= DEBUG_INFO)
        print("INFO", text);
}

void report_version(void)
{
    static atomic_bool told;
    char text[64];

    if (level() < DEBUG_VERSION || atomic_exchange(&told, true))
        return;
    snprintf(text, sizeof text, "%d.%d.%d on Tutti %s", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH, tutti_version());
    print("version", text);
}

ncclResult_t report_status(tutti_status status)
{
    /* Many callers show only the result's name, which says neither which rank is at fault nor what Tutti
     * lacks. */
    bool needs_words = status == TUTTI_ERR_MISMATCH || status == TUTTI_ERR_PEER_LOST ||
                       status == TUTTI_ERR_TIMEOUT || status == TUTTI_ERR_UNSUPPORTED;

    publish(tutti_last_error(), needs_words ? DEBUG_UNSET : DEBUG_WARN);
    switch (status) {
    case TUTTI_ERR_ARGUMENT:
        return ncclInvalidArgument;
    case TUTTI_ERR_UNSUPPORTED:
    case TUTTI_ERR_MISMATCH:
        return ncclInvalidUsage;
    case TUTTI_ERR_DEVICE:
        return ncclUnhandledCudaError;
    case TUTTI_ERR_MEMORY:
    case TUTTI_ERR_SYSTEM:
        return ncclSystemError;
    case TUTTI_ERR_PEER_LOST:
    case TUTTI_ERR_TIMEOUT:
    case TUTTI_ERR_ABORTED:
        return ncclRemoteError;
    default:
        return ncclInternalError;
    }
}

ncclResult_t failure_keep(failure *kept, ncclResult_t result)
{
    if (result && !kept->result)
        *kept = (failure){result, strdup(own_text)};
    return result;
}

ncclResult_t failure_raise(const failure *kept)
{
    if (kept->result)
        snprintf(own_text, sizeof own_text, "%s", kept->text ? kept->text : "out of host memory");
    return kept->result;
}

ncclResult_t failure_take(failure *kept)
{
    ncclResult_t result = failure_raise(kept);

    if (result)
        failure_forget(kept);
    return result;
}

void failure_forget(failure *kept)
{
    free(kept->text);
    *kept = (failure){0};
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    if (*own_text)
        return own_text;
    pthread_mutex_lock(&lock);
    memcpy(borrowed_text, latest_text, sizeof borrowed_text);
    pthread_mutex_unlock(&lock);
    return borrowed_text;
}
PROFILED(ncclGetLastError);

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[ncclNumResults] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "unhandled cuda error (NCCL_DEBUG=WARN says more)",
        [ncclSystemError] = "unhandled system error (NCCL_DEBUG=WARN says more)",
        [ncclInternalError] = "internal error in Tutti (NCCL_DEBUG=WARN says more)",
        [ncclInvalidArgument] = "invalid argument (NCCL_DEBUG=WARN says more)",
        [ncclInvalidUsage] = "invalid usage (NCCL_DEBUG=WARN says more)",
        [ncclRemoteError] = "remote process exited, aborted or timed out (NCCL_DEBUG=WARN says more)",
        [ncclInProgress] = "NCCL operation in progress"};

    return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}
PROFILED(ncclGetErrorString);

ncclResult_t ncclGetVersion(int *version)
{
    if (!version)
        return fail_for_null(__func__, "the place for the version");
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}
PROFILED(ncclGetVersion);

/* NCCL_DEBUG is read for each message, so only the memory of earlier ones is left to reset. */
void ncclResetDebugInit(void)
{
    pthread_mutex_lock(&lock);
    memset(printed, 0, sizeof printed);
    pthread_mutex_unlock(&lock);
}
PROFILED(ncclResetDebugInit);
extern __typeof__(ncclResetDebugInit) ncclResetDebugInitInternal __attribute__((alias("ncclResetDebugInit")));
