/* Host memory that the same user's other processes can map, so that a card can work on a CPU rank's buffers.
 * A process keeps all of it in one sparse memfd, in which no offset is used twice. */
#ifndef DEVICE_SHAREABLE_H
#define DEVICE_SHAREABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tutti/status.h"

/* Whole pages of zeros; `bytes` is not 0. Where the system gives no memfd, they are ordinary memory. Its only
 * failure is TUTTI_ERR_MEMORY, which the caller describes. Both take the same `bytes`. */
tutti_status shareable_allocate(size_t bytes, void **pointer);
void shareable_release(void *pointer, size_t bytes);

/* Plain bytes, for shared memory. */
typedef struct {
    int32_t pid, fd;
    uint64_t inode;
} shareable_file;

typedef struct {
    shareable_file file;
    uint64_t offset, bytes;
    uint64_t base; /* its address in its own process */
} shareable_extent;

/* Each gives false where there is none. */
bool shareable_own_file(shareable_file *file);
bool shareable_find(const void *address, shareable_extent *extent);

/* A new descriptor, or -1 if the process is gone, or hidden as in another container. */
int shareable_open(const shareable_file *file);

/* Whether an extent whose first page was once touched has been released since. */
bool shareable_is_released(int fd, uint64_t offset);

#endif
