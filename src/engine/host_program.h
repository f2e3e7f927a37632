/* One rank's part of a plan, flattened for a CPU thread. Lanes and dependencies are gone: the steps of each
 * level form a stage, which waits, then moves data, then signals. It holds no count, type or address. */
#ifndef ENGINE_HOST_PROGRAM_H
#define ENGINE_HOST_PROGRAM_H

#include "plan/plan.h"

typedef struct {
    plan_slice slice;
    /* For scratch: the signal that first announces it, and its place among that signal's slots. */
    uint32_t signal, position;
    plan_slice twin; /* if the program has a relay */
} program_operand;

/* A copy or a reduce. A copy that only repeats its result has become its second output. */
typedef struct {
    bool reduces, final;
    int outputs, inputs; /* a user's buffer comes first among the outputs */
    uint32_t first_operand;
    int origin_rank;
    uint32_t origin_index;
} program_op;

typedef struct {
    int rank;
    uint32_t index;
} program_signal;

/* Its waits, then its own signals, are consecutive entries of `signals`. */
typedef struct {
    uint32_t level, first_signal, waits, signals, first_op, ops;
} program_stage;

typedef struct {
    program_stage *stages;
    program_op *ops;
    program_operand *operands;
    program_signal *signals;
    uint32_t stage_count, op_count, operand_count, signal_count;
    bool hears_all; /* it waits for every peer, so to finish a round is to know that all have begun it */
    bool reads_output;
    /* Over all ranks, so that all lay out their scratch alike. */
    uint32_t pieces, levels, most_slots, most_signals, most_slots_per_signal;
    bool partial_sums;
    /* Not 0 if every slot has a twin, perhaps itself, that its last reader first writes, this many levels
     * before that reading. Where rounds overlap the twin can then take over the lines that have just been
     * read. */
    uint32_t relay;
} host_program;

/* `p` is resolved. TUTTI_ERR_PLAN if it names another rank's input or output. */
tutti_status host_program_compile(const plan *p, int rank, host_program **compiled);
void host_program_destroy(host_program *program);

#endif
