/* Blurs a picture of ever finer rings with filter.cl, over a range of two dimensions, and saves it as
 * filter.png.
 *
 *     ./filter [DEVICE [WIDTH HEIGHT]] */
#include "picture.h"

static int within(int value, int size)
{
    return value < 0 ? 0 : value >= size ? size - 1 : value;
}

int main(int argc, char **argv)
{
    static const int binomial[5] = {1, 4, 6, 4, 1}, total = 256;
    size_t columns = side_or(641, argc, argv, 2), rows = side_or(479, argc, argv, 3), wrong = 0;
    int width = (int)columns, height = (int)rows;
    tutti_device *device;
    tutti_kernel *kernel;

    check(tutti_device_open(argc > 1 ? argv[1] : "cpu", &device));
    check(tutti_kernel_load(device, beside_program("filter.cl"), "filter", &kernel));
    unsigned char *in = managed(device, rows, columns), *out = managed(device, rows, columns);
    int *weights = managed(device, 25, sizeof *weights);
    for (int i = 0; i < 25; i++)
        weights[i] = binomial[i / 5] * binomial[i % 5];
    for (int i = 0; i < width * height; i++) {
        int x = i % width - width / 2, y = i / width - height / 2;
        in[i] = (x * x + y * y) / (2 * width) % 2 ? 255 : 0;
    }

    tutti_arg args[] = {TUTTI_ARG_POINTER(in),  TUTTI_ARG_POINTER(out), TUTTI_ARG_POINTER(weights),
                        TUTTI_ARG_VALUE(total), TUTTI_ARG_VALUE(width), TUTTI_ARG_VALUE(height)};
    check(tutti_kernel_launch(kernel, (tutti_range){.items = {columns, rows}}, args, 6, NULL));

    for (int i = 0; i < width * height; i++) {
        int sum = total / 2;
        for (int k = 0; k < 25; k++)
            sum += weights[k] *
                   in[within(i / width + k / 5 - 2, height) * width + within(i % width + k % 5 - 2, width)];
        wrong += out[i] != sum / total;
    }
    save_png("filter.png", out, columns, rows, PNG_FORMAT_GRAY);
    printf("filter.png: %d x %d pixels, %zu wrong\n", width, height, wrong);
    return wrong != 0;
}
