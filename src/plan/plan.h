/* A plan: what every rank does to carry out one round of one collective.
 *
 * A rank's input and output are made of blocks (base/collective.h), and the plan cuts every block into
 * `pieces` slices. It says nothing of counts: an engine gives slices their length, and repeats the plan over
 * successive windows of the blocks. Every round has scratch slices and signals of its own: an engine reuses
 * them only after all ranks have finished the round that had them. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include <stdint.h>

#include "base/collective.h"
#include "base/text.h"
#include "plan/shape.h"

#define NO_STEP UINT32_MAX

/* PLAN_MAX_ITEMS bounds each of a plan's steps, operands, messages, signals and slices. */
enum { PLAN_MAX_LANES = 1024, PLAN_MAX_ITEMS = 1 << 26 };

typedef enum { PLAN_INPUT, PLAN_OUTPUT, PLAN_SCRATCH } plan_buffer;

/* `index` is block * pieces + piece, or a scratch slot, and `buffer` is a plan_buffer. `wide` is resolved: it
 * holds a partial sum. Only scratch may, and a slot keeps one width. */
typedef tutti_slice plan_slice;

typedef enum {
    STEP_COPY,   /* operands: to, from */
    STEP_REDUCE, /* operands: to, then inputs, combined pairwise by position */
    STEP_SIGNAL, /* raises the rank's signal `index`, once in a round, for any number of waiters */
    STEP_WAIT,   /* for signal `index` of rank `peer` */
    STEP_DEPEND  /* on step `index` of the same rank, counted from its first, in another lane */
} step_kind;

/* Where a step was written, for fault reports. `file` outlives the plan, or is null. */
typedef tutti_line plan_source;

typedef struct {
    uint8_t kind; /* step_kind */
    bool final; /* resolved: a reduce whose result holds every rank's input, or is an operator's output, so it
                   divides and rounds */
    uint16_t lane;
    int32_t rank, peer;
    uint32_t index;
    uint32_t first_operand, operand_count;
    /* Resolved: the most signals on any chain of steps that leads here. A wait's level is above its
     * signal's, so ranks that run level by level can't deadlock. */
    uint32_t level;
    /* Resolved, for a copy or reduce: an input slice that its data stems from, and whose length it has. */
    int32_t origin_rank;
    uint32_t origin_index;
    uint32_t cause; /* resolved: the number of the step that a wait or a dependency awaits, else NO_STEP */
    plan_source source;
} plan_step;

typedef struct {
    uint32_t first_step, step_count; /* a lane's steps run in the order in which they stand */
    uint32_t slots, signals;         /* both are numbered from 0 */
} plan_rank;

typedef struct {
    collective kind;
    int size, root; /* root is 0 where the collective has none */
    /* Each rank's host, numbered from 0 in the order of their first ranks; null on one host. It outlives the
     * plan. */
    const uint16_t *hosts;
} plan_call;

static inline bool plan_same_host(const plan_call *call, int rank, int peer)
{
    return !call->hosts || call->hosts[rank] == call->hosts[peer];
}

typedef struct plan plan;

/* Marks a plan that was read from another system's file, and words its faults in that file's terms. Such a
 * plan knows no widths, and is for one placement. It can be proven, but not resolved: what runs is
 * plan_lower's. */
typedef struct {
    void (*name_step)(const plan *p, uint32_t number, text *out);
    void (*name_slice)(const plan *p, plan_slice slice, text *out);
} plan_dialect;

struct plan {
    plan_call call;
    const plan_shape *shape; /* an operator's, which outlives the plan; else null */
    plan_dialect *dialect;   /* null for Tutti's own */
    uint32_t pieces;
    plan_rank *ranks;
    plan_step *steps;
    plan_slice *operands;
    uint32_t step_count, operand_count;
    /* Resolved: every step's number, in an order in which one thread could run them all; levels ascend. */
    uint32_t *order;
    uint32_t levels; /* resolved: the highest level plus one */
};

/* Fills the fields marked "resolved", in time linear in the plan. Fails with TUTTI_ERR_PLAN where that is
 * impossible (a deadlock, a slice out of bounds or unwritten); it is no proof, for which see plan/check.h. */
tutti_status plan_resolve(plan *p);

/* How many slices `buffer` has on `rank`. */
static inline uint64_t plan_slice_count(const plan *p, int rank, plan_buffer buffer)
{
    const collective_info *info = &collective_table[p->call.kind];
    block_shape shape = buffer == PLAN_INPUT ? info->input : info->output;

    if (buffer == PLAN_SCRATCH)
        return p->ranks[rank].slots;
    if (p->shape)
        return (uint64_t)p->shape->ranks[rank].blocks[buffer] * p->pieces;
    return (uint64_t)block_count(shape, rank, p->call.size, p->call.root) * p->pieces;
}

static inline bool plan_reduces(const plan *p)
{
    return p->shape ? p->shape->reduces : collective_table[p->call.kind].reduces;
}

/* Accepts null. */
void plan_destroy(plan *p);

#endif
