#include "base/sized.h"
#include "dsm/dsm.h"

void counters_trace_changes(tutti_dsm *dsm)
{
    uint64_t value;

#define X(name)                                             \
    value = dsm->counters.name;                             \
    if (atomic_exchange(&dsm->traced.name, value) != value) \
        trace_counter(dsm->track, "shared memory: " #name, value);
    DSM_COUNTER_LIST(X)
#undef X
}

static tutti_status count(tutti_dsm *dsm, tutti_dsm_counters *counters)
{
    tutti_dsm_counters ours = {.size = sizeof ours};

    if (!dsm || !counters)
        return refuse_null(dsm ? "place for the counters" : "shared memory");
#define X(name) ours.name = dsm->counters.name;
    DSM_COUNTER_LIST(X)
#undef X
    return sized_write("tutti_dsm_counters", &ours, sizeof ours, counters);
}

tutti_status tutti_dsm_count(tutti_dsm *dsm, tutti_dsm_counters *counters)
{
    return in_call("tutti_dsm_count", count(dsm, counters));
}
