/* What a kind of device provides. Only finding devices, memory and copies are compulsory. */
#ifndef DEVICE_BACKEND_H
#define DEVICE_BACKEND_H

#include "device/device.h"

/* One end of a copy. */
typedef struct {
    char *address;
    tutti_device *device; /* as memory_locate gives it */
    tutti_device *mapper; /* for pinned and managed memory, the device that reaches it too */
    tutti_device *origin; /* for memory from tutti_malloc and its like, the device that it was asked of */
    bool registered;
} copy_end;

typedef struct stream_ops stream_ops;
typedef struct kernel_ops kernel_ops;

struct device_backend {
    const char *name;

    /* Its drivers start only for a program that names it or lists all devices, and "auto" passes it over. */
    bool on_request;

    /* Called once. Gives at least one device, with its index, uuid and info (but for the size and name)
     * filled in, or else the reason why there is none. The array lasts as long as the process. */
    tutti_status (*discover)(tutti_device **devices, int *count);

    /* Optional, after `discover`. Whether "NAME:word" is a name of the back end's; the device is null if
     * this machine has none of that name. */
    bool (*find)(const char *word, tutti_device **device);

    /* Optional. Called before the device's first use, until it has succeeded once. */
    tutti_status (*open)(tutti_device *device);

    /* For wrapped devices, when their last reference goes. */
    void (*close)(tutti_device *device);

    tutti_status (*allocate)(tutti_device *device, size_t bytes, void **pointer);
    void (*release)(tutti_device *device, void *pointer, size_t bytes);

    /* Optional. Lets the device's kernels and copies reach pages from shareable_allocate. `unpin` also
     * releases the pages, once queued work is done with them. */
    tutti_status (*pin)(tutti_device *device, void *pointer, size_t bytes);
    void (*unpin)(tutti_device *device, void *pointer, size_t bytes);

    /* With `pin`. Whether the device's kernels reach this host memory, pinned or managed. */
    bool (*maps)(const tutti_device *device, const void *address);

    /* Optional, in place of `pin`, for a driver that pins only what it has allocated. */
    tutti_status (*allocate_pinned)(tutti_device *device, size_t bytes, void **pointer);
    void (*release_pinned)(tutti_device *device, void *pointer, size_t bytes);

    /* Optional, for tutti_memory_adopt: as `release`, but that the memory stays the program's. */
    void (*forget)(tutti_device *device, const void *pointer, size_t bytes);

    /* Optional: pinned memory serves where it is missing. The memory goes to `release`. */
    tutti_status (*allocate_managed)(tutti_device *device, size_t bytes, void **pointer);

    /* As memory_copy. One end is on `device`; the other is on the host, or a device of this back end with the
     * same domain. */
    tutti_status (*copy)(tutti_device *device, void *to, const void *from, size_t bytes);

    /* In place of `copy`, for a driver that must be told which end is the device's. */
    tutti_status (*copy_ends)(tutti_device *device, const copy_end *to, const copy_end *from, size_t bytes);

    /* Optional, for a driver that can tell its own pointers from others. `notice` is told of a library that
     * the process has loaded. `identify` fills in the end's device or mapper, and for the former the bytes
     * from the address to the end of its allocation; it leaves other memory's alone. */
    void (*notice)(const char *path);
    tutti_status (*identify)(copy_end *end, size_t *room);

    /* Without these, the device's streams are host queues. */
    const stream_ops *streams;

    /* Without this, data between its devices goes through the host. */
    const struct vendor_library *vendor;

    /* Without these, the device runs no kernel source. */
    const kernel_ops *kernels;
};

/* A point in a stream. It is recorded again only when nobody else refers to it, so whoever holds a reference
 * waits for the point that it saw. */
typedef struct {
    tutti_device *device;
    void *native;
    atomic_int references;
    bool orders_only; /* only streams of its back end wait for it, and nobody times it */
} stream_mark;

struct stream_ops {
    /* Sets stream->native, unless the stream is borrowed. */
    tutti_status (*create)(tutti_stream *stream);
    void (*destroy)(tutti_stream *stream);

    /* The stream may be null, for the default one. */
    tutti_status (*drain)(tutti_device *device, tutti_stream *stream);
    tutti_status (*query)(tutti_device *device, tutti_stream *stream, bool *idle);

    /* Queues a copy between any two kinds of memory, and keeps them from being freed until it has run. */
    tutti_status (*copy)(tutti_stream *stream, const copy_end *to, const copy_end *from, size_t bytes);

    /* Optional. As stream_submit. */
    tutti_status (*submit)(tutti_stream *stream, tutti_status (*task)(void *), void *argument);

    /* Optional, for a stream whose tasks can't hold back the program's own work: waits for them, as the
     * program gets the native stream. From then on `submit` runs a task on the caller. */
    void (*expose)(tutti_stream *stream);

    /* Makes the stream wait for a recorded mark of any device. */
    tutti_status (*follow)(tutti_stream *stream, stream_mark *mark);

    /* The first record of a mark sets mark->native. */
    tutti_status (*mark_record)(stream_mark *mark, tutti_stream *stream);
    tutti_status (*mark_wait)(stream_mark *mark);
    bool (*mark_reached)(stream_mark *mark); /* optional; false if in doubt */
    tutti_status (*mark_elapsed)(stream_mark *start, stream_mark *end, double *seconds);
    void (*mark_destroy)(stream_mark *mark);
};

/* Those that are built in; plug-ins follow them. The CPU's comes first, and the list ends with null. */
extern const device_backend *const device_backends[];

/* Opens the back end's device `index`, for a back end that has met its memory. */
tutti_status device_open_index(const device_backend *backend, int index, tutti_device **device);

const stream_ops *device_stream_ops(const tutti_device *device);

/* Retains a device unless its last reference has gone. */
bool device_revive(tutti_device *device);

/* Makes the device's memory known to all calls, and to tutti_free. On failure it releases the memory. */
tutti_status memory_register(tutti_device *device, void *start, size_t bytes);

/* A failure of a plug-in's device that the stream has saved and not yet reported, else TUTTI_OK. Such a
 * device may tell of it only once, so whatever passes the stream's results on to other ranks asks here. */
tutti_status stream_plugin_failure(tutti_stream *stream);

/* A stream's task that waits for a mark of any device, and releases it. */
tutti_status mark_await_task(void *mark);

/* For a stream that has `submit`: a copy as a task, and a task that ends by releasing `mark`. */
tutti_status stream_copy_by_task(tutti_stream *stream, const copy_end *to, const copy_end *from,
                                 size_t bytes);
tutti_status stream_submit_with_mark(tutti_stream *stream, tutti_status (*task)(void *), stream_mark *mark);

/* Records a new mark on a stream, and releases the one that `*mark` held, which may be null. */
tutti_status mark_renew(tutti_device *device, tutti_stream *stream, bool orders_only, stream_mark **mark);

void mark_retain(stream_mark *mark);
void mark_release(stream_mark *mark);

#endif
