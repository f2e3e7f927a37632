/* The loops against the reference. These need no cmocka, so that they can be built for an emulator. */
#ifndef TESTS_DEVICE_CPU_REDUCE_CASES_H
#define TESTS_DEVICE_CPU_REDUCE_CASES_H

#include <stdbool.h>

#define REDUCE_CASE_LIST(X) \
    X(known_answers)        \
    X(every_input_count)    \
    X(partial_sums)         \
    X(every_length)         \
    X(streaming_offsets)    \
    X(relays)               \
    X(copies)               \
    X(float8_pairs)         \
    X(special_pairs)        \
    X(conversions)          \
    X(divisors)             \
    X(hostile_float_modes)

/* Each stops at its first difference, which it describes on standard error. */
#define X(name) bool name##_pass(void);
REDUCE_CASE_LIST(X)
#undef X

#endif
