/* What stands between an algorithm and an engine. */
#ifndef ALGORITHM_PROVE_H
#define ALGORITHM_PROVE_H

#include "algorithm/algorithm.h"

/* Gives a resolved plan that every engine takes. A shipped algorithm's was proven before it shipped, and its
 * digest is 0. A registered one's is proven now, and its digest is the same wherever the plan is. */
tutti_status algorithm_prepare(const algorithm *which, const plan_call *call, plan **prepared,
                               uint64_t *digest);

/* The one shipped or registered algorithm of that name, which must have `kind`. */
tutti_status algorithm_named(const char *name, collective kind, const algorithm **found);

#endif
