/* Card memory: allocating it, freeing it when no stream is held, and recognising the program's own. */
#include <stdlib.h>

#include "device/cuda/hold.h"
#include "device/shareable.h"

/* How long an allocation that finds the card full waits for memory whose freeing was put off. */
#define RECLAIM_SECONDS 10.0

typedef struct pending_free {
    tutti_device *device;
    void *pointer;
    size_t pinned_bytes; /* 0 for the card's own memory */
    struct pending_free *next;
} pending_free;

/* Any thread pushes. The list is emptied only between quiet_begin and quiet_end. */
static pending_free *_Atomic pending_frees;

static void free_now(const pending_free *entry)
{
    if (entry->pinned_bytes) {
        cuda_context_drain(entry->device);
        cuda_host_unregister(entry->device, entry->pointer);
        shareable_release(entry->pointer, entry->pinned_bytes);
    } else {
        ipc_note_free((uintptr_t)entry->pointer);
        CARD_UNDO(entry->device, cuda_driver.release((uintptr_t)entry->pointer));
    }
}

/* Frees the list's pinned memory, or its other memory, and gives what is left. */
static pending_free *free_some(pending_free *list, bool pinned)
{
    for (pending_free **link = &list, *entry; (entry = *link);) {
        if ((entry->pinned_bytes > 0) == pinned) {
            *link = entry->next;
            free_now(entry);
            free(entry);
        } else {
            link = &entry->next;
        }
    }
    return list;
}

void card_tidy(void)
{
    ipc_tidy();
    if (LIKELY(!atomic_load_explicit(&pending_frees, memory_order_relaxed)) || !quiet_begin())
        return;
    pending_free *pinned = free_some(atomic_exchange(&pending_frees, NULL), false);
    quiet_end();
    /* Unregistering asks for quiet by itself. */
    free_some(pinned, true);
}

static void free_when_quiet(pending_free memory)
{
    pending_free *entry = malloc(sizeof *entry);

    if (!entry) {
        free_now(&memory);
        return;
    }
    *entry = memory;
    entry->next = pending_frees;
    while (!atomic_compare_exchange_weak(&pending_frees, &entry->next, entry))
        continue;
    card_tidy();
}

/* The driver's free waits for the card's queued work, so that work needs no pins on the card's memory. */
void card_release(tutti_device *device, void *pointer, size_t bytes)
{
    (void)bytes;
    free_when_quiet((pending_free){.device = device, .pointer = pointer});
}

tutti_status card_pin(tutti_device *device, void *pointer, size_t bytes)
{
    uint64_t address;

    card_tidy();
    return cuda_host_register(device, pointer, bytes, &address);
}

void card_unpin(tutti_device *device, void *pointer, size_t bytes)
{
    free_when_quiet((pending_free){.device = device, .pointer = pointer, .pinned_bytes = bytes});
}

static cu_result allocate(cu_address *address, size_t bytes, bool managed)
{
    double deadline = clock_now() + RECLAIM_SECONDS;

    for (;;) {
        card_tidy();
        bool last_try = !pending_frees || clock_now() > deadline;
        cu_result result = managed ? cuda_driver.allocate_managed(address, bytes, MANAGED_FOR_ALL_STREAMS)
                                   : cuda_driver.allocate(address, bytes);
        if (result != DRIVER_OUT_OF_MEMORY || last_try)
            return result;
        clock_sleep(5e-3);
    }
}

static tutti_status allocate_on(tutti_device *device, size_t bytes, bool managed, void **pointer)
{
    cu_address address = 0;

    if (bytes > device->info.memory_bytes)
        return TUTTI_ERR_MEMORY;
    TRY(CARD_CALL(device, "allocate memory", allocate(&address, bytes, managed)));
    *pointer = (void *)(uintptr_t)address;
    return TUTTI_OK;
}

tutti_status card_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    return allocate_on(device, bytes, false, pointer);
}

tutti_status card_allocate_managed(tutti_device *device, size_t bytes, void **pointer)
{
    return allocate_on(device, bytes, true, pointer);
}

bool card_maps(const tutti_device *device, const void *address)
{
    (void)device;
    return driver_pointer_facts((uintptr_t)address).memory_type != 0;
}

tutti_status card_identify(copy_end *end, size_t *room)
{
    if (driver_load())
        return TUTTI_OK;
    pointer_facts facts = driver_pointer_facts((uintptr_t)end->address);
    if (!facts.memory_type)
        return TUTTI_OK;
    if (facts.memory_type != MEMORY_ON_CARD || facts.managed)
        return device_open_index(&cuda_backend, facts.card < 0 ? 0 : facts.card, &end->mapper);
    if (facts.bytes)
        *room = facts.bytes - (size_t)((uintptr_t)end->address - facts.start);
    return device_open_index(&cuda_backend, facts.card, &end->device);
}
