#include "device/cpu/queue.h"

#include <stdlib.h>

typedef struct {
    tutti_status (*run)(void *);
    void *argument;
} queued_task;

/* Everything changes under the lock. The atomic members may also be polled without it. */
struct host_queue {
    tutti_stream *stream;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    queued_task *ring; /* task n is at n % capacity until it has run */
    size_t capacity;
    atomic_size_t submitted, completed;
    atomic_size_t flagged; /* the count at which the last flagged task has run */
    size_t awaited;        /* the least count that a sleeper waits for, so that earlier tasks don't wake it */
    atomic_bool closing;
};

static atomic_int queue_count;

patience queue_patience(void)
{
    bool cores_to_spare =
        atomic_load_explicit(&queue_count, memory_order_relaxed) < device_cpu()->info.compute_units;

    return (patience){.seconds = 50e-6, .spins = cores_to_spare ? 100 : 0};
}

/* Waits for task `number`. False if the queue closes without one. */
static bool take_task(host_queue *queue, size_t number, queued_task *task)
{
    patience wait = queue_patience();

    while (queue->submitted == number && !queue->closing && patience_pause(&wait))
        continue;
    pthread_mutex_lock(&queue->lock);
    while (queue->submitted == number && !queue->closing)
        pthread_cond_wait(&queue->work, &queue->lock);
    bool taken = queue->submitted != number;
    if (taken)
        *task = queue->ring[number % queue->capacity];
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

static void *run_tasks(void *argument)
{
    host_queue *queue = argument;
    queued_task task;

    for (size_t number = 0; take_task(queue, number, &task); number++) {
        tutti_status status = task.run(task.argument);
        if (status)
            stream_fail(queue->stream, status);
        pthread_mutex_lock(&queue->lock);
        bool wake = ++queue->completed >= queue->awaited;
        if (wake)
            queue->awaited = SIZE_MAX;
        pthread_mutex_unlock(&queue->lock);
        if (wake)
            pthread_cond_broadcast(&queue->progress);
    }
    return NULL;
}

static void free_queue(host_queue *queue)
{
    queue_count--;
    pthread_cond_destroy(&queue->progress);
    pthread_cond_destroy(&queue->work);
    pthread_mutex_destroy(&queue->lock);
    free(queue->ring);
    free(queue);
}

tutti_status queue_create(tutti_stream *stream, host_queue **queue)
{
    host_queue *made = calloc(1, sizeof *made);

    if (!made)
        return error_no_memory("a stream");
    made->stream = stream;
    made->awaited = SIZE_MAX;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->work, NULL);
    condition_init_steady(&made->progress);
    queue_count++;
    tutti_status status = thread_start("tutti-stream", run_tasks, made, &made->thread);
    if (status)
        free_queue(made);
    else
        *queue = made;
    return status;
}

void queue_destroy(host_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->work);
    pthread_join(queue->thread, NULL);
    free_queue(queue);
}

static tutti_status grow(host_queue *queue)
{
    size_t capacity = size_max(64, 2 * queue->capacity);
    queued_task *ring = malloc(capacity * sizeof *ring);

    if (!ring)
        return error_no_memory("a stream's queue");
    for (size_t i = 0, number = queue->completed; i < queue->capacity; i++, number++)
        ring[number % capacity] = queue->ring[number % queue->capacity];
    free(queue->ring);
    queue->ring = ring;
    queue->capacity = capacity;
    return TUTTI_OK;
}

tutti_status queue_submit(host_queue *queue, tutti_status (*task)(void *), void *argument)
{
    pthread_mutex_lock(&queue->lock);
    tutti_status status = queue->submitted - queue->completed == queue->capacity ? grow(queue) : TUTTI_OK;
    if (!status) {
        queue->ring[queue->submitted % queue->capacity] = (queued_task){task, argument};
        queue->submitted++;
        pthread_cond_signal(&queue->work);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

bool queue_idle(host_queue *queue)
{
    size_t submitted = queue->submitted;

    return queue->completed >= submitted;
}

void *queue_peek(host_queue *queue, size_t distance, tutti_status (*task)(void *))
{
    pthread_mutex_lock(&queue->lock);
    size_t number = queue->completed + distance;
    const queued_task *found = &queue->ring[number % queue->capacity];
    void *argument = number < queue->submitted && found->run == task ? found->argument : NULL;
    pthread_mutex_unlock(&queue->lock);
    return argument;
}

void queue_flag_last(host_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->flagged = queue->submitted;
    pthread_mutex_unlock(&queue->lock);
}

bool queue_has_flagged(host_queue *queue)
{
    return queue->completed < queue->flagged;
}

/* Needs the lock. */
static void await_progress(host_queue *queue, size_t target, interrupt_watch *watch)
{
    queue->awaited = size_min(queue->awaited, target);
    if (!watch) {
        pthread_cond_wait(&queue->progress, &queue->lock);
        return;
    }
    struct timespec deadline = clock_span(clock_now() + INTERRUPT_SECONDS);
    if (pthread_cond_timedwait(&queue->progress, &queue->lock, &deadline)) {
        pthread_mutex_unlock(&queue->lock);
        interrupt_watch_queued(watch);
        pthread_mutex_lock(&queue->lock);
    }
}

void queue_drain(host_queue *queue, interrupt_watch *watch)
{
    size_t target = queue->submitted;
    patience wait = queue_patience();

    if (pthread_equal(pthread_self(), queue->thread))
        return;
    do {
        if (queue->completed >= target)
            return;
    } while (patience_pause(&wait));
    pthread_mutex_lock(&queue->lock);
    while (queue->completed < target)
        await_progress(queue, target, watch);
    pthread_mutex_unlock(&queue->lock);
}
