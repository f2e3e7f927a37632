/* The passes that plan_resolve and plan_check are made of. Each needs plan_order to have succeeded. */
#ifndef PLAN_PASSES_H
#define PLAN_PASSES_H

#include "plan/check.h"

/* Refuses steps that name what does not exist, and deadlocks. Fills `cause`, `level`, `levels`, `order`. */
tutti_status plan_order(plan *p);

/* Follows the data along `order`, and fills `wide`, `final` and the origins. */
tutti_status plan_infer(plan *p);

/* Refuses accesses that nothing orders, and a barrier that a rank can leave early. */
tutti_status plan_check_races(const plan *p, plan_verdict *verdict);

/* Refuses an output that is not made of exactly the right inputs. */
tutti_status plan_check_results(const plan *p, plan_verdict *verdict);

#endif
