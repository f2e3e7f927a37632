/* Which algorithm serves a call. The choice depends only on what all ranks know alike. */
#ifndef ALGORITHM_SELECT_H
#define ALGORITHM_SELECT_H

#include "algorithm/tuning.h"
#include "tutti/types.h"

typedef struct {
    algorithm_set forced[COLLECTIVE_COUNT]; /* 0 leaves the choice to the model */
    bool any_order;
    const tuning_file *tables; /* this rank's, or null */
} selection_policy;

typedef struct {
    int size;
    double ranks_per_cpu;
    const uint16_t *hosts;     /* as in plan_call */
    const tuning_table *tuned; /* the one that all ranks follow, or null */
} selection_facts;

/* Reads "auto", "ring" or "allreduce=ring,broadcast=binomial_tree" into policy->forced. A bare name covers
 * the collectives that are not named. Errors start with `what`. */
tutti_status selection_parse(const char *what, const char *input, selection_policy *policy);

/* Gives an index into algorithm_table. A forced algorithm that lacks the collective is an error. */
tutti_status selection_choose(const selection_policy *policy, const selection_facts *facts, collective kind,
                              tutti_dtype dtype, size_t block_count, int *chosen);

#endif
