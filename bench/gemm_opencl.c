/* tutti_gemm on two one-core sub-devices of an OpenCL CPU: beside CLBlast, beside one of them, and added to
 * the CPU's far faster BLAS. The same through the clBLAS layer. usage: bench_gemm_opencl SIDE ROUNDS */
#define CL_TARGET_OPENCL_VERSION 120

#include <clBLAS.h>
#include <stdio.h>
#include <stdlib.h>

#include "duel.h"

static cl_command_queue queues[2];

static void require_opencl(cl_int result, const char *action)
{
    if (result != CL_SUCCESS) {
        fprintf(stderr, "can't %s: error %d\n", action, result);
        exit(EXIT_FAILURE);
    }
}

static cl_mem buffer_of(const float *matrix)
{
    void *buffer;
    size_t offset;

    require(tutti_memory_native(matrix, &buffer, &offset));
    return buffer;
}

static void by_clblast(const contender *self)
{
    static int (*sgemm)(int, int, int, size_t, size_t, size_t, float, cl_mem, size_t, size_t, cl_mem, size_t,
                        size_t, float, cl_mem, size_t, size_t, cl_command_queue *, cl_event *);
    const operands *x = &self->x;
    size_t n = x->side;

    if (!sgemm)
        sgemm = (__typeof__(sgemm))peer_function("libclblast.so.1", "CLBlastSgemm");
    require_opencl(sgemm(102, 111, 111, n, n, n, 1, buffer_of(x->a), 0, n, buffer_of(x->b), 0, n, 0,
                         buffer_of(x->c), 0, n, queues, NULL),
                   "multiply");
    require_opencl(clFinish(queues[0]), "finish");
}

static void by_clblas(const contender *self)
{
    const operands *x = &self->x;
    size_t n = x->side;

    require_opencl(clblasSgemm(clblasColumnMajor, clblasNoTrans, clblasNoTrans, n, n, n, 1, buffer_of(x->a),
                               0, n, buffer_of(x->b), 0, n, 0, buffer_of(x->c), 0, n, 2, queues, 0, NULL,
                               NULL),
                   "multiply");
    require_opencl(clFinish(queues[0]), "finish");
}

static void open_cores(tutti_device **cores)
{
    const cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 1,
                                                   CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
    cl_platform_id platform;
    cl_device_id whole, parts[2];
    cl_int result;

    require_opencl(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    require_opencl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &whole, NULL), "find a CPU device");
    require_opencl(clCreateSubDevices(whole, counts, 2, parts, NULL), "split the device");
    cl_context context = clCreateContext(NULL, 2, parts, NULL, NULL, &result);
    require_opencl(result, "create a context");
    for (int i = 0; i < 2; i++) {
        require(tutti_device_wrap_opencl(context, parts[i], &cores[i]));
        queues[i] = clCreateCommandQueue(context, parts[i], 0, &result);
        require_opencl(result, "create a queue");
    }
}

int main(int argc, char **argv)
{
    size_t side = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    int rounds = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    tutti_device *cores[2], *cpu;

    if (!side || rounds < 1) {
        fprintf(stderr, "usage: bench_gemm_opencl SIDE ROUNDS\n");
        return EXIT_FAILURE;
    }
    open_cores(cores);
    require(tutti_device_open("cpu", &cpu));
    require_opencl(clblasSetup(), "set up clBLAS");
    contender resident = {"one core, resident", operands_make(side, tutti_malloc, cores[0]),
                          .devices = {cores[0]}};
    contender on_host = {"one core, malloc", operands_make(side, NULL, NULL), .devices = {cores[0]}};
    contender fast = {"cpu alone", operands_make(2 * side, NULL, NULL), .devices = {cpu}};

    duel(&resident, &(contender){"CLBlast", resident.x, .multiply = by_clblast}, rounds);
    duel(&(contender){"two cores, resident", resident.x, .devices = {cores[0], cores[1]}}, &resident, rounds);
    duel(&(contender){"two cores, malloc", on_host.x, .devices = {cores[0], cores[1]}}, &on_host, rounds);
    duel(&(contender){"clblasSgemm, two queues", resident.x, .multiply = by_clblas}, &resident, rounds);
    duel(&(contender){"cpu and one OpenCL core", fast.x, .devices = {cpu, cores[1]}}, &fast, 3 * rounds);
    clblasTeardown();
    return EXIT_SUCCESS;
}
