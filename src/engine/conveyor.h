/* Carries a device's buffers through pinned host memory, for an engine that works on them round by round.
 * Several rounds make a chunk, and the memory holds a ring of chunks: the next ones' inputs arrive, and the
 * last ones' outputs leave, while the engine works. */
#ifndef ENGINE_CONVEYOR_H
#define ENGINE_CONVEYOR_H

#include "engine/bounce.h"

enum { CONVEYOR_SLOTS = 4 };

typedef struct {
    size_t rounds, window; /* the window is in elements of each block */
    size_t chunk_rounds, slots;
} conveyor_shape;

typedef struct {
    bounce bounce;
    tutti_event *copied[CONVEYOR_SLOTS]; /* after each slot's latest copies */
    size_t admitted;                     /* chunks of the running call */
} conveyor;

/* Does nothing if it is open. A conveyor starts as zeros. */
tutti_status conveyor_open(conveyor *c, tutti_device *device, size_t bytes);
void conveyor_close(conveyor *c);

/* The longest window that `bytes` allow, or 0 if that is less than `least`. */
size_t conveyor_longest_window(const request *r, int size, size_t bytes, size_t least);

/* For a window that conveyor_longest_window allows. It depends on nothing that differs between ranks. */
conveyor_shape conveyor_cut(const request *r, int size, size_t bytes, size_t rounds, size_t window);

/* How many rounds may have been admitted and not retired. */
static inline size_t conveyor_reach(const conveyor_shape *shape)
{
    return (shape->slots - 1) * shape->chunk_rounds + 1;
}

/* In elements: how far apart the blocks lie in the memory (see bounce_offset), and a round's place in each.
 */
static inline size_t conveyor_stride(const conveyor_shape *shape)
{
    return shape->slots * shape->chunk_rounds * shape->window;
}

static inline size_t conveyor_offset(const conveyor_shape *shape, size_t round)
{
    return round % (shape->slots * shape->chunk_rounds) * shape->window;
}

/* Before each round in turn, any number of times: waits until its input is there and its output has room. */
tutti_status conveyor_admit(conveyor *c, const conveyor_shape *shape, const request *r, const channel *ch,
                            size_t round);

/* After each round in turn. After the last it waits until the whole output is on the device. */
tutti_status conveyor_retire(conveyor *c, const conveyor_shape *shape, const request *r, const channel *ch,
                             size_t round);

/* For a call that has failed: returns once no copy is under way. */
void conveyor_abandon(conveyor *c);

#endif
