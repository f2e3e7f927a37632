/* The faulty plug-in's devices and memory. */
#include "faulty.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* No processor translates such an address, so the host faults where it touches the device's memory. */
#define DEVICE_BIT ((uintptr_t)1 << 54)

static _Thread_local const char *last_reason;
static _Thread_local bool is_current;

bool has_fault(const char *name)
{
    const char *wanted = getenv("FAULT");

    return wanted && !strcmp(wanted, name);
}

tutti_status refuse(const char *reason)
{
    last_reason = reason;
    return TUTTI_ERR_DEVICE;
}

void crash_if(const char *name)
{
    if (!has_fault(name))
        return;
    fprintf(stderr, "the driver's last words\n");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    /* Tutti's threads block signals, but a real fault would not care. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_UNBLOCK, &all, NULL);
    raise(SIGSEGV);
}

void hang_if(const char *name)
{
    if (has_fault(name))
        fprintf(stderr, "the driver hangs\n");
    while (has_fault(name))
        pause();
}

char *behind(const void *address)
{
    return (char *)((uintptr_t)address & ~DEVICE_BIT); /* NOLINT(performance-no-int-to-ptr) */
}

void move(void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    bool odd = way == TUTTI_COPY_WITHIN_DEVICE && bytes == 65;

    memcpy(behind(to), behind(from), bytes - (odd && has_fault("drops_a_byte")));
    if (odd && has_fault("overruns"))
        behind(to)[bytes] ^= 1;
}

static const char *explain(void)
{
    return last_reason;
}

static tutti_status count(int *devices)
{
    crash_if("crashes_in_discovery");
    *devices = 2;
    return TUTTI_OK;
}

static tutti_status describe(int device, tutti_plugin_card *card)
{
    (void)device;
    snprintf(card->model, sizeof card->model, "Faulty 1");
    snprintf(card->version, sizeof card->version, "driver 4.5");
    if (has_fault("one_identity"))
        snprintf(card->identity, sizeof card->identity, "0000:01:00.0");
    card->memory_bytes = 1 << 30;
    return TUTTI_OK;
}

static void leave_process(void)
{
    crash_if("crashes_at_exit");
}

static tutti_status open_device(int device, tutti_plugin_card *card)
{
    (void)card;
    is_current = true;
    atexit(leave_process);
    return device == 1 && has_fault("second_does_not_open") ? refuse("the card is in use") : TUTTI_OK;
}

static tutti_status allocate_pinned(int device, size_t bytes, void **pointer)
{
    (void)device;
    if (bytes > 1 << 30)
        return TUTTI_ERR_MEMORY;
    return posix_memalign(pointer, 64, bytes) ? TUTTI_ERR_MEMORY : TUTTI_OK;
}

static tutti_status allocate(int device, size_t bytes, void **pointer)
{
    tutti_status status = allocate_pinned(device, bytes, pointer);

    if (!status)
        *pointer = (void *)((uintptr_t)*pointer | DEVICE_BIT); /* NOLINT(performance-no-int-to-ptr) */
    return status;
}

static tutti_status release(int device, void *pointer)
{
    (void)device;
    free(behind(pointer));
    return TUTTI_OK;
}

static tutti_status copy(int device, void *to, const void *from, size_t bytes, tutti_copy_way way)
{
    (void)device;
    if (!is_current && has_fault("serves_one_thread"))
        return refuse("this thread has no device");
    if (way == TUTTI_COPY_TO_HOST && bytes % 4096 == 0 && bytes <= 32768 && has_fault("loses_some_pages"))
        bytes -= 4096;
    move(to, from, bytes, way);
    return TUTTI_OK;
}

const tutti_device_plugin tutti_plugin_device = {
    .size = sizeof tutti_plugin_device,
    .version = TUTTI_DEVICE_PLUGIN_VERSION,
    .count = count,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .explain = explain,
    .open = open_device,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release,
    .streams = &faulty_streams,
    .vendor = &faulty_vendor,
};
