#include "engine/span_values.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plan/cells.h"

typedef struct {
    const plan *plan;
    span_values *found;
    plan_cells cells;
    uint32_t *contents;     /* by cell: its value */
    uint32_t *last_writers; /* by cell: a step */
    uint32_t *signals;      /* by step */
} tracer;

static uint32_t add_value(const tracer *t, span_value value)
{
    span_values *found = t->found;
    const uint16_t *hosts = t->plan->call.hosts;

    value.output = NO_VALUE;
    value.last_use = found->count;
    value.first_source = found->source_count - value.source_count;
    value.shared = false;
    for (uint32_t i = value.first_source; i < found->source_count; i++) {
        span_value *source = &found->values[found->sources[i]];
        if (source->holder == value.holder)
            source->last_use = found->count;
        else
            source->shared |= hosts[source->holder] == hosts[value.holder];
    }
    found->values[found->count] = value;
    return found->count++;
}

static uint32_t add_copy(const tracer *t, uint32_t source, int holder)
{
    span_value copy = t->found->values[source];

    copy.kind = VALUE_COPY;
    copy.holder = holder;
    copy.source_count = 1;
    t->found->sources[t->found->source_count++] = source;
    return add_value(t, copy);
}

static uint32_t held_by(const tracer *t, uint32_t value, int rank)
{
    return t->found->values[value].holder == rank ? value : add_copy(t, value, rank);
}

static uint32_t read_slice(const tracer *t, plan_slice slice)
{
    uint32_t *content = &t->contents[cell_of(&t->cells, slice)];

    if (*content == NO_VALUE)
        *content = add_value(t, (span_value){.kind = VALUE_INPUT,
                                             .holder = slice.rank,
                                             .origin_rank = slice.rank,
                                             .origin_index = slice.index});
    return *content;
}

static uint32_t add_sum(const tracer *t, const plan_step *step)
{
    const plan_slice *to = &t->plan->operands[step->first_operand];

    for (uint32_t i = 1; i < step->operand_count; i++)
        t->found->sources[t->found->source_count++] = read_slice(t, to[i]);
    return add_value(t, (span_value){.kind = VALUE_SUM,
                                     .holder = step->rank,
                                     .origin_rank = step->origin_rank,
                                     .origin_index = step->origin_index,
                                     .source_count = step->operand_count - 1,
                                     .wide = to->wide,
                                     .final = step->final});
}

static void trace_transfer(const tracer *t, uint32_t number)
{
    const plan_step *step = &t->plan->steps[number];
    const plan_slice *to = &t->plan->operands[step->first_operand];
    uint32_t cell = cell_of(&t->cells, *to);
    uint32_t value =
        step->kind == STEP_COPY ? held_by(t, read_slice(t, to[1]), step->rank) : add_sum(t, step);

    t->contents[cell] = value;
    if (to->buffer != PLAN_OUTPUT || t->last_writers[cell] != number)
        return;
    if (t->found->values[value].holder != to->rank || t->found->values[value].output != NO_VALUE)
        value = add_copy(t, value, to->rank);
    t->found->values[value].output = to->index;
}

static void trace(const tracer *t)
{
    const plan *p = t->plan;

    memset(t->contents, 0xff, t->cells.count * sizeof *t->contents);
    for (uint32_t i = 0; i < p->step_count; i++) {
        const plan_step *step = &p->steps[p->order[i]];
        if (step->operand_count)
            t->last_writers[cell_of(&t->cells, p->operands[step->first_operand])] = p->order[i];
    }
    for (uint32_t i = 0; i < p->step_count; i++) {
        uint32_t number = p->order[i];
        const plan_step *step = &p->steps[number];
        if (step->operand_count)
            trace_transfer(t, number);
        else if (p->operand_count == 0 && step->kind == STEP_SIGNAL)
            t->signals[number] =
                add_value(t, (span_value){.kind = VALUE_SIGNAL, .holder = step->rank, .origin_rank = -1});
        else if (p->operand_count == 0 && step->kind == STEP_WAIT)
            held_by(t, t->signals[step->cause], step->rank);
    }
}

tutti_status span_values_find(const plan *p, span_values *found)
{
    tracer t = {.plan = p, .found = found};
    /* A step makes at most one value for each operand, and one more for an output. */
    size_t most = (size_t)p->operand_count + p->step_count + 1;

    *found = (span_values){calloc(most, sizeof *found->values), calloc(most, sizeof *found->sources), 0, 0};
    TRY(cells_create(p, &t.cells));
    t.contents = calloc(2 * (size_t)t.cells.count + p->step_count + 1, sizeof *t.contents);
    bool equipped = found->values && found->sources && t.contents;
    if (equipped) {
        t.last_writers = t.contents + t.cells.count;
        t.signals = t.last_writers + t.cells.count;
        trace(&t);
    }
    free(t.contents);
    cells_destroy(&t.cells);
    return equipped ? TUTTI_OK : error_no_memory("a compiled plan");
}

void span_values_free(span_values *found)
{
    free(found->values);
    free(found->sources);
}
