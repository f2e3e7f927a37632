/* Transposes a matrix in the device's own memory with transpose.cl, on a stream, and times that with events.
 *
 *     ./transpose [DEVICE [ROWS COLUMNS]] */
#include "example.h"

int main(int argc, char **argv)
{
    size_t rows = number_or(1000, argc, argv, 2), columns = number_or(1500, argc, argv, 3), wrong = 0;
    size_t count = rows * columns, bytes = count * sizeof(float);
    tutti_source source = {
        .size = sizeof source, .path = beside_program("transpose.cl"), .options = "-DTILE=16"};
    tutti_range range = {.items = {count ? (columns + 15) / 16 * 16 : 0, (rows + 15) / 16 * 16},
                         .group = {16, 16}};
    tutti_device *device;
    tutti_kernel *kernel;
    tutti_stream *stream;
    tutti_event *start, *end;
    void *in, *out;
    double seconds;

    check(tutti_device_open(argc > 1 ? argv[1] : "cpu", &device));
    check(tutti_kernel_build(device, &source, "transpose", &kernel));
    check(tutti_stream_create(device, &stream));
    check(tutti_event_create(device, &start));
    check(tutti_event_create(device, &end));
    float *matrix = managed(device, rows, columns * sizeof *matrix);
    check(tutti_malloc(device, bytes, &in));
    check(tutti_malloc(device, bytes, &out));
    for (size_t i = 0; i < count; i++)
        matrix[i] = (float)i;

    tutti_arg args[] = {TUTTI_ARG_POINTER(in), TUTTI_ARG_POINTER(out), TUTTI_ARG_VALUE(rows),
                        TUTTI_ARG_VALUE(columns)};
    check(tutti_memcpy(in, matrix, bytes, stream));
    check(tutti_kernel_launch(kernel, range, args, 4,
                              stream)); /* a driver may finish compiling at the first launch */
    check(tutti_event_record(start, stream));
    check(tutti_kernel_launch(kernel, range, args, 4, stream));
    check(tutti_event_record(end, stream));
    check(tutti_memcpy(matrix, out, bytes, stream));
    check(tutti_stream_wait(stream));
    check(tutti_event_elapsed(start, end, &seconds));

    for (size_t i = 0; i < count; i++)
        wrong += matrix[i % columns * rows + i / columns] != (float)i;
    printf("%zu x %zu elements in %.3f ms, %zu wrong\n", rows, columns, seconds * 1e3, wrong);
    tutti_event_destroy(start);
    tutti_event_destroy(end);
    tutti_stream_destroy(stream);
    return wrong != 0;
}
