/* One rank's part of a plan whose ranks span hosts, as a list of operations.
 *
 * Only the plan's flow of data is kept. Each result is a value, held by the rank whose step made it. A reader
 * on the same host finds it in a slot of the holder's scratch; a reader on another gets it in a parcel. So a
 * copy that only stages data is no operation at all: an input leaves from the user's buffer, and a parcel is
 * combined where it arrives. The signals that the plan had only order those copies, and go with them. A
 * barrier has nothing else, so its signals become values of no length. */
#ifndef ENGINE_SPAN_PROGRAM_H
#define ENGINE_SPAN_PROGRAM_H

#include "plan/plan.h"

/* A further place, beside those of plan_buffer. */
enum { PLACE_PARCEL = PLAN_SCRATCH + 1 };

typedef struct {
    plan_slice slice; /* of a parcel: its sender, and its number among the round's */
    bool last;        /* no later operation reads this parcel or output */
} span_place;

typedef enum {
    SPAN_AWAIT, /* a slot's flag, or a parcel */
    SPAN_COPY,
    SPAN_REDUCE,
    SPAN_RAISE, /* a slot's flag */
    SPAN_SEND
} span_op_kind;

/* Its places are its outputs, of which the user's buffer comes first, and then its inputs. */
typedef struct {
    span_op_kind kind;
    bool final;
    bool replaces_sent; /* in place, it writes over an input that may not have left yet */
    int outputs, inputs;
    uint32_t first_place;
    uint32_t value;  /* the same number on all ranks */
    int peer;        /* to send to */
    int origin_rank; /* as in a step; -1 for no length */
    uint32_t origin_index;
} span_op;

typedef struct {
    span_op *ops;
    span_place *places;
    int *addressees; /* the ranks that it sends to */
    uint32_t op_count, place_count, addressee_count, parcels, most_places;
    bool uses_slots; /* of its own */
    bool hears_all; /* its result depends on every rank, so to finish is to know that all agree on the call */
    /* Over all ranks, so that all cut their rounds alike. */
    uint32_t pieces, hops, most_slots;
    bool partial_sums;
} span_program;

/* `p` is resolved, and has hosts. */
tutti_status span_program_compile(const plan *p, int rank, span_program **compiled);
void span_program_destroy(span_program *program);

#endif
