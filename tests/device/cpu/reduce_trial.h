/* One call of a loop, laid out in memory in a chosen way and checked byte by byte. */
#ifndef TESTS_DEVICE_CPU_REDUCE_TRIAL_H
#define TESTS_DEVICE_CPU_REDUCE_TRIAL_H

#include <stdint.h>

#include "device/cpu/simd.h"

typedef struct {
    loop_shape shape;
    bool copy;
    size_t first, count;
    size_t misalignment[3]; /* bytes past a cache line's start: output 0, output 1, inputs */
    bool in_place[2];       /* output 0 is the first input, output 1 the last, where their widths agree */
    uint64_t seed;
    const void *const *data; /* each input's `count` elements; null for seeded ones */
    const void *expected;    /* null to ask the reference */
    uint64_t mode_flips;     /* bits of the floating-point mode that the caller has changed */
} trial;

/* Whether each set that this processor has writes the expected bytes and no others. Describes a difference
 * on standard error. */
bool trial_passes(const trial *test);

#endif
