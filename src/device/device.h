/* Devices and streams as the floors above see them. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/registry.h"
#include "tutti/device.h"

typedef struct device_backend device_backend;

/* Told once that a wrapped device has gone, so that what was kept for it can go too. */
typedef struct device_listener {
    void (*closed)(struct device_listener *listener);
    struct device_listener *next;
} device_listener;

/* A process has one of these per device, and never frees or reuses it, so pointers can be compared. */
struct tutti_device {
    const device_backend *backend;
    int index; /* among its back end's devices; -1 if it is wrapped */
    tutti_device_info info;
    unsigned char uuid[16]; /* a card's, the same in every process of a host; else zeros */
    void *state;            /* the back end's */
    void *domain;           /* null, or what the devices that share its memory have in common */
    atomic_bool opened;     /* a device that is not wrapped stays open for the life of the process */
    bool wrapped;           /* a caller's, which Tutti lets go of with the last reference */
    bool one_thread;        /* its driver is not safe for threads, so the caller runs its streams' tasks */
    atomic_int references;
    device_listener *_Atomic listeners;
};

struct tutti_stream {
    tutti_device *device;
    void *native; /* a CUstream, a cl_command_queue, or the CPU back end's queue */
    void *state;  /* the back end's */
    bool borrowed;
    atomic_bool exposed;      /* the program has the native stream, and may queue work of its own */
    atomic_bool follows_host; /* it was made to wait for a CPU stream; whoever finds it idle may clear this */
    struct scratch *scratch;  /* null until its work needs one */
    atomic_int references;
    pthread_mutex_t lock;
    saved_error error; /* the first failure that no wait or query has reported */
};

tutti_device *device_cpu(void);

/* Device `index` in tutti_device_list's order, perhaps not open; or null. Loads no back end beyond its own.
 */
tutti_device *device_at(size_t index);

/* These do nothing for a device that is not wrapped. */
void device_retain(tutti_device *device);
void device_release(tutti_device *device);
void device_listen(tutti_device *device, device_listener *listener);

/* Whether `device` can use as its own the memory that memory_locate gives as `owner`'s. */
static inline bool device_reaches(const tutti_device *device, const tutti_device *owner)
{
    return device == owner || (device && owner && device->domain && device->domain == owner->domain);
}

/* Opens `name`. For "KIND:auto" that is the kind's device `turn` modulo their number. "auto" is "cuda:auto",
 * or the CPU if there is no card. */
tutti_status device_open_for_rank(const char *name, int turn, tutti_device **device);

/* The same for any name but "auto", without opening it. Only a refusal loads other back ends than the name's.
 */
tutti_status device_find(const char *name, int turn, tutti_device **device);

/* The kinds of device: "cpu", "cuda", "opencl", "mlu" and "ascend", present or not, then other plug-ins. */
size_t device_backend_count(void);
const char *device_backend_name(size_t index);

/* Loads the back end and counts its devices. If there is none, the error says why. */
tutti_status device_backend_check(size_t index, int *device_count);

/* For a kind of device or a vendor's library, as `tutti info` names them: null, or words that follow the name
 * and say that it has never met its hardware. */
const char *device_caveat(const char *kind);

/* Set once a back end whose own allocations Tutti accepts (cudaMalloc) has been loaded. */
extern atomic_bool device_foreign_memory;

/* Sets device_foreign_memory if the program itself has loaded such a driver; never loads or starts one.
 * Opening a device does this too. It takes the dynamic loader's lock, so it is not for hot paths. */
void device_notice_drivers(void);

/* Whether every address is plain host memory, of no known allocation. */
static inline bool memory_is_all_host(void)
{
    return !atomic_load_explicit(&registry_size, memory_order_relaxed) &&
           !atomic_load_explicit(&device_foreign_memory, memory_order_relaxed);
}

tutti_status memory_locate_slow(const char *what, const void *address, size_t bytes, tutti_device **device);

/* Finds whose memory a buffer is: null for memory that the CPU can load and store, else its device.
 * Refuses a buffer that runs past the end of a known allocation, calling it `what`. */
static inline tutti_status memory_locate(const char *what, const void *address, size_t bytes,
                                         tutti_device **device)
{
    *device = NULL;
    return memory_is_all_host() ? TUTTI_OK : memory_locate_slow(what, address, bytes, device);
}

/* As tutti_malloc and tutti_free, for memory that stays out of the registry. `bytes` is not 0. */
tutti_status memory_allocate(tutti_device *device, size_t bytes, void **pointer);
void memory_release(tutti_device *device, void *pointer, size_t bytes);

/* Copies between buffers whose devices memory_locate gave. It is complete on return, and waits for no
 * stream, not even the default one. */
tutti_status memory_copy(void *to, tutti_device *to_device, const void *from, tutti_device *from_device,
                         size_t bytes);

/* Whether the stream, which may be null, has a thread for the host's tasks. CUDA's have none, nor has a
 * plug-in's once the program has its queue. */
bool stream_takes_tasks(const tutti_stream *stream);

/* Queues `task` on such a stream. It runs even after earlier work failed; its failure becomes the stream's.
 */
tutti_status stream_submit(tutti_stream *stream, tutti_status (*task)(void *), void *argument);

/* Says that the task last queued on a CPU stream calls a card's driver. A card's stream is then never held
 * for that task, since the program's next cudaFree or first launch would block the driver until the hold
 * ends, and so for ever. Whoever orders a card's stream after the task waits for it instead. */
void stream_note_driver_call(tutti_stream *stream);

/* Waits for the stream's work without reporting or clearing a saved failure. For a null stream it waits
 * for `device`'s default stream. A long wait sleeps. */
tutti_status stream_drain(tutti_device *device, tutti_stream *stream);

/* The same without waiting; `stream` is null or `device`'s. */
tutti_status stream_poll(tutti_device *device, tutti_stream *stream, bool *idle);

/* A reference keeps the struct, not the native stream, beyond tutti_stream_destroy. */
void stream_retain(tutti_stream *stream);
void stream_release(tutti_stream *stream);

/* Saves `status` and this thread's error text for the stream's next wait or query. */
void stream_fail(tutti_stream *stream, tutti_status status);

/* Work that a card runs can't report its own failure. Whoever queues such work keeps an observer, which
 * every wait and query on a card's stream calls last, so that it can call stream_fail. */
typedef struct stream_observer {
    /* `failed` is null, or a device whose driver has just given this thread's error. */
    void (*settle)(const tutti_device *failed);
    struct stream_observer *next;
} stream_observer;

void stream_observer_add(stream_observer *observer);

/* Returns once no thread is in its callback. */
void stream_observer_remove(stream_observer *observer);

#endif
