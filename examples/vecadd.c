/* Adds two vectors with vecadd.cl, on any device.
 *
 *     ./vecadd [cpu|cuda|opencl [LENGTH]] */
#include "example.h"

int main(int argc, char **argv)
{
    size_t n = number_or(1000003, argc, argv, 2), wrong = 0;
    tutti_device *device;
    tutti_kernel *kernel;

    check(tutti_device_open(argc > 1 ? argv[1] : "cpu", &device));
    check(tutti_kernel_load(device, beside_program("vecadd.cl"), "vecadd", &kernel));
    float *a = managed(device, n, sizeof *a), *b = managed(device, n, sizeof *b),
          *sum = managed(device, n, sizeof *sum);
    for (size_t i = 0; i < n; i++) {
        a[i] = (float)i + 1;
        b[i] = 1 / a[i];
    }
    tutti_arg args[] = {TUTTI_ARG_POINTER(a), TUTTI_ARG_POINTER(b), TUTTI_ARG_POINTER(sum)};
    check(tutti_kernel_launch(kernel, (tutti_range){.items = {n}}, args, 3, NULL));
    for (size_t i = 0; i < n; i++)
        wrong += sum[i] != a[i] + b[i];
    printf("%zu sums, %zu wrong\n", n, wrong);
    return wrong != 0;
}
