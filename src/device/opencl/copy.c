/* Copies that involve an OpenCL device or its streams.
 *
 * A driver may read a write's source as soon as it is queued, ahead of the stream, and NVIDIA's does. So the
 * stream's thread makes such a copy when its turn has come. */
#include <stdlib.h>

#include "device/opencl/unit.h"

typedef struct {
    copy_end to, from;
    size_t bytes;
    registry_entry *pins[2];
} pinned_copy;

/* An end's buffer is null if it is host memory. */
static ocl_result enqueue(ocl_queue queue, const opencl_place *target, void *to, const opencl_place *source,
                          const void *from, size_t bytes, ocl_event *done)
{
    if (!source->buffer)
        return opencl_driver.write(queue, target->buffer, false, target->offset, bytes, from, 0, NULL, done);
    if (!target->buffer)
        return opencl_driver.read(queue, source->buffer, false, source->offset, bytes, to, 0, NULL, done);
    return opencl_driver.copy(queue, source->buffer, target->buffer, source->offset, target->offset, bytes, 0,
                              NULL, done);
}

static tutti_status copy_and_wait(tutti_device *device, const opencl_place *target, void *to,
                                  const opencl_place *source, const void *from, size_t bytes)
{
    ocl_queue queue;
    ocl_event done;

    TRY(spare_queue_take(device, &queue));
    ocl_result result = enqueue(queue, target, to, source, from, bytes, &done);
    if (!result) {
        opencl_driver.flush(queue);
        result = unit_await(device, done);
        opencl_driver.event_release(done);
    }
    spare_queue_return(device, queue);
    return opencl_status(device, result, "copy");
}

tutti_status unit_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    opencl_place target = {0}, source = {0};

    buffer_place_find(to, &target);
    buffer_place_find(from, &source);
    if (!target.buffer && !source.buffer)
        return error_set(TUTTI_ERR_ARGUMENT, "%s: neither %p nor %p is its memory", device->info.name, to,
                         from);
    return copy_and_wait(device, &target, to, &source, from, bytes);
}

static pinned_copy *pin_ends(const copy_end *to, const copy_end *from, size_t bytes)
{
    pinned_copy *job = malloc(sizeof *job);

    if (job)
        *job = (pinned_copy){*to, *from, bytes, {registry_pin(to->address), registry_pin(from->address)}};
    return job;
}

static void unpin_ends(pinned_copy *job)
{
    registry_unpin(job->pins[0]);
    registry_unpin(job->pins[1]);
    free(job);
}

static tutti_status run_on_host(void *argument)
{
    pinned_copy *job = argument;
    tutti_status status =
        memory_copy(job->to.address, job->to.device, job->from.address, job->from.device, job->bytes);

    unpin_ends(job);
    return status;
}

static tutti_status queue_for_host(tutti_stream *stream, const copy_end *to, const copy_end *from,
                                   size_t bytes)
{
    pinned_copy *job = pin_ends(to, from, bytes);
    tutti_status status =
        job ? opencl_stream_submit(stream, run_on_host, job) : error_no_memory("a queued copy");

    if (job && status)
        unpin_ends(job);
    return status;
}

static void unpin_when_done(ocl_event event, int state, void *pin)
{
    (void)event;
    (void)state;
    registry_unpin(pin);
}

static tutti_status queue_for_device(tutti_stream *stream, const copy_end *to, const copy_end *from,
                                     size_t bytes)
{
    opencl_place target = {0}, source = {0};
    ocl_event done = NULL;

    buffer_place_find(to->address, &target);
    buffer_place_find(from->address, &source);
    registry_entry *pin = to->device && from->device ? NULL : registry_pin((to->device ? from : to)->address);
    ocl_result result = enqueue(opencl_queue(stream->device, stream), &target, to->address, &source,
                                from->address, bytes, pin ? &done : NULL);
    if (!result)
        result = opencl_driver.flush(stream->native);
    if (done && opencl_driver.event_on(done, OCL_COMPLETE, unpin_when_done, pin) == OCL_SUCCESS)
        pin = NULL;
    else if (done)
        result = unit_await(stream->device, done);
    registry_unpin(pin);
    if (done)
        opencl_driver.event_release(done);
    return opencl_status(stream->device, result, "queue a copy");
}

tutti_status unit_queue_copy(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes)
{
    bool foreign = (to->device && !device_reaches(stream->device, to->device)) ||
                   (from->device && !device_reaches(stream->device, from->device));

    bool in_order = from->device || (to->device && opencl_of(stream->device)->submits_when_ready);

    return (in_order && !foreign ? queue_for_device : queue_for_host)(stream, to, from, bytes);
}

typedef struct {
    tutti_device *device;
    opencl_place place;
} fetch_job;

/* OpenCL lets a buffer be written from, and read into, the very memory that it lies over. */
static tutti_status fetch_now(tutti_device *device, const opencl_place *place)
{
    return copy_and_wait(device, &(opencl_place){.buffer = place->buffer}, NULL, &(opencl_place){0},
                         place->host, place->bytes);
}

static tutti_status run_fetch(void *argument)
{
    fetch_job *job = argument;
    tutti_status status = fetch_now(job->device, &job->place);

    opencl_driver.buffer_release(job->place.buffer);
    free(job);
    return status;
}

tutti_status opencl_place_fetch(tutti_device *device, tutti_stream *stream, const opencl_place *place)
{
    if (!place->host || !stream)
        return place->host ? fetch_now(device, place) : TUTTI_OK;
    fetch_job *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory("a queued copy");
    *job = (fetch_job){device, *place};
    opencl_driver.buffer_retain(place->buffer);
    tutti_status status = opencl_stream_submit(stream, run_fetch, job);
    if (status) {
        opencl_driver.buffer_release(place->buffer);
        free(job);
    }
    return status;
}

ocl_result opencl_place_publish(ocl_queue queue, const opencl_place *place)
{
    if (!place->host)
        return OCL_SUCCESS;
    return opencl_driver.read(queue, place->buffer, false, 0, place->bytes, place->host, 0, NULL, NULL);
}
