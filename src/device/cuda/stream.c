/* Streams and marks on a card. */
#include "device/cpu/cpu.h"
#include "device/cuda/hold.h"
#include "device/patience.h"

#define RUN_WORK "finish a stream's work"

static cu_result sleep_on_stream(cu_stream stream)
{
    cu_event event;
    cu_result result = cuda_driver.event_create(&event, EVENT_SLEEPS | EVENT_UNTIMED);

    if (result)
        return result;
    result = cuda_driver.event_record(event, stream);
    if (!result)
        result = cuda_driver.event_wait(event);
    cuda_driver.event_destroy(event);
    return result;
}

cu_result card_await_stream(cu_stream stream)
{
    patience wait = card_patience();

    do {
        cu_result result = cuda_driver.stream_query(stream);
        if (result != DRIVER_NOT_READY)
            return result;
    } while (patience_pause(&wait));
    return sleep_on_stream(stream);
}

static cu_result await_event(cu_event event)
{
    patience wait = card_patience();

    do {
        cu_result result = cuda_driver.event_query(event);
        if (result != DRIVER_NOT_READY)
            return result;
    } while (patience_pause(&wait));
    return cuda_driver.event_wait(event);
}

static tutti_status check_borrowed(const tutti_stream *stream)
{
    tutti_device *device = stream->device;
    cu_context owner = NULL;

    TRY(CARD_CALL(device, "wrap a stream", cuda_driver.stream_context(stream->native, &owner)));
    if (owner != card_of(device)->context)
        return error_set(TUTTI_ERR_ARGUMENT, "the stream %p does not belong to the primary context of %s",
                         stream->native, device->info.name);
    return TUTTI_OK;
}

static tutti_status create(tutti_stream *stream)
{
    cu_stream native = NULL;

    if (stream->borrowed) {
        TRY(check_borrowed(stream));
        return card_staging_create(stream);
    }
    TRY(CARD_CALL(stream->device, "create a stream",
                  cuda_driver.stream_create(&native, STREAM_NON_BLOCKING)));
    stream->native = native;
    tutti_status status = card_staging_create(stream);
    if (status)
        CARD_UNDO(stream->device, cuda_driver.stream_destroy(native));
    return status;
}

static void destroy(tutti_stream *stream)
{
    card_staging_destroy(stream);
    if (!stream->borrowed)
        CARD_UNDO(stream->device, cuda_driver.stream_destroy(stream->native));
}

static tutti_status drain(tutti_device *device, tutti_stream *stream)
{
    TRY(CARD_CALL(device, RUN_WORK, card_await_stream(native_of(stream))));
    card_tidy();
    return TUTTI_OK;
}

static cu_result poll_stream(cu_stream stream, bool *idle)
{
    cu_result result = cuda_driver.stream_query(stream);

    *idle = result != DRIVER_NOT_READY;
    return *idle ? result : DRIVER_OK;
}

static tutti_status query(tutti_device *device, tutti_stream *stream, bool *idle)
{
    return CARD_CALL(device, RUN_WORK, poll_stream(native_of(stream), idle));
}

bool cuda_stream_capturing(tutti_device *device, tutti_stream *stream)
{
    unsigned state = STREAM_NOT_CAPTURED;
    bool pushed;

    if (card_enter(device, &pushed) || cuda_driver.stream_capture(native_of(stream), &state))
        state = STREAM_NOT_CAPTURED;
    cuda_context_pop(pushed);
    return state != STREAM_NOT_CAPTURED;
}

static tutti_status follow(tutti_stream *stream, stream_mark *mark)
{
    tutti_device *device = stream->device;

    if (mark->device->backend == &cuda_backend)
        return CARD_CALL(device, "order two streams",
                         cuda_driver.stream_wait_event(stream->native, mark->native, 0));
    if (cuda_stream_capturing(device, stream))
        return error_set(TUTTI_ERR_UNSUPPORTED, "a stream that is being captured can't wait for one of %s",
                         mark->device->info.name);
    if (mark_needs_driver(mark))
        return device_stream_ops(mark->device)->mark_wait(mark);
    return hold_until_mark(stream, mark);
}

static cu_result record_event(stream_mark *mark, cu_stream stream)
{
    if (!mark->native) {
        cu_event event;
        /* The driver makes the caller wait once some dozens of events that can wake a thread are pending. */
        cu_result result = cuda_driver.event_create(&event, mark->orders_only ? EVENT_UNTIMED : EVENT_SLEEPS);
        if (result)
            return result;
        mark->native = event;
    }
    return cuda_driver.event_record(mark->native, stream);
}

static tutti_status mark_record(stream_mark *mark, tutti_stream *stream)
{
    return CARD_CALL(mark->device, "record an event", record_event(mark, native_of(stream)));
}

static tutti_status mark_wait(stream_mark *mark)
{
    return CARD_CALL(mark->device, RUN_WORK, await_event(mark->native));
}

static tutti_status mark_elapsed(stream_mark *start, stream_mark *end, double *seconds)
{
    float milliseconds = 0;

    TRY(CARD_CALL(start->device, "time two events",
                  cuda_driver.event_elapsed(&milliseconds, start->native, end->native)));
    *seconds = (double)milliseconds * 1e-3;
    return TUTTI_OK;
}

static void mark_destroy(stream_mark *mark)
{
    CARD_UNDO(mark->device, cuda_driver.event_destroy(mark->native));
}

const stream_ops cuda_stream_ops = {
    .create = create,
    .destroy = destroy,
    .drain = drain,
    .query = query,
    .copy = card_queue_copy,
    .follow = follow,
    .mark_record = mark_record,
    .mark_wait = mark_wait,
    .mark_elapsed = mark_elapsed,
    .mark_destroy = mark_destroy,
};
