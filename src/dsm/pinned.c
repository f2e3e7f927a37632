#include "dsm/pinned.h"

#include <stdlib.h>

#include "device/cuda/cuda.h"

/* Pinned ranges can't overlap, and one copy can't span two, so an alias is pinned in fixed chunks. */
#define CHUNK_BYTES (16 * MIB)

typedef struct pinned_chunks {
    tutti_device *device;
    struct pinned_chunks *next;
    atomic_bool pinned[];
} pinned_chunks;

static size_t chunk_count(const region *r)
{
    return divide_up(r->mapping.bytes, CHUNK_BYTES);
}

static pinned_chunks *chunks_of(tutti_dsm *dsm, allocation *a, tutti_device *device)
{
    pthread_mutex_lock(&dsm->lock);
    pinned_chunks *chunks = a->pinned;
    while (chunks && chunks->device != device)
        chunks = chunks->next;
    if (!chunks && (chunks = calloc(1, sizeof *chunks + chunk_count(a->region) * sizeof *chunks->pinned))) {
        chunks->device = device;
        chunks->next = a->pinned;
        a->pinned = chunks;
    }
    pthread_mutex_unlock(&dsm->lock);
    return chunks;
}

void pinned_add(tutti_dsm *dsm, allocation *a, page_run run, tutti_device *device)
{
    const region *r = a->region;
    size_t chunk_pages = CHUNK_BYTES >> page_shift;

    if (device->info.kind != TUTTI_DEVICE_CUDA || run.end - run.first < chunk_pages)
        return;
    pinned_chunks *chunks = chunks_of(dsm, a, device);
    for (size_t i = divide_up(run.first, chunk_pages); chunks && i * chunk_pages < run.end; i++) {
        page_run chunk = {i * chunk_pages, size_min((i + 1) * chunk_pages, r->pages)};
        uint64_t address;
        if (chunk.end > run.end || has_pages_away(r, chunk) || atomic_exchange(&chunks->pinned[i], true))
            continue;
        if (cuda_host_register(device, r->alias + i * CHUNK_BYTES, run_bytes(chunk), &address)) {
            chunks->pinned[i] = false;
            return;
        }
    }
}

void pinned_release(allocation *a)
{
    for (pinned_chunks *next; a->pinned; a->pinned = next) {
        for (size_t i = 0; i < chunk_count(a->region); i++) {
            if (a->pinned->pinned[i])
                cuda_host_unregister(a->pinned->device, a->region->alias + i * CHUNK_BYTES);
        }
        next = a->pinned->next;
        free(a->pinned);
    }
}

tutti_status pinned_copy(const region *r, char *to, const char *from, size_t bytes, tutti_stream *stream)
{
    size_t offset = (uintptr_t)to - (uintptr_t)r->alias;

    if (offset >= r->mapping.bytes)
        offset = (size_t)(from - r->alias);
    for (size_t done = 0, step; done < bytes; done += step) {
        step = size_min(bytes - done, CHUNK_BYTES - (offset + done) % CHUNK_BYTES);
        TRY(tutti_memcpy(to + done, from + done, step, stream));
    }
    return TUTTI_OK;
}
