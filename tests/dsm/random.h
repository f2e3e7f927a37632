/* Seeded random programs without races, checked against a sequential model. */
#ifndef TESTS_DSM_RANDOM_H
#define TESTS_DSM_RANDOM_H

#include "dsm/ranks.h"

enum { RANDOM_THREADS = 2 };

/* With a layout from the seed; mostly at home on the ranks' devices. */
void *random_alloc(rank_state *self, size_t bytes, uint64_t salt);

/* Runs RANDOM_THREADS threads, each with its element of `arguments`. */
void run_threads(void *(*body)(void *), void *arguments, size_t argument_bytes);

/* Between barriers, threads write neighbouring bytes and read others, in every way that there is. */
void share_bytes_at_random(rank_state *self);

/* Threads learn of each other's writes only through chains of locks and atomics. */
void gossip_at_random(rank_state *self);

/* Both, as the body of a job. */
void run_random_programs(rank_state *self);

#endif
