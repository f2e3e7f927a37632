/* Streams and marks on host queues: the CPU's, and those of any device whose back end has none. */
#include <stdlib.h>

#include "device/cpu/cpu.h"
#include "device/cpu/queue.h"

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool reached;
    bool needs_driver;
    double time;
    mark_listener *listeners;
} host_mark;

typedef struct {
    copy_end to, from;
    size_t bytes;
    registry_entry *to_pin, *from_pin;
} queued_copy;

static tutti_status submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument)
{
    return queue_submit(stream->native, task, argument);
}

void stream_note_driver_call(tutti_stream *stream)
{
    if (!stream->device->backend->streams)
        queue_flag_last(stream->native);
}

bool mark_needs_driver(const stream_mark *mark)
{
    return mark->device->backend->streams || ((const host_mark *)mark->native)->needs_driver;
}

static tutti_status create(tutti_stream *stream)
{
    host_queue *queue;

    TRY(queue_create(stream, &queue));
    stream->native = queue;
    return TUTTI_OK;
}

static void destroy(tutti_stream *stream)
{
    queue_destroy(stream->native);
}

static tutti_status drain(tutti_device *device, tutti_stream *stream)
{
    (void)device;
    if (stream)
        queue_drain(stream->native, NULL);
    return TUTTI_OK;
}

static tutti_status query(tutti_device *device, tutti_stream *stream, bool *idle)
{
    (void)device;
    *idle = !stream || queue_idle(stream->native);
    return TUTTI_OK;
}

static void free_copy(queued_copy *job)
{
    registry_unpin(job->to_pin);
    registry_unpin(job->from_pin);
    free(job);
}

static tutti_status run_copy(void *argument)
{
    queued_copy *job = argument;
    tutti_status status =
        memory_copy(job->to.address, job->to.device, job->from.address, job->from.device, job->bytes);

    free_copy(job);
    return status;
}

tutti_status stream_copy_by_task(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    queued_copy *job = malloc(sizeof *job);

    if (!job)
        return error_no_memory("a queued copy");
    *job = (queued_copy){*to, *from, bytes, registry_pin(to->address), registry_pin(from->address)};
    tutti_status status = stream_submit(stream, run_copy, job);
    if (status)
        free_copy(job);
    else if (to->device || from->device)
        stream_note_driver_call(stream);
    return status;
}

tutti_status stream_submit_with_mark(tutti_stream *stream, tutti_status (*task)(void *), stream_mark *mark)
{
    mark_retain(mark);
    tutti_status status = stream_submit(stream, task, mark);
    if (status)
        mark_release(mark);
    return status;
}

static tutti_status follow(tutti_stream *stream, stream_mark *mark)
{
    bool needs_driver = mark_needs_driver(mark);

    TRY(stream_submit_with_mark(stream, mark_await_task, mark));
    if (needs_driver)
        stream_note_driver_call(stream);
    return TUTTI_OK;
}

static void reach(host_mark *point)
{
    pthread_mutex_lock(&point->lock);
    mark_listener *listener = point->listeners;
    point->listeners = NULL;
    point->time = clock_now();
    point->reached = true;
    pthread_mutex_unlock(&point->lock);
    pthread_cond_broadcast(&point->changed);
    while (listener) {
        mark_listener *next = listener->next;
        listener->reached(listener);
        listener = next;
    }
}

static tutti_status reach_mark(void *argument)
{
    stream_mark *mark = argument;

    reach(mark->native);
    mark_release(mark);
    return TUTTI_OK;
}

void host_mark_listen(stream_mark *mark, mark_listener *listener)
{
    host_mark *point = mark->native;

    pthread_mutex_lock(&point->lock);
    bool reached = point->reached;
    if (!reached) {
        listener->next = point->listeners;
        point->listeners = listener;
    }
    pthread_mutex_unlock(&point->lock);
    if (reached)
        listener->reached(listener);
}

static tutti_status mark_record(stream_mark *mark, tutti_stream *stream)
{
    host_mark *point = mark->native;

    if (!point) {
        point = calloc(1, sizeof *point);
        if (!point)
            return error_no_memory("an event");
        pthread_mutex_init(&point->lock, NULL);
        pthread_cond_init(&point->changed, NULL);
        mark->native = point;
    }
    point->reached = false;
    point->needs_driver = stream && queue_has_flagged(stream->native);
    tutti_status status = stream ? stream_submit_with_mark(stream, reach_mark, mark) : TUTTI_OK;
    if (!stream || status)
        reach(point);
    return status;
}

static tutti_status mark_wait(stream_mark *mark)
{
    host_mark *point = mark->native;
    patience wait = queue_patience();

    do {
        if (point->reached)
            return TUTTI_OK;
    } while (patience_pause(&wait));
    pthread_mutex_lock(&point->lock);
    while (!point->reached)
        pthread_cond_wait(&point->changed, &point->lock);
    pthread_mutex_unlock(&point->lock);
    return TUTTI_OK;
}

static tutti_status mark_elapsed(stream_mark *start, stream_mark *end, double *seconds)
{
    *seconds = ((host_mark *)end->native)->time - ((host_mark *)start->native)->time;
    return TUTTI_OK;
}

static void mark_destroy(stream_mark *mark)
{
    host_mark *point = mark->native;

    pthread_cond_destroy(&point->changed);
    pthread_mutex_destroy(&point->lock);
    free(point);
}

const stream_ops host_stream_ops = {
    .create = create,
    .destroy = destroy,
    .drain = drain,
    .query = query,
    .copy = stream_copy_by_task,
    .submit = submit,
    .follow = follow,
    .mark_record = mark_record,
    .mark_wait = mark_wait,
    .mark_elapsed = mark_elapsed,
    .mark_destroy = mark_destroy,
};
