#include "dsm/pool.h"

#include <stdlib.h>

#include "base/util.h"
#include "device/device.h"

#define LEAST_CAPACITY (64 * KIB)

static pool_buffer *kept; /* of all devices, the latest first */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Eight sizes to each power of two, so that requests of drifting sizes share buffers. */
static size_t capacity_for(size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return bytes;
    return bytes <= LEAST_CAPACITY ? LEAST_CAPACITY : round_up(bytes, (size_t)1 << (log2_up(bytes) - 4));
}

void pool_drop(pool_buffer *buffer)
{
    /* This fails only on a broken device, which no longer uses the buffer either. */
    fence_wait(buffer->returned, NULL);
    fence_release(buffer->returned);
    registry_remove(buffer->data);
    memory_release(buffer->device, buffer->data, buffer->capacity);
    free(buffer);
}

static void drop_all(pool_buffer *list)
{
    for (pool_buffer *next; list; list = next) {
        next = list->next;
        pool_drop(list);
    }
}

static void move_to(pool_buffer **list, pool_buffer **link)
{
    pool_buffer *buffer = *link;

    *link = buffer->next;
    buffer->next = *list;
    *list = buffer;
}

/* Frees the device's idle buffers beyond the bounds; or all of them, waiting for busy ones. */
static void evict(tutti_device *device, bool all)
{
    size_t room = device->info.memory_bytes / POOL_MEMORY_FRACTION, places = POOL_MOST_BUFFERS;
    pool_buffer *evicted = NULL;

    pthread_mutex_lock(&lock);
    for (pool_buffer **link = &kept, *buffer; (buffer = *link);) {
        bool ours = buffer->device == device, fits = places && buffer->capacity <= room;
        if (ours && (all || (!fits && fence_passed(buffer->returned)))) {
            move_to(&evicted, link);
            continue;
        }
        if (ours && fits) {
            room -= buffer->capacity;
            places--;
        }
        link = &buffer->next;
    }
    pthread_mutex_unlock(&lock);
    drop_all(evicted);
}

void pool_drop_plugins(void)
{
    pool_buffer *idle = NULL;

    pthread_mutex_lock(&lock);
    for (pool_buffer **link = &kept; *link;) {
        if ((*link)->device->info.kind == TUTTI_DEVICE_PLUGIN && fence_passed((*link)->returned))
            move_to(&idle, link);
        else
            link = &(*link)->next;
    }
    pthread_mutex_unlock(&lock);
    drop_all(idle);
}

void pool_trim(tutti_device *device)
{
    evict(device, false);
}

static pool_buffer *take_kept(tutti_device *device, size_t capacity, tutti_stream *stream)
{
    pool_buffer *buffer;

    pthread_mutex_lock(&lock);
    for (pool_buffer **link = &kept; (buffer = *link); link = &buffer->next) {
        if (buffer->device == device && buffer->capacity >= capacity && buffer->capacity / 2 <= capacity &&
            (fence_precedes(buffer->returned, stream) || fence_passed(buffer->returned))) {
            *link = buffer->next;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return buffer;
}

static tutti_status take_new(tutti_device *device, size_t bytes, pool_buffer **taken)
{
    size_t capacity = capacity_for(bytes);
    void *data;

    pool_trim(device);
    tutti_status status = memory_allocate(device, capacity, &data);
    if (status == TUTTI_ERR_MEMORY) {
        if (bytes <= device->info.memory_bytes)
            evict(device, true);
        capacity = bytes;
        status = memory_allocate(device, capacity, &data);
    }
    TRY(status);
    pool_buffer *buffer = malloc(sizeof *buffer);
    address_range range = {data, capacity, RANGE_VIEW, device == device_cpu() ? NULL : device, NULL};
    status = buffer ? registry_add(&range) : error_no_memory("a buffer");
    if (status) {
        free(buffer);
        memory_release(device, data, capacity);
        return status;
    }
    *buffer = (pool_buffer){.data = data, .capacity = capacity, .device = device};
    *taken = buffer;
    return TUTTI_OK;
}

tutti_status pool_take(tutti_device *device, size_t bytes, tutti_stream *stream, pool_buffer **taken)
{
    pool_buffer *buffer = take_kept(device, capacity_for(bytes), stream);

    if (!buffer)
        return take_new(device, bytes, taken);

    /* One handle can name several queues, as CUDA's per-thread stream does. */
    tutti_status status = fence_wait(buffer->returned, stream);
    if (status) {
        pool_drop(buffer);
        return status;
    }
    fence_release(buffer->returned);
    buffer->returned = NULL;
    *taken = buffer;
    return TUTTI_OK;
}

void pool_give(pool_buffer *buffer, tutti_stream *stream)
{
    if (!buffer)
        return;
    tutti_device *device = buffer->device;
    fence_place(stream, &buffer->returned);
    pthread_mutex_lock(&lock);
    buffer->next = kept;
    kept = buffer;
    pthread_mutex_unlock(&lock);
    pool_trim(device);
}
