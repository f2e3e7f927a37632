/* One clblasSgemm on all the GPUs of an OpenCL context (or, without any, on the devices that there are).
 * The only change from a program for one GPU: a queue for each device, and all of them in the call.
 *
 *     cc three_gpus.c -o three_gpus $(pkg-config --cflags --libs tutti-clblas)
 *     ./three_gpus
 *     POCL_DEVICES="pthread pthread pthread" ./three_gpus    # three devices on a machine without GPUs */
#define CL_TARGET_OPENCL_VERSION 120

#include <clBLAS.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 4, N = 3, K = 5, MOST = 16 };

static void check(cl_int status, const char *action)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "three_gpus: can't %s: error %d\n", action, status);
        exit(EXIT_FAILURE);
    }
}

/* A context holds the devices of one platform. */
static cl_uint find_devices(cl_device_type type, cl_device_id *devices)
{
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0, count = 0;

    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint i = 0; i < platform_count && i < MOST; i++) {
        if (clGetDeviceIDs(platforms[i], type, MOST, devices, &count) == CL_SUCCESS)
            return count < MOST ? count : MOST;
    }
    return 0;
}

/* Element (i, j), counted from 1, is 10 i + j. */
static cl_mem make_matrix(cl_context context, int rows, int columns)
{
    float values[M * K];
    cl_int status;

    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++)
            values[i * columns + j] = (float)(10 * (i + 1) + j + 1);
    }
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, (size_t)(rows * columns) * sizeof(float),
                                   values, &status);
    check(status, "create a buffer");
    return buffer;
}

int main(void)
{
    cl_device_id devices[MOST];
    cl_command_queue queues[MOST];
    cl_event events[MOST];
    float result[M][N];
    cl_int status;

    cl_uint count = find_devices(CL_DEVICE_TYPE_GPU, devices);
    if (!count)
        count = find_devices(CL_DEVICE_TYPE_ALL, devices);
    check(count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find an OpenCL device");
    cl_context context = clCreateContext(NULL, count, devices, NULL, NULL, &status);
    check(status, "create a context");
    for (cl_uint i = 0; i < count; i++) {
        queues[i] = clCreateCommandQueue(context, devices[i], 0, &status);
        check(status, "create a queue");
    }
    cl_mem a = make_matrix(context, M, K), b = make_matrix(context, K, N), c = make_matrix(context, M, N);

    /* C = 10 A B + 20 C, on the blocks that leave out each matrix's first row and column. */
    check(clblasSetup(), "set up clBLAS");
    check(clblasSgemm(clblasRowMajor, clblasNoTrans, clblasNoTrans, M - 1, N - 1, K - 1, 10, a, K + 1, K, b,
                      N + 1, N, 20, c, N + 1, N, count, queues, 0, NULL, events),
          "multiply");
    check(clEnqueueReadBuffer(queues[0], c, CL_TRUE, 0, sizeof result, result, count, events, NULL),
          "read C");

    printf("on %u queue%s:\n", count, count == 1 ? "" : "s");
    for (int i = 0; i < M; i++)
        printf("%g %g %g\n", result[i][0], result[i][1], result[i][2]);

    clblasTeardown();
    for (cl_uint i = 0; i < count; i++) {
        clReleaseEvent(events[i]);
        clReleaseCommandQueue(queues[i]);
    }
    clReleaseMemObject(c);
    clReleaseMemObject(b);
    clReleaseMemObject(a);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
