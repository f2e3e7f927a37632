/* The checker: proves a plan right under every schedule, for separate buffers and in place. */
#ifndef PLAN_CHECK_H
#define PLAN_CHECK_H

#include "plan/plan.h"

/* Of all ranks together. The checker's memory grows with the square of this number. */
enum { CHECK_MAX_LANES = 16384 };

/* What else is true of a proven plan. */
typedef struct {
    bool canonical;        /* it combines in the canonical order, or combines nothing */
    bool own_buffers_only; /* no step names another rank's input or output */
    /* A rank writes to another's memory only after waiting for a signal of that very rank. An engine that
     * compares calls at each wait then never lets a mismatched rank corrupt another. */
    bool writes_after_wait;
} plan_verdict;

/* Proves `p`, and leaves it resolved; one with a dialect, only ordered. A fault is TUTTI_ERR_PLAN, with a
 * text that starts as in plan/fault.h.
 *
 * The proof is of one round, which starts with nothing written and no signal raised, and ends with no signal
 * unawaited and no rank's buffers in use after its last step. So it holds whatever earlier rounds left
 * behind, and however rounds overlap, as long as they get scratch and signals as plan/plan.h says. */
tutti_status plan_check(plan *p, plan_verdict *verdict);

#endif
