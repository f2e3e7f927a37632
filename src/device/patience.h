/* Polling for a little while before going to sleep, so that a short wait pays for no wake-up. */
#ifndef DEVICE_PATIENCE_H
#define DEVICE_PATIENCE_H

#include <sched.h>

#include "base/thread.h"
#include "base/util.h"
#include "device/cpu/cpu.h"

typedef struct {
    double seconds; /* how long to poll */
    int spins;      /* polls before the first yield; 0 where the awaited thread may need this core */
    double deadline;
} patience;

/* A driver's own waits spin for as long as they last, unless they are for an event that sleeps; and waking
 * from one of those takes tens of microseconds. */
static inline patience card_patience(void)
{
    return (patience){.seconds = 2e-3, .spins = device_cpu()->info.compute_units > 1 ? 100 : 0};
}

/* Pauses between two polls. False once it is time to sleep instead. */
static inline bool patience_pause(patience *wait)
{
    if (wait->spins > 0) {
        wait->spins--;
        spin_pause();
        return true;
    }
    double now = clock_now();
    if (wait->deadline == 0)
        wait->deadline = now + wait->seconds;
    if (now >= wait->deadline)
        return false;
    sched_yield();
    return true;
}

#endif
