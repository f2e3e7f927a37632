/* The shared memory of a job on one host: one sparse memfd, from which communicators and allocations take
 * extents. It is passed once, at the rendezvous; after that any rank can make more shared memory and name
 * it to the others by its offset, so no rank is special. It has no name, and ends with its last user. */
#ifndef TRANSPORT_ARENA_H
#define TRANSPORT_ARENA_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"
#include "tutti/status.h"

enum { MAX_RANKS = 1024, ARENA_WORLDS = 64, ARENA_LISTED_TEAMS = 1024, ARENA_FATE_BYTES = 120 };

/* Extents start on huge-page boundaries. */
#define ARENA_ALIGNMENT (2 * MIB)
#define ARENA_FILE_NAME "tutti-arena"

/* "tutti" and a number that changes with anything that ranks lay out in shared memory. */
#define ARENA_LAYOUT UINT64_C(0x7475747469000005)

/* What the rendezvous knows of one of the job's ranks. */
typedef struct {
    _Atomic int32_t pid;
    _Atomic uint32_t worlds;     /* how many communicators it has asked for */
    _Atomic uint32_t gone;       /* set after `fate` */
    char fate[ARENA_FATE_BYTES]; /* "was killed by signal 9 (SIGKILL)" */
} arena_seat;

typedef struct {
    uint64_t layout;
    _Atomic uint64_t used;
    _Atomic uint64_t worlds[ARENA_WORLDS];      /* see arena_agree */
    _Atomic uint64_t teams[ARENA_LISTED_TEAMS]; /* offsets, for `tutti status`; 0 is a free entry */
    _Atomic uint32_t trace_started;
    _Atomic uint32_t spoiled; /* set after `quarrel`: the ranks disagree on their number or their places */
    char quarrel[ARENA_FATE_BYTES];
    arena_seat seats[MAX_RANKS];
} arena_header;

typedef struct arena {
    arena_header *header;
    int fd;
    uint64_t inode, capacity;
    int references;
    struct arena *next;
} arena;

tutti_status arena_create(arena **created);

/* Takes over `fd`, even on failure. Threads that adopt the same file get the same arena. */
tutti_status arena_adopt(int fd, arena **adopted);
void arena_retain(arena *a);
void arena_release(arena *a);

/* A new extent of zeros, which costs memory only where it is touched. Offsets are never 0, nor used twice. */
tutti_status arena_allocate(arena *a, size_t bytes, uint64_t *offset);

/* The extent that `word` stands for in `generation` (1 and up), allocated by whichever rank asks first. */
tutti_status arena_agree(arena *a, _Atomic uint64_t *word, uint64_t generation, size_t bytes,
                         uint64_t *offset);

/* Such a word, and the generation and the offset in it. */
uint64_t arena_agreed_word(uint64_t generation, uint64_t offset);
uint64_t arena_agreed_generation(uint64_t word);
uint64_t arena_agreed_offset(uint64_t word);

/* Maps an extent; at `address` exactly unless that is null. Threads that map the same extent share one
 * counted mapping. TUTTI_ERR_ARGUMENT means that the address is taken. */
tutti_status arena_map(arena *a, uint64_t offset, size_t bytes, void *address, void **mapped);
void arena_unmap(void *mapped);

/* Makes the last arena_unmap leave private zeros in the mapping's place. */
void arena_keep_addresses(const void *mapped);

/* For a few bytes that are not worth a mapping. */
tutti_status arena_write(arena *a, uint64_t offset, const void *from, size_t bytes);
tutti_status arena_read(arena *a, uint64_t offset, void *to, size_t bytes);

/* Gives an extent's memory back to the system. */
void arena_discard(arena *a, uint64_t offset, size_t bytes);

#endif
