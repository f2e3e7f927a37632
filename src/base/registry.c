/* A sorted table under a sequence lock. Writers hold `lock`, and keep `version` odd while they work. Readers
 * take no lock and discard what they read if the version moved: each of their loads acquires and each of the
 * writers' stores releases, so a reader that saw a new value also sees the new version. Since a reader may
 * still be looking at them, old tables are kept and old entries are reused, never freed. */
#include "base/registry.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

#define LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define STORE(object, value) atomic_store_explicit(&(object), (value), memory_order_release)

struct registry_entry {
    char *_Atomic start;
    atomic_size_t bytes;
    _Atomic range_kind kind;
    tutti_device *_Atomic device;
    void *_Atomic owner;
    size_t pins; /* under the lock */
    registry_entry *next_spare;
};

typedef struct range_table {
    size_t capacity;
    struct range_table *outgrown;
    struct {
        atomic_uintptr_t start;
        registry_entry *_Atomic entry;
    } slots[];
} range_table;

atomic_size_t registry_size, registry_guarded;

static atomic_size_t version;
static range_table *_Atomic current;
static registry_entry *spare_entries;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unpinned = PTHREAD_COND_INITIALIZER;

/* How many of the first `size` ranges start at or before `address`. */
static inline size_t count_up_to(range_table *table, size_t size, uintptr_t address)
{
    size_t low = 0;

    while (low < size) {
        size_t middle = (low + size) / 2;
        if (LOAD(table->slots[middle].start) <= address)
            low = middle + 1;
        else
            size = middle;
    }
    return low;
}

static inline registry_entry *search(const void *address)
{
    /* The size is read first: a table grows before the size does, so this one has that many slots. */
    size_t size = LOAD(registry_size);
    range_table *table = LOAD(current);
    size_t before = count_up_to(table, size, (uintptr_t)address);

    if (!before)
        return NULL;
    registry_entry *entry = LOAD(table->slots[before - 1].entry);
    return entry && (uintptr_t)address - (uintptr_t)LOAD(entry->start) < LOAD(entry->bytes) ? entry : NULL;
}

static inline void read_entry(registry_entry *entry, address_range *range)
{
    range->start = LOAD(entry->start);
    range->bytes = LOAD(entry->bytes);
    range->kind = LOAD(entry->kind);
    range->device = LOAD(entry->device);
    range->owner = LOAD(entry->owner);
}

static __attribute__((noinline, cold)) bool find_locked(const void *address, address_range *range)
{
    pthread_mutex_lock(&lock);
    registry_entry *entry = search(address);
    if (entry)
        read_entry(entry, range);
    pthread_mutex_unlock(&lock);
    return entry;
}

bool registry_find(const void *address, address_range *range)
{
    size_t seen = LOAD(version);
    registry_entry *entry = search(address);

    if (entry)
        read_entry(entry, range);
    return LIKELY(seen % 2 == 0 && LOAD(version) == seen) ? entry != NULL : find_locked(address, range);
}

static void copy_slot(range_table *to, size_t to_index, range_table *from, size_t from_index)
{
    STORE(to->slots[to_index].start, LOAD(from->slots[from_index].start));
    STORE(to->slots[to_index].entry, LOAD(from->slots[from_index].entry));
}

/* Makes sure of a free slot and a spare entry. */
static tutti_status make_room(void)
{
    range_table *table = current;
    size_t size = registry_size;

    if (!spare_entries)
        spare_entries = calloc(1, sizeof *spare_entries);
    if (!spare_entries)
        return error_no_memory("an address range");
    if (table && size < table->capacity)
        return TUTTI_OK;
    size_t capacity = size_max(64, 2 * size);
    range_table *larger = calloc(1, sizeof *larger + capacity * sizeof larger->slots[0]);
    if (!larger)
        return error_no_memory("the table of address ranges");
    larger->capacity = capacity;
    larger->outgrown = table;
    for (size_t i = 0; table && i < size; i++)
        copy_slot(larger, i, table, i);
    STORE(current, larger);
    return TUTTI_OK;
}

static tutti_status insert(const address_range *range)
{
    TRY(make_room());
    range_table *table = current;
    uintptr_t start = (uintptr_t)range->start;
    size_t size = registry_size, place = count_up_to(table, size, start);
    if (search(range->start) || (place < size && table->slots[place].start - start < range->bytes))
        return error_set(TUTTI_ERR_ARGUMENT, "the %zu bytes at %p overlap memory that Tutti has handed out",
                         range->bytes, (void *)range->start);
    registry_entry *entry = spare_entries;
    spare_entries = entry->next_spare;

    version++;
    STORE(entry->start, range->start);
    STORE(entry->bytes, range->bytes);
    STORE(entry->kind, range->kind);
    STORE(entry->device, range->device);
    STORE(entry->owner, range->owner);
    for (size_t i = size; i > place; i--)
        copy_slot(table, i, table, i - 1);
    STORE(table->slots[place].start, start);
    STORE(table->slots[place].entry, entry);
    STORE(registry_size, size + 1);
    version++;
    registry_guarded += range->kind == RANGE_GUARDED;
    return TUTTI_OK;
}

tutti_status registry_add(const address_range *range)
{
    if (!range->bytes)
        return error_set(TUTTI_ERR_ARGUMENT, "the address range at %p is empty", (void *)range->start);
    pthread_mutex_lock(&lock);
    tutti_status status = insert(range);
    pthread_mutex_unlock(&lock);
    return status;
}

static void erase(registry_entry *entry)
{
    range_table *table = current;
    size_t size = registry_size;

    version++;
    for (size_t i = count_up_to(table, size, (uintptr_t)entry->start); i < size; i++)
        copy_slot(table, i - 1, table, i);
    STORE(registry_size, size - 1);
    version++;
    registry_guarded -= entry->kind == RANGE_GUARDED;
    entry->next_spare = spare_entries;
    spare_entries = entry;
}

void registry_remove(const void *start)
{
    pthread_mutex_lock(&lock);
    for (registry_entry *entry = search(start); entry && entry->start == start; entry = search(start)) {
        if (!entry->pins) {
            erase(entry);
            break;
        }
        pthread_cond_wait(&unpinned, &lock);
    }
    pthread_mutex_unlock(&lock);
}

registry_entry *registry_pin(const void *address)
{
    address_range range;

    if (!registry_find(address, &range))
        return NULL;
    pthread_mutex_lock(&lock);
    registry_entry *entry = search(address);
    if (entry)
        entry->pins++;
    pthread_mutex_unlock(&lock);
    return entry;
}

void registry_unpin(registry_entry *entry)
{
    if (!entry)
        return;
    pthread_mutex_lock(&lock);
    if (--entry->pins == 0)
        pthread_cond_broadcast(&unpinned);
    pthread_mutex_unlock(&lock);
}

bool registry_is_pinned(const void *address)
{
    pthread_mutex_lock(&lock);
    const registry_entry *entry = search(address);
    bool pinned = entry && entry->pins;
    pthread_mutex_unlock(&lock);
    return pinned;
}

void registry_await_unpinned(const void *address)
{
    pthread_mutex_lock(&lock);
    for (const registry_entry *entry = search(address); entry && entry->pins; entry = search(address))
        pthread_cond_wait(&unpinned, &lock);
    pthread_mutex_unlock(&lock);
}

tutti_status registry_hold(const void *address, size_t bytes, bool writes, range_hold **hold)
{
    address_range range;

    *hold = NULL;
    if (!bytes || !LOAD(registry_guarded) || !registry_find(address, &range) || range.kind != RANGE_GUARDED)
        return TUTTI_OK;
    range_keeper *keeper = range.owner;
    return keeper->hold(keeper, address, bytes, writes, hold);
}
