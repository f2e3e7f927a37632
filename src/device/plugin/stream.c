/* Streams on a plug-in's queues.
 *
 * A queue can only copy between its device and pinned memory, and wait for its own device's events. Anything
 * else is a task for the stream's thread, which first waits for the queue; and while that thread has tasks,
 * all later work joins them. So a stream is always the queue's work, followed by the thread's.
 *
 * A program that has the queue may add work at any time, which no task could hold back. There the caller
 * waits for the queue and runs the task itself. */
#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "device/cpu/cpu.h"
#include "device/cpu/queue.h"
#include "device/plugin/plugin.h"

#define RUN_WORK "finish a stream's work"

enum { MOST_LOANS = 256 };

/* What work on a queue uses: a copy's two ranges, or a mark. An SDK may free either from under it. */
typedef struct {
    const char *to, *from;
    size_t bytes;
    stream_mark *mark;
    bool follows; /* the queue waits for the mark, rather than records it */
} loan;

typedef struct stream_state {
    tutti_stream *stream;
    void *queue;
    host_queue *_Atomic tasks; /* null until the first */
    pthread_mutex_t lock;
    loan loans[MOST_LOANS]; /* number n is at n % MOST_LOANS until the queue is seen to have passed it */
    _Atomic size_t lent;
    size_t returned;
    pthread_rwlock_t visitors; /* those who came by the list */
    struct stream_state *next;
} stream_state;

typedef struct {
    void *event;
    _Atomic uint32_t queued; /* its record is a task that has yet to run */
    saved_error *failure;    /* why there is no event after that */
} queue_mark;

typedef struct {
    tutti_stream *stream;
    tutti_status (*run)(void *);
    void *argument;
} host_task;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static stream_state *all_streams;

static const tutti_plugin_streams *calls_of(const tutti_device *device)
{
    return &plugin_of(device)->streams;
}

/* A queue goes on after an event whose work failed, so a sound one's events are asked. They have run. */
static void take_back(stream_state *state, size_t passed, bool sound)
{
    pthread_mutex_lock(&state->lock);
    for (; state->returned < passed; state->returned++) {
        const loan *l = &state->loans[state->returned % MOST_LOANS];
        if (sound && l->follows)
            stream_fail(state->stream, plugin_stream_ops.mark_wait(l->mark));
        mark_release(l->mark);
    }
    pthread_mutex_unlock(&state->lock);
}

/* A failed wait leaves no better way to learn that the work is over. */
static tutti_status await_queue(stream_state *state)
{
    tutti_device *device = state->stream->device;
    size_t lent = state->lent;
    tutti_status status = PLUGIN_CALL(device, RUN_WORK, calls_of(device)->wait(state->queue));

    take_back(state, lent, !status);
    return status;
}

/* For work that has just been queued. */
static void lend(stream_state *state, loan what)
{
    if (what.mark)
        mark_retain(what.mark);
    pthread_mutex_lock(&state->lock);
    while (state->lent - state->returned == MOST_LOANS) {
        pthread_mutex_unlock(&state->lock);
        stream_fail(state->stream, await_queue(state));
        pthread_mutex_lock(&state->lock);
    }
    state->loans[state->lent % MOST_LOANS] = what;
    state->lent++;
    pthread_mutex_unlock(&state->lock);
}

static bool copies_on(stream_state *state, const void *start, size_t bytes)
{
    bool found = false;

    pthread_mutex_lock(&state->lock);
    for (size_t i = state->returned; i < state->lent && !found; i++) {
        const loan *l = &state->loans[i % MOST_LOANS];
        found = l->bytes && (ranges_overlap(l->to, l->bytes, start, bytes) ||
                             ranges_overlap(l->from, l->bytes, start, bytes));
    }
    pthread_mutex_unlock(&state->lock);
    return found;
}

void plugin_await_copies(tutti_device *device, const void *start, size_t bytes)
{
    for (;;) {
        pthread_mutex_lock(&list_lock);
        stream_state *state = all_streams;
        while (state && (state->stream->device != device || !copies_on(state, start, bytes)))
            state = state->next;
        if (state)
            pthread_rwlock_rdlock(&state->visitors);
        pthread_mutex_unlock(&list_lock);
        if (!state)
            return;
        stream_fail(state->stream, await_queue(state));
        pthread_rwlock_unlock(&state->visitors);
    }
}

static bool has_tasks(const stream_state *state)
{
    host_queue *tasks = state->tasks;

    return tasks && !queue_idle(tasks);
}

static void await_tasks(tutti_stream *stream)
{
    host_queue *tasks = ((stream_state *)stream->state)->tasks;

    if (tasks)
        queue_drain(tasks, NULL);
}

static tutti_status drain(tutti_device *device, tutti_stream *stream)
{
    if (!stream)
        return PLUGIN_CALL(device, RUN_WORK, calls_of(device)->wait(NULL));
    await_tasks(stream);
    return await_queue(stream->state);
}

static tutti_status query(tutti_device *device, tutti_stream *stream, bool *idle)
{
    stream_state *state = stream ? stream->state : NULL;
    size_t lent = state ? state->lent : 0;
    int answer = false;

    *idle = false;
    if (state && has_tasks(state))
        return TUTTI_OK;
    TRY(PLUGIN_CALL(device, RUN_WORK, calls_of(device)->query(state ? state->queue : NULL, &answer)));
    if (state && answer)
        take_back(state, lent, true);
    *idle = answer;
    /* A collective on a queue that the program has starts once this says so. */
    return answer && stream && stream->exposed ? stream_plugin_failure(stream) : TUTTI_OK;
}

static tutti_status open_queue(tutti_stream *stream, void **queue)
{
    tutti_device *device = stream->device;
    const tutti_plugin_streams *calls = calls_of(device);
    tutti_status status =
        stream->borrowed
            ? PLUGIN_CALL(device, "wrap a stream", calls->wrap(device->index, stream->native, queue))
            : PLUGIN_CALL(device, "create a stream", calls->create(device->index, queue));

    if (!status)
        stream->native = calls->native(*queue);
    else if (*queue)
        PLUGIN_UNDO(device, "destroy a stream", calls->destroy(*queue));
    return status;
}

static tutti_status create(tutti_stream *stream)
{
    stream_state *state = calloc(1, sizeof *state);
    tutti_status status = state ? open_queue(stream, &state->queue) : error_no_memory("a stream");

    if (status) {
        free(state);
        return status;
    }
    state->stream = stream;
    stream->state = state;
    pthread_mutex_init(&state->lock, NULL);
    pthread_rwlock_init(&state->visitors, NULL);
    pthread_mutex_lock(&list_lock);
    state->next = all_streams;
    all_streams = state;
    pthread_mutex_unlock(&list_lock);
    return TUTTI_OK;
}

static bool has_loans(stream_state *state)
{
    pthread_mutex_lock(&state->lock);
    bool found = state->returned < state->lent;
    pthread_mutex_unlock(&state->lock);
    return found;
}

static void destroy(tutti_stream *stream)
{
    stream_state *state = stream->state, **link = &all_streams;

    if (state->tasks)
        queue_destroy(state->tasks);
    if ((has_loans(state) && await_queue(state)) || stream_plugin_failure(stream))
        log_write(LOG_WARN, "%s", tutti_last_error());
    pthread_mutex_lock(&list_lock);
    while (*link != state)
        link = &(*link)->next;
    *link = state->next;
    pthread_mutex_unlock(&list_lock);
    pthread_rwlock_wrlock(&state->visitors);
    pthread_rwlock_unlock(&state->visitors);
    PLUGIN_UNDO(stream->device, "destroy a stream", calls_of(stream->device)->destroy(state->queue));
    pthread_rwlock_destroy(&state->visitors);
    pthread_mutex_destroy(&state->lock);
    free(state);
}

static tutti_status run_task(void *argument)
{
    host_task task = *(host_task *)argument;

    free(argument);
    stream_fail(task.stream, await_queue(task.stream->state));
    return task.run(task.argument);
}

static tutti_status start_tasks(stream_state *state)
{
    host_queue *tasks = NULL;

    pthread_mutex_lock(&state->lock);
    tutti_status status = state->tasks ? TUTTI_OK : queue_create(state->stream, &tasks);
    if (tasks)
        state->tasks = tasks;
    pthread_mutex_unlock(&state->lock);
    return status;
}

static tutti_status submit(tutti_stream *stream, tutti_status (*run)(void *), void *argument)
{
    stream_state *state = stream->state;

    if (stream->exposed) {
        stream_fail(stream, drain(stream->device, stream));
        stream_fail(stream, run(argument));
        return TUTTI_OK;
    }
    TRY(start_tasks(state));
    host_task *task = malloc(sizeof *task);
    if (!task)
        return error_no_memory("a stream's task");
    *task = (host_task){stream, run, argument};
    tutti_status status = queue_submit(state->tasks, run_task, task);
    if (status)
        free(task);
    return status;
}

static bool queue_reaches(const tutti_device *device, const copy_end *end)
{
    const device_plugin *plugin = plugin_of(device);
    tutti_plugin_place place;

    if (end->device)
        return end->device == device;
    if (end->registered)
        return end->origin == device && plugin->calls.allocate_pinned;
    return !plugin_locate(plugin, end->address, &place) && place.pinned;
}

/* A program that has the queue may wait only for that, which knows nothing of the host's failures. */
static tutti_status copy_on_host(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    TRY(stream_copy_by_task(stream, to, from, bytes));
    return stream->exposed ? stream_plugin_failure(stream) : TUTTI_OK;
}

static tutti_status copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    stream_state *state = stream->state;
    tutti_device *device = stream->device;

    if (has_tasks(state) || (!to->device && !from->device) || !queue_reaches(device, to) ||
        !queue_reaches(device, from))
        return copy_on_host(stream, to, from, bytes);
    plugin_visit visit = {.device = device};
    bool queued = false, declined = false;
    if (plugin_enter(&visit)) {
        visit.status = calls_of(device)->copy(state->queue, to->address, from->address, bytes,
                                              plugin_copy_way(to, from));
        queued = !visit.status;
        declined = plugin_declines(&visit);
    }
    tutti_status status = plugin_leave(&visit, "queue a copy");
    if (queued)
        lend(state, (loan){.to = to->address, .from = from->address, .bytes = bytes});
    return declined && !status ? copy_on_host(stream, to, from, bytes) : status;
}

static tutti_status follow(tutti_stream *stream, stream_mark *mark)
{
    stream_state *state = stream->state;
    tutti_device *device = stream->device;
    const queue_mark *point = mark->native;

    if (has_tasks(state) || mark->device != device || point->queued || !point->event || point->failure)
        return stream_submit_with_mark(stream, mark_await_task, mark);
    plugin_visit visit = {.device = device};
    bool queued = false, declined = false;
    if (plugin_enter(&visit)) {
        visit.status = calls_of(device)->follow(state->queue, point->event);
        queued = !visit.status;
        declined = plugin_declines(&visit);
    }
    tutti_status status = plugin_leave(&visit, "order two streams");
    if (queued)
        lend(state, (loan){.mark = mark, .follows = true});
    return declined && !status ? stream_submit_with_mark(stream, mark_await_task, mark) : status;
}

static void clear_mark(stream_mark *mark)
{
    queue_mark *point = mark->native;

    if (point->event)
        PLUGIN_UNDO(mark->device, "destroy an event", calls_of(mark->device)->event_destroy(point->event));
    free(point->failure);
    point->event = point->failure = NULL;
}

static tutti_status place_event(stream_mark *mark, tutti_stream *stream)
{
    stream_state *state = stream ? stream->state : NULL;
    tutti_device *device = mark->device;
    queue_mark *point = mark->native;
    tutti_status status =
        PLUGIN_CALL(device, "record an event",
                    calls_of(device)->event_record(state ? state->queue : NULL, &point->event));

    if (point->event && state)
        lend(state, (loan){.mark = mark});
    else if (!status)
        status = PLUGIN_CALL(device, RUN_WORK, calls_of(device)->event_wait(point->event));
    tutti_status outcome = status || !stream ? status : stream_plugin_failure(stream);
    if (outcome && (point->failure = calloc(1, sizeof *point->failure)))
        error_save(point->failure, outcome);
    return status;
}

typedef struct {
    stream_mark *mark;
    tutti_stream *stream;
} queued_record;

static void end_record(queued_record *job)
{
    queue_mark *point = job->mark->native;

    point->queued = false;
    futex_wake_all(&point->queued);
    mark_release(job->mark);
    free(job);
}

static tutti_status run_record(void *argument)
{
    queued_record *job = argument;
    tutti_status status = place_event(job->mark, job->stream);

    end_record(job);
    return status;
}

static tutti_status mark_record(stream_mark *mark, tutti_stream *stream)
{
    if (!mark->native && !(mark->native = calloc(1, sizeof(queue_mark))))
        return error_no_memory("an event");
    clear_mark(mark);
    if (!stream || !has_tasks(stream->state))
        return place_event(mark, stream);
    queued_record *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory("an event");
    *job = (queued_record){mark, stream};
    mark_retain(mark);
    ((queue_mark *)mark->native)->queued = true;
    tutti_status status = submit(stream, run_record, job);
    if (status)
        end_record(job);
    return status;
}

static tutti_status mark_wait(stream_mark *mark)
{
    queue_mark *point = mark->native;

    while (point->queued)
        futex_sleep(&point->queued, true, 1);
    tutti_status status =
        point->event ? PLUGIN_CALL(mark->device, RUN_WORK, calls_of(mark->device)->event_wait(point->event))
                     : error_no_memory("an event");
    return point->failure ? error_restore(point->failure) : status;
}

static bool mark_reached(stream_mark *mark)
{
    const queue_mark *point = mark->native;
    int reached = false;

    return !point->queued && point->event && !point->failure &&
           !PLUGIN_CALL(mark->device, RUN_WORK,
                        calls_of(mark->device)->event_query(point->event, &reached)) &&
           reached;
}

static tutti_status mark_elapsed(stream_mark *start, stream_mark *end, double *seconds)
{
    const queue_mark *first = start->native, *last = end->native;

    return PLUGIN_CALL(start->device, "time two events",
                       calls_of(start->device)->event_elapsed(first->event, last->event, seconds));
}

static void mark_destroy(stream_mark *mark)
{
    clear_mark(mark);
    free(mark->native);
}

const stream_ops plugin_stream_ops = {
    .create = create,
    .destroy = destroy,
    .drain = drain,
    .query = query,
    .copy = copy,
    .submit = submit,
    .expose = await_tasks,
    .follow = follow,
    .mark_record = mark_record,
    .mark_wait = mark_wait,
    .mark_reached = mark_reached,
    .mark_elapsed = mark_elapsed,
    .mark_destroy = mark_destroy,
};
