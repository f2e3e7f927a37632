/* Events, and order between streams. */
#include <stdlib.h>

#include "base/journal.h"
#include "device/backend.h"

struct tutti_event {
    tutti_device *device;
    stream_mark *mark; /* null until it is recorded */
};

void mark_retain(stream_mark *mark)
{
    atomic_fetch_add_explicit(&mark->references, 1, memory_order_relaxed);
}

void mark_release(stream_mark *mark)
{
    if (!mark || atomic_fetch_sub_explicit(&mark->references, 1, memory_order_acq_rel) > 1)
        return;
    if (mark->native)
        device_stream_ops(mark->device)->mark_destroy(mark);
    free(mark);
}

tutti_status mark_await_task(void *mark)
{
    tutti_status status = device_stream_ops(((stream_mark *)mark)->device)->mark_wait(mark);

    mark_release(mark);
    return status;
}

tutti_status tutti_event_create(tutti_device *device, tutti_event **event)
{
    if (!device || !event)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_event_create: the %s is null",
                         device ? "place for the event" : "device");
    tutti_event *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory("an event");
    made->device = device;
    device_retain(device);
    *event = made;
    return TUTTI_OK;
}

tutti_status mark_renew(tutti_device *device, tutti_stream *stream, bool orders_only, stream_mark **mark)
{
    stream_mark *made = calloc(1, sizeof *made);

    if (!made)
        return error_no_memory("an event");
    made->device = device;
    made->orders_only = orders_only;
    atomic_init(&made->references, 1);
    tutti_status status = device_stream_ops(device)->mark_record(made, stream);
    mark_release(status ? made : *mark);
    if (!status)
        *mark = made;
    return status;
}

static tutti_status record(tutti_event *event, tutti_stream *stream)
{
    if (event->mark && atomic_load_explicit(&event->mark->references, memory_order_acquire) == 1)
        return device_stream_ops(event->device)->mark_record(event->mark, stream);
    return mark_renew(event->device, stream, false, &event->mark);
}

tutti_status tutti_event_record(tutti_event *event, tutti_stream *stream)
{
    if (!event)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_event_record: the event is null");
    if (stream && stream->device != event->device)
        return error_set(TUTTI_ERR_ARGUMENT, "an event of %s can't be recorded on a stream of %s",
                         event->device->info.name, stream->device->info.name);
    TRY(record(event, stream));
    return stream ? TUTTI_OK : tutti_event_wait(event);
}

tutti_status tutti_event_wait(tutti_event *event)
{
    if (!event)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_event_wait: the event is null");
    return event->mark ? device_stream_ops(event->device)->mark_wait(event->mark) : TUTTI_OK;
}

tutti_status tutti_stream_wait_event(tutti_stream *stream, tutti_event *event)
{
    if (!event)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_stream_wait_event: the event is null");
    if (!stream || !event->mark)
        return tutti_event_wait(event);
    if (event->device == device_cpu())
        stream->follows_host = true;
    return device_stream_ops(stream->device)->follow(stream, event->mark);
}

tutti_status tutti_stream_after(tutti_stream *later, tutti_stream *earlier)
{
    if (!earlier || later == earlier)
        return TUTTI_OK;
    journal_wait(later, earlier);
    if (!later)
        return stream_drain(earlier->device, earlier);
    tutti_event event = {.device = earlier->device};
    TRY(record(&event, earlier));
    if (earlier->follows_host)
        later->follows_host = true;
    tutti_status status = tutti_stream_wait_event(later, &event);
    mark_release(event.mark);
    return status;
}

tutti_status tutti_event_elapsed(tutti_event *start, tutti_event *end, double *seconds)
{
    if (!start || !end || !seconds)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_event_elapsed: %s is null",
                         seconds ? "an event" : "the place for the time");
    if (start->device != end->device)
        return error_set(TUTTI_ERR_ARGUMENT, "events of %s and of %s are on different clocks",
                         start->device->info.name, end->device->info.name);
    if (!start->mark || !end->mark)
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_event_elapsed: the %s event was never recorded",
                         start->mark ? "second" : "first");
    TRY(tutti_event_wait(start));
    TRY(tutti_event_wait(end));
    return device_stream_ops(start->device)->mark_elapsed(start->mark, end->mark, seconds);
}

void tutti_event_destroy(tutti_event *event)
{
    if (!event)
        return;
    mark_release(event->mark);
    device_release(event->device);
    free(event);
}
