/* Whether each output slice is the expression that its collective asks for. */
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "plan/cells.h"
#include "plan/fault.h"
#include "plan/flow.h"
#include "plan/passes.h"

typedef struct {
    const plan *plan;
    plan_verdict *verdict;
    plan_flow flow;
    uint32_t *stack;
    uint32_t *seen_in; /* by rank: the latest sum that had its input, plus one */
    bool *stated;      /* by input value: it is due in the operator's output slice in hand */
    plan_cells cells;
} result_search;

/* The step that writes `slice` last, which must exist. */
static uint32_t last_writer(const plan *p, plan_slice slice)
{
    for (uint32_t i = p->step_count - 1;; i--) {
        const plan_step *step = &p->steps[p->order[i]];
        if (!step->operand_count)
            continue;
        plan_slice to = p->operands[step->first_operand];
        if (to.buffer == slice.buffer && to.rank == slice.rank && to.index == slice.index)
            return p->order[i];
    }
}

/* How often each value occurs in `value`, up to twice. A combination is numbered after its parts. */
static void count_uses(const flow_value *values, uint32_t value, uint8_t *uses)
{
    uses[value] = 1;
    for (uint32_t i = value + 1; i-- > 0 && values[i].left != FLOW_NONE;) {
        uses[values[i].left] = (uint8_t)size_min((size_t)uses[values[i].left] + uses[i], 2);
        uses[values[i].right] = (uint8_t)size_min((size_t)uses[values[i].right] + uses[i], 2);
    }
}

static void add_complaint(text *out, const char *verb, uint32_t index, const bool *ranks, int size)
{
    int rank = 0;

    while (rank < size && !ranks[rank])
        rank++;
    if (rank == size)
        return;
    text_add(out, "%s%s input slice %u of ", out->length ? ", and " : "", verb, index);
    text_add_ranks(out, ranks, size);
}

static tutti_status fault_contents(const result_search *s, plan_slice slice, uint32_t value)
{
    const plan *p = s->plan;
    const flow_value *values = s->flow.values, *stranger = NULL;
    plan_slice due = slice_due(p, slice);
    int size = p->call.size;
    bool reduces = collective_table[p->call.kind].reduces;
    uint8_t *uses = calloc(s->flow.value_count + 2 * (size_t)size, 1);
    char report[1024];
    text out = text_start(report, sizeof report);

    if (!uses)
        return error_no_memory("describing a wrong result");
    bool *lacking = (bool *)&uses[s->flow.value_count], *repeated = &lacking[size];
    count_uses(values, value, uses);
    for (uint32_t i = 0; i < s->flow.value_count && values[i].left == FLOW_NONE; i++) {
        if (values[i].index == due.index && (reduces || values[i].rank == due.rank)) {
            lacking[values[i].rank] = uses[i] == 0;
            repeated[values[i].rank] = uses[i] > 1;
        } else if (uses[i] && !stranger) {
            stranger = &values[i];
        }
    }
    add_complaint(&out, "lacks", due.index, lacking, size);
    add_complaint(&out, "repeats", due.index, repeated, size);
    if (stranger)
        text_add(&out, "%sholds input slice %u of rank %d, which belongs elsewhere",
                 out.length ? ", and " : "", stranger->index, stranger->rank);
    free(uses);
    return plan_fault(WRONG_RESULT "%s %s; it is written by %s", name_slice(p, slice).text, report,
                      name_step(p, last_writer(p, slice)).text);
}

/* The canonical order joins a run of ranks whose length is a power of two to the next, which is no longer. */
static bool joins_canonically(const flow_value *left, const flow_value *right)
{
    return (left->leaves & (left->leaves - 1)) == 0 && right->leaves <= left->leaves &&
           (uint32_t)(right->rank - left->rank) == left->leaves;
}

/* Whether `sum` holds input slice `index` of each rank once, and nothing else. */
static bool is_whole_sum(const result_search *s, uint32_t sum, uint32_t index)
{
    const flow_value *values = s->flow.values;
    uint32_t depth = 0;

    if (values[sum].leaves != (uint32_t)s->plan->call.size || values[sum].index != index)
        return false;
    if (s->seen_in[0] == sum + 1)
        return true;
    s->stack[depth++] = sum;
    while (depth) {
        const flow_value *value = &values[s->stack[--depth]];
        if (value->left != FLOW_NONE) {
            s->verdict->canonical &= joins_canonically(&values[value->left], &values[value->right]);
            s->stack[depth++] = value->left;
            s->stack[depth++] = value->right;
        } else if (value->index != index || s->seen_in[value->rank] == sum + 1) {
            return false;
        } else {
            s->seen_in[value->rank] = sum + 1;
        }
    }
    return true;
}

static uint32_t value_of_term(const result_search *s, const shape_term *term, uint32_t piece)
{
    return cell_of(&s->cells, (plan_slice){.rank = term->from_rank,
                                           .index = (uint32_t)term->from_block * s->plan->pieces + piece});
}

static tutti_status fault_unstated(const result_search *s, plan_slice slice, uint32_t value)
{
    static const char *const complaints[] = {"lacks", "holds", "repeats"};
    const plan *p = s->plan;
    uint8_t *uses = calloc(s->flow.value_count, 1);
    uint32_t odd = 0;

    if (!uses)
        return error_no_memory("describing a wrong result");
    count_uses(s->flow.values, value, uses);
    while (uses[odd] == s->stated[odd])
        odd++;
    int complaint = s->stated[odd] ? uses[odd] : 1;
    free(uses);
    return plan_fault(
        WRONG_RESULT "%s %s %s, against the stated result; it is written by %s", name_slice(p, slice).text,
        complaints[complaint],
        name_slice(p, (plan_slice){.rank = s->flow.values[odd].rank, .index = s->flow.values[odd].index})
            .text,
        name_step(p, last_writer(p, slice)).text);
}

/* Takes the marks off the stated inputs as it meets them. `sum` has as many leaves as there are marks. */
static bool holds_stated(const result_search *s, uint32_t sum)
{
    uint32_t depth = 0;

    for (s->stack[depth++] = sum; depth;) {
        uint32_t number = s->stack[--depth];
        if (s->flow.values[number].left != FLOW_NONE) {
            s->stack[depth++] = s->flow.values[number].left;
            s->stack[depth++] = s->flow.values[number].right;
        } else if (!s->stated[number]) {
            return false;
        } else {
            s->stated[number] = false;
        }
    }
    return true;
}

static void mark_stated(const result_search *s, const shape_term *terms, uint32_t count, uint32_t piece)
{
    for (uint32_t i = 0; i < count; i++)
        s->stated[value_of_term(s, &terms[i], piece)] = true;
}

static tutti_status check_stated(const result_search *s, plan_slice slice, uint32_t value)
{
    const plan *p = s->plan;
    const shape_term *terms;
    uint32_t count = shape_terms(p->shape, slice.rank, (int)(slice.index / p->pieces), &terms);

    if (value == FLOW_NONE)
        return count ? plan_fault(WRONG_RESULT "%s is never written", name_slice(p, slice).text) : TUTTI_OK;
    s->verdict->canonical &= count < 2;
    mark_stated(s, terms, count, slice.index % p->pieces);
    if (s->flow.values[value].leaves == count && holds_stated(s, value))
        return TUTTI_OK;
    mark_stated(s, terms, count, slice.index % p->pieces);
    return fault_unstated(s, slice, value);
}

static tutti_status check_output(const result_search *s, plan_slice slice)
{
    const plan *p = s->plan;
    const plan_flow *flow = &s->flow;
    uint32_t value = flow->outputs[(size_t)slice.rank * flow->output_stride + slice.index];

    if (p->shape)
        return check_stated(s, slice, value);
    if (value == FLOW_NONE)
        return plan_fault(WRONG_RESULT "%s is never written", name_slice(p, slice).text);

    plan_slice due = slice_due(p, slice);
    const flow_value *held = &flow->values[value];
    if (collective_table[p->call.kind].reduces
            ? !is_whole_sum(s, value, due.index)
            : held->leaves != 1 || held->rank != due.rank || held->index != due.index)
        return fault_contents(s, slice, value);
    if (p->call.kind == COLLECTIVE_ALLREDUCE && value != flow->outputs[slice.index])
        return plan_fault(WRONG_RESULT
                          "%s, written by %s, combines the inputs in another order than rank 0's, "
                          "so their bits may differ",
                          name_slice(p, slice).text, name_step(p, last_writer(p, slice)).text);
    return TUTTI_OK;
}

/* Slice by slice, so that the ranks that share a sum come one after another and it is walked once. */
static tutti_status check_outputs(const result_search *s)
{
    for (uint32_t index = 0; index < s->flow.output_stride; index++) {
        for (int rank = 0; rank < s->plan->call.size; rank++) {
            if (index < plan_slice_count(s->plan, rank, PLAN_OUTPUT))
                TRY(check_output(s, (plan_slice){.rank = rank, .index = index, .buffer = PLAN_OUTPUT}));
        }
    }
    return TUTTI_OK;
}

tutti_status plan_check_results(const plan *p, plan_verdict *verdict)
{
    result_search s = {.plan = p, .verdict = verdict};

    TRY(cells_create(p, &s.cells));
    size_t leaves = p->shape ? s.cells.input_count + 1 : (size_t)p->call.size;
    s.stack = calloc(leaves, sizeof *s.stack);
    s.stated = calloc(leaves, sizeof *s.stated);
    s.seen_in = calloc((size_t)p->call.size, sizeof *s.seen_in);
    tutti_status status =
        s.stack && s.stated && s.seen_in ? flow_compute(p, &s.flow) : error_no_memory("checking a plan");
    if (!status)
        status = check_outputs(&s);
    cells_destroy(&s.cells);
    free(s.stated);
    free(s.seen_in);
    free(s.stack);
    flow_destroy(&s.flow);
    return status;
}
