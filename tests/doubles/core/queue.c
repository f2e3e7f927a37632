/* Contexts, queues and events. */
#include <pthread.h>
#include <stdlib.h>

#include "core.h"

/* Work that nobody has asked after starts up to this late. */
#define DAWDLE_SECONDS 1e-3

typedef struct task {
    bool (*run)(sdk_queue *queue, void *work);
    void *work;
    struct task *next;
} task;

/* A "place" counts a queue's tasks from 1. */
struct sdk_queue {
    sdk_thing thing;
    sdk_context *context;
    task *first, *last;
    uint64_t queued, finished, wanted; /* places */
    bool broken;
    atomic_bool cancelled;
    unsigned seed;
    pthread_t thread;
    pthread_cond_t changed;
    sdk_queue *next;
};

struct sdk_event {
    sdk_thing thing;
    const sdk_context *context;
    bool timed, reusable, broken;
    sdk_queue *queue; /* of its latest record */
    uint64_t place;
    double reached_at;
    int records, waits;
};

/* A record of an event, or a wait for that record. */
typedef struct {
    sdk_event *event;
    sdk_queue *queue;
    uint64_t place;
    bool fails;
} mark;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sdk_queue *queues;
static bool held;

static void *copy_of(const void *data, size_t bytes)
{
    void *copy = malloc(bytes);

    if (!copy)
        abort();
    return __builtin_memcpy(copy, data, bytes);
}

sdk_context *sdk_default_context(sdk_vendor vendor, int card)
{
    static sdk_context contexts[VENDOR_ASCEND + 1][MEETING_RANKS];
    sdk_context *context = &contexts[vendor][card];

    pthread_mutex_lock(&lock);
    if (!context->thing.live)
        *context = (sdk_context){{.kind = THING_CONTEXT, .live = true, .implicit = true}, vendor, card, NULL};
    pthread_mutex_unlock(&lock);
    return context;
}

void sdk_hold_queues(bool holds)
{
    pthread_mutex_lock(&lock);
    held = holds;
    for (sdk_queue *queue = queues; queue; queue = queue->next)
        pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. False once the time has come. */
static bool wait_until(sdk_queue *queue, double when)
{
    struct timespec end = clock_span(when);

    return !pthread_cond_timedwait(&queue->changed, &lock, &end);
}

static void run_first_task(sdk_queue *queue)
{
    double start = clock_now() + DAWDLE_SECONDS * rand_r(&queue->seed) / RAND_MAX;
    task *t = queue->first;

    while (queue->wanted <= queue->finished && !queue->cancelled && wait_until(queue, start))
        ;
    queue->first = t->next;
    pthread_mutex_unlock(&lock);
    bool succeeded = t->run(queue, t->work);
    free(t);
    pthread_mutex_lock(&lock);
    queue->broken |= !succeeded;
    queue->finished++;
    pthread_cond_broadcast(&queue->changed);
}

static void *serve(void *argument)
{
    sdk_queue *queue = argument;

    pthread_mutex_lock(&lock);
    while (queue->first || !queue->cancelled) {
        if (queue->first && (!held || queue->cancelled))
            run_first_task(queue);
        else
            pthread_cond_wait(&queue->changed, &lock);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Needs the lock. */
static sdk_queue *make_queue(sdk_context *context, bool implicit)
{
    sdk_queue *queue = sdk_make(THING_QUEUE, sizeof *queue);
    pthread_condattr_t monotonic;

    queue->thing.implicit = implicit;
    queue->context = context;
    queue->seed = (unsigned)(uint64_t)(clock_now() * 1e6);
    queue->next = queues;
    queues = queue;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &monotonic);
    if (pthread_create(&queue->thread, NULL, serve, queue))
        abort();
    return queue;
}

sdk_queue *sdk_queue_create(sdk_context *context)
{
    pthread_mutex_lock(&lock);
    sdk_queue *queue = make_queue(context, false);
    pthread_mutex_unlock(&lock);
    return queue;
}

void sdk_queue_destroy(void *handle, bool by_force)
{
    sdk_queue *queue = sdk_retire(handle, THING_QUEUE);

    pthread_mutex_lock(&lock);
    if (!by_force && queue->finished < queue->queued)
        sdk_misuse("the queue still has work");
    queue->cancelled = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&lock);
    pthread_join(queue->thread, NULL);
}

sdk_queue *sdk_queue_of(sdk_context *context, void *handle)
{
    if (handle)
        return sdk_use(handle, THING_QUEUE);
    pthread_mutex_lock(&lock);
    if (!context->default_queue)
        context->default_queue = make_queue(context, true);
    pthread_mutex_unlock(&lock);
    return context->default_queue;
}

sdk_context *sdk_queue_context(const sdk_queue *queue)
{
    return queue->context;
}

sdk_verdict sdk_own_queue(sdk_context *context, void *handle, sdk_queue **queue)
{
    *queue = sdk_queue_of(context, handle);
    if ((*queue)->context != context)
        return sdk_refuse(SDK_ELSEWHERE, "the queue, on card %d, is not of this context, on card %d",
                          (*queue)->context->card, context->card);
    return SDK_FINE;
}

bool sdk_queue_cancelled(const sdk_queue *queue)
{
    return queue->cancelled;
}

/* Needs the lock. */
static void append(sdk_queue *queue, task t)
{
    task **end = queue->first ? &queue->last->next : &queue->first;

    queue->last = *end = copy_of(&t, sizeof t);
    queue->queued++;
    pthread_cond_broadcast(&queue->changed);
}

void sdk_enqueue(sdk_queue *queue, bool (*run)(sdk_queue *queue, void *work), void *work)
{
    pthread_mutex_lock(&lock);
    append(queue, (task){.run = run, .work = work});
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. Asking hurries the queue. */
static bool has_reached(sdk_queue *queue, uint64_t place, bool waits)
{
    if (queue->wanted < place) {
        queue->wanted = place;
        pthread_cond_broadcast(&queue->changed);
    }
    while (waits && queue->finished < place)
        pthread_cond_wait(&queue->changed, &lock);
    return queue->finished >= place;
}

static sdk_verdict settle(sdk_queue *queue, bool waits)
{
    if (!has_reached(queue, queue->queued, waits))
        return SDK_NOT_READY;
    bool broken = queue->broken;
    if (waits && queue->context->vendor == VENDOR_ASCEND)
        queue->broken = false;
    return broken ? SDK_BROKEN : SDK_FINE;
}

sdk_verdict sdk_queue_settle(sdk_queue *queue, bool waits)
{
    pthread_mutex_lock(&lock);
    sdk_verdict verdict = settle(queue, waits);
    pthread_mutex_unlock(&lock);
    return verdict;
}

sdk_event *sdk_event_create(const sdk_context *context, bool timed, bool reusable)
{
    sdk_event *event = sdk_make(THING_EVENT, sizeof *event);

    event->context = context;
    event->timed = timed;
    event->reusable = reusable;
    return event;
}

void sdk_event_destroy(void *handle, bool waits_must_be_over)
{
    const sdk_event *event = sdk_retire(handle, THING_EVENT);

    pthread_mutex_lock(&lock);
    if (waits_must_be_over && event->waits)
        sdk_misuse("a queue still waits for the event");
    pthread_mutex_unlock(&lock);
}

static bool reach_mark(sdk_queue *queue, void *work)
{
    mark m = *(mark *)work;

    free(work);
    pthread_mutex_lock(&lock);
    if (m.event->queue == queue && m.event->place == m.place) {
        m.event->reached_at = clock_now();
        m.event->broken = queue->broken || m.fails;
    }
    pthread_mutex_unlock(&lock);
    return !m.fails;
}

sdk_verdict sdk_event_record(void *handle, sdk_queue *queue)
{
    sdk_event *event = sdk_use(handle, THING_EVENT);

    if (event->context->card != queue->context->card || event->context->vendor != queue->context->vendor)
        return sdk_refuse(SDK_ELSEWHERE, "the event is another card's");
    bool fails = sdk_queued_fault();
    pthread_mutex_lock(&lock);
    event->queue = queue;
    event->place = queue->queued + 1;
    event->records++;
    append(queue,
           (task){reach_mark, copy_of(&(mark){event, queue, event->place, fails}, sizeof(mark)), NULL});
    pthread_mutex_unlock(&lock);
    return SDK_FINE;
}

sdk_verdict sdk_event_settle(void *handle, bool waits)
{
    const sdk_event *event = sdk_use(handle, THING_EVENT);

    pthread_mutex_lock(&lock);
    bool reached = !event->queue || has_reached(event->queue, event->place, waits), broken = event->broken;
    pthread_mutex_unlock(&lock);
    return !reached ? SDK_NOT_READY : broken ? SDK_BROKEN : SDK_FINE;
}

/* It wakes now and then, since cancelling its own queue doesn't signal the other. */
static bool await_mark(sdk_queue *queue, void *work)
{
    mark m = *(mark *)work;

    free(work);
    pthread_mutex_lock(&lock);
    while (m.queue && !m.fails && !queue->cancelled && !has_reached(m.queue, m.place, false))
        wait_until(m.queue, clock_now() + 10 * DAWDLE_SECONDS);
    m.event->waits--;
    pthread_mutex_unlock(&lock);
    return !m.fails;
}

void sdk_event_await(void *handle, sdk_queue *queue)
{
    sdk_event *event = sdk_use(handle, THING_EVENT);
    bool fails = sdk_queued_fault();

    pthread_mutex_lock(&lock);
    if (event->records > 1 && !event->reusable)
        sdk_misuse("the event was recorded again, but not made for reuse");
    event->waits++;
    mark m = {event, event->queue, event->place, fails};
    append(queue, (task){await_mark, copy_of(&m, sizeof m), NULL});
    pthread_mutex_unlock(&lock);
}

sdk_verdict sdk_event_interval(void *start, void *end, float *milliseconds)
{
    const sdk_event *a = sdk_use(start, THING_EVENT), *b = sdk_use(end, THING_EVENT);

    if (!a->timed || !b->timed || !a->queue || !b->queue)
        return sdk_refuse(SDK_INVALID, "an event keeps no time, or was never recorded");
    if (sdk_event_settle(start, false) == SDK_NOT_READY || sdk_event_settle(end, false) == SDK_NOT_READY)
        return SDK_NOT_READY;
    *milliseconds = (float)(1e3 * (b->reached_at - a->reached_at));
    return SDK_FINE;
}
