/* The CPU as a device, and the host queues that are its streams. */
#ifndef DEVICE_CPU_CPU_H
#define DEVICE_CPU_CPU_H

#include "device/backend.h"

extern const device_backend cpu_backend;
extern const stream_ops host_stream_ops;

typedef struct mark_listener {
    void (*reached)(struct mark_listener *listener);
    struct mark_listener *next;
} mark_listener;

/* Calls the listener once a host queue's mark is reached: from that queue's thread, or at once. */
void host_mark_listen(stream_mark *mark, mark_listener *listener);

/* Whether the mark may have to wait for a driver call, as stream_note_driver_call describes. */
bool mark_needs_driver(const stream_mark *mark);

#endif
