/* A host program bound to a count and a type: every offset and loop is chosen, and only the buffers'
 * addresses are left for the call.
 *
 * A call runs in rounds, each over a window of every block. A round's slots and signals fill one frame of
 * each rank's scratch. Frames come in power-of-two sizes, each size with a short ring of its own, so that
 * repeated calls stay in the same few cache lines. */
#ifndef ENGINE_HOST_RECIPE_H
#define ENGINE_HOST_RECIPE_H

#include "device/cpu/reduce.h"
#include "engine/conveyor.h"
#include "engine/host_program.h"
#include "engine/request.h"

enum { MOST_TILED_OPS = 4 };

/* Facts that all members of a channel share, since they decide where data lies. */
typedef struct {
    bool crowded;        /* ranks outnumber CPUs, so every wait costs a context switch */
    size_t bounce_bytes; /* not 0 if a member may have to stage its buffers */
} host_tuning;

typedef struct {
    size_t offset;      /* from the start of the round's window or frame */
    size_t twin_offset; /* the same, in every other leg of a relay */
    plan_buffer base;
} recipe_place;

typedef struct {
    loop_fn run;
    loop_shape shape;
    bool reduces;
    size_t length; /* of its block, from its slice's start in the first window on */
    const recipe_place *places, *places_end;
    void **operands; /* room for their addresses in the running round */
} recipe_op;

typedef struct {
    size_t offset;
    int member;
} recipe_signal;

typedef struct {
    size_t rounds, window, piece; /* the last two in elements */
    size_t element_bytes;
    size_t ring_offset, frame_bytes, depth;     /* depth is a power of two */
    size_t warm_ahead, warm_offset, warm_bytes; /* of a later frame, worth fetching in advance */
    size_t tile;   /* elements for which each loop runs in turn; 0 for whole slices */
    size_t relay;  /* 0, or after how many rounds a slot takes over its twin's lines */
    uint64_t salt; /* goes into its signals, so that only ranks with the same are heard; 0 after binding */
    loop_fn relay_loop; /* if one loop can run a whole beat of the relay */
    bool may_bypass;    /* over many rounds it only copies its input, to scratch among others */
    bool overlapped;    /* successive rounds run together, each a level behind the last */
    bool brief;         /* one round, with nothing staged or streamed */
    bool streaming, hears_all, only_receives, reduces, staged[2];
    uint32_t levels, stage_count;
    program_stage *stages;
    recipe_op *ops;
    recipe_place *places;
    recipe_signal *signals;
    void **pointers;
    bool *wide;
    conveyor_shape staging; /* if a member may have to stage its buffers */
    size_t capacity;        /* of the one allocation that holds the arrays, which starts at `ops` */
} host_recipe;

/* Refuses a plan whose smallest frame would not fit the channel's scratch. */
tutti_status host_recipe_check(const host_program *program, const request *r, const channel *ch,
                               const host_tuning *tuning);

/* Binds for the channel's current call, reusing the recipe's memory. A recipe starts as zeros. */
tutti_status host_recipe_bind(host_recipe *recipe, const host_program *program, const request *r,
                              const channel *ch, const host_tuning *tuning);
void host_recipe_clear(host_recipe *recipe);

#endif
