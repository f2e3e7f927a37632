#include "base/thread.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

tutti_status thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *thread)
{
    sigset_t blocked, before;

    /* Faults stay deliverable, so that the program's crash handler sees them. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int result = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result) {
        errno = result;
        return error_from_errno("can't start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return TUTTI_OK;
}

void thread_be_prompt(void)
{
    /* The first version of struct sched_attr, which older C libraries lack. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_nanoseconds, deadline, period;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) || attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_nanoseconds = 100000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void condition_init_steady(pthread_cond_t *condition)
{
    pthread_condattr_t steady;

    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &steady);
    pthread_condattr_destroy(&steady);
}

void futex_sleep(_Atomic uint32_t *word, uint32_t expected, double seconds)
{
    struct timespec span = clock_span(fmin(seconds, 1e6));

    syscall(SYS_futex, word, FUTEX_WAIT, expected, &span, NULL, 0);
}

void futex_wake_all(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
