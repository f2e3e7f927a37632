/* Which algorithm serves a call. The choice depends only on what all ranks know alike. */
#ifndef ALGORITHM_SELECT_H
#define ALGORITHM_SELECT_H

#include "algorithm/tuning.h"
#include "tutti/types.h"

typedef struct {
    algorithm_set forced[COLLECTIVE_COUNT]; /* 0 leaves the choice to the model */
    uint16_t registered[COLLECTIVE_COUNT];  /* its number, where `forced` is ALGORITHM_REGISTERED */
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
 * the collectives that are not named; a registered one, only those that it has. Errors start with `what`. */
tutti_status selection_parse(const char *what, const char *input, selection_policy *policy);

/* The same for another program's setting, whose unknown names it may yet register. */
tutti_status selection_check_syntax(const char *what, const char *input);

/* Gives a number for algorithm_at. A forced algorithm that lacks the collective is an error. */
tutti_status selection_choose(const selection_policy *policy, const selection_facts *facts, collective kind,
                              tutti_dtype dtype, size_t block_count, int *chosen);

#endif
