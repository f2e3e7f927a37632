/* CUDA C on a card. */
#include "device/kernel/rig.h"
#include "device/kernel/suite_types.h"

static void variables_are_reached_by_name(void **state)
{
    const float weights[] = {1, 10, 100, 1000}, in[] = {0, 1, 2, 3, 4, 5},
                expected[] = {4, 23, 303, 4003, 8, 0};
    tutti_kernel *kernel = kernel_of("cuda_c.cu", "weigh");
    float *out = upload(NULL, sizeof in), *in_there = upload(in, sizeof in);
    void *constant = NULL, *managed = NULL;
    size_t count = 5, bytes = 0;

    (void)state;
    assert_ok(tutti_kernel_symbol(kernel_of("cuda_c.cu", "reverse"), "weights", &constant, &bytes));
    assert_int_equal(bytes, sizeof weights);
    assert_ok(tutti_memcpy(constant, weights, sizeof weights, NULL));
    assert_ok(tutti_kernel_symbol(kernel, "launches", &managed, NULL));
    *(int *)managed *= 2;
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {64}, .group = {32}),
                                  ARGS(POINTER(in_there + 1), VALUE(out), VALUE(count)), NULL));
    assert_memory_equal(download(out, sizeof expected), expected, sizeof expected);
    assert_int_equal(*(int *)managed, 11);
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {32}, .group = {32}),
                                  ARGS(POINTER(constant), POINTER(out), VALUE(count)), NULL));
    assert_true(*(float *)download(out + 1, sizeof(float)) == 103);
    assert_fails(tutti_kernel_symbol(kernel, "wieghts", &constant, NULL), TUTTI_ERR_ARGUMENT, "weights");
    assert_fails(tutti_kernel_symbol(kernel_of("suite.cl", "add"), "primes", &constant, NULL),
                 TUTTI_ERR_UNSUPPORTED, "only CUDA C");
}

static void namespaces_and_templates_are_named_as_in_the_source(void **state)
{
    record whole = {.count = 1000};
    uint8_t small = 7;
    double values[] = {1, 2}, *there = upload(values, sizeof values);
    tutti_kernel *kernel = kernel_of("cuda_c.cu", "tally::add");
    void *total = NULL;

    (void)state;
    assert_ptr_equal(kernel, kernel_of("cuda_c.cu", "add"));
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {4, 3, 2}, .group = {2, 3}),
                                  ARGS(VALUE(whole), VALUE(small)), NULL));
    assert_ok(tutti_kernel_symbol(kernel, "tally::total", &total, NULL));
    assert_int_equal(*(uint64_t *)download(total, sizeof(uint64_t)), 24 * 1007);
    assert_ok(tutti_kernel_launch(kernel_of("cuda_c.cu", "scale<double, 3>"),
                                  RANGE(.items = {2}, .group = {2}), ARGS(POINTER(there)), NULL));
    assert_memory_equal(download(there, sizeof values), ((double[]){3, 6}), sizeof values);
    assert_fails(tutti_kernel_load(device, source_path("cuda_c.cu"), "twin", &kernel), TUTTI_ERR_ARGUMENT,
                 "has 2 kernels called \"twin\"");
    assert_fails(tutti_kernel_load(device, source_path("cuda_c.cu"), "scale", &kernel), TUTTI_ERR_ARGUMENT,
                 "name a template with its arguments");
}

static void the_last_argument_sizes_shared_memory(void **state)
{
    tutti_kernel *kernel = kernel_of("cuda_c.cu", "reverse");
    tutti_kernel_info info = {.size = sizeof info};
    tutti_range range = {.items = {128}, .group = {128}};

    (void)state;
    assert_ok(tutti_kernel_describe(kernel, &info));
    int count = (int)(info.most_local_bytes / sizeof(int)), *there = upload(NULL, info.most_local_bytes);
    assert_ok(tutti_memcpy(there, &count, sizeof count, NULL));
    assert_ok(tutti_kernel_launch(kernel, range,
                                  ARGS(POINTER(there), VALUE(count), LOCAL(info.most_local_bytes)), NULL));
    assert_int_equal(*(int *)download(there + count - 1, sizeof count), count);
    assert_fails(tutti_kernel_launch(kernel, range,
                                     ARGS(POINTER(there), VALUE(count), LOCAL(info.most_local_bytes + 1)),
                                     NULL),
                 TUTTI_ERR_ARGUMENT, "local memory");
    assert_fails(tutti_kernel_launch(kernel, range, ARGS(POINTER(there), VALUE(info.size)), NULL),
                 TUTTI_ERR_ARGUMENT, "a value of 4 bytes");
    assert_fails(tutti_kernel_launch(kernel, range, ARGS(POINTER(&count), VALUE(count)), NULL),
                 TUTTI_ERR_ARGUMENT, "can't reach");
    assert_fails(tutti_kernel_launch(kernel, RANGE(.items = {128}), ARGS(POINTER(there), VALUE(count)), NULL),
                 TUTTI_ERR_ARGUMENT, "needs the range's group");
}

static void one_side_may_exceed_a_grid(void **state)
{
    static const char source[] =
        "__global__ void visit(int *p) {\n"
        "    int at = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;\n"
        "    p[at] += blockIdx.x + 5 * blockIdx.y + 7 * blockIdx.z; }";
    static const tutti_range ranges[] = {{{3, 70001, 2}, {1}}, {{3, 2, 70001}, {1}}};
    enum { COUNT = 6 * 70001 };
    tutti_kernel *kernel = NULL;

    (void)state;
    assert_ok(tutti_kernel_compile(device, source, "visit", &kernel));
    for (size_t r = 0; r < COUNT_OF(ranges); r++) {
        int *there = upload(NULL, COUNT * sizeof(int));
        assert_ok(tutti_kernel_launch(kernel, ranges[r], ARGS(POINTER(there)), NULL));
        const int *found = download(there, COUNT * sizeof(int));
        for (size_t i = 0, rows = ranges[r].items[1]; i < COUNT; i++)
            assert_int_equal(found[i], i % 3 + 5 * (i / 3 % rows) + 7 * (i / 3 / rows));
    }
    assert_fails(tutti_kernel_launch(kernel, RANGE({70000, 70000}, {1}), ARGS(POINTER(NULL)), NULL),
                 TUTTI_ERR_ARGUMENT, "blocks are too many");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_reached_by_name),
        cmocka_unit_test(namespaces_and_templates_are_named_as_in_the_source),
        cmocka_unit_test(the_last_argument_sizes_shared_memory),
        cmocka_unit_test(one_side_may_exceed_a_grid),
    };

    test_require_cuda();
    return run_on_devices(tests, COUNT_OF(tests), TUTTI_CUDA_C);
}
