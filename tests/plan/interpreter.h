/* Runs a plan on numbers under a random schedule. It shares no code with the checker. */
#ifndef TESTS_PLAN_INTERPRETER_H
#define TESTS_PLAN_INTERPRETER_H

#include "plan/plan.h"

typedef enum {
    RUN_RIGHT,
    RUN_STUCK,
    RUN_OUT_OF_BOUNDS, /* or a write to an input */
    RUN_BAD_SIGNAL,    /* raised twice, or never awaited */
    RUN_OUTSIDE_CALL,  /* a rank's buffer was used before it entered or after it returned */
    RUN_WRONG          /* in an output, in what a step read, or a barrier left early */
} run_outcome;

typedef struct {
    uint64_t seed;
    bool all_in_place; /* else each rank tosses a coin */
    bool resolved;     /* the plan's `wide` and `final` must fit the data, and results be rounded once */
    bool canonical;    /* results must be combined in the canonical order */
} run_options;

/* Several overlapping rounds, in a ring of three frames that are never cleared. `history` is a hash of which
 * write each access came after. */
run_outcome interpret(const plan *p, run_options options, uint64_t *history);

#endif
