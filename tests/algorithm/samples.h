/* Algorithms and operators as a user writes them. samples.c is also the plug-in of the command's tests. */
#ifndef TESTS_ALGORITHM_SAMPLES_H
#define TESTS_ALGORITHM_SAMPLES_H

#include <tutti.h>

/* tutti_plugin_init registers the allreduces my_ring, zero_copy and pairs, the broadcast my_ring, and these.
 */
extern tutti_operator *halo; /* [left edge, right edge] to [left ghost, right ghost], on a line of ranks */
extern tutti_operator *scan; /* rank r gets the combination of ranks 0 to r */
extern tutti_operator
    *tally; /* the root alone gets three blocks: the others' first, its own second, its own */

/* With a context, rank 1 leaves out a term. */
void ring_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);
void zero_copy_allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);
void halo_result(tutti_result *result, const tutti_plan_call *call, int rank);
void halo_plan(tutti_plan_builder *builder, const tutti_plan_call *call, int rank);

#endif
