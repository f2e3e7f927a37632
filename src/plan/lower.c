/* In a plan without races every read has one write that it sees, so the plan is a graph of values. The graph
 * is written out again level by level: a rank waits, computes, and signals if others read what it computed.
 */
#include "plan/lower.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "plan/builder.h"
#include "plan/cells.h"

#define NONE UINT32_MAX

/* An input slice, numbered as its cell; or what a step makes, numbered from there as the step. */
typedef struct {
    int32_t rank;
    uint32_t level, slot;
    uint32_t signal;       /* that announces it, if it is shared */
    uint32_t first_output; /* the cell of one that ends up with it; next_output links the others */
    uint32_t last_reader;  /* of an input, on its own rank */
    bool needed, shared, read, kept;
} value;

typedef struct {
    const plan *plan;
    plan_cells cells;
    value *values;
    uint32_t value_count;
    uint32_t *sources;     /* by operand: the value that it reads */
    uint32_t *held;        /* by cell */
    uint32_t *next_output; /* by cell */
    uint32_t *sorted;      /* the needed values, by rank, then level, then age */
    uint32_t sorted_count, next;
    uint32_t *heard; /* by rank: how many of its signals the rank in hand has behind it */
    plan_slice *inputs;
} lowering;

static const plan_step *step_of(const lowering *l, uint32_t number)
{
    return number < l->cells.input_count ? NULL
                                         : &l->plan->steps[l->plan->order[number - l->cells.input_count]];
}

static uint32_t *sources_of(const lowering *l, const plan_step *step)
{
    return &l->sources[step->first_operand + 1];
}

/* A copy within a rank makes no new value. */
static void follow_data(lowering *l)
{
    const plan *p = l->plan;
    uint32_t number = 0;

    memset(l->held, 0xff, l->cells.count * sizeof *l->held);
    for (int rank = 0; rank < p->call.size; rank++) {
        for (uint32_t i = 0; i < cells_in(&l->cells, rank, PLAN_INPUT); i++, number++) {
            l->values[number] = (value){.rank = rank, .first_output = NONE};
            l->held[number] = number;
        }
    }
    for (; number < l->value_count; number++) {
        const plan_step *step = step_of(l, number);
        const plan_slice *operands = &p->operands[step->first_operand];
        l->values[number] = (value){.rank = step->rank, .first_output = NONE};
        if (!step->operand_count)
            continue;
        uint32_t *sources = sources_of(l, step);
        for (uint32_t i = 1; i < step->operand_count; i++)
            sources[i - 1] = l->held[cell_of(&l->cells, operands[i])];
        bool same = step->kind == STEP_COPY && l->values[sources[0]].rank == step->rank;
        l->held[cell_of(&l->cells, operands[0])] = same ? sources[0] : number;
    }
}

static void need(lowering *l, uint32_t number, int reader)
{
    l->values[number].needed = true;
    l->values[number].shared |= l->values[number].rank != reader;
}

/* A copy that goes no further is not made: its rank reads the original. */
static bool is_skipped(const lowering *l, uint32_t number)
{
    const plan_step *step = step_of(l, number);

    return step && step->kind == STEP_COPY && !l->values[number].shared;
}

static uint32_t original(const lowering *l, uint32_t number)
{
    return is_skipped(l, number) ? sources_of(l, step_of(l, number))[0] : number;
}

static uint32_t output_cell(const lowering *l, int rank, uint32_t index)
{
    return cell_of(&l->cells, (plan_slice){.rank = rank, .index = index, .buffer = PLAN_OUTPUT});
}

static void find_needed(lowering *l)
{
    for (int rank = 0; rank < l->plan->call.size; rank++) {
        for (uint32_t i = 0; i < cells_in(&l->cells, rank, PLAN_OUTPUT); i++) {
            if (l->held[output_cell(l, rank, i)] != NONE)
                need(l, l->held[output_cell(l, rank, i)], rank);
        }
    }
    for (uint32_t number = l->value_count; number-- > l->cells.input_count;) {
        const plan_step *step = step_of(l, number);
        for (uint32_t i = 0; l->values[number].needed && i + 1 < step->operand_count; i++)
            need(l, sources_of(l, step)[i], step->rank);
    }
}

static void find_levels(lowering *l)
{
    for (uint32_t number = 0; number < l->value_count; number++) {
        const plan_step *step = step_of(l, number);
        value *v = &l->values[number];
        if (!v->needed)
            continue;
        l->sorted[l->sorted_count++] = number;
        for (uint32_t i = 0; step && i + 1 < step->operand_count; i++) {
            uint32_t *source = &sources_of(l, step)[i];
            l->values[*source].read = true;
            v->level =
                (uint32_t)size_max(v->level, l->values[*source].level + (l->values[*source].rank != v->rank));
            *source = original(l, *source);
        }
    }
}

static int compare_values(const void *left, const void *right, void *values)
{
    uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
    const value *a = (const value *)values + first, *b = (const value *)values + second;

    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    return first < second ? -1 : 1;
}

static bool ends_level(const lowering *l, uint32_t at)
{
    const value *v = &l->values[l->sorted[at]];

    return at + 1 == l->sorted_count || l->values[l->sorted[at + 1]].rank != v->rank ||
           l->values[l->sorted[at + 1]].level != v->level;
}

/* Notes where each input is last read by its own rank, as a place in `sorted`. */
static void find_last_readers(lowering *l)
{
    for (uint32_t at = 0; at < l->sorted_count; at++) {
        const plan_step *step = step_of(l, l->sorted[at]);
        if (!step)
            l->values[l->sorted[at]].last_reader = at;
        for (uint32_t i = 0; step && i + 1 < step->operand_count; i++) {
            value *source = &l->values[sources_of(l, step)[i]];
            if (source->rank == step->rank)
                source->last_reader = at;
        }
    }
}

/* An output gets its value as soon as its rank has that, unless in place it would replace an input that is
 * still to be read. The others stay in `held`, for the end. */
static void link_outputs(lowering *l, int rank, const uint32_t *places)
{
    plan apart = *l->plan;

    apart.dialect = NULL;
    for (plan_slice input = {.rank = rank}; input.index < cells_in(&l->cells, rank, PLAN_INPUT);
         input.index++) {
        plan_slice alias = slice_in_place(&apart, input);
        if (alias.buffer == PLAN_OUTPUT)
            l->next_output[cell_of(&l->cells, alias)] = l->values[cell_of(&l->cells, input)].last_reader;
    }
    for (uint32_t i = 0; i < cells_in(&l->cells, rank, PLAN_OUTPUT); i++) {
        uint32_t cell = output_cell(l, rank, i), number = l->held[cell];
        if (number == NONE)
            continue;
        value *v = &l->values[number];
        if (v->rank != rank || places[number] < l->next_output[cell]) {
            v->read = true;
            continue;
        }
        l->next_output[cell] = v->first_output;
        v->first_output = cell;
        l->held[cell] = NONE;
    }
}

/* Slots and signals get the numbers that the builder will give them. */
static void number_slots(lowering *l)
{
    uint32_t slots = 0, signals = 0;
    bool announces = false;

    for (uint32_t at = 0; at < l->sorted_count; at++) {
        value *v = &l->values[l->sorted[at]];
        const plan_step *step = step_of(l, l->sorted[at]);
        if (at > 0 && l->values[l->sorted[at - 1]].rank != v->rank)
            slots = signals = 0;
        v->kept = v->shared ||
                  (step && step->kind == STEP_REDUCE && (v->read || l->next_output[v->first_output] != NONE));
        v->slot = v->kept ? slots++ : NONE;
        v->signal = signals;
        announces |= v->shared;
        if (ends_level(l, at)) {
            signals += announces;
            announces = false;
        }
    }
}

/* Where `rank` reads a value, once it has waited for it. */
static plan_slice fetch(lowering *l, tutti_plan_builder *builder, plan_source source, uint32_t number,
                        int rank)
{
    const value *v = &l->values[number];

    if (v->rank == rank && number < l->cells.input_count)
        return tutti_input((int)(number - cell_of(&l->cells, (plan_slice){.rank = rank})));
    if (v->rank != rank && l->heard[v->rank] != v->signal + 1) {
        tutti_plan_wait_at(builder, source, v->rank, v->signal);
        l->heard[v->rank] = v->signal + 1;
    }
    return tutti_slice_of(v->rank, tutti_scratch((int)v->slot));
}

static void write_value(lowering *l, tutti_plan_builder *builder, uint32_t number)
{
    const value *v = &l->values[number];
    const plan_step *step = step_of(l, number);
    plan_source source = step ? step->source : (plan_source){0};
    uint32_t count = step ? step->operand_count - 1 : 1, outputs = output_cell(l, v->rank, 0);

    for (uint32_t i = 0; i < count; i++)
        l->inputs[i] = fetch(l, builder, source, step ? sources_of(l, step)[i] : number, v->rank);
    plan_slice result = v->kept ? tutti_plan_slot(builder) : l->inputs[0];
    if (step && step->kind == STEP_REDUCE) {
        tutti_plan_reduce_at(builder, source,
                             v->kept ? result : tutti_output((int)(v->first_output - outputs)), l->inputs,
                             (int)count);
        if (!v->kept)
            return;
    } else if (v->kept) {
        tutti_plan_copy_at(builder, source, result, l->inputs[0]);
        result = l->inputs[0];
    }
    for (uint32_t cell = v->first_output; cell != NONE; cell = l->next_output[cell])
        tutti_plan_copy_at(builder, source, tutti_output((int)(cell - outputs)), result);
}

static void write_part(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    lowering *l = call->context;
    bool announces = false;

    tutti_plan_pieces(builder, (int)l->plan->pieces);
    memset(l->heard, 0, (size_t)call->ranks * sizeof *l->heard);
    for (; l->next < l->sorted_count && l->values[l->sorted[l->next]].rank == rank; l->next++) {
        write_value(l, builder, l->sorted[l->next]);
        announces |= l->values[l->sorted[l->next]].shared;
        if (announces && ends_level(l, l->next)) {
            tutti_plan_signal_at(builder, (plan_source){0});
            announces = false;
        }
    }
    for (uint32_t i = 0; i < cells_in(&l->cells, rank, PLAN_OUTPUT); i++) {
        uint32_t number = l->held[output_cell(l, rank, i)];
        if (number != NONE)
            tutti_plan_copy_at(builder, (plan_source){0}, tutti_output((int)i),
                               fetch(l, builder, (plan_source){0}, original(l, number), rank));
    }
}

/* `places` has room for an entry per value. */
static tutti_status lower(lowering *l, uint32_t *places, plan **lowered)
{
    follow_data(l);
    find_needed(l);
    find_levels(l);
    qsort_r(l->sorted, l->sorted_count, sizeof *l->sorted, compare_values, l->values);
    for (uint32_t at = 0; at < l->sorted_count; at++)
        places[l->sorted[at]] = at;
    find_last_readers(l);
    for (int rank = 0; rank < l->plan->call.size; rank++)
        link_outputs(l, rank, places);
    number_slots(l);
    return plan_build_with(&l->plan->call, write_part, l, l->plan->shape, lowered);
}

tutti_status plan_lower(const plan *p, plan **lowered)
{
    lowering l = {.plan = p};
    size_t widest = 1;

    TRY(cells_create(p, &l.cells));
    for (uint32_t i = 0; i < p->step_count; i++)
        widest = size_max(widest, p->steps[i].operand_count);
    l.value_count = l.cells.input_count + p->step_count;
    l.values = calloc(l.value_count + 1, sizeof *l.values);
    l.sources = calloc(p->operand_count + 1, sizeof *l.sources);
    l.held = calloc(l.cells.count + 1, sizeof *l.held);
    l.next_output = calloc(l.cells.count + 1, sizeof *l.next_output);
    l.sorted = calloc(2 * (size_t)l.value_count + 1, sizeof *l.sorted);
    l.heard = calloc((size_t)p->call.size, sizeof *l.heard);
    l.inputs = calloc(widest, sizeof *l.inputs);

    bool allocated = l.values && l.sources && l.held && l.next_output && l.sorted && l.heard && l.inputs;
    tutti_status status =
        allocated ? lower(&l, l.sorted + l.value_count, lowered) : error_no_memory("a plan");
    free(l.inputs);
    free(l.heard);
    free(l.sorted);
    free(l.next_output);
    free(l.held);
    free(l.sources);
    free(l.values);
    cells_destroy(&l.cells);
    return status;
}
