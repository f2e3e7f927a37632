/* How a call's ranks lie on hosts, as far as the costs of algorithms depend on it. */
#ifndef ALGORITHM_HOSTS_H
#define ALGORITHM_HOSTS_H

#include "plan/plan.h"

typedef struct {
    int size, hosts;
    int fewest, most; /* ranks on a host */
    double pairs;     /* the most pairs of a host's rank and a rank elsewhere */
    /* Of the host that has most of both together: its whole subtrees of the canonical order that are single
     * ranks, and those that are sums. */
    int inputs, sums;
} host_survey;

/* `hosts` is as in plan_call. */
tutti_status hosts_survey(const uint16_t *hosts, int size, host_survey *survey);

/* How many leaves the largest subtree of the canonical order has that starts at `first` and ends by `end`. */
static inline int subtree_length(int first, int end, int leaves)
{
    int span = 1;

    while (first % (2 * span) == 0 && first + span < end && (first + 2 * span <= end || end == leaves))
        span *= 2;
    return first + span < end ? span : end - first;
}

/* Reads "3+2+1", "4x8" (4 hosts of 8), a sum of those, or each rank's host as in "0,1,0,1". Numbers the hosts
 * as plan_call does. `hosts` has room for `most` ranks. Errors start with `what`. */
tutti_status hosts_parse(const char *what, const char *input, int most, uint16_t *hosts, int *size);

#endif
