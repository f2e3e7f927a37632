/* All ranks draw a Julia set into one shared image, each on its own device and in its own tint. Rank 0 checks
 * the picture and saves it as julia.png.
 *
 *     tutti run -n 4 --devices cpu,opencl ./julia [WIDTH HEIGHT] */
#include "julia.cl"
#include "picture.h"

enum { BAND_ROWS = 40 };

int main(int argc, char **argv)
{
    int width = (int)side_or(960, argc, argv, 1), height = (int)side_or(600, argc, argv, 2);
    size_t row_bytes = 3 * (size_t)width, wrong = 0;
    float pitch = 3.2F / (float)width;
    tutti_comm *world;
    tutti_dsm *dsm;
    tutti_kernel *kernel;
    void *shared, *view;

    check(tutti_init(NULL, &world));
    int rank = tutti_comm_rank(world), ranks = tutti_comm_size(world);
    tutti_device *device = tutti_comm_device(world);
    check(tutti_kernel_load(device, beside_program("julia.cl"), "julia", &kernel));
    check(tutti_dsm_create(world, &dsm));
    check(tutti_dsm_alloc(dsm, (size_t)height * row_bytes, NULL, &shared));
    unsigned char *image = shared;

    /* The bands are dealt round the ranks. A view lends one to the device, and closing it publishes the
     * pixels. */
    for (int top = rank * BAND_ROWS; top < height; top += ranks * BAND_ROWS) {
        size_t rows = (size_t)(height - top < BAND_ROWS ? height - top : BAND_ROWS);
        check(tutti_dsm_view_open(dsm, image + (size_t)top * row_bytes, rows * row_bytes, TUTTI_WRITE, device,
                                  NULL, &view));
        tutti_arg args[] = {TUTTI_ARG_POINTER(view), TUTTI_ARG_VALUE(top),   TUTTI_ARG_VALUE(width),
                            TUTTI_ARG_VALUE(height), TUTTI_ARG_VALUE(pitch), TUTTI_ARG_VALUE(rank)};
        check(tutti_kernel_launch(kernel, (tutti_range){.items = {(size_t)width, rows}}, args, 6, NULL));
        check(tutti_dsm_view_close(dsm, view, NULL));
    }
    check(tutti_dsm_barrier(dsm));

    if (rank == 0) {
        for (int i = 0; i < width * height; i++) {
            int steps = escape_time(i % width, i / width, width, height, pitch),
                owner = i / width / BAND_ROWS % ranks;
            for (int channel = 0; channel < 3; channel++)
                wrong += image[3 * i + channel] != shade(steps, owner, channel);
        }
        save_png("julia.png", image, (size_t)width, (size_t)height, PNG_FORMAT_RGB);
        printf("julia.png: %d x %d pixels from %d ranks, %zu wrong\n", width, height, ranks, wrong);
    }
    check(tutti_dsm_destroy(dsm));
    check(tutti_comm_destroy(world));
    return wrong != 0;
}
