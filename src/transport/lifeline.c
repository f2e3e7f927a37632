#include "transport/lifeline.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

enum { STARTING, HELD, DROPPED };

/* Values of the word that are no thread's number. */
#define WORD_RELEASED 0U
#define WORD_UNSUPPORTED ((uint32_t)FUTEX_TID_MASK)

static void await_change(_Atomic uint32_t *phase, uint32_t from)
{
    while (*phase == from)
        futex_sleep(phase, from, INFINITY);
}

static void *hold(void *argument)
{
    lifeline *line = argument;

    line->entry.next = &line->head.list;
    line->head = (struct robust_list_head){
        .list.next = &line->entry, .futex_offset = (long)((uintptr_t)line->word - (uintptr_t)&line->entry)};
    bool supported = syscall(SYS_set_robust_list, &line->head, sizeof line->head) == 0;
    *line->word = supported ? (uint32_t)syscall(SYS_gettid) : WORD_UNSUPPORTED;
    line->phase = HELD;
    futex_wake_all(&line->phase);
    await_change(&line->phase, HELD);
    *line->word = WORD_RELEASED;
    return NULL;
}

tutti_status lifeline_hold(lifeline *line, _Atomic uint32_t *word)
{
    line->word = word;
    line->phase = STARTING;
    TRY(thread_start("tutti-lifeline", hold, line, &line->thread));
    await_change(&line->phase, STARTING);
    return TUTTI_OK;
}

void lifeline_drop(lifeline *line)
{
    line->phase = DROPPED;
    futex_wake_all(&line->phase);
    pthread_join(line->thread, NULL);
}

bool lifeline_broken(const _Atomic uint32_t *word, int pid)
{
    uint32_t value = *word;

    if (value == WORD_UNSUPPORTED)
        return kill(pid, 0) != 0 && errno == ESRCH;
    return value & FUTEX_OWNER_DIED;
}
