/* The importer's side of sharing card memory: other processes' allocations, mapped here. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/cuda/hold.h"
#include "device/cuda/ipc.h"

typedef struct {
    uint64_t process, buffer_id, base, bytes;
    tutti_device *device;
    cu_address mapped;
    bool unwanted; /* to be unmapped once no stream is held */
} mapping;

typedef struct peer {
    uint64_t process;
    size_t users;
    struct peer *next;
} peer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings; /* in the order of (process, buffer_id) */
static size_t mapping_count, mapping_capacity;
static atomic_bool any_unwanted;
static peer *peers;

/* Where the mapping is, or belongs. */
static size_t place_of(uint64_t process, uint64_t buffer_id)
{
    size_t low = 0, high = mapping_count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        const mapping *entry = &mappings[middle];
        if (entry->process != process ? entry->process < process : entry->buffer_id < buffer_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool maps(size_t place, uint64_t process, uint64_t buffer_id)
{
    return place < mapping_count && mappings[place].process == process &&
           mappings[place].buffer_id == buffer_id;
}

/* Each card of this process has a mapping of its own. */
static mapping *find(const tutti_device *device, const cuda_export *exported)
{
    for (size_t i = place_of(exported->process, exported->buffer_id);
         maps(i, exported->process, exported->buffer_id); i++) {
        if (mappings[i].device == device)
            return &mappings[i];
    }
    return NULL;
}

static void give_up(mapping *entry)
{
    entry->unwanted = true;
    any_unwanted = true;
}

static void unmap_unwanted(void)
{
    size_t kept = 0;

    for (size_t i = 0; i < mapping_count; i++) {
        if (mappings[i].unwanted)
            CARD_UNDO(mappings[i].device, cuda_driver.ipc_close(mappings[i].mapped));
        else
            mappings[kept++] = mappings[i];
    }
    mapping_count = kept;
    any_unwanted = false;
}

static void unmap_if_quiet(void)
{
    if (any_unwanted && quiet_begin()) {
        unmap_unwanted();
        quiet_end();
    }
}

void ipc_tidy(void)
{
    if (LIKELY(!atomic_load_explicit(&any_unwanted, memory_order_relaxed)))
        return;
    pthread_mutex_lock(&lock);
    unmap_if_quiet();
    pthread_mutex_unlock(&lock);
}

/* Two allocations of one process overlap only if the older was freed. */
static void give_up_replaced(const cuda_export *exported)
{
    for (size_t i = 0; i < mapping_count; i++) {
        mapping *entry = &mappings[i];
        if (entry->process == exported->process && entry->buffer_id != exported->buffer_id &&
            entry->base < exported->base + exported->bytes && exported->base < entry->base + entry->bytes)
            give_up(entry);
    }
}

/* Mapping does not wait for held streams, but unmapping does. So stale mappings go first only when no stream
 * is held, or if the driver refuses the new one beside them. */
static cu_result open_handle(const cuda_export *exported, cu_address *mapped)
{
    cu_ipc_handle handle;

    give_up_replaced(exported);
    unmap_if_quiet();
    memcpy(&handle, exported->handle, sizeof handle);
    cu_result result = cuda_driver.ipc_open(mapped, handle, IPC_ENABLE_PEER_ACCESS);
    if (!result || !any_unwanted)
        return result;
    unmap_unwanted();
    return cuda_driver.ipc_open(mapped, handle, IPC_ENABLE_PEER_ACCESS);
}

static tutti_status map_new(tutti_device *device, const cuda_export *exported, cu_address *mapped)
{
    if (mapping_count == mapping_capacity) {
        mapping *larger = grow_array(mappings, &mapping_capacity, sizeof *larger);
        if (!larger)
            return error_no_memory("the list of other processes' memory");
        mappings = larger;
    }
    TRY(CARD_CALL(device, "map another process's memory", open_handle(exported, mapped)));
    size_t place = place_of(exported->process, exported->buffer_id);
    memmove(&mappings[place + 1], &mappings[place], (mapping_count - place) * sizeof *mappings);
    mappings[place] = (mapping){
        exported->process, exported->buffer_id, exported->base, exported->bytes, device, *mapped, false};
    mapping_count++;
    return TUTTI_OK;
}

tutti_status cuda_ipc_import(tutti_device *device, const cuda_export *exported, uint64_t address,
                             uint64_t *mapped)
{
    tutti_status status = TUTTI_OK;
    cu_address base = exported->base;

    if (address - exported->base > exported->bytes)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "%#" PRIx64 " is outside the exported %" PRIu64 " bytes at %#" PRIx64, address,
                         exported->bytes, exported->base);
    if (exported->process != cuda_ipc_identity()) {
        pthread_mutex_lock(&lock);
        mapping *entry = find(device, exported);
        if (entry) {
            entry->unwanted = false;
            base = entry->mapped;
        } else {
            status = map_new(device, exported, &base);
        }
        pthread_mutex_unlock(&lock);
    } else if (exported->card != device->index) {
        status = ipc_enable_peer(device, exported->card);
    }
    if (!status)
        *mapped = base + (address - exported->base);
    return status;
}

void cuda_ipc_forget(uint64_t process, uint64_t buffer_id)
{
    pthread_mutex_lock(&lock);
    for (size_t i = place_of(process, buffer_id); maps(i, process, buffer_id); i++)
        give_up(&mappings[i]);
    pthread_mutex_unlock(&lock);
    ipc_tidy();
}

static peer **find_peer(uint64_t process)
{
    peer **link = &peers;

    while (*link && (*link)->process != process)
        link = &(*link)->next;
    return link;
}

tutti_status cuda_ipc_peer_retain(uint64_t process)
{
    pthread_mutex_lock(&lock);
    peer **link = find_peer(process);
    if (!*link)
        *link = calloc(1, sizeof **link);
    peer *found = *link;
    if (found) {
        found->process = process;
        found->users++;
    }
    pthread_mutex_unlock(&lock);
    return found ? TUTTI_OK : error_no_memory("the list of peer processes");
}

void cuda_ipc_peer_release(uint64_t process)
{
    pthread_mutex_lock(&lock);
    peer **link = find_peer(process), *found = *link;
    if (found && --found->users == 0) {
        *link = found->next;
        free(found);
        for (size_t i = place_of(process, 0); i < mapping_count && mappings[i].process == process; i++)
            give_up(&mappings[i]);
    }
    pthread_mutex_unlock(&lock);
    ipc_tidy();
}
