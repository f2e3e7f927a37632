/* The address ranges that Tutti handed out: who owns each, and whether queued work still uses it. */
#ifndef BASE_REGISTRY_H
#define BASE_REGISTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "tutti/device.h"

/* The owner of a RANGE_GUARDED starts with a range_keeper. */
typedef enum { RANGE_ALLOCATION, RANGE_SHARED, RANGE_VIEW, RANGE_GUARDED } range_kind;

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

/* Whether queued work uses the range that holds `address`; and a wait until none does. */
bool registry_is_pinned(const void *address);
void registry_await_unpinned(const void *address);

/* A guarded range's pages come and go. Loads and stores bring them in, but the kernel and drivers can't, and
 * a load has no way to report a failure. So a call first holds the part that it uses. */
typedef struct range_hold {
    void (*end)(struct range_hold *hold, tutti_stream *stream);
    struct range_hold *next; /* these two are its holder's to use */
    tutti_stream *stream;
} range_hold;

typedef struct range_keeper {
    tutti_status (*hold)(struct range_keeper *keeper, const void *address, size_t bytes, bool writes,
                         range_hold **hold);
} range_keeper;

/* How many ranges are guarded; with none, callers skip holding. */
extern atomic_size_t registry_guarded;

/* Gives null for other memory, for zero bytes and on failure. The bytes lie within their range. */
tutti_status registry_hold(const void *address, size_t bytes, bool writes, range_hold **hold);

/* Ends a hold after the work on `stream`; at once if that is null. Ignores a null hold. */
static inline void registry_let_go(range_hold *hold, tutti_stream *stream)
{
    if (hold)
        hold->end(hold, stream);
}

#endif
