#include "dsm/mirror.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/device.h"
#include "dsm/pool.h"

#define CHUNK_BYTES (4 * MIB)

enum { KEPT_ALIGNMENT = 256 };

struct mirror {
    char *home, *data;
    size_t bytes;
    tutti_access access;
    pool_buffer *buffer;
    fence *opened;
    /* For READ_WRITE: what the device was given, and a chunk of what it made of that. */
    char *twin, *chunk;
    size_t merged;
};

static void free_mirror(void *argument, bool sound)
{
    mirror *copy = argument;

    (void)sound;
    free(copy->twin);
    free(copy);
}

static tutti_status fill(mirror *copy, tutti_stream *stream)
{
    if (copy->access == TUTTI_WRITE)
        return TUTTI_OK;
    if (copy->access == TUTTI_READ)
        return tutti_memcpy(copy->data, copy->home, copy->bytes, stream);

    /* Other ranks may be writing their own bytes of the range. Were home read twice, device and twin could
     * differ there, and those bytes would be published as changed. */
    copy->twin = malloc(copy->bytes + size_min(copy->bytes, CHUNK_BYTES));
    if (!copy->twin)
        return error_set(TUTTI_ERR_MEMORY,
                         "out of host memory for the twin of a READ_WRITE view of %zu bytes", copy->bytes);
    copy->chunk = copy->twin + copy->bytes;
    TRY(tutti_memcpy(copy->twin, copy->home, copy->bytes, stream));
    return tutti_memcpy(copy->data, copy->twin, copy->bytes, stream);
}

/* Steps that are still queued use the mirror, so the last step frees it. */
static tutti_status retire(mirror *copy, tutti_stream *stream)
{
    pool_give(copy->buffer, stream);
    fence_release(copy->opened);
    if (!copy->twin)
        stream = NULL;
    return stream_call(stream, free_mirror, copy);
}

tutti_status mirror_open(void *home, size_t bytes, tutti_access access, tutti_device *device,
                         tutti_stream *stream, mirror **opened)
{
    size_t skew = (uintptr_t)home % KEPT_ALIGNMENT;
    pool_buffer *buffer;

    if (!stream)
        TRY(stream_drain(device, NULL));
    TRY(pool_take(device, skew + bytes, stream, &buffer));
    mirror *copy = malloc(sizeof *copy);
    if (!copy) {
        pool_give(buffer, stream);
        return error_no_memory("a view");
    }
    *copy = (mirror){
        .home = home, .data = buffer->data + skew, .bytes = bytes, .access = access, .buffer = buffer};
    tutti_status status = fill(copy, stream);
    if (!status)
        status = fence_place(stream, &copy->opened);
    if (status) {
        retire(copy, stream);
        return status;
    }
    *opened = copy;
    return TUTTI_OK;
}

void *mirror_data(const mirror *copy)
{
    return copy->data;
}

/* An unchanged byte is never stored, not even with its old value: it may be another rank's. */
static void store_changes(char *home, const char *twin, const char *fresh, size_t bytes)
{
    char unchanged;

    for (size_t start = 0; start < bytes; start += CACHE_LINE) {
        size_t end = size_min(start + CACHE_LINE, bytes);
        if (memcmp(twin + start, fresh + start, end - start) == 0)
            continue;
        /* Which bytes of a number change is too random for a branch. */
        for (size_t i = start; i < end; i++) {
            char *targets[2] = {&unchanged, home + i};
            *targets[fresh[i] != twin[i]] = fresh[i];
        }
    }
}

static void merge_chunk(void *argument, bool sound)
{
    mirror *copy = argument;
    size_t bytes = size_min(CHUNK_BYTES, copy->bytes - copy->merged);

    if (sound)
        store_changes(copy->home + copy->merged, copy->twin + copy->merged, copy->chunk, bytes);
    copy->merged += bytes;
}

static tutti_status publish(mirror *copy, tutti_stream *stream)
{
    TRY(fence_wait(copy->opened, stream));
    if (!stream)
        TRY(stream_drain(copy->buffer->device, NULL));
    if (copy->access == TUTTI_WRITE)
        return tutti_memcpy(copy->home, copy->data, copy->bytes, stream);
    for (size_t done = 0; copy->twin && done < copy->bytes; done += CHUNK_BYTES) {
        TRY(tutti_memcpy(copy->chunk, copy->data + done, size_min(CHUNK_BYTES, copy->bytes - done), stream));
        TRY(stream_call(stream, merge_chunk, copy));
    }
    return TUTTI_OK;
}

tutti_status mirror_close(mirror *copy, tutti_stream *stream)
{
    tutti_status status = publish(copy, stream);

    /* The stream may not have been made to follow the opening, which uses the twin. */
    if (status)
        fence_wait(copy->opened, NULL);
    tutti_status retired = retire(copy, stream);
    return status ? status : retired;
}

void mirror_drop(mirror *copy)
{
    copy->buffer->returned = copy->opened;
    pool_drop(copy->buffer);
    free_mirror(copy, true);
}
