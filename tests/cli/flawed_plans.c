/* A plug-in of allreduces, each with one kind of fault but the first, and an operator. */
#include <tutti.h>

typedef enum { SOUND, DEADLOCKS, RACES, COUNTS_TWICE, OVERRUNS } flaw;

static void allreduce(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    flaw kind = *(const flaw *)call->context;
    tutti_slice *shares = tutti_plan_workspace(builder), slot = tutti_plan_slot(builder);

    tutti_plan_copy_at(builder, tutti_line_at("</li><script>window.hacked=1</script>&amp;\xff\x01.c", 7),
                       slot, tutti_input(kind == OVERRUNS && rank == 1 ? 5 : 0));
    if (kind != DEADLOCKS)
        tutti_plan_signal(builder);
    for (int peer = 0; peer < call->ranks; peer++) {
        if (peer != rank && !(kind == RACES && rank == 1 && peer == 2))
            tutti_plan_wait(builder, peer, 0);
        shares[peer] = tutti_slice_of(kind == COUNTS_TWICE && rank == 1 && peer == 2 ? 0 : peer, slot);
    }
    if (kind == DEADLOCKS)
        tutti_plan_signal(builder);
    tutti_plan_reduce(builder, tutti_output(0), shares, call->ranks);
}

static void state_shift(tutti_result *result, const tutti_plan_call *call, int rank)
{
    tutti_result_add(result, 0, (rank + 1) % call->ranks, 0);
}

static void shift(tutti_plan_builder *builder, const tutti_plan_call *call, int rank)
{
    tutti_plan_send(builder, (rank + call->ranks - 1) % call->ranks, tutti_input(0));
    tutti_plan_copy(builder, tutti_output(0), tutti_plan_receive(builder, (rank + 1) % call->ranks));
}

tutti_status tutti_plugin_init(void)
{
    static const char *const names[] = {"sound", "deadlocks", "races", "counts_twice", "overruns"};
    static flaw flaws[] = {SOUND, DEADLOCKS, RACES, COUNTS_TWICE, OVERRUNS};
    tutti_status status = tutti_operator_register(
        &(tutti_operator_spec){sizeof(tutti_operator_spec), "shift", state_shift, shift, NULL, 0}, NULL);

    for (int i = SOUND; i <= OVERRUNS && status == TUTTI_OK; i++)
        status = tutti_algorithm_register(&(tutti_algorithm_spec){sizeof(tutti_algorithm_spec), names[i],
                                                                  TUTTI_ALLREDUCE, allreduce, &flaws[i]});
    return status;
}
