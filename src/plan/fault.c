#include "plan/fault.h"

#include "base/text.h"

static _Thread_local uint32_t named_steps[FAULT_MAX_STEPS], named_count;

uint32_t fault_steps(const uint32_t **steps)
{
    *steps = named_steps;
    return named_count;
}

void faults_forget_steps(void)
{
    named_count = 0;
}

plan_name name_step(const plan *p, uint32_t number)
{
    const plan_step *step = &p->steps[number];
    plan_name name;
    text out = text_start(name.text, sizeof name.text);

    if (named_count < FAULT_MAX_STEPS)
        named_steps[named_count++] = number;
    if (p->dialect) {
        p->dialect->name_step(p, number, &out);
        return name;
    }
    text_add(&out, "rank %d's step %u (", step->rank, number - p->ranks[step->rank].first_step);
    if (step->kind == STEP_SIGNAL)
        text_add(&out, "signal %u", step->index);
    else if (step->kind == STEP_WAIT)
        text_add(&out, "wait for signal %u of rank %d", step->index, step->peer);
    else if (step->kind == STEP_DEPEND)
        text_add(&out, "dependency on step %u", step->index);
    else
        text_add(&out, step->kind == STEP_COPY ? "copy" : "reduce");
    if (step->lane)
        text_add(&out, ", lane %d", step->lane);
    if (step->source.file)
        text_add(&out, ", %s:%d", step->source.file, step->source.line);
    text_add(&out, ")");
    return name;
}

plan_name name_slice(const plan *p, plan_slice slice)
{
    static const char *const buffers[] = {"input slice", "output slice", "scratch slot"};
    const collective_info *info = &collective_table[p->call.kind];
    plan_name name;
    text out = text_start(name.text, sizeof name.text);

    if (p->dialect) {
        p->dialect->name_slice(p, slice, &out);
        return name;
    }
    text_add(&out, "rank %d's %s %u", slice.rank, buffers[slice.buffer], slice.index);
    if (slice.buffer != PLAN_SCRATCH && p->pieces > 1 &&
        (p->shape || blocks_per_rank(slice.buffer == PLAN_INPUT ? info->input : info->output)))
        text_add(&out, " (block %u, piece %u)", slice.index / p->pieces, slice.index % p->pieces);
    return name;
}
