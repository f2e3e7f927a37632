/* The passes that plan_resolve and plan_check are made of. Each needs plan_order to have succeeded. */
#ifndef PLAN_PASSES_H
#define PLAN_PASSES_H

#include "plan/plan.h"

/* Refuses steps that name what does not exist, and deadlocks. Fills `cause`, `level`, `levels`, `order`. */
tutti_status plan_order(plan *p);

/* Follows the data along `order`, and fills `wide`, `final` and the origins. */
tutti_status plan_infer(plan *p);

#endif
