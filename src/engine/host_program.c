#include "engine/host_program.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

typedef struct {
    bool placed;
    uint32_t signal, position;
    /* Who first writes it, who last writes it, and which other rank then reads it. */
    struct {
        int rank; /* NOBODY, or for the reader SEVERAL */
        uint32_t level;
    } opener, writer, reader;
    plan_slice twin;
    bool paired;
} slot_place;

enum { NOBODY = -1, SEVERAL = -2 };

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
                places[to->index] =
                    (slot_place){.placed = true, .signal = c->plan->steps[i].index, .position = position++};
        }
        program->most_slots_per_signal = (uint32_t)size_max(program->most_slots_per_signal, position);
    }
    position = 0;
    for (uint32_t slot = 0; slot < part->slots; slot++) {
        if (!places[slot].placed)
            places[slot] = (slot_place){.placed = true, .signal = part->signals, .position = position++};
    }
    program->most_slots_per_signal = (uint32_t)size_max(program->most_slots_per_signal, position);
    program->most_signals = (uint32_t)size_max(program->most_signals, part->signals + (position > 0));
}

static slot_place *place_of(const compiler *c, const plan_slice *slice)
{
    return &c->places[(size_t)slice->rank * c->program->most_slots + slice->index];
}

static void note_access(slot_place *place, const plan_step *step, bool writes)
{
    if (writes) {
        place->writer.rank = step->rank;
        place->writer.level = step->level;
        place->reader.rank = NOBODY;
        if (place->opener.rank == NOBODY)
            place->opener = place->writer;
    } else if (step->rank != place->writer.rank || step->level != place->writer.level) {
        place->reader.rank =
            place->reader.rank == NOBODY && step->rank != place->writer.rank ? step->rank : SEVERAL;
        place->reader.level = step->level;
    }
}

/* Finds a twin for one slot among the slots of its reader. */
static bool pair_slot(const compiler *c, plan_slice slice, uint32_t *relay)
{
    slot_place *place = place_of(c, &slice);
    int reader = place->reader.rank;

    if (reader < 0 || place->opener.rank != slice.rank)
        return false;
    if (*relay == 0)
        *relay = place->reader.level - place->opener.level;
    for (plan_slice twin = {.rank = reader, .buffer = PLAN_SCRATCH};
         !place->paired && twin.index < c->plan->ranks[reader].slots; twin.index++) {
        slot_place *other = place_of(c, &twin);
        if (!other->paired && other->reader.rank == slice.rank &&
            place->reader.level == other->opener.level + *relay &&
            other->reader.level == place->opener.level + *relay) {
            place->paired = other->paired = true;
            place->twin = twin;
            other->twin = slice;
        }
    }
    return place->paired;
}

/* In a plan without races, all else that touches a slot precedes its last write or that writer's next signal.
 * So a slot that one other rank reads after that, in one step, is then that rank's alone. */
static uint32_t find_relay(const compiler *c)
{
    const plan *p = c->plan;
    uint32_t relay = 0;

    for (size_t i = 0; i < (size_t)p->call.size * c->program->most_slots; i++)
        c->places[i].opener.rank = c->places[i].reader.rank = NOBODY;
    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[p->order[i]];
        for (uint32_t k = moves_data(step) ? step->operand_count : 0; k-- > 0;) {
            const plan_slice *slice = &p->operands[step->first_operand + k];
            if (slice->buffer == PLAN_SCRATCH)
                note_access(place_of(c, slice), step, k == 0);
        }
    }
    for (plan_slice slice = {.buffer = PLAN_SCRATCH}; slice.rank < p->call.size; slice.rank++) {
        for (slice.index = 0; slice.index < p->ranks[slice.rank].slots; slice.index++) {
            if (!pair_slot(c, slice, &relay))
                return 0;
        }
    }
    return relay;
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
        const slot_place *place = place_of(c, slice);
        operand.twin = place->twin;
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
    /* Twins must be equally wide, since one is written while the other is still being read. */
    program->relay = program->partial_sums ? 0 : find_relay(c);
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
