#include "engine/host_program.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

typedef struct {
    bool placed;
    uint32_t signal, position;
} slot_place;

typedef struct {
    const plan *plan;
    int rank;
    host_program *program;
    slot_place *places; /* most_slots for each rank */
    uint32_t *steps;    /* the rank's, by level */
} compiler;

static bool moves_data(const plan_step *step)
{
    return step->kind == STEP_COPY || step->kind == STEP_REDUCE;
}

/* A slot goes with the first signal after its owner writes it; what is left, with one beyond the last. */
static void place_slots(compiler *c, int rank)
{
    const plan_rank *part = &c->plan->ranks[rank];
    host_program *program = c->program;
    slot_place *places = &c->places[(size_t)rank * program->most_slots];
    uint32_t written = part->first_step, position = 0;

    for (uint32_t i = part->first_step; i < part->first_step + part->step_count; i++) {
        if (c->plan->steps[i].kind != STEP_SIGNAL)
            continue;
        for (position = 0; written < i; written++) {
            const plan_step *step = &c->plan->steps[written];
            const plan_slice *to = moves_data(step) ? &c->plan->operands[step->first_operand] : NULL;
            if (to && to->buffer == PLAN_SCRATCH && to->rank == rank && !places[to->index].placed)
                places[to->index] = (slot_place){true, c->plan->steps[i].index, position++};
        }
        program->most_slots_per_signal = (uint32_t)size_max(program->most_slots_per_signal, position);
    }
    position = 0;
    for (uint32_t slot = 0; slot < part->slots; slot++) {
        if (!places[slot].placed)
            places[slot] = (slot_place){true, part->signals, position++};
    }
    program->most_slots_per_signal = (uint32_t)size_max(program->most_slots_per_signal, position);
    program->most_signals = (uint32_t)size_max(program->most_signals, part->signals + (position > 0));
}

static void list_steps(compiler *c)
{
    const plan *p = c->plan;
    uint32_t count = 0;

    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[p->order[i]].rank == c->rank)
            c->steps[count++] = p->order[i];
    }
}

static bool same_slice(const plan_slice *a, const plan_slice *b)
{
    return a->rank == b->rank && a->buffer == b->buffer && a->index == b->index;
}

static program_operand operand_of(const compiler *c, const plan_slice *slice)
{
    program_operand operand = {.slice = *slice};

    if (slice->buffer == PLAN_SCRATCH) {
        const slot_place *place = &c->places[(size_t)slice->rank * c->program->most_slots + slice->index];
        operand.signal = place->signal;
        operand.position = place->position;
    }
    return operand;
}

/* Makes a copy the second output of the stage's last op, if it copies what that op writes. */
static bool fuse(const compiler *c, const program_stage *stage, const plan_step *step)
{
    host_program *program = c->program;

    if (step->kind != STEP_COPY || stage->ops == 0)
        return false;
    program_op *last = &program->ops[program->op_count - 1];
    program_operand *operands = &program->operands[last->first_operand];
    const plan_slice *to = &c->plan->operands[step->first_operand], *from = to + 1;
    if (last->outputs != 1 ||
        !(same_slice(from, &operands[0].slice) || (!last->reduces && same_slice(from, &operands[1].slice))))
        return false;
    int at = to->buffer == PLAN_OUTPUT ? 0 : 1;
    memmove(&operands[at + 1], &operands[at], (size_t)(1 + last->inputs - at) * sizeof *operands);
    operands[at] = operand_of(c, to);
    last->outputs++;
    program->operand_count++;
    return true;
}

static tutti_status add_op(const compiler *c, program_stage *stage, const plan_step *step)
{
    host_program *program = c->program;
    const plan_slice *slices = &c->plan->operands[step->first_operand];

    for (uint32_t i = 0; i < step->operand_count; i++) {
        if (slices[i].buffer != PLAN_SCRATCH && slices[i].rank != c->rank)
            return error_set(TUTTI_ERR_PLAN,
                             "the host engine can't give rank %d the input or output of rank %d", c->rank,
                             slices[i].rank);
    }
    if (fuse(c, stage, step))
        return TUTTI_OK;
    program->ops[program->op_count++] = (program_op){.reduces = step->kind == STEP_REDUCE,
                                                     .final = step->final,
                                                     .outputs = 1,
                                                     .inputs = (int)step->operand_count - 1,
                                                     .first_operand = program->operand_count,
                                                     .origin_rank = step->origin_rank,
                                                     .origin_index = step->origin_index};
    for (uint32_t i = 0; i < step->operand_count; i++) {
        program->operands[program->operand_count++] = operand_of(c, &slices[i]);
        program->reads_output |= i > 0 && slices[i].buffer == PLAN_OUTPUT;
    }
    stage->ops++;
    return TUTTI_OK;
}

static uint32_t add_signals(const compiler *c, uint32_t first, uint32_t end, step_kind kind)
{
    uint32_t added = 0;

    for (uint32_t i = first; i < end; i++) {
        const plan_step *step = &c->plan->steps[c->steps[i]];
        if (step->kind == kind) {
            c->program->signals[c->program->signal_count++] =
                (program_signal){kind == STEP_WAIT ? step->peer : c->rank, step->index};
            added++;
        }
    }
    return added;
}

/* To wait earlier and to signal later only adds order, and within a level it can't deadlock. */
static tutti_status add_stages(const compiler *c)
{
    host_program *program = c->program;
    const plan_step *steps = c->plan->steps;
    uint32_t count = c->plan->ranks[c->rank].step_count;

    for (uint32_t first = 0, end = 0; first < count; first = end) {
        program_stage *stage = &program->stages[program->stage_count++];
        *stage = (program_stage){.level = steps[c->steps[first]].level,
                                 .first_signal = program->signal_count,
                                 .first_op = program->op_count};
        for (; end < count && steps[c->steps[end]].level == stage->level; end++) {
            if (moves_data(&steps[c->steps[end]]))
                TRY(add_op(c, stage, &steps[c->steps[end]]));
        }
        stage->waits = add_signals(c, first, end, STEP_WAIT);
        stage->signals = add_signals(c, first, end, STEP_SIGNAL);
    }
    return TUTTI_OK;
}

static bool hears_all(const compiler *c)
{
    for (int peer = 0; peer < c->plan->call.size; peer++) {
        bool heard = peer == c->rank;
        for (uint32_t i = 0; i < c->program->signal_count && !heard; i++)
            heard = c->program->signals[i].rank == peer;
        if (!heard)
            return false;
    }
    return true;
}

static tutti_status compile(compiler *c)
{
    const plan *p = c->plan;
    host_program *program = c->program;
    size_t steps = p->ranks[c->rank].step_count + 1, operands = 1;

    for (int rank = 0; rank < p->call.size; rank++)
        program->most_slots = (uint32_t)size_max(program->most_slots, p->ranks[rank].slots);
    for (uint32_t i = 0; i < p->step_count; i++)
        operands += p->steps[i].rank == c->rank ? p->steps[i].operand_count : 0;
    for (uint32_t i = 0; i < p->operand_count; i++)
        program->partial_sums |= p->operands[i].wide;
    program->pieces = p->pieces;
    program->levels = p->levels;
    program->stages = calloc(steps, sizeof *program->stages);
    program->ops = calloc(steps, sizeof *program->ops);
    program->signals = calloc(steps, sizeof *program->signals);
    program->operands = calloc(operands, sizeof *program->operands);
    c->steps = calloc(steps, sizeof *c->steps);
    c->places = calloc((size_t)p->call.size * program->most_slots + 1, sizeof *c->places);
    if (!program->stages || !program->ops || !program->signals || !program->operands || !c->steps ||
        !c->places)
        return error_no_memory("a compiled plan");
    for (int rank = 0; rank < p->call.size; rank++)
        place_slots(c, rank);
    list_steps(c);
    TRY(add_stages(c));
    program->hears_all = hears_all(c);
    return TUTTI_OK;
}

tutti_status host_program_compile(const plan *p, int rank, host_program **compiled)
{
    compiler c = {.plan = p, .rank = rank, .program = calloc(1, sizeof(host_program))};
    tutti_status status = c.program ? compile(&c) : error_no_memory("a compiled plan");

    free(c.steps);
    free(c.places);
    if (status)
        host_program_destroy(c.program);
    else
        *compiled = c.program;
    return status;
}

void host_program_destroy(host_program *program)
{
    if (!program)
        return;
    free(program->stages);
    free(program->ops);
    free(program->operands);
    free(program->signals);
    free(program);
}
