#include "plan/flow.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "plan/cells.h"
#include "plan/fault.h"

typedef struct {
    const plan *plan;
    plan_flow flow;
    plan_cells cells;
    uint32_t *held;  /* by cell; an input's value has its cell's number */
    uint32_t *terms; /* of the reduce in hand */
    uint32_t *table; /* the combinations, by open addressing; at most half full */
    size_t table_mask;
} evaluation;

static uint32_t combination(evaluation *e, uint32_t left, uint32_t right)
{
    flow_value *values = e->flow.values;

    if (values[right].rank < values[left].rank)
        return combination(e, right, left);

    size_t at = hash_mix(left, right) & e->table_mask;
    for (; e->table[at] != FLOW_NONE; at = (at + 1) & e->table_mask) {
        if (values[e->table[at]].left == left && values[e->table[at]].right == right)
            return e->table[at];
    }
    /* A faulty plan can double the count with every step. */
    size_t leaves = size_min((size_t)values[left].leaves + values[right].leaves, UINT32_MAX);
    values[e->flow.value_count] =
        (flow_value){left, right, values[left].rank, values[left].index, (uint32_t)leaves};
    e->table[at] = e->flow.value_count;
    return e->flow.value_count++;
}

static tutti_status evaluate_step(evaluation *e, uint32_t number)
{
    const plan_step *step = &e->plan->steps[number];
    const plan_slice *operands = &e->plan->operands[step->first_operand];
    uint32_t count = step->operand_count - 1, *terms = e->terms;

    for (uint32_t i = 0; i < count; i++) {
        terms[i] = e->held[cell_of(&e->cells, operands[i + 1])];
        if (terms[i] == FLOW_NONE)
            return fault_unwritten(e->plan, number, operands[i + 1]);
    }
    for (; count > 1; count = (count + 1) / 2) {
        for (uint32_t i = 0; i < count; i += 2)
            terms[i / 2] = i + 1 < count ? combination(e, terms[i], terms[i + 1]) : terms[i];
    }
    e->held[cell_of(&e->cells, operands[0])] = terms[0];
    return TUTTI_OK;
}

static tutti_status evaluate(evaluation *e)
{
    const plan *p = e->plan;
    plan_flow *flow = &e->flow;

    memset(e->table, 0xff, (e->table_mask + 1) * sizeof *e->table);
    memset(e->held, 0xff, e->cells.count * sizeof *e->held);
    for (int rank = 0; rank < p->call.size; rank++) {
        for (uint32_t i = 0; i < cells_in(&e->cells, rank, PLAN_INPUT); i++, flow->value_count++) {
            flow->values[flow->value_count] = (flow_value){FLOW_NONE, FLOW_NONE, rank, i, 1};
            e->held[flow->value_count] = flow->value_count;
        }
    }
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[p->order[i]].operand_count)
            TRY(evaluate_step(e, p->order[i]));
    }
    for (int rank = 0; rank < p->call.size; rank++) {
        uint32_t *outputs = &flow->outputs[(size_t)rank * flow->output_stride];
        memset(outputs, 0xff, flow->output_stride * sizeof *outputs);
        memcpy(outputs, &e->held[cell_of(&e->cells, (plan_slice){.rank = rank, .buffer = PLAN_OUTPUT})],
               cells_in(&e->cells, rank, PLAN_OUTPUT) * sizeof *outputs);
    }
    return TUTTI_OK;
}

tutti_status flow_compute(const plan *p, plan_flow *flow)
{
    evaluation e = {.plan = p};
    size_t combinations = 0, widest = 1, stride = 0;

    TRY(cells_create(p, &e.cells));
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[i].kind == STEP_REDUCE) {
            combinations += p->steps[i].operand_count - 2;
            widest = size_max(widest, p->steps[i].operand_count);
        }
    }
    for (int rank = 0; rank < p->call.size; rank++)
        stride = size_max(stride, cells_in(&e.cells, rank, PLAN_OUTPUT));
    e.table_mask = ((size_t)2 << log2_up(combinations)) - 1;
    e.table = malloc((e.table_mask + 1) * sizeof *e.table);
    e.held = malloc((e.cells.count + 1) * sizeof *e.held);
    e.terms = calloc(widest, sizeof *e.terms);
    e.flow.values = calloc(e.cells.input_count + combinations + 1, sizeof *e.flow.values);
    e.flow.outputs = malloc(((size_t)p->call.size * stride + 1) * sizeof *e.flow.outputs);
    e.flow.output_stride = (uint32_t)stride;

    bool allocated = e.table && e.held && e.terms && e.flow.values && e.flow.outputs;
    tutti_status status = allocated ? evaluate(&e) : error_no_memory("a plan's values");
    if (status == TUTTI_OK)
        *flow = e.flow;
    else
        flow_destroy(&e.flow);
    free(e.terms);
    free(e.held);
    free(e.table);
    cells_destroy(&e.cells);
    return status;
}

void flow_destroy(plan_flow *flow)
{
    free(flow->outputs);
    free(flow->values);
    *flow = (plan_flow){0};
}
