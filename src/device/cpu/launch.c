/* Running OpenCL C on the CPU. PoCL compiles it and lends its threads. Its memory is the process's own, so a
 * pointer is passed as it is, by OpenCL 2.0's call for shared virtual memory. */
#include <stdlib.h>
#include <string.h>

#include "device/cpu/queue.h"
#include "device/opencl/program.h"
#include "device/opencl/unit.h"

#define POINTER_FUNCTIONS(X) \
    X(set_pointer, clSetKernelArgSVMPointer, ocl_result, (ocl_kernel, unsigned, const void *))

/* Beyond this, launches in a row gain nothing more from sharing a wait. */
enum { LONGEST_RUN = 256 };

/* On a stream, the arguments are followed by their pins, then by the values. */
typedef struct {
    tutti_kernel *kernel;
    kernel_call call;
    host_queue *queue; /* null without a stream */
    bool ran;
    registry_entry **pins;
    tutti_arg args[];
} cpu_launch;

static struct {
    POINTER_FUNCTIONS(LIBRARY_MEMBER)
} opencl_2;

static tutti_status find_pocl(tutti_device **pocl)
{
    static const char *const symbols[] = {POINTER_FUNCTIONS(LIBRARY_SYMBOL)};
    static library loader =
        LIBRARY("an OpenCL loader for version 2.0", "install ocl-icd-libopencl1", symbols, &opencl_2);
    tutti_device *first;

    TRY(tutti_device_open("opencl:cpu", &first));
    TRY(library_load(&loader, (const char *const[]){"libOpenCL.so.1", NULL}));
    *pocl = first;
    for (size_t i = 0; *pocl; *pocl = device_at(i++)) {
        const tutti_device_info *info = &(*pocl)->info;
        if (strcmp(info->platform, "Portable Computing Language") == 0 && opencl_of(*pocl)->works_in_place)
            return tutti_device_open(info->name, pocl);
    }
    return error_set(TUTTI_ERR_UNSUPPORTED, "the OpenCL driver that this machine has for it is %s",
                     first->info.platform);
}

static tutti_status check(tutti_device *device, tutti_language language, tutti_device **compiler)
{
    (void)device;
    (void)language;
    if (find_pocl(compiler))
        return error_set(TUTTI_ERR_UNSUPPORTED, "kernels on the CPU need PoCL (install pocl-opencl-icd): %s",
                         tutti_last_error());
    return TUTTI_OK;
}

static ocl_result set_arguments(ocl_kernel kernel, const kernel_call *call)
{
    ocl_result result = OCL_SUCCESS;

    for (unsigned i = 0; i < call->arg_count && !result; i++) {
        const tutti_arg *arg = &call->args[i];
        if (arg->bytes)
            result = opencl_driver.kernel_set_argument(kernel, i, arg->bytes, arg->data);
        else if (arg->data)
            result = opencl_2.set_pointer(kernel, i, arg->data);
        else
            result = opencl_driver.kernel_set_argument(kernel, i, sizeof(void *), NULL);
    }
    return result;
}

static ocl_result enqueue(cpu_launch *job, ocl_queue queue)
{
    tutti_kernel *kernel = job->kernel;

    job->ran = true;
    pthread_mutex_lock(&kernel->lock);
    ocl_result result = set_arguments(kernel->native, &job->call);
    if (!result)
        result = unit_enqueue(queue, kernel->native, &job->call);
    pthread_mutex_unlock(&kernel->lock);
    return result;
}

static tutti_status run_queued(void *argument);

/* On a queue of its own, so that it waits for no other thread's kernel. The launches that follow directly in
 * its stream go with it, since waking PoCL's threads and this one costs more than a small kernel. */
static tutti_status run(cpu_launch *first)
{
    tutti_device *pocl = first->kernel->program->device;
    ocl_queue queue;

    TRY(spare_queue_take(pocl, &queue));
    ocl_result result = enqueue(first, queue);
    cpu_launch *next;
    for (size_t i = 1;
         first->queue && !result && i < LONGEST_RUN && (next = queue_peek(first->queue, i, run_queued)); i++)
        result = enqueue(next, queue);
    ocl_result finished = opencl_driver.finish(queue);
    spare_queue_return(pocl, queue);
    return opencl_status(first->kernel->device, result ? result : finished, "run a kernel");
}

static void free_launch(cpu_launch *job)
{
    for (size_t i = 0; i < job->call.arg_count; i++)
        registry_unpin(job->pins[i]);
    free(job);
}

static tutti_status run_queued(void *argument)
{
    cpu_launch *job = argument;
    tutti_status status = job->ran ? TUTTI_OK : run(job);

    free_launch(job);
    return status;
}

static tutti_status submit(tutti_kernel *kernel, const kernel_call *call, tutti_stream *stream)
{
    size_t count = call->arg_count, bytes = sizeof(cpu_launch) + count * (sizeof(tutti_arg) + sizeof(void *));

    for (size_t i = 0; i < count; i++)
        bytes += call->args[i].data ? call->args[i].bytes : 0;
    cpu_launch *job = malloc(bytes);
    if (!job)
        return error_no_memory("a queued kernel");
    *job = (cpu_launch){kernel, *call, stream->native, false, (registry_entry **)(job->args + count)};
    job->call.args = job->args;
    char *value = (char *)(job->pins + count);
    for (size_t i = 0; i < count; i++) {
        tutti_arg *arg = &job->args[i];
        *arg = call->args[i];
        job->pins[i] = arg->bytes ? NULL : registry_pin(arg->data);
        if (arg->bytes && arg->data) {
            arg->data = memcpy(value, arg->data, arg->bytes);
            value += arg->bytes;
        }
    }
    tutti_status status = stream_submit(stream, run_queued, job);
    if (status)
        free_launch(job);
    return status;
}

static tutti_status launch(tutti_kernel *kernel, const kernel_call *call, tutti_stream *stream)
{
    for (size_t i = 0; i < call->arg_count; i++) {
        tutti_device *owner = NULL;
        if (!call->args[i].bytes && call->args[i].data)
            TRY(memory_locate("a kernel's argument", call->args[i].data, 0, &owner));
        if (owner)
            return kernel_refuse_pointer(kernel, i, call->args[i].data);
    }
    return stream ? submit(kernel, call, stream) : run(&(cpu_launch){.kernel = kernel, .call = *call});
}

/* The rest is done by PoCL's device. */
const kernel_ops cpu_kernel_ops = {.check = check, .launch = launch};
