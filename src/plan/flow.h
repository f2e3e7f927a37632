/* What a resolved plan computes: each output slice as an expression over input slices. */
#ifndef PLAN_FLOW_H
#define PLAN_FLOW_H

#include "plan/plan.h"

#define FLOW_NONE UINT32_MAX

/* An input slice, or two values combined. Equal expressions are one value, so their numbers compare.
 * Every operation gives the same bits with its operands exchanged, so the lower rank's stands on the left. */
typedef struct {
    uint32_t left, right; /* FLOW_NONE for an input slice */
    int32_t rank;         /* the slice; for a combination, its leftmost one */
    uint32_t index;
    uint32_t leaves; /* how many input slices it combines */
} flow_value;

typedef struct {
    flow_value *values;
    uint32_t value_count;
    /* Rank r's output slice i holds values[outputs[r * output_stride + i]]; FLOW_NONE if there is none.
     * In a collective that reduces, that is the value after its final division and rounding. */
    uint32_t *outputs;
    uint32_t output_stride;
} plan_flow;

/* For separate input and output buffers. A proven plan computes the same in place. */
tutti_status flow_compute(const plan *p, plan_flow *flow);
void flow_destroy(plan_flow *flow);

#endif
