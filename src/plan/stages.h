/* A plan as engines run it: each rank has a stage for each level of its steps, in which it waits, moves
 * data and signals. A value lives on the rank whose step wrote it, and goes to each other reader once. */
#ifndef PLAN_STAGES_H
#define PLAN_STAGES_H

#include "plan/plan.h"

typedef enum {
    PASSAGE_WORD,  /* a signal; between hosts, with the sender's data that the stage reads */
    PASSAGE_FETCH, /* data of another host, which the stage learns of only through others */
    PASSAGE_PULL   /* data of the same host, which the rank moves itself */
} passage_kind;

/* All that goes from one rank to another for one stage. */
typedef struct {
    uint32_t stage;
    uint32_t cause; /* of a word: the stage that raises it */
    int32_t from, to;
    uint32_t elements, partials; /* slices of each width */
    passage_kind kind;
} passage;

/* Amounts are in slices. */
typedef struct {
    int32_t rank;
    uint32_t level, step;         /* a step that stands for it: its first that moves data, if any does */
    uint32_t touched, combined;   /* of inputs and outputs; and inputs of reduces beyond the first */
    uint32_t first_passage, word; /* `word` indexes `words`, for those that it raises */
} stage;

typedef struct {
    stage *stages; /* by rank, then level, and one beyond */
    passage *passages;
    uint32_t *words; /* passages, by their cause */
    uint32_t stage_count, passage_count;
    uint64_t most_slices; /* of any rank's input or output */
    uint32_t most_slots;  /* of any rank: its values that others read in shared memory */
} plan_stages;

/* `p` is resolved, and `hosts` has each rank's host. */
tutti_status stages_create(const plan *p, const uint16_t *hosts, plan_stages *created);
void stages_destroy(plan_stages *s);

#endif
