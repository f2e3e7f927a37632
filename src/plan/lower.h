/* Rewriting a proven plan into one that every engine takes. */
#ifndef PLAN_LOWER_H
#define PLAN_LOWER_H

#include "plan/plan.h"

/* Gives an unresolved plan with the same reduces on the same ranks, whose data takes the same ways. Its ranks
 * touch only their own input and output, write only their own slots, and write each of those once. So what
 * `p` reads in a peer's input is staged, and what it writes to a peer's output is fetched. */
tutti_status plan_lower(const plan *p, plan **lowered);

#endif
