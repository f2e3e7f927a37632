/* The plug-ins, each built against a double of its SDK. */
#ifndef TESTS_SDK_VENDORS_H
#define TESTS_SDK_VENDORS_H

#include "core/control.h"
#include "support/job.h"

#define INSIST "TUTTI_ENGINE=vendor"
#define ANY_ORDER "TUTTI_REDUCE_ORDER=any"

typedef struct {
    const char *sdk, *kind, *library;
    const char *transfer, *broadcast, *allgather, *allreduce, *reduce, *reduce_scatter, *join; /* its calls */
    const char *devices[8]; /* none is card 0, which CNRT takes for want of another */
} vendor;

extern const vendor mlu, ascend;

/* Makes cmocka tests of a function whose state is the vendor. */
#define FOR_BOTH_VENDORS(test)                                     \
    {#test " on mlu", test, .initial_state = (void *)&mlu},        \
    {                                                              \
#test " on ascend", test, .initial_state = (void *)&ascend \
    }

/* The plug-ins that processes forked from now on will find. */
void vendor_choose(const vendor *v);

/* Processes with a card each. The context is the vendor. */
job vendor_job(const vendor *v, int size);

#endif
