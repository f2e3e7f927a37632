/* The exporter's side of sharing card memory: its identity, its handles, and which of them it has freed. */
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"
#include "device/cuda/card.h"
#include "device/cuda/ipc.h"

/* A reader that falls further behind misses some. Its peers then keep those mapped until the address is used
 * again or they release this process. */
enum { FREED_CAPACITY = 1 << 16 };

static _Atomic uint64_t identity;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cuda_export *exports; /* those not known to be freed, in the order of their ids */
static size_t export_count, export_capacity;
static uint64_t freed_ids[FREED_CAPACITY];
static _Atomic uint64_t freed_count;

static void forget_identity(void)
{
    identity = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_identity);
}

uint64_t cuda_ipc_identity(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t known = identity, fresh = 0;

    if (LIKELY(known))
        return known;
    pthread_once(&once, watch_forks);
    if (getrandom(&fresh, sizeof fresh, GRND_NONBLOCK) != sizeof fresh)
        fresh = hash_mix((uint64_t)getpid(), (uint64_t)(clock_now() * 1e9));
    atomic_compare_exchange_strong(&identity, &known, fresh | 1);
    return identity;
}

/* Where the export with this id is, or belongs. */
static size_t place_of(uint64_t buffer_id)
{
    size_t low = 0, high = export_count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (exports[middle].buffer_id < buffer_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Retires the export that starts at `freed`; for 0, all that the driver no longer knows. */
static void retire(cu_address freed)
{
    size_t kept = 0;

    for (size_t i = 0; i < export_count; i++) {
        const cuda_export *entry = &exports[i];
        if (freed ? entry->base == freed : driver_pointer_facts(entry->base).buffer_id != entry->buffer_id) {
            freed_ids[freed_count % FREED_CAPACITY] = entry->buffer_id;
            freed_count++;
        } else {
            exports[kept++] = *entry;
        }
    }
    export_count = kept;
}

void ipc_note_free(cu_address start)
{
    pthread_mutex_lock(&lock);
    retire(start);
    pthread_mutex_unlock(&lock);
}

static bool export_new(tutti_device *device, const pointer_facts *facts, cuda_export *out)
{
    cu_ipc_handle handle;
    bool pushed, exported = !card_enter(device, &pushed) && !cuda_driver.ipc_export(&handle, facts->start);

    cuda_context_pop(pushed);
    if (!exported)
        return false;
    retire(0);
    if (export_count == export_capacity) {
        cuda_export *larger = grow_array(exports, &export_capacity, sizeof *larger);
        if (!larger)
            return false;
        exports = larger;
    }
    size_t place = place_of(facts->buffer_id);
    *out = (cuda_export){cuda_ipc_identity(), facts->buffer_id, facts->start, facts->bytes, {0}, facts->card};
    memcpy(out->handle, &handle, sizeof out->handle);
    memmove(&exports[place + 1], &exports[place], (export_count - place) * sizeof *exports);
    exports[place] = *out;
    export_count++;
    return true;
}

bool cuda_ipc_export(tutti_device *device, const void *address, cuda_export *out)
{
    pointer_facts facts = driver_pointer_facts((uintptr_t)address);
    bool exported = true;

    if (facts.memory_type != MEMORY_ON_CARD || facts.managed || !facts.can_export ||
        facts.card != device->index)
        return false;
    pthread_mutex_lock(&lock);
    size_t place = place_of(facts.buffer_id);
    if (place < export_count && exports[place].buffer_id == facts.buffer_id)
        *out = exports[place];
    else
        exported = export_new(device, &facts, out);
    pthread_mutex_unlock(&lock);
    return exported;
}

uint64_t cuda_ipc_freed_cursor(void)
{
    return freed_count;
}

size_t cuda_ipc_collect_freed(uint64_t *buffer_ids, size_t capacity, uint64_t *cursor)
{
    size_t count = 0;

    if (LIKELY(atomic_load_explicit(&freed_count, memory_order_relaxed) == *cursor))
        return 0;
    pthread_mutex_lock(&lock);
    if (freed_count - *cursor > FREED_CAPACITY)
        *cursor = freed_count - FREED_CAPACITY;
    for (; count < capacity && *cursor < freed_count; ++*cursor)
        buffer_ids[count++] = freed_ids[*cursor % FREED_CAPACITY];
    pthread_mutex_unlock(&lock);
    return count;
}
