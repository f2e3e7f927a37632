/* A step follows at most two others: the one before it in its lane, and its cause. A search of that graph,
 * depth first, finds an order, or has a deadlock's cycle on its stack. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "plan/cells.h"
#include "plan/fault.h"
#include "plan/passes.h"

enum { UNSEEN, ON_STACK, PLACED };
enum { CYCLE_STEPS_SHOWN = 8 };

typedef struct {
    plan *plan;
    uint32_t *first_signal; /* by rank, and one beyond */
    uint32_t *raisers;      /* the step of each signal */
    uint32_t *previous;     /* by step */
    uint8_t *states;        /* by step */
    uint32_t *stack, *placed;
    uint32_t placed_count;
} search;

static tutti_status check_operands(const plan *p, const plan_cells *cells, uint32_t number)
{
    const plan_step *step = &p->steps[number];
    const plan_slice *operands = &p->operands[step->first_operand];

    for (uint32_t i = 0; i < step->operand_count; i++) {
        plan_slice slice = operands[i];
        if (slice.buffer > PLAN_SCRATCH)
            return plan_fault(OUT_OF_BOUNDS "%s uses a message that carries no data",
                              name_step(p, number).text);
        if (slice.rank < 0 || slice.rank >= p->call.size)
            return plan_fault(OUT_OF_BOUNDS "%s uses %s, but the ranks go from 0 to %d",
                              name_step(p, number).text, name_slice(p, slice).text, p->call.size - 1);
        if (slice.index >= cells_in(cells, slice.rank, slice.buffer))
            return plan_fault(OUT_OF_BOUNDS "%s uses %s, but that buffer has only %u",
                              name_step(p, number).text, name_slice(p, slice).text,
                              cells_in(cells, slice.rank, slice.buffer));
    }
    if (operands[0].buffer == PLAN_INPUT)
        return plan_fault(OUT_OF_BOUNDS "%s overwrites %s, which a call that is not in place may only read",
                          name_step(p, number).text, name_slice(p, operands[0]).text);
    return TUTTI_OK;
}

static tutti_status check_bounds(const plan *p, const plan_cells *cells, uint32_t number)
{
    const plan_step *step = &p->steps[number];
    const plan_rank *part = &p->ranks[step->rank];

    if (step->kind == STEP_COPY || step->kind == STEP_REDUCE)
        return check_operands(p, cells, number);
    if (step->kind == STEP_DEPEND && step->index >= part->step_count)
        return plan_fault(OUT_OF_BOUNDS "%s: the rank has only %u steps", name_step(p, number).text,
                          part->step_count);
    if (step->kind == STEP_SIGNAL && step->index >= part->signals)
        return plan_fault(OUT_OF_BOUNDS "%s: the rank has only %u signals", name_step(p, number).text,
                          part->signals);
    if (step->kind == STEP_WAIT && (step->peer < 0 || step->peer >= p->call.size))
        return plan_fault(OUT_OF_BOUNDS "%s: the ranks go from 0 to %d", name_step(p, number).text,
                          p->call.size - 1);
    return TUTTI_OK;
}

/* Checks the rank's steps, and notes the order of its lanes and the steps that raise its signals. */
static tutti_status survey_rank(search *s, const plan_cells *cells, int rank)
{
    plan *p = s->plan;
    const plan_rank *part = &p->ranks[rank];
    uint32_t latest[PLAN_MAX_LANES], lanes = 0;

    for (uint32_t i = part->first_step; i < part->first_step + part->step_count; i++) {
        const plan_step *step = &p->steps[i];
        TRY(check_bounds(p, cells, i));
        while (lanes <= step->lane)
            latest[lanes++] = NO_STEP;
        s->previous[i] = latest[step->lane];
        latest[step->lane] = i;
        if (step->kind != STEP_SIGNAL)
            continue;
        uint32_t *raiser = &s->raisers[s->first_signal[rank] + step->index];
        if (*raiser != NO_STEP)
            return plan_fault(RACE "a signal is raised twice, by %s and by %s", name_step(p, *raiser).text,
                              name_step(p, i).text);
        *raiser = i;
    }
    return TUTTI_OK;
}

static tutti_status find_cause(const search *s, uint32_t number)
{
    const plan *p = s->plan;
    plan_step *step = &p->steps[number];

    step->cause = step->kind == STEP_DEPEND ? p->ranks[step->rank].first_step + step->index : NO_STEP;
    if (step->kind != STEP_WAIT)
        return TUTTI_OK;
    if (step->index < p->ranks[step->peer].signals)
        step->cause = s->raisers[s->first_signal[step->peer] + step->index];
    if (step->cause == NO_STEP)
        return plan_fault(DEADLOCK "%s never ends: %s", name_step(p, number).text,
                          p->dialect ? "no send matches it" : "no step of this round raises that signal");
    return TUTTI_OK;
}

/* The cycle is the stack from `closing` up; the report leaves out the steps that merely lie on the way. */
static tutti_status fault_cycle(const search *s, uint32_t depth, uint32_t closing)
{
    char report[ERROR_TEXT_BYTES];
    text out = text_start(report, sizeof report);
    uint32_t start = 0, waits = 0;

    while (start < depth && s->stack[start] != closing)
        start++;
    for (uint32_t i = start; i < depth; i++) {
        uint32_t next = i + 1 < depth ? s->stack[i + 1] : closing;
        if (s->plan->steps[s->stack[i]].cause == next && ++waits <= CYCLE_STEPS_SHOWN)
            text_add(&out, "%s, which needs ", name_step(s->plan, s->stack[i]).text);
    }
    if (waits > CYCLE_STEPS_SHOWN)
        text_add(&out, "%u more, the last of which needs ", waits - CYCLE_STEPS_SHOWN);
    return plan_fault(DEADLOCK "a cycle of waits: %sthe first", report);
}

static void place(search *s, uint32_t number)
{
    plan *p = s->plan;
    plan_step *step = &p->steps[number];
    uint32_t level = s->previous[number] == NO_STEP ? 0 : p->steps[s->previous[number]].level;

    if (step->cause != NO_STEP) {
        uint32_t caused = p->steps[step->cause].level + (step->kind == STEP_WAIT);
        level = caused > level ? caused : level;
    }
    step->level = level;
    if (level >= p->levels)
        p->levels = level + 1;
    s->states[number] = PLACED;
    s->placed[s->placed_count++] = number;
}

/* Places step `number`, after all that it follows. */
static tutti_status search_from(search *s, uint32_t number)
{
    uint32_t depth = 0;

    s->stack[depth++] = number;
    while (depth) {
        uint32_t top = s->stack[depth - 1], needed = s->previous[top];
        s->states[top] = ON_STACK;
        if (needed == NO_STEP || s->states[needed] == PLACED)
            needed = s->plan->steps[top].cause;
        if (needed == NO_STEP || s->states[needed] == PLACED)
            place(s, s->stack[--depth]);
        else if (s->states[needed] == UNSEEN)
            s->stack[depth++] = needed;
        else
            return fault_cycle(s, depth, needed);
    }
    return TUTTI_OK;
}

/* The sort is stable, and no step follows one of a higher level, so the result is an order still. */
static void sort_by_level(const search *s)
{
    plan *p = s->plan;
    uint32_t *starts = s->stack, start = 0;

    memset(starts, 0, p->levels * sizeof *starts);
    for (uint32_t i = 0; i < p->step_count; i++)
        starts[p->steps[i].level]++;
    for (uint32_t level = 0; level < p->levels; level++) {
        uint32_t count = starts[level];
        starts[level] = start;
        start += count;
    }
    for (uint32_t i = 0; i < s->placed_count; i++)
        p->order[starts[p->steps[s->placed[i]].level]++] = s->placed[i];
}

static tutti_status search_all(search *s, const plan_cells *cells)
{
    plan *p = s->plan;
    uint32_t signals = 0;

    for (int rank = 0; rank < p->call.size; rank++) {
        if (p->ranks[rank].signals > PLAN_MAX_ITEMS - signals)
            return plan_fault("the plan has more than %d signals", PLAN_MAX_ITEMS);
        s->first_signal[rank] = signals;
        signals += p->ranks[rank].signals;
    }
    s->raisers = malloc((signals + 1) * sizeof *s->raisers);
    if (!s->raisers)
        return error_no_memory("a plan's order");
    memset(s->raisers, 0xff, signals * sizeof *s->raisers);

    for (int rank = 0; rank < p->call.size; rank++)
        TRY(survey_rank(s, cells, rank));
    for (uint32_t i = 0; i < p->step_count; i++)
        TRY(find_cause(s, i));
    p->levels = 1;
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (s->states[i] == UNSEEN)
            TRY(search_from(s, i));
    }
    sort_by_level(s);
    return TUTTI_OK;
}

tutti_status plan_order(plan *p)
{
    size_t steps = (size_t)p->step_count + 1;
    plan_cells cells;

    TRY(cells_create(p, &cells));
    free(p->order);
    p->order = calloc(steps, sizeof *p->order);

    search s = {.plan = p,
                .first_signal = calloc((size_t)p->call.size + 1, sizeof *s.first_signal),
                .previous = calloc(steps, sizeof *s.previous),
                .states = calloc(steps, sizeof *s.states),
                .stack = calloc(steps, sizeof *s.stack),
                .placed = calloc(steps, sizeof *s.placed)};
    bool allocated = p->order && s.first_signal && s.previous && s.states && s.stack && s.placed;
    tutti_status status = allocated ? search_all(&s, &cells) : error_no_memory("a plan's order");

    free(s.placed);
    free(s.stack);
    free(s.states);
    free(s.previous);
    free(s.raisers);
    free(s.first_signal);
    cells_destroy(&cells);
    return status;
}
