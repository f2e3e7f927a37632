/* What the files that compile and run OpenCL programs share. */
#ifndef DEVICE_OPENCL_PROGRAM_H
#define DEVICE_OPENCL_PROGRAM_H

#include "device/kernel/kernel.h"
#include "device/opencl/opencl.h"

/* program.c. These are kernel_ops'. */
void unit_recipe(const tutti_device *device, text *out);
tutti_status unit_compile(kernel_program *program, FILE *manifest, void **binary, size_t *bytes);
tutti_status unit_load(kernel_program *program, const void *binary, size_t bytes);
tutti_status unit_prepare(tutti_kernel *kernel);
void unit_unload(kernel_program *program);

/* shift.c. Gives the kernel's variant that takes, after its own arguments, an offset in bytes for each
 * buffer. */
tutti_status unit_shifted_kernel(tutti_kernel *kernel, tutti_kernel **shifted);

/* launch.c. Enqueues a kernel whose arguments are set. */
ocl_result unit_enqueue(ocl_queue queue, ocl_kernel kernel, const kernel_call *call);

#endif
