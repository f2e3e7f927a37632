/* One schedule of a plan, with what every slice holds along the way. The plan may have any fault. */
#ifndef CLI_SHOW_STORY_H
#define CLI_SHOW_STORY_H

#include "plan/cells.h"

enum { STORY_MAX_RANKS = 64, STORY_MAX_STEPS = 50000, STORY_MAX_SLICES = 50000 };

/* Value 0 stands for nothing written. */
typedef struct {
    uint64_t ranks, repeated; /* whose inputs it holds; and whose more than once */
    uint32_t index;           /* the input slice that it stems from */
    bool mixed;               /* it combines different input slices */
    bool garbage;             /* it stems from a slice that was not written, or does not exist */
} story_value;

typedef struct {
    uint32_t moment;  /* from 1; a step comes one after the latest that it follows */
    uint32_t cause;   /* the step that it awaits, or NO_STEP */
    uint32_t value;   /* that it writes */
    uint64_t readers; /* the other ranks that read that */
    bool stuck;       /* it never runs, and its moment only gives it a place */
    bool faulty;
} story_step;

typedef struct {
    const plan *plan;
    plan_cells cells;
    story_step *steps;
    uint32_t *writers; /* by operand: the step whose value it reads, or NO_STEP */
    bool *travels;     /* by operand: it is the rank's first read of a value that another rank wrote */
    uint32_t *inputs;  /* each input cell's value */
    story_value *values;
    uint32_t value_count, moments;
    bool numbered; /* an input has several slices */
} story;

/* Refuses a plan beyond the limits above. */
tutti_status story_create(const plan *p, story *created);
void story_destroy(story *s);

bool story_has_slice(const story *s, plan_slice slice);

#endif
