/* The section "compute": what a device may lack. It must then refuse, and leave the memory alone. */

#include "selftest/delay.h"
#include "selftest/reference.h"

#define COUNT ((size_t)4096)
#define GROUP ((size_t)16)

static const char kernel_source[] =
    "kernel void mirror(global const int *from, global int *to, local int *tile, int added)\n"
    "{\n"
    "    size_t i = get_local_id(0);\n"
    "    tile[i] = from[get_global_id(0)];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    to[get_global_id(0)] = tile[get_local_size(0) - 1 - i] ^ added;\n"
    "}\n";

/* Its input arrives late, and its output is read by the next copy. */
static void launch_between_copies(tutti_kernel *kernel, memory_kind kind)
{
    const buffer shape = {"the kernel's output", kind, COUNT * sizeof(int32_t), .dtype = TUTTI_I32};
    buffer source = buffer_open((buffer){"the source", MEMORY_PINNED, .bytes = shape.bytes});
    buffer from = buffer_open((buffer){"the kernel's input", kind, .bytes = shape.bytes}),
           to = buffer_open(shape);
    buffer sink =
        buffer_open((buffer){"the next copy's result", MEMORY_PINNED, shape.bytes, .dtype = TUTTI_I32});
    const int32_t added = 0x5a5a5a, *input = (void *)from.model;
    const tutti_arg args[] = {TUTTI_ARG_POINTER(from.data), TUTTI_ARG_POINTER(to.data),
                              TUTTI_ARG_LOCAL(GROUP * sizeof(int32_t)), TUTTI_ARG_VALUE(added)};
    tutti_stream *stream = new_stream(self.device);
    int32_t *output = (void *)to.model;
    delay d;

    step("a kernel on %s memory, between two copies on a stream", memory_name(kind));
    delay_open(&d, DELAY_COPIES, self.device);
    delay_queue(&d, stream);
    buffer_copy(&from, 0, &source, 0, from.bytes, stream);
    REQUIRE(tutti_kernel_launch(kernel, (tutti_range){{COUNT}, {GROUP}}, args, ARRAY_LENGTH(args), stream));
    for (size_t i = 0; i < COUNT; i++)
        output[i] = input[i ^ (GROUP - 1)] ^ added;
    buffer_copy(&sink, 0, &to, 0, to.bytes, stream);
    REQUIRE(tutti_stream_wait(stream));
    buffer_close(&to);
    buffer_close(&sink);
    buffer_close(&from);
    buffer_free(&source);
    tutti_stream_destroy(stream);
    delay_close(&d);
}

void check_compute_kernels(void)
{
    tutti_kernel *kernel;

    step("asking for a compiler of OpenCL C");
    tutti_status status = tutti_kernel_supported(self.device, TUTTI_OPENCL_C);
    if (status == TUTTI_ERR_UNSUPPORTED) {
        REQUIRE_REFUSAL(status, tutti_kernel_compile(self.device, kernel_source, "mirror", &kernel));
        absent("%s", tutti_last_error());
        return;
    }
    require_status(TUTTI_OK, status, "tutti_kernel_supported");
    step("compiling a kernel");
    REQUIRE(tutti_kernel_compile(self.device, kernel_source, "mirror", &kernel));
    for (memory_kind kind = 0; kind < MEMORY_HOST; kind++)
        launch_between_copies(kernel, kind);
    tutti_kernel_destroy(kernel);
}

/* Odd halves from -7.5 to 7.5, on which float32 arithmetic is exact, and no zero has a sign to differ in. */
static buffer small_numbers(const char *name, memory_kind kind, size_t count)
{
    buffer b = buffer_reserve((buffer){name, kind, count * sizeof(float), .dtype = TUTTI_F32});
    float *values = (void *)b.model;

    for (size_t i = 0; i < count; i++)
        values[i] = (float)((unsigned char)b.model[i * sizeof(float) + 2] % 16) - 7.5F;
    buffer_store(&b);
    return b;
}

static bool multiply(memory_kind kind)
{
    const size_t m = 37, n = 29, k = 53;
    const float alpha = 2, beta = -3;
    buffer a = small_numbers("A", kind, m * k), b = small_numbers("B", kind, n * k);
    buffer c = small_numbers("C", kind, m * n);
    const float *x = (void *)a.model, *y = (void *)b.model;
    float *z = (void *)c.model;
    const tutti_gemm_args args = {.size = sizeof args,
                                  .dtype = TUTTI_F32,
                                  .trans_b = TUTTI_TRANS,
                                  .m = m,
                                  .n = n,
                                  .k = k,
                                  .alpha = &alpha,
                                  .beta = &beta,
                                  .a = a.data,
                                  .b = b.data,
                                  .c = c.data};

    step("a float32 product of %zu x %zu x %zu, in %s memory", m, n, k, memory_name(kind));
    tutti_status status = tutti_gemm(&args, &self.device, 1, NULL);
    if (status == TUTTI_ERR_UNSUPPORTED)
        absent("%s", tutti_last_error());
    else
        require_status(TUTTI_OK, status, "tutti_gemm");
    for (size_t i = 0; i < m * n && status == TUTTI_OK; i++) {
        float sum = 0;
        for (size_t j = 0; j < k; j++)
            sum += x[i / n * k + j] * y[i % n * k + j];
        z[i] = alpha * sum + beta * z[i];
    }
    buffer_close(&c);
    buffer_close(&b);
    buffer_close(&a);
    return status == TUTTI_OK;
}

void check_compute_gemm(void)
{
    if (multiply(MEMORY_DEVICE))
        multiply(MEMORY_HOST);
}

static void axpy(void)
{
    buffer x = small_numbers("x", MEMORY_DEVICE, COUNT + 1), y = small_numbers("y", MEMORY_DEVICE, COUNT + 1);
    const float *terms = (void *)x.model;
    float *sums = (void *)y.model;

    step("tutti_axpy of %zu float32", COUNT + 1);
    REQUIRE(tutti_axpy(2, x.data, y.data, COUNT + 1, TUTTI_F32, self.device, NULL));
    for (size_t i = 0; i < COUNT + 1; i++)
        sums[i] += 2 * terms[i];
    buffer_close(&y);
    buffer_close(&x);
}

static void reduce_locally(void)
{
    enum { INPUTS = 5 };
    const buffer shape = {"an operand", MEMORY_DEVICE, 1003 * sizeof(float), .dtype = TUTTI_F32};
    size_t count = shape.bytes / sizeof(float);
    const void *memory[INPUTS], *models[INPUTS];
    buffer all[INPUTS];

    step("tutti_reduce_local of %d times %zu float32", INPUTS, count);
    for (int i = 0; i < INPUTS; i++) {
        all[i] = buffer_reserve(shape);
        reference_fill(all[i].model, count, TUTTI_F32, (uint64_t)i);
        buffer_store(&all[i]);
        memory[i] = all[i].data;
        models[i] = all[i].model;
    }
    REQUIRE(tutti_reduce_local(memory, INPUTS, all[0].data, count, TUTTI_F32, TUTTI_SUM, NULL));
    reference_reduce(models, INPUTS, all[0].model, count, TUTTI_F32, TUTTI_SUM);
    all[0].name = "the output";
    for (int i = 0; i < INPUTS; i++)
        buffer_close(&all[i]);
}

void check_compute_routines(void)
{
    axpy();
    reduce_locally();
}
