/* What the tests of kernels share. */
#ifndef TESTS_DEVICE_KERNEL_RIG_H
#define TESTS_DEVICE_KERNEL_RIG_H

#include "support/test.h"

#define RANGE(...) ((tutti_range){__VA_ARGS__})
#define ARGS(...) (tutti_arg[]){__VA_ARGS__}, COUNT_OF(((tutti_arg[]){__VA_ARGS__}))
#define POINTER TUTTI_ARG_POINTER
#define VALUE TUTTI_ARG_VALUE
#define LOCAL TUTTI_ARG_LOCAL

/* The device under test. */
extern tutti_device *device;
extern tutti_device_info device_info;

/* Runs the tests on each device that compiles the language, and exits as skipped if there is none. */
int run_on_devices(const struct CMUnitTest *tests, size_t count, tutti_language language);

/* A file beside the tests' sources. The result lasts until the next call. */
const char *source_path(const char *name);
tutti_kernel *kernel_of(const char *file, const char *name);

/* The device's copy of host memory, or zeros for null; and the way back. A test's copies are freed after it.
 */
void *upload(const void *data, size_t bytes);
void *download(const void *data, size_t bytes);

/* Makes an empty folder the current one, until scratch_leave removes it. */
int scratch_enter(void **state);
int scratch_leave(void **state);
void write_file(const char *path, const char *contents);

#endif
