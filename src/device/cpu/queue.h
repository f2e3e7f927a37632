/* A thread that runs tasks in the order in which they were queued. */
#ifndef DEVICE_CPU_QUEUE_H
#define DEVICE_CPU_QUEUE_H

#include "base/interrupt.h"
#include "device/device.h"
#include "device/patience.h"

typedef struct host_queue host_queue;

/* Tasks' failures go to `stream`. */
tutti_status queue_create(tutti_stream *stream, host_queue **queue);

/* Runs what is left first. */
void queue_destroy(host_queue *queue);

tutti_status queue_submit(host_queue *queue, tutti_status (*task)(void *), void *argument);
bool queue_idle(host_queue *queue);

/* For a running task: the argument of the one that is `distance` places after it, if that is a `task`; else
 * null. */
void *queue_peek(host_queue *queue, size_t distance, tutti_status (*task)(void *));

/* Flags the task queued last, and tells whether a flagged task has yet to finish. */
void queue_flag_last(host_queue *queue);
bool queue_has_flagged(host_queue *queue);

/* Waits for the tasks queued so far. Within a task of this queue it returns at once. `watch` may be null. */
void queue_drain(host_queue *queue, interrupt_watch *watch);

/* How a queue's thread, or one that waits for it, polls before it sleeps. */
patience queue_patience(void);

#endif
