/* The reduction cases without cmocka, for test_neon.sh. */
#include <stdio.h>
#include <string.h>

#include "device/cpu/reduce.h"
#include "device/cpu/reduce_cases.h"

static bool report(const char *name, bool passed)
{
    printf("%s: %s\n", name, passed ? "passed" : "FAILED");
    return passed;
}

int main(void)
{
    bool passed = report("neon is chosen", strcmp(simd_name(), "neon") == 0);

#define X(name) passed &= report(#name, name##_pass());
    REDUCE_CASE_LIST(X)
#undef X
    return !passed;
}
