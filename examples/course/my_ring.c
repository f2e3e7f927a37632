/* Lesson 4: the ring allreduce, as a plan. */
#include <tutti.h>

static void my_ring(tutti_plan_builder *plan, const tutti_plan_call *call, int rank)
{
    int p = call->ranks, next = (rank + 1) % p, previous = (rank + p - 1) % p;
    tutti_slice piece = tutti_input(previous);

    tutti_plan_pieces(plan, p);
    /* Reduce-scatter: add to each piece that passes. The last is this rank's own, and is then complete. */
    for (int round = 1; round < p; round++) {
        tutti_plan_send(plan, next, piece);
        piece = tutti_plan_slot(plan);
        tutti_plan_reduce_pair(plan, piece, tutti_plan_receive(plan, previous),
                               tutti_input((previous + p - round) % p));
    }
    tutti_plan_copy(plan, tutti_output(rank), piece);
    /* Allgather: pass on the piece that came last. */
    for (int round = 1; round < p; round++) {
        tutti_plan_send(plan, next, piece);
        piece = tutti_plan_receive(plan, previous);
        tutti_plan_copy(plan, tutti_output((rank + p - round) % p), piece);
    }
}

tutti_status tutti_plugin_init(void)
{
    tutti_algorithm_spec spec = {
        .size = sizeof spec, .name = "my_ring", .collective = TUTTI_ALLREDUCE, .build = my_ring};

    return tutti_algorithm_register(&spec);
}
