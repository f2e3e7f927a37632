#include "engine/card_guests.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/cuda/hold.h"

#define SWEEP_SECONDS 1.0

typedef struct guest_mapping {
    uint64_t offset, bytes, on_card;
    void *start;
    struct guest_mapping *next;
} guest_mapping;

typedef struct guest_file {
    uint64_t inode;
    int fd; /* -1 if it can't be opened */
    guest_mapping *mappings;
    struct guest_file *next;
} guest_file;

static void unmap(guest_mapping **link, tutti_device *device)
{
    guest_mapping *mapping = *link;

    *link = mapping->next;
    cuda_host_unregister(device, mapping->start);
    munmap(mapping->start, mapping->bytes);
    free(mapping);
}

/* Unregistering waits for held streams, so it is left for a time without any. */
static void unmap_released(card_guests *guests, tutti_device *device)
{
    guests->swept_at = clock_now();
    if (!quiet_begin())
        return;
    quiet_end();
    for (guest_file *file = guests->files; file; file = file->next) {
        for (guest_mapping **link = &file->mappings; *link;) {
            if (shareable_is_released(file->fd, (*link)->offset))
                unmap(link, device);
            else
                link = &(*link)->next;
        }
    }
}

void card_guests_sweep(card_guests *guests, tutti_device *device)
{
    if (guests->files && clock_now() - guests->swept_at > SWEEP_SECONDS)
        unmap_released(guests, device);
}

static guest_file *find_file(card_guests *guests, const shareable_file *wanted)
{
    guest_file *file = guests->files;

    while (file && file->inode != wanted->inode)
        file = file->next;
    if (!file && (file = malloc(sizeof *file))) {
        *file = (guest_file){.inode = wanted->inode, .fd = shareable_open(wanted), .next = guests->files};
        guests->files = file;
    }
    return file;
}

static tutti_status map(guest_file *file, tutti_device *device, const shareable_extent *extent)
{
    void *start = mmap(NULL, extent->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file->fd,
                       (off_t)extent->offset);
    uint64_t on_card;

    if (start == MAP_FAILED)
        return error_from_errno("can't map the pinned memory of process %d", extent->file.pid);
    guest_mapping *mapping = malloc(sizeof *mapping);
    tutti_status status =
        mapping ? cuda_host_register(device, start, extent->bytes, &on_card) : error_no_memory("a mapping");
    if (status) {
        free(mapping);
        munmap(start, extent->bytes);
        return status;
    }
    *mapping = (guest_mapping){extent->offset, extent->bytes, on_card, start, file->mappings};
    file->mappings = mapping;
    return TUTTI_OK;
}

tutti_status card_guests_reach(card_guests *guests, tutti_device *device, const shareable_extent *extent,
                               uint64_t address, uint64_t *reached)
{
    guest_file *file = find_file(guests, &extent->file);

    if (!file)
        return error_no_memory("a mapping");
    if (file->fd < 0)
        return error_set(TUTTI_ERR_SYSTEM, "can't open /proc/%d/fd/%d, which holds a rank's pinned memory",
                         extent->file.pid, extent->file.fd);
    const guest_mapping *mapping = file->mappings;
    while (mapping && mapping->offset != extent->offset)
        mapping = mapping->next;
    if (!mapping) {
        unmap_released(guests, device);
        TRY(map(file, device, extent));
        mapping = file->mappings;
    }
    *reached = mapping->on_card + (address - extent->base);
    return TUTTI_OK;
}

void card_guests_close(card_guests *guests, tutti_device *device)
{
    for (guest_file *file = guests->files, *next; file; file = next) {
        next = file->next;
        while (file->mappings)
            unmap(&file->mappings, device);
        if (file->fd >= 0)
            close(file->fd);
        free(file);
    }
}
