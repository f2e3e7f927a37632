/* OpenCL C on every device, against what the CPU computes. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/kernel/rig.h"
#include "device/kernel/suite_types.h"

static bool is_simulated(void)
{
    return strcmp(device_info.platform, "Oclgrind") == 0;
}

static float *random_floats(size_t count, uint64_t seed)
{
    float *values = test_malloc(count * sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = (float)(test_random(&seed) % 100000) / 8;
    float *copy = download(values, count * sizeof *values);
    test_free(values);
    return copy;
}

/* Adds `count` elements, from a different offset in each buffer, and looks at the whole result. */
static void check_add(size_t count, size_t a_start, size_t b_start, size_t sum_start)
{
    size_t length = count + a_start + b_start + sum_start + 300, bytes = length * sizeof(float);
    float *a = random_floats(length, 1), *b = random_floats(length, 2);
    float *a_there = upload(a, bytes), *b_there = upload(b, bytes), *sum_there = upload(NULL, bytes);

    assert_ok(tutti_kernel_launch(
        kernel_of("suite.cl", "add"), RANGE(.items = {count}),
        ARGS(POINTER(a_there + a_start), POINTER(b_there + b_start), POINTER(sum_there + sum_start)), NULL));
    const float *sum = download(sum_there, bytes);
    for (size_t i = 0; i < length; i++) {
        size_t item = i - sum_start;
        assert_true(sum[i] == (item < count ? a[a_start + item] + b[b_start + item] : 0));
    }
}

static void any_length_runs_exactly(void **state)
{
    static const size_t lengths[] = {0, 1, 31, 256, 1000, 4099};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        check_add(lengths[i], 0, 0, 0);
    if (!is_simulated())
        check_add(1000003, 0, 0, 0);
}

static void pointers_may_be_anywhere_in_their_memory(void **state)
{
    float values[] = {1, 2, 3, 4, 5}, *there = upload(values, sizeof values);

    (void)state;
    check_add(1000, 1, 0, 0);
    check_add(1000, 3, 128, 257);
    assert_ok(tutti_kernel_launch(kernel_of("suite.cl", "call_a_kernel"), RANGE(.items = {2}),
                                  ARGS(POINTER(there + 1), POINTER(there + 3)), NULL));
    assert_memory_equal(download(there, sizeof values), ((float[]){1, 10, 13, 4, 5}), sizeof values);
}

static void check_visits(size_t width, size_t height, size_t depth)
{
    size_t rows = height ? height : 1, count = width * rows * (depth ? depth : 1);
    unsigned char *there = upload(NULL, count + 1);

    assert_ok(tutti_kernel_launch(kernel_of("suite.cl", "visit"), RANGE(.items = {width, height, depth}),
                                  ARGS(POINTER(there), VALUE(width), VALUE(rows)), NULL));
    const unsigned char *counters = download(there, count + 1);
    assert_int_equal(counters[0], depth ? 3 : height ? 2 : 1);
    assert_int_equal(memcmp(counters, counters + 1, count - 1), 0);
    assert_int_equal(counters[count], 0);
}

static void check_groups(tutti_range range)
{
    size_t count = 1, group = 1;

    for (size_t d = 0; d < 3; d++) {
        count *= range.items[d] ? range.items[d] : 1;
        group *= range.group[d] ? range.group[d] : 1;
    }
    void *there = upload(NULL, (count + 1) * sizeof(uint16_t));
    assert_ok(
        tutti_kernel_launch(kernel_of("suite.cl", "visit_in_groups"), range, ARGS(POINTER(there)), NULL));
    const uint16_t *sizes = download(there, (count + 1) * sizeof *sizes);
    assert_true(sizes[0] > 0 && count % sizes[0] == 0 && sizes[count] == 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(sizes[i], range.group[0] ? group : sizes[0]);
}

static void ranges_have_up_to_three_dimensions(void **state)
{
    tutti_kernel_info info = {.size = sizeof info};

    (void)state;
    check_visits(37, 0, 0);
    check_visits(263, 5, 0);
    check_visits(3, 14, 6);
    check_groups(RANGE(.items = {1009}));
    check_groups(RANGE(.items = {24, 10, 3}));
    check_groups(RANGE(.items = {24, 10, 6}, .group = {4, 5, 2}));
    assert_ok(tutti_kernel_describe(kernel_of("suite.cl", "visit_in_groups"), &info));
    assert_true(info.language == TUTTI_OPENCL_C && info.arg_count == 1);
    check_groups(RANGE(.items = {2 * info.most_group_items}, .group = {info.most_group_items}));
}

static void ranges_may_exceed_a_grid(void **state)
{
    (void)state;
    if (is_simulated())
        skip();
    check_groups(RANGE(.items = {2, 140001}, .group = {1, 1}));
    check_groups(RANGE(.items = {1, 3, 70001}, .group = {1, 1, 1}));
    check_visits(1, 1, 65537);
    if (device_info.is_gpu && device_info.allocation_bytes >> 33)
        check_visits(((size_t)1 << 32) + 3, 0, 0);
}

static void groups_share_local_memory(void **state)
{
    enum { GROUPS = 5, COUNT = GROUPS * GROUP };
    const unsigned char *in = (const unsigned char *)random_floats(COUNT, 3);
    unsigned char *in_there = upload(in, COUNT + 1), *reversed_there = upload(NULL, COUNT + 1);
    int *sums_there = upload(NULL, (GROUPS + 1) * sizeof(int));

    (void)state;
    for (size_t shift = 0; shift < 2; shift++) {
        assert_ok(tutti_kernel_launch(kernel_of("suite.cl", "reverse_and_sum"), RANGE(.items = {COUNT}),
                                      ARGS(POINTER(in_there + shift), POINTER(reversed_there + shift),
                                           LOCAL(3), LOCAL(GROUP * sizeof(int)), POINTER(sums_there + shift)),
                                      NULL));
        const unsigned char *reversed = download(reversed_there + shift, COUNT);
        const int *sums = download(sums_there + shift, GROUPS * sizeof(int));
        for (size_t group = 0; group < GROUPS; group++) {
            int sum = 14;
            for (size_t i = 0; i < GROUP; i++) {
                sum += in[shift + group * GROUP + i];
                assert_int_equal(reversed[group * GROUP + GROUP - 1 - i], in[shift + group * GROUP + i]);
            }
            assert_int_equal(sums[group], sum);
        }
    }
}

static void values_structs_and_constant_memory_arrive(void **state)
{
    static const record table[] = {{.tag = 1}, {.tag = 3, .count = 11}, {.count = 13}};
    const record whole = {.tag = 2, .values = {[99] = 30}, .count = 1L << 40},
                 *table_there = upload(table, sizeof table);
    const signed char tiny = -5;
    const uint16_t small = 60000;
    const int64_t wide = -(1L << 35);
    const float vector[4] = {1, 2, 3, 4};
    int64_t *out = upload(NULL, 5 * sizeof *out);

    (void)state;
    for (size_t shift = 0; shift < 2; shift++) {
        int64_t expected[] = {wide + 59995, (1L << 40) + 32, 41, shift ? 13 * 7 : 11 * 3, 1};
        assert_ok(
            tutti_kernel_launch(kernel_of("suite.cl", "take_values"), RANGE(.items = {1}),
                                ARGS(VALUE(tiny), VALUE(whole), VALUE(small), VALUE(vector),
                                     POINTER(table_there + shift), POINTER(NULL), VALUE(wide), POINTER(out)),
                                NULL));
        assert_memory_equal(download(out, sizeof expected), expected, sizeof expected);
    }
}

static void atomics_lose_nothing(void **state)
{
    enum { COUNT = 8 * GROUP };
    uint32_t values[COUNT], expected[] = {0, 0, 0, 0, 0, ~0U, -3U * COUNT, -1U * COUNT, 5, 1, 42};
    void *totals = upload((uint32_t[COUNT_OF(expected)]){[5] = ~0U}, sizeof expected),
         *wide = upload(NULL, 8);
    uint64_t seed = 4, sum = 0;

    (void)state;
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t value = values[i] = (uint32_t)test_random(&seed);
        expected[0] += value & 1;
        expected[1] = (int32_t)value < (int32_t)expected[1] ? value : expected[1];
        expected[2] = value > expected[2] ? value : expected[2];
        expected[3] ^= value;
        expected[4] |= 1U << value % 20;
        expected[5] &= ~(1U << value % 20);
        sum += value;
    }
    assert_ok(tutti_kernel_launch(
        kernel_of("suite.cl", "count_atomically"), RANGE(.items = {COUNT}, .group = {GROUP}),
        ARGS(POINTER(upload(values, sizeof values)), POINTER(totals), POINTER(wide)), NULL));
    assert_memory_equal(download(totals, sizeof expected), expected, sizeof expected);
    assert_memory_equal(download(wide, sizeof sum), &sum, sizeof sum);
}

/* Macros write these kernels, and their results go to the middle of a buffer. */
static void the_language_means_the_same(void **state)
{
    static const char *const names[] = {"check_syntax", "check_vectors", "check_maths"};
    static const int n[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    static const float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    tutti_source source = {.size = sizeof source,
                           .path = source_path("language.cl"),
                           .options = is_simulated() ? "-DOCLGRIND" : NULL};
    int failures = 0;

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        int *there = (int *)upload(NULL, 101 * sizeof(int)) + i % 2;
        float *room = upload(NULL, 16 * sizeof(float));
        tutti_kernel *kernel = NULL;
        assert_ok(tutti_kernel_build(device, &source, names[i / 2], &kernel));
        assert_ok(tutti_kernel_launch(
            kernel, RANGE(.items = {1}),
            ARGS(POINTER(there), POINTER(upload(n, sizeof n)), POINTER(upload(x, sizeof x)), POINTER(room)),
            NULL));
        const int *lines = download(there, 100 * sizeof(int));
        for (int k = 1; k <= lines[0]; k++, failures++)
            print_error("language.cl:%d does not hold\n", lines[k]);
        assert_true(i / 2 != 0 || *(float *)download(room + 1, sizeof(float)) == 10);
    }
    assert_int_equal(failures, 0);
}

static void pinned_and_managed_memory_need_no_copy(void **state)
{
    enum { COUNT = 256 };
    float *pinned = NULL, *managed = NULL;
    tutti_stream *stream = NULL;

    (void)state;
    assert_ok(tutti_stream_create(device, &stream));
    assert_ok(tutti_malloc_pinned(device, (COUNT + 1) * sizeof(float), (void **)&pinned));
    assert_ok(tutti_malloc_managed(device, (COUNT + 1) * sizeof(float), (void **)&managed));
    for (size_t i = 0; i <= COUNT; i++) {
        pinned[i] = (float)i;
        managed[i] = 1;
    }
    tutti_kernel *kernel = kernel_of("suite.cl", "add_twice");
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {COUNT}),
                                  ARGS(POINTER(managed), POINTER(pinned + 1)), stream));
    assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {COUNT}), ARGS(POINTER(pinned), POINTER(managed)),
                                  stream));
    assert_ok(tutti_stream_wait(stream));
    for (size_t i = 0; i < COUNT; i++)
        assert_true(managed[i] == (float)(2 * i + 3) && pinned[i] == (float)(5 * i + 6));
    tutti_free(pinned);
    tutti_free(managed);
    tutti_stream_destroy(stream);
}

static uint32_t spin(uint32_t x, uint32_t rounds)
{
    for (uint32_t i = 0; i < rounds; i++)
        x = x * x + i;
    return x;
}

static void streams_keep_order_and_events_time_it(void **state)
{
    uint32_t expected = 3, *there = upload(&expected, sizeof expected), found = 0;
    tutti_kernel *kernel = kernel_of("suite.cl", "spin");
    tutti_event *start = NULL, *end = NULL;
    tutti_stream *stream = NULL;
    double seconds = 0;

    (void)state;
    assert_ok(tutti_stream_create(device, &stream));
    assert_ok(tutti_event_create(device, &start));
    assert_ok(tutti_event_create(device, &end));
    assert_ok(tutti_event_record(start, stream));
    for (uint32_t rounds = 2000; rounds < 2020; rounds++) {
        assert_ok(
            tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(there), VALUE(rounds)), stream));
        expected = spin(expected, rounds);
    }
    tutti_kernel_destroy(kernel);
    assert_ok(tutti_event_record(end, stream));
    assert_ok(tutti_memcpy(&found, there, sizeof found, stream));
    assert_ok(tutti_event_elapsed(start, end, &seconds));
    assert_true(seconds > 0);
    assert_ok(tutti_stream_wait(stream));
    assert_int_equal(found, expected);
    tutti_event_destroy(start);
    tutti_event_destroy(end);
    tutti_stream_destroy(stream);
}

enum { THREADS = 4, LAUNCHES = 50 };

static tutti_kernel *shared_kernel;

static void *launch_repeatedly(void *pair)
{
    tutti_status status = TUTTI_OK;

    for (int i = 0; i < LAUNCHES && !status; i++)
        status = tutti_kernel_launch(shared_kernel, RANGE(.items = {1}),
                                     ARGS(POINTER(pair), POINTER((float *)pair + 1)), NULL);
    return status ? NULL : pair;
}

static void threads_share_a_kernel(void **state)
{
    pthread_t threads[THREADS];
    void *pair;

    (void)state;
    if (is_simulated())
        skip();
    shared_kernel = kernel_of("suite.cl", "add_twice");
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, launch_repeatedly,
                                        upload((float[]){0, (float)i}, 2 * sizeof(float))),
                         0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], &pair);
        assert_non_null(pair);
        assert_true(*(float *)download(pair, sizeof(float)) == (float)(2 * i * LAUNCHES));
    }
}

#define assert_refused(kernel, range, args, text) \
    assert_fails(tutti_kernel_launch(kernel, range, args, NULL), TUTTI_ERR_ARGUMENT, text)

static void wrong_arguments_are_refused(void **state)
{
    tutti_kernel *kernel = kernel_of("suite.cl", "spin"), *grouped = kernel_of("suite.cl", "reverse_and_sum");
    uint32_t rounds = 5, *there = upload(NULL, sizeof *there);
    tutti_range one = {.items = {1}}, group = {.items = {GROUP}};
    uint64_t wide = 5;
    char tiny = 0;

    (void)state;
    assert_refused(kernel, one, ARGS(POINTER(there)), "it takes 2 arguments, not 1");
    assert_refused(kernel, one, ARGS(POINTER(there), VALUE(rounds), LOCAL(4)), "it takes 2 arguments, not 3");
    assert_refused(kernel, one, ARGS(POINTER(there), VALUE(wide)),
                   "argument 1 (rounds) must be a value of 4 bytes, not a value of 8");
    assert_refused(kernel, one, ARGS(POINTER(there), POINTER(there)), "of 4 bytes, not a pointer");
    assert_refused(kernel, one, ARGS(VALUE(there), VALUE(rounds)), "argument 0 (state) must be a pointer");
    assert_refused(kernel, one, ARGS(LOCAL(4), VALUE(rounds)), "not local memory");
    assert_fails(tutti_kernel_launch(kernel, one, NULL, 2, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_kernel_launch(NULL, one, NULL, 0, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_refused(kernel_of("suite.cl", "take_values"), one,
                   ARGS(VALUE(tiny), VALUE(wide), VALUE(tiny), VALUE(tiny), VALUE(tiny), VALUE(tiny),
                        VALUE(tiny), VALUE(tiny)),
                   "argument 1 (whole) must be a value of 416 bytes");
    assert_refused(grouped, group, ARGS(POINTER(there), POINTER(there), LOCAL(0), LOCAL(4), POINTER(there)),
                   "at least one byte of local");
    assert_refused(grouped, group,
                   ARGS(POINTER(there), POINTER(there), LOCAL(SIZE_MAX), LOCAL(4), POINTER(there)),
                   "bytes of local memory, and a group can have");
    assert_refused(grouped, RANGE(.items = {GROUP}, .group = {32}),
                   ARGS(POINTER(there), POINTER(there), LOCAL(4), LOCAL(4), POINTER(there)),
                   "it requires a group of 64 x 1 x 1");
    assert_int_equal(*(uint32_t *)download(there, sizeof *there), 0);
}

static void wrong_ranges_are_refused(void **state)
{
    tutti_kernel *kernel = kernel_of("suite.cl", "visit_in_groups");
    void *there = upload(NULL, 2);
    size_t huge = (size_t)1 << 32;

    (void)state;
    assert_refused(kernel, RANGE(.items = {1 << 20}, .group = {1 << 20}), ARGS(POINTER(there)), "too large");
    assert_refused(kernel, RANGE(.items = {256, 256}, .group = {256, 256}), ARGS(POINTER(there)),
                   "too large");
    assert_refused(kernel, RANGE(.items = {1}, .group = {huge, huge}), ARGS(POINTER(there)), "too large");
    assert_refused(kernel, RANGE(.items = {100}, .group = {64}), ARGS(POINTER(there)),
                   "a group of 64 x 1 x 1 does not divide 100 x 1 x 1 items");
    assert_refused(kernel, RANGE(.items = {4, 0, 4}), ARGS(POINTER(there)), "without a second");
    assert_refused(kernel, RANGE(.items = {huge, huge}), ARGS(POINTER(there)), "2^63 items");
    assert_int_equal(*(uint16_t *)download(there, 2), 0);
}

/* Mappings that are made in turn soon come to lie end to end. */
static void what_follows_pinned_memory_is_not_its_end(void **state)
{
    enum { PAIRS = 64 };
    size_t page = (size_t)getpagesize();
    char *foreign[PAIRS], *pinned[PAIRS];
    tutti_kernel *kernel;

    (void)state;
    if (device_info.kind != TUTTI_DEVICE_OPENCL)
        skip();
    assert_ok(
        tutti_kernel_compile(device, "kernel void last(global char *end) { end[-1] = 7; }", "last", &kernel));
    for (int i = 0; i < PAIRS; i++) {
        foreign[i] = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_ok(tutti_malloc_pinned(device, page, (void **)&pinned[i]));
    }
    for (int i = 0; i < PAIRS; i++) {
        assert_refused(kernel, RANGE(.items = {1}), ARGS(POINTER(foreign[i])), "in the memory of the host");
        assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(pinned[i] + page)), NULL));
        assert_int_equal(pinned[i][page - 1], 7);
    }
    for (int i = 0; i < PAIRS; i++) {
        tutti_free(pinned[i]);
        munmap(foreign[i], page);
    }
    tutti_kernel_destroy(kernel);
}

static void what_belongs_to_another_device_is_refused(void **state)
{
    tutti_kernel *kernel = kernel_of("suite.cl", "visit_in_groups");
    tutti_device_info info = {.size = sizeof info};
    uint16_t on_stack = 0;

    (void)state;
    if (device_info.kind == TUTTI_DEVICE_CPU)
        assert_ok(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(&on_stack)), NULL));
    else
        assert_refused(kernel, RANGE(.items = {1}), ARGS(POINTER(&on_stack)), "in the memory of the host");
    assert_int_equal(on_stack, device_info.kind == TUTTI_DEVICE_CPU);
    for (size_t i = 0; i < tutti_device_count(); i++) {
        tutti_device *other = NULL;
        tutti_stream *stream = NULL;
        void *theirs = NULL;
        assert_ok(tutti_device_list(i, &info));
        assert_ok(tutti_device_open(info.name, &other));
        if (other == device)
            continue;
        assert_ok(tutti_malloc(other, 2, &theirs));
        assert_ok(tutti_stream_create(other, &stream));
        assert_refused(kernel, RANGE(.items = {1}), ARGS(POINTER(theirs)), "can't reach");
        assert_fails(tutti_kernel_launch(kernel, RANGE(.items = {1}), ARGS(POINTER(NULL)), stream),
                     TUTTI_ERR_ARGUMENT, "the stream belongs to");
        tutti_stream_destroy(stream);
        tutti_free(theirs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_runs_exactly),
        cmocka_unit_test(pointers_may_be_anywhere_in_their_memory),
        cmocka_unit_test(ranges_have_up_to_three_dimensions),
        cmocka_unit_test(groups_share_local_memory),
        cmocka_unit_test(values_structs_and_constant_memory_arrive),
        cmocka_unit_test(atomics_lose_nothing),
        cmocka_unit_test(the_language_means_the_same),
        cmocka_unit_test(pinned_and_managed_memory_need_no_copy),
        cmocka_unit_test(streams_keep_order_and_events_time_it),
        cmocka_unit_test(threads_share_a_kernel),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(wrong_ranges_are_refused),
        cmocka_unit_test(what_follows_pinned_memory_is_not_its_end),
        cmocka_unit_test(what_belongs_to_another_device_is_refused),
        cmocka_unit_test(ranges_may_exceed_a_grid),
    };

    return run_on_devices(tests, COUNT_OF(tests), TUTTI_OPENCL_C);
}
