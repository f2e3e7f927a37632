/* The host engine: a CPU thread runs a recipe over shared memory, as far as it can without waiting. */
#ifndef ENGINE_HOST_H
#define ENGINE_HOST_H

#include "base/trace.h"
#include "engine/host_recipe.h"

/* To write a line that a distant core has read is several times slower than to send it through memory, and
 * for a near core it is faster. A rank that only sends therefore times both ways now and then. */
typedef struct {
    bool chosen;
    unsigned beats;
    double seconds_per_byte[2]; /* through the caches, and past them */
} bypass_trial;

typedef struct {
    channel *channel;
    tutti_device *device;
    host_tuning tuning;
    trace_track track;
    uint64_t rounds;       /* that this member finished before the running call */
    uint64_t peers_rounds; /* that all other members are known to have finished */
    bypass_trial bypass;
    /* The running call. A beat is a round, or where rounds overlap, one stage of each of several. */
    const host_recipe *recipe;
    const request *request;
    size_t beat;
    uint32_t stage, wait;
    conveyor conveyor;
} host_engine;

void host_engine_close(host_engine *engine);

/* After the team has failed in the running call: returns once no copy can touch this rank's buffers. */
void host_engine_abandon(host_engine *engine);

/* For the call that the channel has just started. The recipe and the request must last until it is done. */
static inline void host_engine_start(host_engine *engine, const host_recipe *recipe, const request *r)
{
    engine->recipe = recipe;
    engine->request = r;
    engine->beat = 0;
    engine->stage = engine->wait = 0;
}

/* Polls a signal up to `patience` more times before it gives up, since to leave and resume takes longer than
 * a small call does. */
run_result host_engine_advance(host_engine *engine, unsigned patience, blocker *blocked);

#endif
