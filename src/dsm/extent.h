/* A piece of each host's arena, of which every rank may map the front at the same address. */
#ifndef DSM_EXTENT_H
#define DSM_EXTENT_H

#include "transport/arena.h"
#include "tutti/comm.h"

typedef struct {
    arena *arena;
    uint64_t offset;
    char *whole, *front;
    size_t bytes, front_bytes;
} extent;

/* Collective, with equal `front_bytes`, which may be 0, and with more `bytes` than that. Fails on all ranks
 * or none, unless the communicator fails. The extent is zero. Threads of a process get the same mappings. */
tutti_status extent_create(tutti_comm *comm, size_t bytes, size_t front_bytes, extent *made);

/* Ends this rank's use of the extent. Its memory stays until some rank of the host discards it. */
void extent_unmap(extent *e);
void extent_discard(const extent *e);

/* These take whole pages, by their offset in the extent, and map nothing. Filling keeps what is there. */
tutti_status extent_fill(const extent *e, size_t offset, size_t bytes);
void extent_punch(const extent *e, size_t offset, size_t bytes);

#endif
