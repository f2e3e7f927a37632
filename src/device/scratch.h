/* A little of a device's memory, through which one kernel hands results to the next. A stream keeps its own,
 * so that calls need neither allocate nor wait for other streams. */
#ifndef DEVICE_SCRATCH_H
#define DEVICE_SCRATCH_H

#include "base/util.h"
#include "device/device.h"

#define SCRATCH_BYTES (68 * KIB)

typedef struct scratch {
    char *memory;
    tutti_device *device;
    pthread_mutex_t lock;
    struct scratch *next_spare;
} scratch;

/* The memory is the caller's for the work that it queues on `stream` until scratch_end. */
tutti_status scratch_begin(tutti_device *device, tutti_stream *stream, scratch **taken);
void scratch_end(scratch *taken, const tutti_stream *stream);

/* For a stream that is being destroyed. */
void scratch_leave(tutti_stream *stream);

#endif
