/* Streams and marks on an OpenCL device. */
#include <math.h>
#include <stdlib.h>

#include "device/opencl/unit.h"
#include "device/patience.h"

#define RUN_WORK "finish a stream's work"

/* How long a query gives a new marker to pass through an idle queue: at first, and after misses at most. */
#define LEAST_GRACE 2e-4
#define MOST_GRACE 2e-3

/* The same for a marker that seems to wait for nothing but the driver. */
#define READY_GRACE 0.1

enum { TASKS_AHEAD = 48 };

typedef struct stream_state {
    pthread_mutex_t lock; /* also keeps the host's tasks in one order on the queue and on `helper` */
    tutti_stream *helper; /* a CPU stream for those tasks; null until there is one */
    ocl_event probe;      /* the marker that the last query left unfinished, or null */
    double grace;
    _Atomic uint32_t tasks; /* given to the helper, and not finished */
    atomic_bool used;       /* since it was last seen idle; only a hint of how long a query should wait */
    struct stream_state *next_retired;
} stream_state;

/* The queue waits at `gate` while the host, once `turn` has come, runs the task. */
typedef struct {
    tutti_stream *stream;
    stream_state *state;
    ocl_event turn, gate;
    tutti_status (*task)(void *);
    void *argument;
} host_task;

/* States whose helper still had work when their borrowed stream was unwrapped. */
static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;
static stream_state *retired;

static void note_use(const tutti_stream *stream, bool used)
{
    if (stream)
        atomic_store_explicit(&((stream_state *)stream->state)->used, used, memory_order_relaxed);
}

ocl_queue opencl_queue(const tutti_device *device, const tutti_stream *stream)
{
    note_use(stream, true);
    return stream ? stream->native : opencl_of(device)->queue;
}

/* OCL_COMPLETE, a positive state on the way there, or a failure. */
static int state_of(ocl_event event)
{
    int state = OCL_COMPLETE;
    ocl_result result =
        opencl_driver.event_info(event, OCL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);

    return result ? result : state;
}

/* A GPU driver's own wait may spin for as long as it lasts. Sleeping for a small share of the time so far
 * costs as small a share more. */
ocl_result unit_await(const tutti_device *device, ocl_event event)
{
    patience wait = card_patience();
    int state;

    if (opencl_of(device)->type & OCL_DEVICE_TYPE_CPU) {
        ocl_result result = opencl_driver.event_wait(1, &event);
        return result && (state = state_of(event)) < 0 ? state : result;
    }
    while ((state = state_of(event)) > OCL_COMPLETE) {
        if (!patience_pause(&wait))
            clock_sleep(fmin((clock_now() - wait.deadline) / 64, 5e-3));
    }
    return state;
}

static ocl_result mark_queue(ocl_queue queue, ocl_event *marker)
{
    ocl_event event;
    ocl_result result = opencl_driver.marker(queue, 0, NULL, &event);

    if (result)
        return result;
    result = opencl_driver.flush(queue);
    if (result)
        opencl_driver.event_release(event);
    else
        *marker = event;
    return result;
}

static tutti_status check_borrowed(const tutti_stream *stream)
{
    const opencl_unit *unit = opencl_of(stream->device);
    ocl_queue queue = stream->native;
    ocl_context context = NULL;
    ocl_device id = NULL;
    uint64_t properties = 0;

    if (opencl_driver.queue_info(queue, OCL_QUEUE_CONTEXT, sizeof(void *), (void *)&context, NULL) ||
        opencl_driver.queue_info(queue, OCL_QUEUE_DEVICE, sizeof(void *), (void *)&id, NULL) ||
        opencl_driver.queue_info(queue, OCL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL))
        return error_set(TUTTI_ERR_ARGUMENT, "tutti_stream_wrap: %p is no cl_command_queue", stream->native);
    if (context != unit->context || id != unit->id)
        return error_set(
            TUTTI_ERR_ARGUMENT,
            "the queue %p belongs to another %s than %s; take the device from tutti_device_wrap_opencl",
            stream->native, context != unit->context ? "context" : "device", stream->device->info.name);
    if (properties & OCL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "the queue %p runs out of order, but a stream runs in order; create it without "
                         "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE",
                         stream->native);
    return TUTTI_OK;
}

static tutti_status create(tutti_stream *stream)
{
    ocl_queue queue = stream->native;
    stream_state *state = calloc(1, sizeof *state);

    if (!state)
        return error_no_memory("a stream");
    tutti_status status =
        stream->borrowed
            ? check_borrowed(stream)
            : opencl_status(stream->device, unit_queue_create(stream->device, &queue), "create a queue");
    if (status) {
        free(state);
        return status;
    }
    pthread_mutex_init(&state->lock, NULL);
    state->grace = LEAST_GRACE;
    stream->native = queue;
    stream->state = state;
    return TUTTI_OK;
}

static void free_state(stream_state *state)
{
    tutti_stream_destroy(state->helper);
    if (state->probe)
        opencl_driver.event_release(state->probe);
    pthread_mutex_destroy(&state->lock);
    free(state);
}

/* Frees, of this state and the retired ones, those whose helper is idle. */
static void retire(stream_state *state)
{
    pthread_mutex_lock(&retired_lock);
    state->next_retired = retired;
    retired = state;
    for (stream_state **link = &retired; (state = *link);) {
        bool idle = true;
        if (state->helper)
            stream_poll(state->helper->device, state->helper, &idle);
        if (idle) {
            *link = state->next_retired;
            free_state(state);
        } else {
            link = &state->next_retired;
        }
    }
    pthread_mutex_unlock(&retired_lock);
}

static void destroy(tutti_stream *stream)
{
    if (stream->borrowed) {
        retire(stream->state);
        return;
    }
    free_state(stream->state);
    opencl_driver.queue_release(stream->native);
}

static tutti_status drain(tutti_device *device, tutti_stream *stream)
{
    ocl_event marker;

    TRY(opencl_status(device, mark_queue(opencl_queue(device, stream), &marker), RUN_WORK));
    ocl_result result = unit_await(device, marker);
    note_use(stream, false);
    opencl_driver.event_release(marker);
    return opencl_status(device, result, RUN_WORK);
}

/* Polls for a while, as long as the marker is in a state up to `latest`. */
static int poll_marker(ocl_event marker, int latest, double seconds)
{
    patience wait = {.seconds = seconds};
    int reached = state_of(marker);

    while (reached > OCL_COMPLETE && reached <= latest && patience_pause(&wait))
        reached = state_of(marker);
    return reached;
}

/* OpenCL can't be asked whether a queue is idle, and its owner may have queued anything since the last look.
 * So this queues a marker, unless the last one is still on its way. Gives the marker's state. */
static int probe(const tutti_stream *stream, stream_state *state)
{
    bool telling = opencl_of(stream->device)->submits_when_ready;
    int reached = OCL_COMPLETE;

    if (state->probe) {
        reached = poll_marker(state->probe, OCL_QUEUED - 1, telling ? READY_GRACE : 0);
        if (reached > OCL_COMPLETE)
            return reached;
        opencl_driver.event_release(state->probe);
        state->probe = NULL;
    }
    ocl_result result = reached < 0 ? reached : mark_queue(stream->native, &state->probe);
    if (result)
        return result;
    double grace = state->used || stream->exposed ? state->grace : READY_GRACE;
    reached = poll_marker(state->probe, OCL_QUEUED, telling ? 0 : grace);
    note_use(stream, reached > OCL_COMPLETE);
    if (telling && reached > OCL_COMPLETE && reached < OCL_QUEUED)
        return OCL_COMPLETE;
    state->grace = reached <= OCL_COMPLETE ? LEAST_GRACE : fmin(2 * state->grace, MOST_GRACE);
    return reached;
}

/* The null stream's work is finished by the calls that queue it. */
static tutti_status query(tutti_device *device, tutti_stream *stream, bool *idle)
{
    *idle = true;
    if (!stream)
        return TUTTI_OK;
    stream_state *state = stream->state;
    pthread_mutex_lock(&state->lock);
    int reached = probe(stream, state);
    if (reached < 0 && state->probe) {
        opencl_driver.event_release(state->probe);
        state->probe = NULL;
    }
    pthread_mutex_unlock(&state->lock);
    *idle = reached <= OCL_COMPLETE;
    return opencl_status(device, reached < 0 ? reached : OCL_SUCCESS, RUN_WORK);
}

/* The gate opens as complete whatever happened: a failed event would make the driver drop all later work. */
static void finish_task(host_task *job)
{
    device_release(job->stream->device);
    if (job->turn)
        opencl_driver.event_release(job->turn);
    if (job->gate) {
        opencl_driver.event_set(job->gate, OCL_COMPLETE);
        opencl_driver.event_release(job->gate);
    }
    if (job->state->tasks-- == TASKS_AHEAD)
        futex_wake_all(&job->state->tasks);
    stream_release(job->stream);
    free(job);
}

static tutti_status run_task(void *argument)
{
    host_task *job = argument;
    tutti_device *device = job->stream->device;
    tutti_status status = opencl_status(device, unit_await(device, job->turn), RUN_WORK);

    if (status)
        stream_fail(job->stream, status);
    status = job->task(job->argument);
    if (status)
        stream_fail(job->stream, status);
    finish_task(job);
    return TUTTI_OK;
}

static tutti_status queue_task(stream_state *state, host_task *job)
{
    tutti_device *device = job->stream->device;
    ocl_queue queue = opencl_queue(device, job->stream);
    ocl_result result;

    if (!state->helper)
        TRY(tutti_stream_create(device_cpu(), &state->helper));
    job->gate = opencl_driver.event_create(opencl_of(device)->context, &result);
    if (!result)
        result = opencl_driver.marker(queue, 0, NULL, &job->turn);
    if (!result)
        result = opencl_driver.flush(queue);
    if (!result)
        result = opencl_driver.barrier(queue, 1, &job->gate, NULL);
    TRY(opencl_status(device, result, "hold a stream"));
    return stream_submit(state->helper, run_task, job);
}

tutti_status opencl_stream_submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument)
{
    stream_state *state = stream->state;

    if (stream->device->one_thread) {
        TRY(drain(stream->device, stream));
        stream_fail(stream, task(argument));
        return TUTTI_OK;
    }
    host_task *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory("a stream's task");
    *job = (host_task){.stream = stream, .state = state, .task = task, .argument = argument};
    state->tasks++;
    stream_retain(stream);
    device_retain(stream->device);
    pthread_mutex_lock(&state->lock);
    tutti_status status = queue_task(state, job);
    pthread_mutex_unlock(&state->lock);
    if (status)
        finish_task(job);
    return status;
}

void opencl_stream_await_room(tutti_stream *stream)
{
    stream_state *state = stream && is_opencl(stream->device) ? stream->state : NULL;

    for (uint32_t tasks; state && (tasks = state->tasks) >= TASKS_AHEAD;)
        futex_sleep(&state->tasks, tasks, 1);
}

static tutti_status follow(tutti_stream *stream, stream_mark *mark)
{
    tutti_device *device = stream->device;

    if (device_reaches(device, mark->device)) {
        ocl_event event = mark->native;
        return opencl_status(device, opencl_driver.barrier(opencl_queue(device, stream), 1, &event, NULL),
                             "order two streams");
    }
    mark_retain(mark);
    tutti_status status = opencl_stream_submit(stream, mark_await_task, mark);
    if (status)
        mark_release(mark);
    return status;
}

static tutti_status mark_record(stream_mark *mark, tutti_stream *stream)
{
    ocl_event marker;

    TRY(opencl_status(mark->device, mark_queue(opencl_queue(mark->device, stream), &marker),
                      "record an event"));
    if (mark->native)
        opencl_driver.event_release(mark->native);
    mark->native = marker;
    return TUTTI_OK;
}

static tutti_status mark_wait(stream_mark *mark)
{
    return opencl_status(mark->device, unit_await(mark->device, mark->native), RUN_WORK);
}

static tutti_status mark_elapsed(stream_mark *start, stream_mark *end, double *seconds)
{
    uint64_t from = 0, to = 0;
    ocl_result result =
        opencl_driver.event_time(start->native, OCL_PROFILING_COMMAND_END, sizeof from, &from, NULL);

    if (!result)
        result = opencl_driver.event_time(end->native, OCL_PROFILING_COMMAND_END, sizeof to, &to, NULL);
    if (result == OCL_PROFILING_INFO_NOT_AVAILABLE)
        return error_set(
            TUTTI_ERR_UNSUPPORTED,
            "%s can't time events of a wrapped queue that was created without CL_QUEUE_PROFILING_ENABLE",
            start->device->info.name);
    TRY(opencl_status(start->device, result, "time two events"));
    *seconds = (double)(int64_t)(to - from) * 1e-9;
    return TUTTI_OK;
}

static void mark_destroy(stream_mark *mark)
{
    opencl_driver.event_release(mark->native);
}

const stream_ops opencl_stream_ops = {
    .create = create,
    .destroy = destroy,
    .drain = drain,
    .query = query,
    .copy = unit_queue_copy,
    .submit = opencl_stream_submit,
    .follow = follow,
    .mark_record = mark_record,
    .mark_wait = mark_wait,
    .mark_elapsed = mark_elapsed,
    .mark_destroy = mark_destroy,
};
