/* What kind of data each step moves, found by running the plan on descriptions of slices. */
#include <stdlib.h>

#include "base/util.h"
#include "plan/cells.h"
#include "plan/fault.h"
#include "plan/passes.h"

typedef enum { HOLDS_NOTHING, HOLDS_INPUT, HOLDS_PARTIAL, HOLDS_FINAL } holding;

typedef struct {
    int32_t origin_rank;
    uint32_t origin_index;
    uint32_t shares; /* how many input slices it combines */
    holding holds;
} content;

typedef struct {
    plan *plan;
    plan_cells cells;
    content *contents;
} inference;

static plan_slice origin_of(content data)
{
    return (plan_slice){.rank = data.origin_rank, .index = data.origin_index, .buffer = PLAN_INPUT};
}

/* If every read of an input sees the same data in place as apart, so does any mix of placements. */
static tutti_status read_input(const inference *in, uint32_t number, plan_slice slice, content *data)
{
    const plan *p = in->plan;
    plan_slice alias = slice_in_place(p, slice);
    const content *there = &in->contents[cell_of(&in->cells, alias)];

    if (there->holds != HOLDS_NOTHING && (there->holds != HOLDS_INPUT || there->origin_rank != slice.rank ||
                                          there->origin_index != slice.index))
        return plan_fault(WRONG_RESULT "in place, %s reads %s after a write to %s has replaced it",
                          name_step(p, number).text, name_slice(p, slice).text, name_slice(p, alias).text);
    *data = (content){slice.rank, slice.index, 1, HOLDS_INPUT};
    return TUTTI_OK;
}

static tutti_status read_slice(const inference *in, uint32_t number, plan_slice *slice, content *data)
{
    *data = in->contents[cell_of(&in->cells, *slice)];
    slice->wide = data->holds == HOLDS_PARTIAL;
    if (slice->buffer == PLAN_INPUT)
        return read_input(in, number, *slice, data);
    return data->holds == HOLDS_NOTHING ? fault_unwritten(in->plan, number, *slice) : TUTTI_OK;
}

/* An operator's blocks are all equally long; a collective's may be unequal. */
static bool same_length(const plan *p, uint32_t index, uint32_t other)
{
    return p->shape ? index % p->pieces == other % p->pieces : index == other;
}

static tutti_status combine(const inference *in, uint32_t number, content *result)
{
    const plan *p = in->plan;
    const plan_step *step = &p->steps[number];
    plan_slice *inputs = &p->operands[step->first_operand + 1];
    uint64_t shares = 0;

    if (!plan_reduces(p))
        return plan_fault(WRONG_RESULT "%s has no operation to apply: %s does not reduce",
                          name_step(p, number).text,
                          p->shape ? "the stated result" : collective_table[p->call.kind].name);
    for (uint32_t i = 0; i < step->operand_count - 1; i++) {
        content data;
        TRY(read_slice(in, number, &inputs[i], &data));
        if (i == 0)
            *result = data;
        if (data.holds == HOLDS_FINAL)
            return plan_fault(WRONG_RESULT "%s reduces %s again, after it was divided and rounded",
                              name_step(p, number).text, name_slice(p, inputs[i]).text);
        if (!same_length(p, data.origin_index, result->origin_index))
            return plan_fault(OUT_OF_BOUNDS "%s combines input slices %u and %u, whose lengths may differ",
                              name_step(p, number).text, result->origin_index, data.origin_index);
        shares += data.shares;
    }
    result->shares = (uint32_t)size_min(shares, (size_t)p->call.size);
    bool whole = p->shape ? inputs[-1].buffer == PLAN_OUTPUT : shares >= (uint64_t)p->call.size;
    result->holds = whole ? HOLDS_FINAL : HOLDS_PARTIAL;
    return TUTTI_OK;
}

static tutti_status check_fits_output(const plan *p, uint32_t number, plan_slice slice, content data)
{
    plan_slice due = slice_due(p, slice);

    if (data.holds == HOLDS_PARTIAL)
        return plan_fault(OUT_OF_BOUNDS "%s writes a partial sum, which is wider than an element, to %s",
                          name_step(p, number).text, name_slice(p, slice).text);
    if (data.origin_index != due.index ||
        (data.origin_rank != due.rank && !collective_table[p->call.kind].reduces))
        return plan_fault(OUT_OF_BOUNDS "%s writes data of %s to %s, whose length may differ",
                          name_step(p, number).text, name_slice(p, origin_of(data)).text,
                          name_slice(p, slice).text);
    return TUTTI_OK;
}

static tutti_status run_transfer(const inference *in, uint32_t number)
{
    const plan *p = in->plan;
    plan_step *step = &p->steps[number];
    plan_slice *to = &p->operands[step->first_operand];
    content *there = &in->contents[cell_of(&in->cells, *to)], data = {0};

    /* An operator's sum may be both a result and a term of another, so it is rounded on its way out. */
    if (p->shape && p->shape->reduces && to->buffer == PLAN_OUTPUT &&
        in->contents[cell_of(&in->cells, to[1])].holds != HOLDS_FINAL)
        step->kind = STEP_REDUCE;
    TRY(step->kind == STEP_COPY ? read_slice(in, number, to + 1, &data) : combine(in, number, &data));
    to->wide = data.holds == HOLDS_PARTIAL;
    if (to->buffer == PLAN_OUTPUT && !p->shape)
        TRY(check_fits_output(p, number, *to, data));
    if (there->holds != HOLDS_NOTHING && to->wide != (there->holds == HOLDS_PARTIAL))
        return plan_fault(OUT_OF_BOUNDS "%s changes the width of %s: a slot holds elements or partial sums",
                          name_step(p, number).text, name_slice(p, *to).text);
    *there = data;
    step->final = step->kind == STEP_REDUCE && data.holds == HOLDS_FINAL;
    step->origin_rank = data.origin_rank;
    step->origin_index = data.origin_index;
    return TUTTI_OK;
}

static tutti_status run_all(const inference *in)
{
    const plan *p = in->plan;

    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[p->order[i]].operand_count)
            TRY(run_transfer(in, p->order[i]));
    }
    for (int rank = 0; rank < p->call.size && plan_reduces(p); rank++) {
        plan_slice slice = {.rank = rank, .buffer = PLAN_OUTPUT};
        for (; slice.index < cells_in(&in->cells, rank, PLAN_OUTPUT); slice.index++) {
            if (in->contents[cell_of(&in->cells, slice)].holds == HOLDS_INPUT)
                return plan_fault(WRONG_RESULT
                                  "%s is a copy of an input; even one rank's result takes a reduce",
                                  name_slice(p, slice).text);
        }
    }
    return TUTTI_OK;
}

tutti_status plan_infer(plan *p)
{
    inference in = {.plan = p};

    TRY(cells_create(p, &in.cells));
    in.contents = calloc(in.cells.count + 1, sizeof *in.contents);
    tutti_status status = in.contents ? run_all(&in) : error_no_memory("resolving a plan");
    free(in.contents);
    cells_destroy(&in.cells);
    return status;
}

tutti_status plan_resolve(plan *p)
{
    if (p->dialect)
        return error_set(TUTTI_ERR_UNSUPPORTED,
                         "a plan from a file must be proven and rewritten before it runs");
    TRY(plan_order(p));
    return plan_infer(p);
}
