/* The engine for a channel whose members span hosts. A CPU thread runs a few rounds at once, each as far as
 * its data has come, so the levels of a hierarchical plan, the network and a device's copies all work
 * together. */
#ifndef ENGINE_SPAN_H
#define ENGINE_SPAN_H

#include "engine/bounce.h"
#include "engine/span_program.h"
#include "transport/mailbox.h"

enum { SPAN_DEPTH = 4 }; /* the most rounds under way, and frames of scratch */

typedef enum { ROUND_STAGING_IN, ROUND_RUNNING, ROUND_STAGING_OUT, ROUND_SENDING } round_phase;

typedef struct {
    round_phase phase;
    uint32_t op;
    _Atomic uint32_t inputs_unsent, others_unsent;
    parcel **parcels;
    bounce bounce;
} span_round;

typedef struct {
    channel *channel;
    mailbox *box;
    tutti_device *device;
    size_t bounce_bytes;   /* for each round; 0 if no member has a device */
    size_t frames;         /* that it takes turns with */
    uint64_t rounds;       /* that this member finished before the running call */
    uint64_t peers_rounds; /* that the other members of this host are known to have finished */
    span_round under_way[SPAN_DEPTH];
    /* Room for the largest program so far. */
    uint32_t most_parcels, most_places;
    void **operands;
    bool *wide;

    /* The running call. */
    const span_program *program;
    const request *request;
    uint64_t token; /* of its first round */
    size_t depth, round_count, started, finished;
    size_t piece, slot_bytes; /* the first in elements */
    bool staged, streaming, moved;
    blocker blocked;
    tutti_status status;
} span_engine;

/* `scratch_bytes` is the communicator's setting, and `stages` says whether any member has a device. Close the
 * engine even if this fails. */
tutti_status span_engine_open(span_engine *engine, channel *ch, tutti_device *device, size_t scratch_bytes,
                              bool stages);
void span_engine_close(span_engine *engine);

/* Refuses a plan whose smallest frame would not fit the channel's scratch. */
tutti_status span_engine_check(const span_engine *engine, const span_program *program, const request *r);

/* For the call that the channel has just started. Only members with the same `salt` are heard. The program
 * and the request must last until the call is done or abandoned. */
tutti_status span_engine_start(span_engine *engine, const span_program *program, const request *r,
                               uint64_t salt);
run_result span_engine_advance(span_engine *engine, blocker *blocked);

/* For a call that waits outside the engine: takes in what the network has brought. */
void span_engine_idle(span_engine *engine);

/* Whether a parcel from `member` waits for a call to take it. Any thread may ask. */
bool span_engine_has_mail(span_engine *engine, int member);

/* After the team has failed in the running call: returns once nothing uses this rank's buffers. */
void span_engine_abandon(span_engine *engine);

#endif
