/* Keeps a stream busy for a while, so that work which should wait for it has the chance not to. No check
 * depends on how long: on a sound device it passes whether the delay is over or not. */
#ifndef CLI_SELFTEST_DELAY_H
#define CLI_SELFTEST_DELAY_H

#include <pthread.h>

#include "selftest/buffer.h"

typedef enum {
    DELAY_COPIES, /* long copies, which the device's own queue holds */
    DELAY_HOST,   /* a wait for a CPU stream, which receives from a thread that sleeps first */
    DELAY_KINDS
} delay_kind;

typedef struct {
    delay_kind kind;
    char *ballast, *pinned;
    tutti_comm *ends[2];
    tutti_stream *gate;
    pthread_t sender;
    bool sending;
    char token;
} delay;

/* "long copies" or "a wait for the host". */
const char *delay_name(delay_kind kind);

/* Allocating and freeing may wait for all streams, so they are apart from the delay itself. */
void delay_open(delay *d, delay_kind kind, tutti_device *device);
void delay_close(delay *d);

/* May be repeated once the stream has been waited for. */
void delay_queue(delay *d, tutti_stream *stream);

/* Starts a thread that inherits no current device. */
pthread_t thread_spawn(void *(*body)(void *), void *argument);

#endif
