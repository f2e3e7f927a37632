#include "dsm/order.h"

#include <stddef.h>
#include <stdlib.h>

#include "device/cpu/cpu.h"
#include "device/cuda/card.h"
#include "device/opencl/unit.h"

typedef struct {
    stream_step step;
    void *argument;
} queued_step;

/* The mark comes first, so that its last reference frees the whole fence. */
struct fence {
    stream_mark mark;
    void *queue;
    mark_listener listener;
    atomic_bool passed;
};

static bool is_card(const tutti_device *device)
{
    return device->backend == &cuda_backend;
}

static void run_step(queued_step *queued, bool sound)
{
    queued->step(queued->argument, sound);
    free(queued);
}

static tutti_status run_on_host(void *queued)
{
    run_step(queued, true);
    return TUTTI_OK;
}

static void run_on_card(cu_stream stream, cu_result result, void *queued)
{
    (void)stream;
    run_step(queued, result == DRIVER_OK);
}

static tutti_status queue_step(tutti_stream *stream, queued_step *queued)
{
    if (is_opencl(stream->device))
        return opencl_stream_submit(stream, run_on_host, queued);
    if (!is_card(stream->device))
        return stream_submit(stream, run_on_host, queued);
    return CARD_CALL(stream->device, "queue host work",
                     cuda_driver.stream_callback(stream->native, run_on_card, queued, 0));
}

tutti_status stream_call(tutti_stream *stream, stream_step step, void *argument)
{
    if (!stream) {
        step(argument, true);
        return TUTTI_OK;
    }
    queued_step *queued = malloc(sizeof *queued);
    if (queued)
        *queued = (queued_step){step, argument};
    tutti_status status = queued ? queue_step(stream, queued) : error_no_memory("queued work");
    if (status) {
        free(queued);
        stream_drain(stream->device, stream);
        step(argument, false);
    }
    return status;
}

tutti_status stream_check_live(tutti_stream *stream)
{
    if (stream && is_card(stream->device) && cuda_stream_capturing(stream->device, stream))
        return error_set(TUTTI_ERR_UNSUPPORTED, "the stream is being captured into a graph");
    return TUTTI_OK;
}

static void note_passing(mark_listener *listener)
{
    ((fence *)((char *)listener - offsetof(fence, listener)))->passed = true;
}

tutti_status fence_place(tutti_stream *stream, fence **placed)
{
    *placed = NULL;
    if (!stream)
        return TUTTI_OK;
    fence *point = calloc(1, sizeof *point);
    if (point) {
        point->mark.device = stream->device;
        atomic_init(&point->mark.references, 1);
        point->queue = stream->native;
        point->listener.reached = note_passing;
    }
    if (!point || device_stream_ops(stream->device)->mark_record(&point->mark, stream)) {
        fence_release(point);
        return stream_drain(stream->device, stream);
    }
    if (!stream->device->backend->streams)
        host_mark_listen(&point->mark, &point->listener);
    *placed = point;
    return TUTTI_OK;
}

static bool event_is_complete(ocl_event event)
{
    int state;

    return !opencl_driver.event_info(event, OCL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL) &&
           state == OCL_COMPLETE;
}

bool fence_passed(fence *point)
{
    bool pushed;

    if (!point || point->passed)
        return true;
    if (is_opencl(point->mark.device)) {
        bool complete = event_is_complete(point->mark.native);
        point->passed = complete;
        return complete;
    }
    if (!is_card(point->mark.device)) {
        const stream_ops *ops = device_stream_ops(point->mark.device);
        if (ops->mark_reached && ops->mark_reached(&point->mark))
            point->passed = true;
        return point->passed;
    }
    if (card_enter(point->mark.device, &pushed) == DRIVER_OK &&
        cuda_driver.event_query(point->mark.native) == DRIVER_OK)
        point->passed = true;
    cuda_context_pop(pushed);
    return point->passed;
}

tutti_status fence_wait(fence *point, tutti_stream *stream)
{
    if (!point || point->passed)
        return TUTTI_OK;
    if (stream)
        return device_stream_ops(stream->device)->follow(stream, &point->mark);
    TRY(device_stream_ops(point->mark.device)->mark_wait(&point->mark));
    /* Those who wait until fence_passed agrees would spin for ever on a device whose queries fail. */
    point->passed = true;
    return TUTTI_OK;
}

bool fence_precedes(const fence *point, const tutti_stream *stream)
{
    return point && stream && point->mark.device == stream->device && point->queue == stream->native;
}

void fence_retain(fence *point)
{
    mark_retain(&point->mark);
}

void fence_release(fence *point)
{
    if (point)
        mark_release(&point->mark);
}
