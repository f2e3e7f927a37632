/* A shared word that the kernel marks when its process dies.
 *
 * It is a robust futex, held by a thread that does nothing else. Unlike a socket it is not inherited by a
 * forked child; unlike a pidfd it costs no descriptor per peer, and it is marked before the process's memory
 * is torn down, however large that is. A process that is merely slow or stopped is never taken for dead. */
#ifndef TRANSPORT_LIFELINE_H
#define TRANSPORT_LIFELINE_H

#include <linux/futex.h>
#include <stdbool.h>

#include "base/thread.h"

typedef struct {
    pthread_t thread;
    _Atomic uint32_t *word, phase;
    struct robust_list_head head;
    struct robust_list entry;
} lifeline;

/* `line` must not move until it is dropped. */
tutti_status lifeline_hold(lifeline *line, _Atomic uint32_t *word);

/* Leaves the word unmarked. */
void lifeline_drop(lifeline *line);

/* `pid` serves where the kernel has no robust futexes, as under user-mode emulators. */
bool lifeline_broken(const _Atomic uint32_t *word, int pid);

#endif
