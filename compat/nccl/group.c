#include "group.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct ending {
    ncclResult_t (*end)(ncclComm_t comm);
    ncclComm_t comm;
    struct ending *next;
} ending;

/* Calls that run while their caller polls. */
typedef struct {
    size_t count;
    call calls[];
} errand;

typedef struct {
    int depth;
    failure refusal;
    join *joins;
    call *calls;
    size_t count, capacity;
    ending *endings;
} group;

static _Thread_local group own_group;

/* The program's signals go to its own threads. */
static ncclResult_t start_thread(void *(*run)(void *), void *argument, pthread_t *thread)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? fail(ncclSystemError, "can't start a thread: %s", strerror(error)) : ncclSuccess;
}

static void *join_in_foreground(void *j)
{
    join_run(j);
    return NULL;
}

static void *join_in_background(void *j)
{
    join_run(j);
    join_free(j);
    return NULL;
}

/* Each waits for other ranks, which may be in this list, so each has a thread. */
static ncclResult_t run_joins(join *list)
{
    failure first = {0};
    bool goes_on = false;
    pthread_t thread;

    for (join *j = list; j; j = j->next)
        join_begin(j);
    for (join **link = &list, *j; (j = *link);) {
        join *next = j->next;
        if (!j->blocking && !failure_keep(&j->outcome, start_thread(join_in_background, j, &thread))) {
            pthread_detach(thread);
            goes_on = true;
            *link = next;
            continue;
        }
        j->has_thread = next && !j->outcome.result &&
                        !failure_keep(&j->outcome, start_thread(join_in_foreground, j, &j->thread));
        if (!j->has_thread)
            join_run(j);
        link = &j->next;
    }
    for (join *j; (j = list);) {
        list = j->next;
        if (j->has_thread)
            pthread_join(j->thread, NULL);
        failure_keep(&first, failure_raise(&j->outcome));
        join_free(j);
    }
    TRY(failure_take(&first));
    return goes_on ? ncclInProgress : ncclSuccess;
}

static void leave_all(const call *calls, size_t count)
{
    for (const call *c = calls; c < calls + count; c++)
        handle_leave(c->comm);
}

static void finish_errand(errand *e, ncclResult_t result)
{
    failure outcome = {0};

    failure_keep(&outcome, result);
    leave_all(e->calls, e->count);
    for (size_t i = 0; i < e->count; i++)
        handle_end_job(e->calls[i].comm, &outcome);
    failure_forget(&outcome);
    free(e);
}

static void *run_errand(void *argument)
{
    errand *e = argument;

    finish_errand(e, batch_run(e->calls, e->count));
    return NULL;
}

static ncclResult_t start_errand(const call *calls, size_t count)
{
    errand *e = malloc(sizeof *e + count * sizeof *calls);
    pthread_t thread;

    if (!e) {
        leave_all(calls, count);
        return fail_for_memory("a group");
    }
    e->count = count;
    memcpy(e->calls, calls, count * sizeof *calls);
    for (const call *c = calls; c < calls + count; c++)
        handle_begin_job(c->comm);
    ncclResult_t result = start_thread(run_errand, e, &thread);
    if (result)
        finish_errand(e, result);
    else
        pthread_detach(thread);
    return result ? result : ncclInProgress;
}

/* On the CPU a call waits for its peers, which a non-blocking communicator's caller must be free not to do.
 */
static ncclResult_t run_calls(call *calls, size_t count)
{
    bool waits = false;

    for (size_t i = 0; i < count; i++) {
        const handle_terms *terms = &calls[i].comm->terms;
        ncclResult_t result = handle_enter(calls[i].function, calls[i].comm);
        if (result) {
            leave_all(calls, i);
            return result;
        }
        waits |= terms->blocking || terms->place.is_card;
    }
    if (!waits)
        return start_errand(calls, count);
    ncclResult_t result = batch_run(calls, count);
    leave_all(calls, count);
    return result;
}

ncclResult_t group_note_refusal(ncclResult_t result)
{
    return result && own_group.depth ? failure_keep(&own_group.refusal, result) : result;
}

ncclResult_t group_add_join(join *j)
{
    join **link = &own_group.joins;

    if (!own_group.depth) {
        ncclComm_t child = j->child, *given = j->given;
        ncclResult_t result = run_joins(j);
        if (child && result && result != ncclInProgress) {
            *given = NULL;
            handle_release(child);
        }
        return result;
    }
    while (*link)
        link = &(*link)->next;
    *link = j;
    return ncclSuccess;
}

ncclResult_t group_add_call(call *c)
{
    group *g = &own_group;

    if (!g->depth)
        return run_calls(c, 1);
    if (g->count == g->capacity) {
        call *larger = realloc(g->calls, (2 * g->capacity + 4) * sizeof *larger);
        if (!larger)
            return group_note_refusal(fail_for_memory("a group"));
        g->calls = larger;
        g->capacity = 2 * g->capacity + 4;
    }
    g->calls[g->count++] = *c;
    return ncclSuccess;
}

ncclResult_t group_add_ending(ncclResult_t (*end)(ncclComm_t comm), ncclComm_t comm)
{
    ending **link = &own_group.endings;

    if (!own_group.depth)
        return end(comm);
    while (*link)
        link = &(*link)->next;
    *link = malloc(sizeof **link);
    if (!*link)
        return group_note_refusal(fail_for_memory("a group"));
    **link = (ending){end, comm, NULL};
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    own_group.depth++;
    return ncclSuccess;
}
PROFILED(ncclGroupStart);

/* Returns whether the work goes on in the background. */
static bool note_outcome(group *g, ncclResult_t result)
{
    if (result != ncclInProgress)
        failure_keep(&g->refusal, result);
    return result == ncclInProgress;
}

static ncclResult_t end_group(const char *function)
{
    bool goes_on = false;

    if (!own_group.depth)
        return fail(ncclInvalidUsage, "%s was called with no ncclGroupStart on this thread", function);
    if (--own_group.depth)
        return ncclSuccess;
    group g = own_group;
    own_group = (group){0};
    for (join *j = g.joins; j; j = j->next)
        failure_keep(&j->outcome, failure_raise(&g.refusal));
    if (g.joins)
        goes_on |= note_outcome(&g, run_joins(g.joins));
    if (g.count && !g.refusal.result)
        goes_on |= note_outcome(&g, run_calls(g.calls, g.count));
    free(g.calls);
    for (ending *e; (e = g.endings); free(e)) {
        g.endings = e->next;
        goes_on |= note_outcome(&g, e->end(e->comm));
    }
    TRY(failure_take(&g.refusal));
    return goes_on ? ncclInProgress : ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    return end_group(__func__);
}
PROFILED(ncclGroupEnd);

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *simInfo)
{
    (void)simInfo;
    group_note_refusal(report_absence(__func__, "estimates of a group's time"));
    TRY(end_group(__func__));
    return ncclInvalidUsage;
}
PROFILED(ncclGroupSimulateEnd);
