/* What every test includes. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tutti.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define assert_ok(call) test_check_status((call), TUTTI_OK, NULL, __FILE__, __LINE__)

/* The call must give `status`, with a message that contains `text`. */
#define assert_fails(call, status, text) test_check_status((call), (status), (text), __FILE__, __LINE__)

void test_check_status(tutti_status got, tutti_status want, const char *text, const char *file, int line);

/* A seeded generator: `state` starts as the seed. */
uint64_t test_random(uint64_t *state);

/* Exits as skipped, with a message, on a machine without a CUDA card. */
void test_require_cuda(void);

/* The same without UCX. Inside a case, which must not hide earlier failures, ask and skip instead. */
void test_require_network(void);
bool test_has_network(void);

/* Opens an OpenCL GPU, or else any OpenCL device. False if there is none. */
bool test_open_opencl(tutti_device **device);

#endif
