#include "base/interrupt.h"

#include <stdatomic.h>

#include "base/util.h"
#include "tutti/comm.h"

static _Thread_local struct {
    tutti_interrupt_fn wanted;
    void *context;
    double declined_at;
    int deferrals;
} own;

static atomic_int interrupted_watches;

void tutti_set_interrupt(tutti_interrupt_fn wanted, void *context)
{
    own.wanted = wanted;
    own.context = context;
}

bool interrupt_is_set(void)
{
    return own.wanted && !own.deferrals;
}

bool interrupt_asked(double waited)
{
    if (waited < INTERRUPT_SECONDS || !interrupt_is_set() ||
        clock_now() - own.declined_at < INTERRUPT_SECONDS)
        return false;
    interrupt_defer();
    bool wanted = own.wanted(own.context);
    interrupt_allow();
    if (!wanted)
        own.declined_at = clock_now();
    return wanted;
}

void interrupt_defer(void)
{
    own.deferrals++;
}

void interrupt_allow(void)
{
    own.deferrals--;
}

bool interrupt_watch_queued(interrupt_watch *watch)
{
    double now = clock_now();

    if (watch->since == 0)
        watch->since = now;
    if (!watch->interrupted && interrupt_asked(now - watch->since)) {
        watch->interrupted = true;
        interrupted_watches++;
    }
    return watch->interrupted;
}

void interrupt_watch_end(const interrupt_watch *watch)
{
    if (watch->interrupted)
        interrupted_watches--;
}

bool interrupt_ends_queued(void)
{
    return interrupted_watches > 0;
}
