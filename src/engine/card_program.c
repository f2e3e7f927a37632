#include "engine/card_program.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "plan/flow.h"

/* The longest formula: "C(,)" and "S(499)" for each source. */
enum { FORMULA_BYTES = 10 * CARD_MOST_OPERANDS + 1 };

typedef struct {
    const plan_flow *flow;
    card_program *program;
    size_t slice_count;
    uint32_t *same_result; /* for each entry of flow->outputs, the next that holds the same value */
} compiler;

static void write_formula(compiler *c, uint32_t number, size_t first_slice, text *formula)
{
    const flow_value *value = &c->flow->values[number];

    if (value->left == FLOW_NONE) {
        text_add(formula, "S(%zu)", c->slice_count - first_slice);
        c->program->slices[c->slice_count++] =
            (plan_slice){.rank = value->rank, .index = value->index, .buffer = PLAN_INPUT};
        return;
    }
    text_add(formula, "C(");
    write_formula(c, value->left, first_slice, formula);
    text_add(formula, ",");
    write_formula(c, value->right, first_slice, formula);
    text_add(formula, ")");
}

static tutti_status find_shape(card_routine *routine, card_shape wanted, size_t *shape)
{
    for (*shape = 0; *shape < routine->shape_count; ++*shape) {
        if (routine->shapes[*shape].targets == wanted.targets &&
            !strcmp(routine->shapes[*shape].formula, wanted.formula))
            return TUTTI_OK;
    }
    wanted.formula = strdup(wanted.formula);
    if (!wanted.formula)
        return error_no_memory("a compiled plan");
    routine->shapes[routine->shape_count++] = wanted;
    return TUTTI_OK;
}

static tutti_status add_task(compiler *c, uint32_t first_output)
{
    const plan_flow *flow = c->flow;
    card_task *task = &c->program->tasks[c->program->task_count++];
    char words[FORMULA_BYTES];
    text formula = text_start(words, sizeof words);
    card_shape shape = {.formula = words, .sources = (int)flow->values[flow->outputs[first_output]].leaves};

    task->first_slice = c->slice_count;
    write_formula(c, flow->outputs[first_output], task->first_slice, &formula);
    for (uint32_t output = first_output; output != FLOW_NONE;
         output = c->same_result[output], shape.targets++) {
        c->program->slices[c->slice_count++] = (plan_slice){.rank = (int32_t)(output / flow->output_stride),
                                                            .index = output % flow->output_stride,
                                                            .buffer = PLAN_OUTPUT};
    }
    if (shape.sources + shape.targets > CARD_MOST_OPERANDS)
        return error_set(TUTTI_ERR_UNSUPPORTED, "a kernel takes at most %d buffers", CARD_MOST_OPERANDS);
    return find_shape(&c->program->routine, shape, &task->shape);
}

/* `first_output` has room for an entry per value. */
static tutti_status compile(compiler *c, uint32_t outputs, uint32_t *first_output)
{
    const plan_flow *flow = c->flow;
    card_program *program = c->program;
    size_t tasks = 0, slices = 0;

    memset(first_output, 0xff, flow->value_count * sizeof *first_output);
    for (uint32_t output = outputs; output-- > 0;) {
        uint32_t value = flow->outputs[output];
        if (value == FLOW_NONE)
            continue;
        tasks += first_output[value] == FLOW_NONE;
        slices += 1 + (first_output[value] == FLOW_NONE ? flow->values[value].leaves : 0);
        c->same_result[output] = first_output[value];
        first_output[value] = output;
    }
    program->routine.most_tasks = tasks;
    program->routine.shapes = calloc(tasks + 1, sizeof *program->routine.shapes);
    program->tasks = calloc(tasks + 1, sizeof *program->tasks);
    program->slices = calloc(slices + 1, sizeof *program->slices);
    if (!program->routine.shapes || !program->tasks || !program->slices)
        return error_no_memory("a compiled plan");
    /* In the order of the outputs, so that a block's pieces can be joined again at launch. */
    for (uint32_t output = 0; output < outputs; output++) {
        if (flow->outputs[output] != FLOW_NONE && first_output[flow->outputs[output]] == output)
            TRY(add_task(c, output));
    }
    return TUTTI_OK;
}

tutti_status card_program_compile(const plan *p, card_program **compiled)
{
    plan_flow flow;

    TRY(flow_compute(p, &flow));
    uint32_t outputs = (uint32_t)p->call.size * flow.output_stride;
    uint32_t *links = calloc((size_t)outputs + flow.value_count + 1, sizeof *links);
    compiler c = {.flow = &flow, .program = calloc(1, sizeof(card_program)), .same_result = links};
    tutti_status status =
        links && c.program ? compile(&c, outputs, links + outputs) : error_no_memory("a compiled plan");

    free(links);
    flow_destroy(&flow);
    if (status) {
        card_program_destroy(c.program);
        return status;
    }
    c.program->pieces = p->pieces;
    c.program->routine.reduces = plan_reduces(p);
    *compiled = c.program;
    return TUTTI_OK;
}

void card_program_destroy(card_program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < program->routine.shape_count; i++)
        free(program->routine.shapes[i].formula);
    free(program->routine.shapes);
    free(program->tasks);
    free(program->slices);
    free(program);
}
