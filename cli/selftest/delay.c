#include "selftest/delay.h"

#include <string.h>

#define BALLAST_BYTES MIB
#define BALLAST_COPIES 8
#define SLEEP_SECONDS 0.005

const char *delay_name(delay_kind kind)
{
    return kind == DELAY_COPIES ? "long copies" : "a wait for the host";
}

pthread_t thread_spawn(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, body, argument);

    if (error)
        fail("can't start a thread: %s", strerror(error));
    return thread;
}

void delay_open(delay *d, delay_kind kind, tutti_device *device)
{
    const tutti_config config = {.size = sizeof config, .device = "cpu", .algorithm = "auto"};

    *d = (delay){.kind = kind};
    if (kind == DELAY_COPIES) {
        d->ballast = memory_take(device, MEMORY_DEVICE, BALLAST_BYTES);
        d->pinned = memory_take(device, MEMORY_PINNED, BALLAST_BYTES);
    } else {
        REQUIRE(tutti_init_all(2, NULL, &config, d->ends));
        d->gate = new_stream(tutti_comm_device(d->ends[0]));
    }
}

static void *send_late(void *argument)
{
    const delay *d = argument;

    clock_sleep(SLEEP_SECONDS);
    REQUIRE(tutti_send("", 1, TUTTI_U8, 0, d->ends[1], NULL));
    return NULL;
}

static void finish_sending(delay *d)
{
    if (d->sending)
        pthread_join(d->sender, NULL);
    d->sending = false;
}

void delay_queue(delay *d, tutti_stream *stream)
{
    if (d->kind == DELAY_COPIES) {
        for (int i = 0; i < BALLAST_COPIES; i++)
            REQUIRE(tutti_memcpy(d->ballast, d->pinned, BALLAST_BYTES, stream));
        return;
    }
    finish_sending(d);
    d->sender = thread_spawn(send_late, d);
    d->sending = true;
    REQUIRE(tutti_recv(&d->token, 1, TUTTI_U8, 1, d->ends[0], d->gate));
    REQUIRE(tutti_stream_after(stream, d->gate));
}

void delay_close(delay *d)
{
    finish_sending(d);
    tutti_stream_destroy(d->gate);
    for (int i = 0; i < 2 && d->ends[i]; i++)
        REQUIRE(tutti_comm_destroy(d->ends[i]));
    tutti_free(d->pinned);
    tutti_free(d->ballast);
}
