/* Running any plan on the real host engine. */
#ifndef TESTS_PLAN_REPLAY_H
#define TESTS_PLAN_REPLAY_H

#include "plan/plan.h"

/* Registers the steps of `p` as an algorithm, and asserts its results on a short and a long message, with the
 * ranks that `seed` picks in place. */
void replay_on_host(const plan *p, uint64_t seed);

#endif
