/* A piece of the job's arena that every rank maps at the same address. */
#ifndef DSM_EXTENT_H
#define DSM_EXTENT_H

#include "transport/arena.h"
#include "tutti/comm.h"

typedef struct extent {
    char *start;
    size_t bytes;
    uint64_t offset;
    bool registered;
    struct extent *next; /* its owner's to use */
} extent;

/* Collective, with equal sizes above 0. Fails on all ranks or none, unless the communicator fails.
 * The extent is zero, and in the registry. */
tutti_status extent_create(tutti_comm *comm, size_t bytes, extent *made);

/* Once this process's last rank has called it, the range has left the registry and no queued work uses it. */
void extent_unregister(extent *e);

/* Ends this rank's use of the extent. Its memory stays until some rank calls arena_discard. */
void extent_unmap(extent *e);

#endif
