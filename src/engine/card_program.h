/* A plan for ranks whose buffers are all on one card. There one kernel can reach everything, so the plan's
 * signals and scratch fall away, and what is left is what it computes: one task for each distinct result,
 * from its input slices to every output slice that gets it. Each byte is read once and written once, in the
 * order of combination that the plan prescribes. */
#ifndef ENGINE_CARD_PROGRAM_H
#define ENGINE_CARD_PROGRAM_H

#include "engine/card_kernel.h"
#include "plan/plan.h"

typedef struct {
    size_t shape;
    size_t first_slice; /* its sources, then its targets */
} card_task;

typedef struct {
    card_routine routine;
    uint32_t pieces;
    card_task *tasks;
    plan_slice *slices;
    size_t task_count;
} card_program;

/* `p` is resolved. */
tutti_status card_program_compile(const plan *p, card_program **compiled);
void card_program_destroy(card_program *program);

#endif
