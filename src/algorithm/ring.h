/* One way round a ring, for one piece of every block. */
#ifndef ALGORITHM_RING_H
#define ALGORITHM_RING_H

#include "algorithm/parts.h"

/* Way 0 ascends and way 1 descends. The `ways` share the blocks equally, or a barrier's rounds. */
void ring_build(tutti_plan_builder *builder, const tutti_plan_call *call, int rank, int way, int ways);

#endif
