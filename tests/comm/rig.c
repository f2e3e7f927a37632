#include "rig.h"

#include <stdlib.h>

#include "base/library.h"
#include "device/cuda/cuda.h"

#define POOL_FUNCTIONS(X)                                        \
    X(allocate, cuMemAllocAsync, int, (char **, size_t, void *)) \
    X(release, cuMemFreeAsync, int, (char *, void *))            \
    X(synchronize, cuStreamSynchronize, int, (void *))

static struct {
    POOL_FUNCTIONS(LIBRARY_MEMBER)
} pool;

/* Frees *start, and allocates `bytes` in its place. */
static void replace_in_pool(tutti_device *device, char **start, size_t bytes)
{
    static const char *const symbols[] = {POOL_FUNCTIONS(LIBRARY_SYMBOL)};
    static library driver = LIBRARY("the CUDA driver", "install it", symbols, &pool);
    bool pushed;

    check_ok(library_load(&driver, (const char *const[]){"libcuda.so.1", NULL}));
    check_ok(cuda_context_push(device, &pushed));
    check(!*start || pool.release(*start, NULL) == 0);
    *start = NULL;
    check(!bytes || pool.allocate(start, bytes, NULL) == 0);
    check(pool.synchronize(NULL) == 0);
    cuda_context_pop(pushed);
}

static void replace_slab(rig *r, memory_kind kind, size_t bytes)
{
    char **start = &r->slabs[kind].start;

    if (kind == MEMORY_POOL) {
        replace_in_pool(r->device, start, bytes);
    } else if (kind != MEMORY_HOST) {
        tutti_free(*start);
        check_ok(
            (kind == MEMORY_DEVICE ? tutti_malloc : tutti_malloc_pinned)(r->device, bytes, (void **)start));
    } else {
        free(*start);
        *start = bytes ? aligned_alloc(CACHE_LINE, bytes) : NULL;
        check(*start || !bytes);
    }
    r->slabs[kind].bytes = bytes;
}

char *rig_memory(rig *r, memory_kind kind, size_t bytes)
{
    if (bytes > r->slabs[kind].bytes)
        replace_slab(r, kind, round_up(size_max(bytes, 2 * r->slabs[kind].bytes), 64 * KIB));
    return r->slabs[kind].start;
}

tutti_stream *rig_stream(rig *r, stream_kind kind)
{
    tutti_stream **stream = &r->streams[kind];
    tutti_device *cpu;

    if (*stream || kind == STREAM_NONE)
        return *stream;
    if (kind == STREAM_DEFAULT) {
        check_ok(tutti_stream_wrap(r->device, NULL, stream));
    } else {
        check_ok(tutti_device_open("cpu", &cpu));
        check_ok(tutti_stream_create(kind == STREAM_CPU ? cpu : r->device, stream));
        tutti_device_close(cpu);
    }
    return *stream;
}

void rig_free_memory(rig *r)
{
    for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        if (r->slabs[kind].bytes)
            replace_slab(r, kind, 0);
    }
}

void rig_close(rig *r)
{
    for (stream_kind kind = 0; kind < STREAM_KINDS; kind++) {
        tutti_stream_destroy(r->streams[kind]);
        r->streams[kind] = NULL;
    }
    rig_free_memory(r);
}
