#include "engine/span_program.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "engine/span_values.h"
#include "plan/cells.h"

/* What the compiling rank knows of a value. */
typedef struct {
    plan_slice place; /* where it can read it, once `at_hand` */
    uint32_t slot;
    bool at_hand, sent, postponed;
} holding;

/* One of the rank's values is needed on another host. */
typedef struct {
    uint32_t value;
    int distance; /* to the reader, going round, so that not all ranks start with the same one */
} errand;

typedef struct {
    const plan *plan;
    int rank;
    span_values found;
    span_program *program;
    holding *holdings;
    uint32_t *replaced; /* by output slice: the input's value that it replaces in place, or NO_VALUE */
    errand *errands;
    uint32_t errand_count, errands_done;
} compiler;

static bool is_remote(const compiler *c, int rank)
{
    return c->plan->call.hosts[rank] != c->plan->call.hosts[c->rank];
}

static span_op *add_op(const compiler *c, span_op_kind kind, uint32_t number)
{
    const span_value *value = &c->found.values[number];
    span_op *op = &c->program->ops[c->program->op_count++];

    *op = (span_op){.kind = kind,
                    .final = value->final,
                    .first_place = c->program->place_count,
                    .value = number,
                    .origin_rank = value->origin_rank,
                    .origin_index = value->origin_index};
    return op;
}

static void add_place(const compiler *c, int *count, plan_slice slice)
{
    c->program->places[c->program->place_count++] = (span_place){.slice = slice};
    ++*count;
}

static plan_slice slot_of(const compiler *c, uint32_t number)
{
    const span_value *value = &c->found.values[number];

    return (plan_slice){value->holder, c->holdings[number].slot, PLAN_SCRATCH, value->wide};
}

static void await(const compiler *c, uint32_t number)
{
    const span_value *value = &c->found.values[number];
    holding *held = &c->holdings[number];

    if (held->at_hand)
        return;
    held->at_hand = true;
    held->place = is_remote(c, value->holder)
                      ? (plan_slice){value->holder, c->program->parcels++, PLACE_PARCEL, value->wide}
                      : slot_of(c, number);
    add_place(c, &add_op(c, SPAN_AWAIT, number)->inputs, held->place);
}

static void add_sends(compiler *c, uint32_t number)
{
    for (; c->errands_done < c->errand_count && c->errands[c->errands_done].value == number;
         c->errands_done++) {
        const errand *e = &c->errands[c->errands_done];
        if (c->holdings[number].sent && e->distance == e[-1].distance)
            continue;
        span_op *op = add_op(c, SPAN_SEND, number);
        op->peer = (c->rank + e->distance) % c->plan->call.size;
        add_place(c, &op->inputs, c->holdings[number].place);
        c->holdings[number].sent = true;
    }
}

/* Computes or copies a value into its output, its slot or both. */
static void add_move(const compiler *c, uint32_t number, bool to_output, bool to_slot)
{
    const span_value *value = &c->found.values[number];
    holding *held = &c->holdings[number];
    span_op *op = add_op(c, held->at_hand ? SPAN_COPY : SPAN_REDUCE, number);

    if (to_output) {
        uint32_t replaced = c->replaced[value->output];
        op->replaces_sent = replaced != NO_VALUE && replaced != number && c->holdings[replaced].sent;
        add_place(c, &op->outputs, (plan_slice){c->rank, value->output, PLAN_OUTPUT, false});
    }
    if (to_slot)
        add_place(c, &op->outputs, slot_of(c, number));
    if (held->at_hand)
        add_place(c, &op->inputs, held->place);
    for (uint32_t i = 0; i < value->source_count && !held->at_hand; i++)
        add_place(c, &op->inputs, c->holdings[c->found.sources[value->first_source + i]].place);
    held->place = c->program->places[op->first_place + (uint32_t)op->outputs - 1].slice;
    held->at_hand = true;
    c->program->uses_slots |= to_slot;
    c->program->most_places =
        (uint32_t)size_max(c->program->most_places, (size_t)op->outputs + (size_t)op->inputs);
}

static void add_value(compiler *c, uint32_t number)
{
    const span_value *value = &c->found.values[number];
    const uint32_t *sources = &c->found.sources[value->first_source];
    holding *held = &c->holdings[number];

    for (uint32_t i = 0; i < value->source_count; i++)
        await(c, sources[i]);
    held->at_hand = value->kind != VALUE_SUM;
    held->place = value->kind == VALUE_COPY ? c->holdings[sources[0]].place
                                            : (plan_slice){c->rank, value->origin_index, PLAN_INPUT, false};
    /* A parcel moves, so it is sent on from wherever else it goes. */
    if (held->at_hand && held->place.buffer != PLACE_PARCEL)
        add_sends(c, number);
    uint32_t replaced = value->output == NO_VALUE ? NO_VALUE : c->replaced[value->output];
    held->postponed =
        replaced != NO_VALUE && replaced != number && c->found.values[replaced].last_use > number;
    bool to_output = value->output != NO_VALUE && !held->postponed;
    bool to_slot = value->shared || (!held->at_hand && !to_output);
    if (value->origin_rank >= 0 && (to_output || to_slot))
        add_move(c, number, to_output, to_slot);
    if (value->shared) {
        add_place(c, &add_op(c, SPAN_RAISE, number)->outputs, slot_of(c, number));
        c->program->uses_slots = true;
    }
    add_sends(c, number);
}

static int by_value(const void *left, const void *right)
{
    const errand *a = left, *b = right;

    return a->value != b->value ? (a->value > b->value) - (a->value < b->value) : a->distance - b->distance;
}

/* Numbers all ranks' slots, and finds what concerns this rank. */
static void survey(compiler *c, uint32_t *slots)
{
    int size = c->plan->call.size;

    for (uint32_t i = 0; i < plan_slice_count(c->plan, c->rank, PLAN_OUTPUT); i++)
        c->replaced[i] = NO_VALUE;
    for (uint32_t number = 0; number < c->found.count; number++) {
        const span_value *value = &c->found.values[number];
        if (value->shared || value->kind == VALUE_SUM) {
            c->holdings[number].slot = slots[value->holder]++;
            c->program->most_slots = (uint32_t)size_max(c->program->most_slots, slots[value->holder]);
        }
        c->program->partial_sums |= value->wide;
        if (value->kind == VALUE_INPUT && value->holder == c->rank) {
            plan_slice alias =
                slice_in_place(c->plan, (plan_slice){c->rank, value->origin_index, PLAN_INPUT, false});
            if (alias.buffer == PLAN_OUTPUT)
                c->replaced[alias.index] = number;
        }
        for (uint32_t i = 0; i < value->source_count && is_remote(c, value->holder); i++) {
            uint32_t source = c->found.sources[value->first_source + i];
            if (c->found.values[source].holder == c->rank)
                c->errands[c->errand_count++] = (errand){source, (value->holder - c->rank + size) % size};
        }
    }
    qsort(c->errands, c->errand_count, sizeof *c->errands, by_value);
}

/* `seen` is false for each parcel, then each output slice, then each rank. */
static void review(span_program *program, bool *seen, size_t output_slices)
{
    bool *outputs_read = seen + program->parcels, *addressed = outputs_read + output_slices;

    for (uint32_t i = program->place_count; i-- > 0;) {
        span_place *place = &program->places[i];
        bool *later = place->slice.buffer == PLACE_PARCEL  ? &seen[place->slice.index]
                      : place->slice.buffer == PLAN_OUTPUT ? &outputs_read[place->slice.index]
                                                           : NULL;
        place->last = later && !*later;
        if (later)
            *later = true;
    }
    for (const span_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (op->kind == SPAN_SEND && !addressed[op->peer]) {
            addressed[op->peer] = true;
            program->addressees[program->addressee_count++] = op->peer;
        }
    }
}

/* Walks back from this rank's values. `needed` is false for each value, then each rank. */
static bool hears_all(const compiler *c, bool *needed)
{
    bool *heard = needed + c->found.count;
    int ranks = 1;

    heard[c->rank] = true;
    for (uint32_t number = c->found.count; number-- > 0;) {
        const span_value *value = &c->found.values[number];
        if (!needed[number] && value->holder != c->rank)
            continue;
        ranks += !heard[value->holder];
        heard[value->holder] = true;
        for (uint32_t i = 0; i < value->source_count; i++)
            needed[c->found.sources[value->first_source + i]] = true;
    }
    return ranks == c->plan->call.size || c->plan->call.kind == COLLECTIVE_BARRIER;
}

/* A value takes at most a move, a postponed one and a flag; a source, a wait or a send. */
static bool make_room(const compiler *c)
{
    span_program *program = c->program;
    size_t values = 1, sources = c->errand_count;

    for (uint32_t number = 0; number < c->found.count; number++) {
        if (c->found.values[number].holder == c->rank) {
            values++;
            sources += c->found.values[number].source_count;
        }
    }
    program->ops = calloc(3 * values + sources, sizeof *program->ops);
    program->places = calloc(6 * values + 2 * sources, sizeof *program->places);
    program->addressees = calloc(c->errand_count + 1, sizeof *program->addressees);
    return program->ops && program->places && program->addressees;
}

static bool compile(compiler *c)
{
    size_t size = (size_t)c->plan->call.size, values = c->found.count;
    size_t output_slices = plan_slice_count(c->plan, c->rank, PLAN_OUTPUT);

    c->holdings = calloc(values + 1, sizeof *c->holdings);
    c->errands = calloc(c->found.source_count + 1, sizeof *c->errands);
    c->replaced = calloc(output_slices + size, sizeof *c->replaced);
    if (!c->holdings || !c->errands || !c->replaced)
        return false;
    survey(c, c->replaced + output_slices);
    bool *marks = calloc(2 * (values + size) + output_slices, sizeof *marks);
    bool equipped = marks && make_room(c);
    for (uint32_t number = 0; number < values && equipped; number++) {
        if (c->found.values[number].holder == c->rank)
            add_value(c, number);
    }
    for (uint32_t number = 0; number < values && equipped; number++) {
        if (c->holdings[number].postponed)
            add_move(c, number, true, false);
    }
    if (equipped) {
        c->program->pieces = c->plan->pieces;
        c->program->hops = c->plan->levels - 1;
        c->program->hears_all = hears_all(c, marks);
        review(c->program, marks + values + size, output_slices);
    }
    free(marks);
    return equipped;
}

tutti_status span_program_compile(const plan *p, int rank, span_program **compiled)
{
    compiler c = {.plan = p, .rank = rank, .program = calloc(1, sizeof(span_program))};
    tutti_status status = span_values_find(p, &c.found);

    if (!status && !(c.program && compile(&c)))
        status = error_no_memory("a compiled plan");
    free(c.holdings);
    free(c.errands);
    free(c.replaced);
    span_values_free(&c.found);
    if (status)
        span_program_destroy(c.program);
    else
        *compiled = c.program;
    return status;
}

void span_program_destroy(span_program *program)
{
    if (!program)
        return;
    free(program->ops);
    free(program->places);
    free(program->addressees);
    free(program);
}
