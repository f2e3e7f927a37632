/* Lesson 3: an allreduce with three planted faults. */
#include <tutti.h>

static void buggy(tutti_plan_builder *plan, const tutti_plan_call *call, int rank)
{
    tutti_slice *shares = tutti_plan_workspace(plan);
    tutti_slice mine = tutti_plan_slot(plan);

    for (int peer = 0; peer < call->ranks; peer++) {
        if (peer != rank)
            tutti_plan_wait(plan, peer, 0);
        shares[peer] = tutti_slice_of(peer, mine);
    }
    tutti_plan_signal(plan);
    tutti_plan_copy(plan, mine, tutti_input(0));
    tutti_plan_reduce(plan, tutti_output(0), shares, call->ranks - 1);
}

tutti_status tutti_plugin_init(void)
{
    tutti_algorithm_spec spec = {
        .size = sizeof spec, .name = "buggy", .collective = TUTTI_ALLREDUCE, .build = buggy};

    return tutti_algorithm_register(&spec);
}
