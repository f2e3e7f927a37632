/* A context with three queues, and products on it that are checked against a plain reference. */
#ifndef TESTS_CLBLAS_RIG_H
#define TESTS_CLBLAS_RIG_H

#define CL_TARGET_OPENCL_VERSION 120

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <clBLAS.h>
#include <cmocka.h>

enum { QUEUES = 3 };

typedef struct {
    cl_context context;
    cl_command_queue queues[QUEUES];
    bool has_doubles;
} rig;

/* Each queue has a device of its own, as far as there are any. False without OpenCL. */
bool rig_open(rig *r, cl_command_queue_properties properties);
void rig_close(rig *r);

cl_mem rig_buffer(const rig *r, const void *contents, size_t bytes);

/* All three matrices lie in one buffer at odd offsets, with NaN in whatever must not be read. Any thread may
 * call it: it returns false, with a message, rather than failing the test. */
bool rig_trial(const rig *r, uint64_t seed);

#endif
