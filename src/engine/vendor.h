/* The vendor engine, for ranks on different cards of one vendor, whose library moves the data.
 *
 * Such a library hangs when calls differ or a rank is gone, and knows nothing of host memory. So the members
 * first tell each other what they bring, through the route's own plans, where every mismatch, death and stall
 * is named as usual. They work on tasks: to load the library, to join, to prepare a kernel, and the call
 * itself. Each task ends when all have reported that it has, and a member that is stuck reports so twice a
 * second, which exposes one that is silent. So all take the same way, and none succeeds unless all do. */
#ifndef ENGINE_VENDOR_H
#define ENGINE_VENDOR_H

#include "engine/bounce.h"
#include "engine/vendor_link.h"

typedef struct {
    uint64_t card;    /* equal for members that the library can't tell apart */
    uint64_t longest; /* of its blocks, in elements */
    uint64_t balance; /* of an alltoallv: these add up to 0 if all expect what they are sent */
    uint64_t flags;
} vendor_report;

/* The small collectives on host memory that the engine asks its caller to run. */
typedef enum { TALK_NONE, TALK_REPORTS, TALK_ID } vendor_talk;

typedef enum { TASK_OFFER, TASK_LOAD, TASK_JOIN, TASK_PREPARE, TASK_CALL } vendor_task;

typedef enum {
    WAY_TRANSFERS, /* blocks go straight to where they belong */
    WAY_SLICES,    /* a reduction: each member fetches a slice from all, and combines it in canonical order */
    WAY_WHOLE      /* the library's own collective */
} vendor_way;

typedef struct {
    bool insists; /* it takes calls of any size, and a library that is absent or fails to start is an error */
    bool any_order;       /* this member admits the library's reductions */
    size_t scratch_bytes; /* on the card; alike on all members */
    /* As tutti_reduce_local. */
    tutti_status (*combine)(const void *const *inputs, size_t input_count, void *output, size_t count,
                            tutti_dtype dtype, tutti_op op, tutti_stream *stream);
} vendor_terms;

typedef struct vendor_engine {
    channel *channel;
    tutti_device *device;
    vendor_terms terms;
    vendor_link link;
    const char *version;
    bool joined, given_up; /* alike on all members */
    bool prepared[DTYPE_COUNT][OP_COUNT];
    bounce scratch;
    vendor_report own, *reports;
    void *id;
    vendor_transfer *transfers;
    const void **inputs;
    uint64_t calls[WAY_WHOLE + 1]; /* that it has finished in each way */
    uint64_t latest_call;

    /* The running call. */
    const request *request;
    request talk;
    vendor_talk talking;
    vendor_task task;
    size_t step;
    double begun_at, reported_at;
    saved_error failure; /* this member's, in the task */
    vendor_way way;
    bool any_staged;
    size_t longest, window, slice; /* in elements */
    char *slots;                   /* a slice for each member */
} vendor_engine;

/* Loads nothing yet. Close the engine even if this fails. */
tutti_status vendor_engine_open(vendor_engine *engine, channel *ch, tutti_device *device,
                                const vendor_terms *terms);
void vendor_engine_close(vendor_engine *engine);

/* Whether to start the call here. All members answer alike. */
bool vendor_engine_wants(const vendor_engine *engine, const request *r);

/* For the call that the channel has started. A member that `declines` makes all leave the call to another
 * engine. */
void vendor_engine_start(vendor_engine *engine, const request *r, bool declines);

typedef enum {
    VENDOR_DONE,
    VENDOR_DECLINED, /* by all members, before any buffer was touched */
    VENDOR_TALKS,    /* run engine->talk to its end on the channel, and advance again */
    VENDOR_MOVED,
    VENDOR_BLOCKED,
    VENDOR_FAILED /* the team has */
} vendor_result;

vendor_result vendor_engine_advance(vendor_engine *engine, blocker *blocked);

/* After the team has failed in the running call: returns once nothing can touch this rank's buffers. */
void vendor_engine_abandon(vendor_engine *engine);

/* vendor_steps.c. A step queues work on the scratch's stream, and needs the one before to have run. */
void vendor_cut_windows(vendor_engine *e);
size_t vendor_call_steps(const vendor_engine *e);
tutti_status vendor_call_step(vendor_engine *e, size_t step);
tutti_status vendor_probe(vendor_engine *e);
tutti_status vendor_prepare(vendor_engine *e);

#endif
