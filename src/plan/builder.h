/* Running an algorithm's function, which writes a plan with the builder of tutti/plan.h. */
#ifndef PLAN_BUILDER_H
#define PLAN_BUILDER_H

#include "plan/plan.h"

/* Calls `part` for each rank in turn, and pairs the sends with the receives. The plan is unresolved.
 * `shape` is null but for an operator. */
tutti_status plan_build_with(const plan_call *call, tutti_plan_fn part, void *context,
                             const plan_shape *shape, plan **built);

static inline tutti_status plan_build(const plan_call *call, tutti_plan_fn part, plan **built)
{
    return plan_build_with(call, part, NULL, NULL, built);
}

/* Refuses a call that can't be: TUTTI_ERR_ARGUMENT. */
tutti_status plan_call_check(const plan_call *call);

#endif
