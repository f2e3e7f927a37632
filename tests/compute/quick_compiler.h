/* Makes PoCL compile CLBlast's kernels in a third of the time, and alike for all tests. They run far slower.
 * Scripts that need CLBlast set the same. */
#ifndef TESTS_COMPUTE_QUICK_COMPILER_H
#define TESTS_COMPUTE_QUICK_COMPILER_H

#include <stdlib.h>

static inline void use_quick_compiler(void)
{
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 0);
    setenv("POCL_WORK_GROUP_METHOD", "loops", 0);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
}

#endif
