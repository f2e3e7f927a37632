/* Card memory: allocating it, freeing it when no stream is held, and recognising the program's own. */
#include <stdlib.h>

#include "device/cuda/hold.h"

/* How long an allocation that finds the card full waits for memory whose freeing was put off. */
#define RECLAIM_SECONDS 10.0

typedef struct pending_free {
    tutti_device *device;
    cu_address address;
    struct pending_free *next;
} pending_free;

/* Any thread pushes. The list is emptied only between quiet_begin and quiet_end. */
static pending_free *_Atomic pending_frees;

static void free_now(tutti_device *device, cu_address address)
{
    ipc_note_free(address);
    CARD_UNDO(device, cuda_driver.release(address));
}

void card_tidy(void)
{
    ipc_tidy();
    if (LIKELY(!atomic_load_explicit(&pending_frees, memory_order_relaxed)) || !quiet_begin())
        return;
    for (pending_free *entry = atomic_exchange(&pending_frees, NULL), *next; entry; entry = next) {
        next = entry->next;
        free_now(entry->device, entry->address);
        free(entry);
    }
    quiet_end();
}

/* The driver's free waits for the card's queued work, so that work needs no pins on the card's memory. */
void card_release(tutti_device *device, void *pointer, size_t bytes)
{
    pending_free *entry = malloc(sizeof *entry);

    (void)bytes;
    if (!entry) {
        free_now(device, (uintptr_t)pointer);
        return;
    }
    *entry = (pending_free){device, (uintptr_t)pointer, pending_frees};
    while (!atomic_compare_exchange_weak(&pending_frees, &entry->next, entry))
        continue;
    card_tidy();
}

static cu_result allocate(cu_address *address, size_t bytes)
{
    double deadline = clock_now() + RECLAIM_SECONDS;

    for (;;) {
        card_tidy();
        bool last_try = !pending_frees || clock_now() > deadline;
        cu_result result = cuda_driver.allocate(address, bytes);
        if (result != DRIVER_OUT_OF_MEMORY || last_try)
            return result;
        clock_sleep(5e-3);
    }
}

tutti_status card_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    cu_address address = 0;

    if (bytes > device->info.memory_bytes)
        return TUTTI_ERR_MEMORY;
    TRY(CARD_CALL(device, "allocate memory", allocate(&address, bytes)));
    *pointer = (void *)(uintptr_t)address;
    return TUTTI_OK;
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
