/* Traces spheres with raytrace.cl, whose scene is in constant memory, and saves the picture as raytrace.png.
 *
 *     ./raytrace [DEVICE [WIDTH HEIGHT]] */
#include <tgmath.h>

#include "picture.h"

/* As much of OpenCL C as the tracer needs in order to be C. */
#define __constant const
typedef float float4 __attribute__((vector_size(16)));

static float dot(float4 a, float4 b)
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static float4 normalize(float4 v)
{
    return v / sqrt(dot(v, v));
}

#include "raytrace.cl"

static const sphere spheres[] = {
    {{0, -60, 0}, {0.55F, 0.5F, 0.42F}, 60, 0.1F},
    {{0, 1.2F, 1}, {0.9F, 0.9F, 0.9F}, 1.2F, 0.8F},
    {{-2.2F, 0.76F, -0.2F}, {0.9F, 0.1F, 0.05F}, 0.8F, 0.15F},
    {{2.1F, 0.66F, -0.4F}, {0.05F, 0.3F, 0.9F}, 0.7F, 0.15F},
    {{-0.7F, 0.32F, -1.6F}, {1, 0.7F, 0.05F}, 0.35F, 0.2F},
    {{0.8F, 0.27F, -1.8F}, {0.1F, 0.7F, 0.2F}, 0.3F, 0.1F},
};

int main(int argc, char **argv)
{
    size_t columns = side_or(800, argc, argv, 2), rows = side_or(500, argc, argv, 3), different = 0;
    int width = (int)columns, height = (int)rows, count = sizeof spheres / sizeof *spheres;
    tutti_device *device;
    tutti_kernel *kernel;
    void *scene;

    check(tutti_device_open(argc > 1 ? argv[1] : "cpu", &device));
    check(tutti_kernel_load(device, beside_program("raytrace.cl"), "raytrace", &kernel));
    check(tutti_malloc(device, sizeof spheres, &scene));
    check(tutti_memcpy(scene, spheres, sizeof spheres, NULL));
    unsigned char *image = managed(device, rows, 3 * columns);
    tutti_arg args[] = {TUTTI_ARG_POINTER(image), TUTTI_ARG_POINTER(scene), TUTTI_ARG_VALUE(count),
                        TUTTI_ARG_VALUE(width), TUTTI_ARG_VALUE(height)};
    check(tutti_kernel_launch(kernel, (tutti_range){.items = {columns, rows}}, args, 5, NULL));

    /* Devices round differently, so a ray that grazes a sphere may hit it on one and miss it on another. */
    for (size_t i = 0; i < rows * columns; i++) {
        size_t y = i / columns, x = i % columns;
        float4 colour = trace(spheres, count, ((float)x - 0.5F * (float)width) / (float)height,
                              0.5F - (float)y / (float)height);
        float error = 0;
        for (size_t channel = 0; channel < 3; channel++)
            error += fabs(255 * sqrt(colour[channel]) - (float)image[3 * i + channel]);
        different += error > 6;
    }
    save_png("raytrace.png", image, columns, rows, PNG_FORMAT_RGB);
    printf("raytrace.png: %d x %d pixels, %zu unlike the CPU's\n", width, height, different);
    return different > rows * columns / 1000;
}
