#include "scan.h"

static void scan_result(tutti_result *result, const tutti_plan_call *call, int rank)
{
    (void)call;
    for (int from = 0; from <= rank; from++)
        tutti_result_add(result, 0, from, 0);
}

static void scan_plan(tutti_plan_builder *plan, const tutti_plan_call *call, int rank)
{
    tutti_slice sum = tutti_input(0);

    /* `sum` covers this rank and the distance - 1 before it, as far as there are any. */
    for (int distance = 1; distance < call->ranks; distance *= 2) {
        if (rank + distance < call->ranks)
            tutti_plan_send(plan, rank + distance, sum);
        if (rank >= distance) {
            tutti_slice longer = tutti_plan_slot(plan);
            tutti_plan_reduce_pair(plan, longer, tutti_plan_receive(plan, rank - distance), sum);
            sum = longer;
        }
    }
    tutti_plan_copy(plan, tutti_output(0), sum);
}

tutti_status scan_register(tutti_operator **scan)
{
    tutti_operator_spec spec = {
        .size = sizeof spec, .name = "scan", .result = scan_result, .build = scan_plan};

    return tutti_operator_register(&spec, scan);
}

tutti_status tutti_plugin_init(void)
{
    return scan_register(NULL);
}
