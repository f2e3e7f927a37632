/* The function of tutti_set_interrupt, and when a wait may ask it. */
#ifndef BASE_INTERRUPT_H
#define BASE_INTERRUPT_H

#include <stdbool.h>

/* No shorter wait asks, and none asks more often. */
#define INTERRUPT_SECONDS 20e-3

/* Whether this thread has a function to ask. */
bool interrupt_is_set(void);

/* Whether a wait that has lasted so long must fail. The function may block, and replace the error text. */
bool interrupt_asked(double waited);

/* Between these the thread does not ask, because it is in a signal handler, or holds a lock that a plain
 * access to shared memory may need: the function could be waiting for the thread that makes that access. */
void interrupt_defer(void);
void interrupt_allow(void);

/* Calls on streams are driven by the library's threads. So a thread that waits for them passes its
 * interruption on: from the first time that interrupt_watch_queued gives true until interrupt_watch_end,
 * every stalled one of the process fails. A watch starts as zeros. */
typedef struct {
    double since;
    bool interrupted;
} interrupt_watch;

bool interrupt_watch_queued(interrupt_watch *watch);
void interrupt_watch_end(const interrupt_watch *watch);
bool interrupt_ends_queued(void);

#endif
