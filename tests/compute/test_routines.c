/* One suite for the routines, on every device and on one with a bare back end. The numbers are small and
 * whole, so every right answer is exact. With the argument "brief" it does little, and only on OpenCL. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "support/job.h"

enum { MARGIN = 8 };

typedef enum { OWN, PINNED, MANAGED, PAGEABLE, PLACES } place;

/* Numbers between margins, and what all of them should be. */
typedef struct {
    tutti_dtype dtype;
    place where;
    size_t total;
    char *memory, *start;
    double *image, *values;
} array;

static tutti_device *device;
static tutti_stream *streams[2]; /* null, and one of the device's */
static bool brief;
static uint64_t seed;

/* Each type is a compilation, which the sanitizers' builds mostly do without. */
static const tutti_dtype real_types[] = {TUTTI_F32, JOB_SLOWDOWN > 1 ? TUTTI_F32 : TUTTI_F64};

static char *encode(const array *a)
{
    char *bytes = malloc(a->total * tutti_dtype_size(a->dtype));

    for (size_t i = 0; i < a->total; i++) {
        if (a->dtype == TUTTI_F32)
            ((float *)bytes)[i] = (float)a->image[i];
        else if (a->dtype == TUTTI_F64)
            ((double *)bytes)[i] = a->image[i];
        else
            ((uint32_t *)bytes)[i] = (uint32_t)(int64_t)a->image[i];
    }
    return bytes;
}

static void upload(const array *a)
{
    char *bytes = encode(a);

    assert_ok(tutti_memcpy(a->memory, bytes, a->total * tutti_dtype_size(a->dtype), NULL));
    free(bytes);
}

/* Whole numbers from -range to range, starting `skew` elements beyond an aligned address. */
static array new_array(tutti_dtype dtype, size_t count, size_t skew, place where, int64_t range)
{
    static tutti_status (*const allocators[])(tutti_device *, size_t, void **) = {
        tutti_malloc, tutti_malloc_pinned, tutti_malloc_managed};
    size_t element = tutti_dtype_size(dtype);
    array a = {.dtype = dtype, .where = where, .total = count + skew + 2 * MARGIN};

    if (where == PAGEABLE)
        a.memory = malloc(a.total * element);
    else
        assert_ok(allocators[where](device, a.total * element, (void **)&a.memory));
    a.start = a.memory + (MARGIN + skew) * element;
    a.image = malloc(a.total * sizeof *a.image);
    a.values = a.image + MARGIN + skew;
    for (size_t i = 0; i < a.total; i++)
        a.image[i] = (double)((int64_t)(test_random(&seed) % (uint64_t)(2 * range + 1)) - range);
    upload(&a);
    return a;
}

static void check_and_free(array *a)
{
    size_t element = tutti_dtype_size(a->dtype);
    char *expected = encode(a), *found = malloc(a->total * element);

    assert_ok(tutti_memcpy(found, a->memory, a->total * element, NULL));
    for (size_t i = 0; i < a->total; i++) {
        if (memcmp(found + i * element, expected + i * element, element) != 0)
            fail_msg("element %td of %zu %s is not %g", a->image + i - a->values, a->total,
                     tutti_dtype_name(a->dtype), a->image[i]);
    }
    (a->where == PAGEABLE ? free : tutti_free)(a->memory);
    free(found);
    free(expected);
    free(a->image);
}

static void try_vectors(tutti_dtype dtype, size_t count, const size_t skews[3], const place places[3],
                        tutti_stream *stream)
{
    array x = new_array(dtype, count, skews[0], places[0], 3),
          y = new_array(dtype, count, skews[1], places[1], 3);
    array sum = new_array(dtype, count, skews[2], places[2], 3),
          dot = new_array(dtype, 1, skews[0], places[2], 3);

    assert_ok(tutti_dot(x.start, y.start, dot.start, count, dtype, device, stream));
    assert_ok(tutti_add(x.start, y.start, sum.start, count, dtype, device, stream));
    assert_ok(tutti_axpy(-2.5, x.start, y.start, count, dtype, device, stream));
    assert_ok(tutti_scale(0.75, x.start, count, dtype, device, stream));
    assert_ok(tutti_add(sum.start, x.start, sum.start, count, dtype, device, stream));
    assert_ok(tutti_axpy(3, y.start, y.start, count, dtype, device, stream));
    assert_ok(tutti_stream_wait(stream));
    dot.values[0] = 0;
    for (size_t i = 0; i < count; i++) {
        dot.values[0] += x.values[i] * y.values[i];
        sum.values[i] = x.values[i] + y.values[i] + 0.75 * x.values[i];
        y.values[i] = 4 * (y.values[i] - 2.5 * x.values[i]);
        x.values[i] *= 0.75;
    }
    check_and_free(&dot);
    check_and_free(&sum);
    check_and_free(&y);
    check_and_free(&x);
}

static void vectors_of_any_length_and_offset(void **state)
{
    static const size_t counts[] = {0, 1, 3, 4, 1023, 4099, 1024, 40001, 262147};
    static const size_t skews[][3] = {{0, 0, 0}, {1, 2, 3}, {0, 1, 0}};

    (void)state;
    for (size_t i = 0; i < (brief ? 6 : COUNT_OF(counts)); i++) {
        for (size_t j = 0; j < 2 * COUNT_OF(skews); j++) {
            if (!brief || (i + j / 2) % 3 == 0)
                try_vectors(real_types[j % 2], counts[i], skews[j / 2], (place[]){OWN, OWN, OWN},
                            streams[(i + j / 2) % 2]);
        }
    }
}

static void vectors_in_any_memory(void **state)
{
    (void)state;
    for (place i = 0; i < PLACES * PLACES; i += brief ? 3 : 1) {
        place places[] = {i % PLACES, i / PLACES, (i + i / PLACES + 1) % PLACES};
        try_vectors(TUTTI_F32, 301, (size_t[]){1, 0, 2}, places, streams[i % 3 > 0]);
    }
}

static void the_host_stands_in_for_missing_doubles(void **state)
{
    int had = device->info.has_float64;

    (void)state;
    device->info.has_float64 = false;
    try_vectors(TUTTI_F64, 1001, (size_t[]){1, 0, 2}, (place[]){OWN, OWN, OWN}, streams[1]);
    device->info.has_float64 = had;
}

static void integers_wrap(void **state)
{
    enum { COUNT = 1029 };

    (void)state;
    for (size_t skew = 0; skew < 2; skew++) {
        array x = new_array(TUTTI_I32, COUNT, skew, OWN, INT32_MAX),
              y = new_array(TUTTI_I32, COUNT, 0, OWN, INT32_MAX);
        assert_ok(tutti_add(x.start, y.start, x.start, COUNT, TUTTI_I32, device, NULL));
        for (size_t i = 0; i < COUNT; i++)
            x.values[i] += y.values[i];
        check_and_free(&y);
        check_and_free(&x);
    }
}

static void a_dot_product_depends_only_on_its_numbers(void **state)
{
    size_t count = brief ? 5003 : 1000003;
    float *numbers = malloc(2 * count * sizeof *numbers), *memory, results[4];
    double exact = 0, size = 0;

    (void)state;
    for (size_t i = 0; i < 2 * count; i++)
        numbers[i] = (float)(test_random(&seed) % 1000003) / 700001 - 0.6F;
    for (size_t i = 0; i < count; i++) {
        exact += (double)numbers[i] * numbers[count + i];
        size += fabs((double)numbers[i] * numbers[count + i]);
    }
    assert_ok(tutti_malloc(device, (2 * count + 4) * sizeof *memory, (void **)&memory));
    for (size_t skew = 0; skew < COUNT_OF(results); skew++) {
        float *x = memory + skew, *y = x + count + 1;
        tutti_stream *stream = streams[skew % 2];
        assert_ok(tutti_memcpy(x, numbers, count * sizeof *x, stream));
        assert_ok(tutti_memcpy(y, numbers + count, count * sizeof *y, stream));
        assert_ok(tutti_dot(x, y, &results[skew], count, TUTTI_F32, device, stream));
        assert_ok(tutti_stream_wait(stream));
        assert_memory_equal(&results[skew], &results[0], sizeof(float));
    }
    assert_true(fabs(results[0] - exact) < 1e-6 * size);
    tutti_free(memory);
    free(numbers);
}

/* Neither stream's partial sums may land among the other's, and a held stream reads nothing early. */
static void streams_keep_their_order_and_their_sums(void **state)
{
    enum { COUNT = 30011 };
    array x = new_array(TUTTI_F32, COUNT, 0, OWN, 3), y = new_array(TUTTI_F32, COUNT, 0, OWN, 3);
    float late = -1, early = -1, squares[2] = {0};
    tutti_stream *held;
    stream_gate gate;

    (void)state;
    if (brief)
        skip();
    assert_ok(tutti_stream_create(device, &held));
    gate_shut(&gate, held);
    assert_ok(tutti_dot(x.start, x.start, &late, COUNT, TUTTI_F32, device, held));
    assert_ok(tutti_scale(2, x.start, COUNT, TUTTI_F32, device, streams[1]));
    assert_ok(tutti_dot(y.start, y.start, &early, COUNT, TUTTI_F32, device, streams[1]));
    assert_ok(tutti_stream_wait(streams[1]));
    assert_true(late == -1);
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(held));
    for (size_t i = 0; i < COUNT; i++) {
        x.values[i] *= 2;
        squares[0] += (float)(x.values[i] * x.values[i]);
        squares[1] += (float)(y.values[i] * y.values[i]);
    }
    assert_true(late == squares[0] && early == squares[1]);
    gate_destroy(&gate);
    tutti_stream_destroy(held);
    check_and_free(&y);
    check_and_free(&x);
}

static void try_transpose(tutti_dtype dtype, size_t rows, size_t columns, size_t gap, place to_place)
{
    size_t from_stride = columns + gap, to_stride = rows + 2 * gap;
    array from = new_array(dtype, rows * from_stride, gap, OWN, 1 << 23);
    array to = new_array(dtype, columns * to_stride, gap, to_place, 1 << 23);

    assert_ok(tutti_transpose(from.start, gap ? from_stride : 0, to.start, gap ? to_stride : 0, rows, columns,
                              dtype, device, streams[gap > 0]));
    assert_ok(tutti_stream_wait(streams[1]));
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++)
            to.values[column * to_stride + row] = from.values[row * from_stride + column];
    }
    check_and_free(&to);
    check_and_free(&from);
}

static void matrices_of_any_shape(void **state)
{
    static const size_t shapes[][2] = {{0, 5}, {1, 1}, {1, 70}, {67, 130}, {64, 64}, {300, 1}, {515, 601}};

    (void)state;
    for (size_t i = 0; i < (brief ? 4 : COUNT_OF(shapes)); i++) {
        for (size_t j = 0; j < 4; j++)
            try_transpose(real_types[j % 2], shapes[i][0], shapes[i][1], j / 2 * 3, OWN);
    }
    for (place where = OWN; where < PLACES; where++)
        try_transpose(TUTTI_I32, 33, 7, 1, where);
}

static void bad_calls_are_refused(void **state)
{
    tutti_stream *foreign;
    float *x, *other, result;

    (void)state;
    assert_ok(tutti_malloc(device, 10 * sizeof *x, (void **)&x));
    assert_ok(tutti_malloc(bare_device(1), sizeof *x, (void **)&other));
    assert_ok(tutti_stream_create(bare_device(1), &foreign));
    assert_fails(tutti_scale(2, x, 11, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT,
                 "tutti_scale: x needs 44 bytes");
    assert_fails(tutti_scale(2, x, SIZE_MAX, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT, "overflows");
    assert_fails(tutti_scale(2, (char *)x + 1, 1, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT,
                 "not aligned");
    assert_fails(tutti_scale(2, x, 1, TUTTI_I32, device, NULL), TUTTI_ERR_UNSUPPORTED, "float64, not int32");
    assert_fails(tutti_scale(2, x, 1, (tutti_dtype)99, device, NULL), TUTTI_ERR_ARGUMENT, "99");
    assert_fails(tutti_scale(2, x, 1, TUTTI_F32, NULL, NULL), TUTTI_ERR_ARGUMENT, "the device is null");
    assert_fails(tutti_scale(2, x, 1, TUTTI_F32, device, foreign), TUTTI_ERR_ARGUMENT,
                 "stream is one of plain:0");
    assert_fails(tutti_axpy(2, other, x, 1, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT,
                 "x is memory of plain:0");
    assert_fails(tutti_axpy(2, x, x + 1, 2, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT, "overlaps y");
    assert_fails(tutti_add(x, NULL, x, 1, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT, "y is null");
    assert_fails(tutti_dot(x, x, NULL, 0, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT, "the result is null");
    assert_fails(tutti_transpose(x, 0, x, 0, 2, 2, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT, "overlaps");
    assert_fails(tutti_transpose(x, 1, x + 5, 0, 2, 2, TUTTI_F32, device, NULL), TUTTI_ERR_ARGUMENT,
                 "rows of 2 elements, but a stride of 1");
    assert_fails(tutti_transpose(x, 0, x + 5, 0, 2, 2, TUTTI_F16, device, NULL), TUTTI_ERR_UNSUPPORTED,
                 "4 or 8 bytes");
    assert_ok(tutti_add(NULL, NULL, NULL, 0, TUTTI_F32, device, NULL));
    assert_ok(tutti_dot(NULL, NULL, &result, 0, TUTTI_F32, device, NULL));
    assert_true(result == 0);
    tutti_stream_destroy(foreign);
    tutti_free(other);
    tutti_free(x);
}

static int run_suite(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_of_any_length_and_offset),
        cmocka_unit_test(vectors_in_any_memory),
        cmocka_unit_test(the_host_stands_in_for_missing_doubles),
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(a_dot_product_depends_only_on_its_numbers),
        cmocka_unit_test(streams_keep_their_order_and_their_sums),
        cmocka_unit_test(matrices_of_any_shape),
        cmocka_unit_test(bad_calls_are_refused),
    };

    print_message("on %s\n", device->info.name);
    assert_ok(tutti_stream_create(device, &streams[1]));
    int failures = cmocka_run_group_tests_name(device->info.name, tests, NULL, NULL);
    tutti_stream_destroy(streams[1]);
    return failures;
}

int main(int argc, char **argv)
{
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    brief = argc > 1 && !strcmp(argv[1], "brief");
    device = bare_device(0);
    if (brief)
        assert_ok(tutti_device_open("opencl", &device));
    int failures = run_suite();
    for (size_t i = 0; !brief && device_at(i); i++) {
        assert_ok(tutti_device_open(device_at(i)->info.name, &device));
        failures += run_suite();
    }
    return failures != 0;
}
