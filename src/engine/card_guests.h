/* The pinned memory of CPU ranks, mapped and registered in the process that launches kernels on it. */
#ifndef ENGINE_CARD_GUESTS_H
#define ENGINE_CARD_GUESTS_H

#include "device/device.h"
#include "device/shareable.h"

/* Starts as zeros. No kernel that uses any of it may be queued while it changes. */
typedef struct {
    struct guest_file *files;
    double swept_at;
} card_guests;

/* Gives the address on the card of the owner's `address`. The extent stays mapped until its owner has freed
 * it.
 */
tutti_status card_guests_reach(card_guests *guests, tutti_device *device, const shareable_extent *extent,
                               uint64_t address, uint64_t *reached);

/* Now and then unmaps what has been freed, which until then stays in memory. */
void card_guests_sweep(card_guests *guests, tutti_device *device);
void card_guests_close(card_guests *guests, tutti_device *device);

#endif
