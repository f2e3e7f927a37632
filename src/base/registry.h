/* The address ranges that Tutti handed out: who owns each, and whether queued work still uses it. */
#ifndef BASE_REGISTRY_H
#define BASE_REGISTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "tutti/device.h"

typedef enum { RANGE_ALLOCATION, RANGE_SHARED, RANGE_VIEW } range_kind;

typedef struct {
    char *start;
    size_t bytes;
    range_kind kind;      /* only a RANGE_ALLOCATION may go to tutti_free */
    tutti_device *device; /* null for memory that the CPU can load and store */
    void *owner;
} address_range;

/* How many ranges there are; with none, callers skip the search. */
extern atomic_size_t registry_size;

/* Refuses a range that is empty or overlaps another. */
tutti_status registry_add(const address_range *range);

/* Waits until the range that starts at `start` is unpinned, and forgets it. Ignores other addresses. */
void registry_remove(const void *start);

/* Takes no lock while the ranges stay as they are. Without a match, `range` is undefined. */
bool registry_find(const void *address, address_range *range);

/* Queued work pins each buffer from when it is queued until it has run. The result, null for an address
 * outside every range, goes to registry_unpin. */
typedef struct registry_entry registry_entry;
registry_entry *registry_pin(const void *address);
void registry_unpin(registry_entry *entry);

#endif
