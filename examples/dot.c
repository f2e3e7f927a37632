/* A dot product across ranks: each takes its part on its own device, and an allreduce adds the parts.
 *
 *     tutti run -n 3 --devices cpu,opencl,cuda ./dot [LENGTH] */
#include "example.h"

/* Small whole numbers, so that the sum is exact in any order. */
static float element(size_t index, size_t modulus)
{
    return (float)(index % modulus) - 3;
}

int main(int argc, char **argv)
{
    size_t n = number_or(1000003, argc, argv, 1);
    double expected = 0;
    tutti_comm *world;

    check(tutti_init(NULL, &world));
    size_t rank = (size_t)tutti_comm_rank(world), ranks = (size_t)tutti_comm_size(world);
    size_t first = n * rank / ranks, count = n * (rank + 1) / ranks - first;
    tutti_device *device = tutti_comm_device(world);
    float *x = managed(device, count, sizeof *x), *y = managed(device, count, sizeof *y), part;
    for (size_t i = 0; i < count; i++) {
        x[i] = element(first + i, 7);
        y[i] = element(first + i, 5);
    }

    check(tutti_dot(x, y, &part, count, TUTTI_F32, device, NULL));
    double sum = part;
    check(tutti_allreduce(&sum, &sum, 1, TUTTI_F64, TUTTI_SUM, world, NULL));

    for (size_t i = 0; i < n; i++)
        expected += element(i, 7) * element(i, 5);
    if (rank == 0)
        printf("the dot product of %zu elements on %zu ranks is %.0f, which is %s\n", n, ranks, sum,
               sum == expected ? "right" : "wrong");
    tutti_free(x);
    tutti_free(y);
    check(tutti_comm_destroy(world));
    return sum != expected;
}
