#include "device/cpu/reduce_cases.h"
#include "support/test.h"

#define X(name)                     \
    static void name(void **state)  \
    {                               \
        (void)state;                \
        assert_true(name##_pass()); \
    }
REDUCE_CASE_LIST(X)
#undef X

int main(void)
{
#define X(name) cmocka_unit_test(name),
    const struct CMUnitTest tests[] = {REDUCE_CASE_LIST(X)};
#undef X

    return cmocka_run_group_tests(tests, NULL, NULL);
}
