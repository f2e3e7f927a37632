#include "plan/check.h"

#include <stdlib.h>

#include "plan/fault.h"
#include "plan/passes.h"

static tutti_status check_signals_awaited(const plan *p)
{
    bool *awaited = calloc(p->step_count + 1, sizeof *awaited);
    uint32_t stray = 0;

    if (!awaited)
        return error_no_memory("checking a plan");
    for (uint32_t i = 0; i < p->step_count; i++) {
        if (p->steps[i].kind == STEP_WAIT)
            awaited[p->steps[i].cause] = true;
    }
    while (stray < p->step_count && (p->steps[stray].kind != STEP_SIGNAL || awaited[stray]))
        stray++;
    free(awaited);
    if (stray < p->step_count && p->dialect)
        return plan_fault(RACE "a message is left over for a later round: nothing receives that of %s",
                          name_step(p, stray).text);
    if (stray < p->step_count)
        return plan_fault(RACE "a signal is left over for a later round: no step waits for %s",
                          name_step(p, stray).text);
    return TUTTI_OK;
}

/* Without a race, all schedules move the same data, so the later passes need follow only one. They come in
 * the order that names a cause rather than its effects: a dropped wait also leaves a signal over. */
tutti_status plan_check(plan *p, plan_verdict *verdict)
{
    plan_verdict found = {.canonical = true, .own_buffers_only = true, .writes_after_wait = true};

    faults_forget_steps();
    TRY(plan_order(p));
    TRY(plan_check_races(p, &found));
    TRY(plan_check_results(p, &found));
    if (!p->dialect)
        TRY(plan_infer(p));
    TRY(check_signals_awaited(p));
    *verdict = found;
    return TUTTI_OK;
}
