/* What a launch costs through Tutti, beside the driver's own call for the same kernel, in
 * alternating batches. The kernel has three pointers and a number, and one group of 256 items.
 *
 *     bench_kernel_launch [DEVICE]
 *
 * Prints for each device the microseconds of a launch that is queued behind others, and of one that is waited
 * for: Tutti's, the driver's, and the median difference. OpenCL's own queue has no profiling, and is not
 * flushed. The CPU's peer is PoCL with buffers of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "duel.h"

enum { BATCHES = 41, LAUNCHES = 300, ITEMS = 256 };

#define PEER(file, name, result, ...) ((result(*)(__VA_ARGS__))peer_function(file, #name))
#define OPENCL(name, result, ...) PEER("libOpenCL.so.1", name, result, __VA_ARGS__)
#define CUDA(name, ...) PEER("libcuda.so.1", name, int, __VA_ARGS__)

static const char *source =
    "kernel void count(global int *a, global int *b, global int *c, int n) { a[get_global_id(0)] += n; }";

static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry count(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n) {\n"
    ".reg .u64 p; .reg .u32 i, x;\n"
    "ld.param.u64 p, [a]; mov.u32 i, %tid.x; mad.wide.u32 p, i, 4, p; ld.param.u32 i, [n];\n"
    "ld.global.u32 x, [p]; add.u32 x, x, i; st.global.u32 [p], x; ret; }\n";

/* One side of the comparison. */
typedef struct side {
    void (*launch)(const struct side *self, bool waits);
    tutti_stream *stream;
    void *kernel, *queue, *memory[3], *native[3];
    int launches;
} side;

static const int one = 1;

static struct {
    int (*cuda_launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                       const void **, void **);
    int (*set)(void *, unsigned, size_t, const void *);
    int (*enqueue)(void *, void *, unsigned, const size_t *, const size_t *, const size_t *, unsigned, void *,
                   void *);
    int (*finish)(void *);
} driver;

static void succeed(int result)
{
    if (result) {
        fprintf(stderr, "the driver gave error %d\n", result);
        exit(1);
    }
}

static void launch_tutti(const side *self, bool waits)
{
    tutti_arg args[] = {TUTTI_ARG_POINTER(self->memory[0]), TUTTI_ARG_POINTER(self->memory[1]),
                        TUTTI_ARG_POINTER(self->memory[2]), TUTTI_ARG_VALUE(one)};

    require(tutti_kernel_launch(self->kernel, (tutti_range){.items = {ITEMS}}, args, 4,
                                waits ? NULL : self->stream));
}

static void launch_cuda(const side *self, bool waits)
{
    const void *values[] = {&self->memory[0], &self->memory[1], &self->memory[2], &one};

    succeed(driver.cuda_launch(self->kernel, 1, 1, 1, ITEMS, 1, 1, 0, self->queue, values, NULL));
    if (waits)
        succeed(driver.finish(self->queue));
}

static void launch_opencl(const side *self, bool waits)
{
    size_t items = ITEMS;

    for (unsigned i = 0; i < 3; i++)
        succeed(driver.set(self->kernel, i, sizeof(void *), (const void *)&self->native[i]));
    succeed(driver.set(self->kernel, 3, sizeof one, &one));
    succeed(driver.enqueue(self->queue, self->kernel, 1, NULL, &items, &items, 0, NULL, NULL));
    if (waits)
        succeed(driver.finish(self->queue));
}

static void set_up_cuda(side *peer)
{
    void *context, *module;

    succeed(CUDA(cuStreamGetCtx, void *, void **)(peer->queue, &context));
    succeed(CUDA(cuCtxSetCurrent, void *)(context));
    succeed(CUDA(cuModuleLoadData, void **, const void *)(&module, ptx));
    succeed(CUDA(cuModuleGetFunction, void **, void *, const char *)(&peer->kernel, module, "count"));
    driver.cuda_launch = CUDA(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, unsigned, void *, const void **, void **);
    driver.finish = CUDA(cuStreamSynchronize, void *);
    peer->launch = launch_cuda;
}

static void set_up_opencl(side *peer)
{
    enum { QUEUE_CONTEXT = 0x1090, QUEUE_DEVICE = 0x1091 };
    int (*ask)(void *, unsigned, size_t, void **, size_t *) =
        OPENCL(clGetCommandQueueInfo, int, void *, unsigned, size_t, void **, size_t *);
    void *context, *id;
    size_t offset;
    int result;

    succeed(ask(peer->queue, QUEUE_CONTEXT, sizeof context, &context, NULL));
    succeed(ask(peer->queue, QUEUE_DEVICE, sizeof id, &id, NULL));
    peer->queue = OPENCL(clCreateCommandQueue, void *, void *, void *, uint64_t, int *)(context, id, 0, NULL);
    void *program = OPENCL(clCreateProgramWithSource, void *, void *, unsigned, const char **, size_t *,
                           int *)(context, 1, &source, NULL, NULL);
    succeed(OPENCL(clBuildProgram, int, void *, unsigned, void *, const char *, void *,
                   void *)(program, 0, NULL, "", NULL, NULL));
    peer->kernel = OPENCL(clCreateKernel, void *, void *, const char *, int *)(program, "count", &result);
    succeed(result);
    for (int i = 0; i < 3; i++)
        require(tutti_memory_native(peer->memory[i], &peer->native[i], &offset));
    driver.set = OPENCL(clSetKernelArg, int, void *, unsigned, size_t, const void *);
    driver.enqueue = OPENCL(clEnqueueNDRangeKernel, int, void *, void *, unsigned, const size_t *,
                            const size_t *, const size_t *, unsigned, void *, void *);
    driver.finish = OPENCL(clFinish, int, void *);
    peer->launch = launch_opencl;
}

static side side_on(tutti_device *device)
{
    static const int zeros[ITEMS];
    side made = {.launch = launch_tutti};

    require(tutti_stream_create(device, &made.stream));
    made.queue = tutti_stream_native(made.stream);
    for (int i = 0; i < 3; i++) {
        require(tutti_malloc(device, sizeof zeros, &made.memory[i]));
        require(tutti_memcpy(made.memory[i], zeros, sizeof zeros, NULL));
    }
    return made;
}

static double time_batch(side *self, bool waits)
{
    double start = now();

    for (int i = 0; i < LAUNCHES; i++)
        self->launch(self, waits);
    if (self->launch == launch_tutti)
        require(tutti_stream_wait(self->stream));
    else
        succeed(driver.finish(self->queue));
    self->launches += LAUNCHES;
    return (now() - start) / LAUNCHES * 1e6;
}

static void finish_side(side *self)
{
    int counted;

    require(tutti_memcpy(&counted, (int *)self->memory[0] + ITEMS - 1, sizeof counted, NULL));
    if (counted != self->launches) {
        fprintf(stderr, "%d of %d launches ran\n", counted, self->launches);
        exit(1);
    }
    for (int i = 0; i < 3; i++)
        tutti_free(self->memory[i]);
    tutti_stream_destroy(self->stream);
}

static void compare(tutti_device *device, const tutti_device_info *info)
{
    tutti_device *peer_device = device;
    tutti_kernel *kernel;

    if (info->kind == TUTTI_DEVICE_CPU)
        require(tutti_device_open("opencl:cpu", &peer_device));
    side ours = side_on(device), peer = side_on(peer_device);
    require(tutti_kernel_compile(device, source, "count", &kernel));
    ours.kernel = kernel;
    (info->kind == TUTTI_DEVICE_CUDA ? set_up_cuda : set_up_opencl)(&peer);
    for (int waits = 0; waits < 2; waits++) {
        double mine[BATCHES], theirs[BATCHES], more[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++) {
            mine[batch] = time_batch(&ours, waits);
            theirs[batch] = time_batch(&peer, waits);
            more[batch] = mine[batch] - theirs[batch];
        }
        printf("%-9s %-7s %8.2f %8.2f %+8.2f  %s\n", info->name, waits ? "waited" : "queued",
               median(mine, BATCHES), median(theirs, BATCHES), median(more, BATCHES), info->model);
    }
    finish_side(&ours);
    finish_side(&peer);
}

int main(int argc, char **argv)
{
    printf("%-9s %-7s %8s %8s %8s\n", "device", "launch", "Tutti us", "own us", "more");
    for (size_t i = 0; i < tutti_device_count(); i++) {
        tutti_device_info info = {.size = sizeof info};
        tutti_device *device;
        require(tutti_device_list(i, &info));
        if (argc > 1 && strcmp(argv[1], info.name) != 0)
            continue;
        require(tutti_device_open(info.name, &device));
        if (tutti_kernel_supported(device, TUTTI_OPENCL_C) == TUTTI_OK)
            compare(device, &info);
    }
    return 0;
}
