/* The library's own threads, and sleeping on a word that processes may share. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "tutti/status.h"

/* The thread takes none of the program's signals. `name` has at most 15 characters. */
tutti_status thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *thread);

/* Lets the calling thread preempt a busy one as soon as it wakes, at no higher priority. Where the kernel
 * can't (before Linux 6.12), nothing changes. */
void thread_be_prompt(void);

/* A condition whose timed waits go by CLOCK_MONOTONIC. */
void condition_init_steady(pthread_cond_t *condition);

/* Sleeps while *word == expected, for at most `seconds`. May return early. */
void futex_sleep(_Atomic uint32_t *word, uint32_t expected, double seconds);
void futex_wake_all(_Atomic uint32_t *word);

static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
