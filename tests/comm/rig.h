/* One rank's memory and streams, of each kind. */
#ifndef TESTS_COMM_RIG_H
#define TESTS_COMM_RIG_H

#include "support/job.h"

typedef enum {
    MEMORY_HOST,
    MEMORY_DEVICE,
    MEMORY_POOL,   /* a card's stream-ordered pool, which other processes can't map */
    MEMORY_LOCKED, /* pinned */
    MEMORY_KINDS
} memory_kind;

typedef enum {
    STREAM_NONE,
    STREAM_CPU,
    STREAM_DEVICE,
    STREAM_DEFAULT, /* a wrapper of the card's default stream */
    STREAM_KINDS
} stream_kind;

typedef struct {
    tutti_device *device;
    struct {
        char *start;
        size_t bytes;
    } slabs[MEMORY_KINDS];
    tutti_stream *streams[STREAM_KINDS];
} rig;

/* Aligned to a cache line, and valid until more of the kind is asked for. */
char *rig_memory(rig *r, memory_kind kind, size_t bytes);
tutti_stream *rig_stream(rig *r, stream_kind kind);

/* The rig can be used again after either. */
void rig_free_memory(rig *r);
void rig_close(rig *r);

#endif
