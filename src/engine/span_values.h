/* The values of a plan that spans hosts; see engine/span_program.h. All ranks number them alike. */
#ifndef ENGINE_SPAN_VALUES_H
#define ENGINE_SPAN_VALUES_H

#include "plan/plan.h"

#define NO_VALUE UINT32_MAX

typedef enum { VALUE_INPUT, VALUE_SIGNAL, VALUE_COPY, VALUE_SUM } value_kind;

typedef struct {
    value_kind kind;
    int holder, origin_rank;
    uint32_t origin_index;
    uint32_t first_source, source_count;
    uint32_t output;   /* the holder's output slice that it ends up in, or NO_VALUE */
    uint32_t last_use; /* the last of its holder's values that is made from it, or itself */
    bool wide, final;
    bool shared; /* another rank of the holder's host reads it */
} span_value;

/* A value comes after its sources, so ranks that make theirs in this order can't deadlock. */
typedef struct {
    span_value *values;
    uint32_t *sources;
    uint32_t count, source_count;
} span_values;

/* Free the result even after a failure. */
tutti_status span_values_find(const plan *p, span_values *found);
void span_values_free(span_values *found);

#endif
