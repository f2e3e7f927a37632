/* Streams of any device, and the failures of their work. */
#include <math.h>
#include <stdlib.h>

#include "base/journal.h"
#include "base/log.h"
#include "device/backend.h"
#include "device/cpu/cpu.h"
#include "device/cpu/queue.h"
#include "device/scratch.h"

static stream_observer *observers;

/* Writers come first, so that threads that poll their streams can't starve them. */
static pthread_rwlock_t observer_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

const stream_ops *device_stream_ops(const tutti_device *device)
{
    return device->backend->streams ? device->backend->streams : &host_stream_ops;
}

static tutti_status make_stream(const char *caller, tutti_device *device, void *native, bool borrowed,
                                tutti_stream **stream)
{
    if (!device || !stream)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: the %s is null", caller,
                         device ? "place for the stream" : "device");
    if (borrowed && !device->backend->streams)
        return error_set(TUTTI_ERR_UNSUPPORTED, "%s has no native streams to wrap; use tutti_stream_create",
                         device->info.name);
    tutti_stream *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory("a stream");
    made->device = device;
    made->native = native;
    made->borrowed = borrowed;
    atomic_init(&made->exposed, borrowed);
    atomic_init(&made->references, 1);
    pthread_mutex_init(&made->lock, NULL);
    tutti_status status = device_stream_ops(device)->create(made);
    if (status) {
        stream_release(made);
        return status;
    }
    device_retain(device);
    *stream = made;
    return TUTTI_OK;
}

tutti_status tutti_stream_create(tutti_device *device, tutti_stream **stream)
{
    return make_stream("tutti_stream_create", device, NULL, false, stream);
}

tutti_status tutti_stream_wrap(tutti_device *device, void *native, tutti_stream **stream)
{
    return make_stream("tutti_stream_wrap", device, native, true, stream);
}

void *tutti_stream_native(tutti_stream *stream)
{
    if (!stream || !stream->device->backend->streams)
        return NULL;
    atomic_store_explicit(&stream->exposed, true, memory_order_relaxed);
    if (stream->device->backend->streams->expose)
        stream->device->backend->streams->expose(stream);
    return stream->native;
}

bool stream_takes_tasks(const tutti_stream *stream)
{
    if (!stream || stream->device->one_thread)
        return false;
    const stream_ops *ops = device_stream_ops(stream->device);
    return ops->submit && !(ops->expose && stream->exposed);
}

tutti_status stream_submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument)
{
    if (!device_stream_ops(stream->device)->submit)
        return error_set(TUTTI_ERR_UNSUPPORTED, "this work needs a stream of the CPU, not of %s",
                         stream->device->info.name);
    return device_stream_ops(stream->device)->submit(stream, task, argument);
}

void stream_retain(tutti_stream *stream)
{
    atomic_fetch_add_explicit(&stream->references, 1, memory_order_relaxed);
}

void stream_release(tutti_stream *stream)
{
    if (atomic_fetch_sub_explicit(&stream->references, 1, memory_order_acq_rel) > 1)
        return;
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

void stream_fail(tutti_stream *stream, tutti_status status)
{
    pthread_mutex_lock(&stream->lock);
    error_save(&stream->error, status);
    pthread_mutex_unlock(&stream->lock);
}

tutti_status stream_plugin_failure(tutti_stream *stream)
{
    if (stream->device->info.kind != TUTTI_DEVICE_PLUGIN)
        return TUTTI_OK;
    pthread_mutex_lock(&stream->lock);
    tutti_status saved = stream->error.status;
    /* The others are a communicator's, and leave the device's data sound. */
    bool of_device = saved == TUTTI_ERR_DEVICE || saved == TUTTI_ERR_MEMORY || saved == TUTTI_ERR_UNSUPPORTED;
    tutti_status status = of_device ? error_restore(&stream->error) : TUTTI_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

void stream_observer_add(stream_observer *observer)
{
    pthread_rwlock_wrlock(&observer_lock);
    observer->next = observers;
    observers = observer;
    pthread_rwlock_unlock(&observer_lock);
}

void stream_observer_remove(stream_observer *observer)
{
    stream_observer **link = &observers;

    pthread_rwlock_wrlock(&observer_lock);
    while (*link && *link != observer)
        link = &(*link)->next;
    if (*link)
        *link = observer->next;
    pthread_rwlock_unlock(&observer_lock);
}

/* Ends a wait or query whose own outcome is `status`. A saved failure came earlier, so it goes first. */
static tutti_status report(tutti_stream *stream, tutti_status status)
{
    if (status)
        stream_fail(stream, status);
    if (stream->device->backend->streams) {
        pthread_rwlock_rdlock(&observer_lock);
        for (stream_observer *observer = observers; observer; observer = observer->next)
            observer->settle(status ? stream->device : NULL);
        pthread_rwlock_unlock(&observer_lock);
    }
    pthread_mutex_lock(&stream->lock);
    status = error_restore(&stream->error);
    stream->error.status = TUTTI_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

tutti_status stream_drain(tutti_device *device, tutti_stream *stream)
{
    if (stream)
        device = stream->device;
    return device ? device_stream_ops(device)->drain(device, stream) : TUTTI_OK;
}

tutti_status stream_poll(tutti_device *device, tutti_stream *stream, bool *idle)
{
    return device_stream_ops(device)->query(device, stream, idle);
}

/* A driver's own wait can't be left, so the stream is polled first. Sleeping for a small share of the time so
 * far costs as small a share more. */
static tutti_status poll_until_idle(tutti_stream *stream, interrupt_watch *watch)
{
    patience wait = card_patience();
    bool idle;

    for (;;) {
        TRY(stream_poll(stream->device, stream, &idle));
        if (idle)
            return TUTTI_OK;
        if (patience_pause(&wait))
            continue;
        if (interrupt_watch_queued(watch))
            return TUTTI_OK;
        clock_sleep(fmin((clock_now() - watch->since) / 64, 5e-3));
    }
}

static tutti_status drain_interruptibly(tutti_stream *stream)
{
    interrupt_watch watch = {0};
    tutti_status status = TUTTI_OK;

    if (stream->device->backend->streams)
        status = poll_until_idle(stream, &watch);
    else
        queue_drain(stream->native, &watch);
    if (status)
        stream_fail(stream, status);
    status = stream_drain(stream->device, stream);
    interrupt_watch_end(&watch);
    return status;
}

tutti_status tutti_stream_wait(tutti_stream *stream)
{
    journal_wait(NULL, stream);
    /* Whatever was given a null stream has finished. */
    if (!stream)
        return TUTTI_OK;
    return report(stream,
                  interrupt_is_set() ? drain_interruptibly(stream) : stream_drain(stream->device, stream));
}

tutti_status tutti_stream_query(tutti_stream *stream, int *idle)
{
    bool done = true;

    if (!idle)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_stream_query: the place for the answer is null");
    tutti_status status = stream ? report(stream, stream_poll(stream->device, stream, &done)) : TUTTI_OK;
    *idle = done;
    return status;
}

void tutti_stream_destroy(tutti_stream *stream)
{
    if (!stream)
        return;
    if (!stream->borrowed && tutti_stream_wait(stream))
        log_write(LOG_WARN, "a stream was destroyed with a failure that nobody had waited for: %s",
                  tutti_last_error());
    scratch_leave(stream);
    device_stream_ops(stream->device)->destroy(stream);
    device_release(stream->device);
    stream_release(stream);
}
