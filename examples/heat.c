/* Heat spreading through a plate, by Jacobi's method. The plate is one array in shared memory: each rank
 * updates its own rows, and reads its neighbours' with plain loads, on whichever host they are.
 *
 *     tutti run -n 4 --emulate-hosts 2 ./heat [SIDE [SWEEPS [FILE]]] */
#include <inttypes.h>

#include "picture.h"

static size_t side;

/* Three round heaters and the cold rim keep their temperatures. */
static float fixed_temperature(size_t row, size_t column)
{
    static const float heaters[][3] = {{0.3F, 0.3F, 1}, {0.5F, 0.7F, 0.8F}, {0.75F, 0.4F, 0.6F}};

    for (size_t i = 0; i < sizeof heaters / sizeof *heaters; i++) {
        float y = (float)row / (float)side - heaters[i][0], x = (float)column / (float)side - heaters[i][1];
        if (x * x + y * y < 0.005F)
            return heaters[i][2];
    }
    return 0;
}

static void sweep(const float *from, float *to, const float *fixed, size_t first_row, size_t end_row)
{
    for (size_t row = first_row ? first_row : 1; row < end_row && row < side - 1; row++) {
        for (size_t at = row * side + 1; at < (row + 1) * side - 1; at++) {
            float mean = 0.25F * (from[at - side] + from[at + side] + from[at - 1] + from[at + 1]);
            to[at] = fixed[at] > 0 ? fixed[at] : mean;
        }
    }
}

/* From black through red and yellow to white. */
static void save(const float *plate, const char *path)
{
    unsigned char *pixels = malloc(3 * side * side);
    double sum = 0;

    if (!pixels)
        fail("no memory for the picture");
    for (size_t at = 0; at < side * side; at++) {
        for (size_t colour = 0; colour < 3; colour++) {
            float level = 3 * plate[at] - (float)colour;
            pixels[3 * at + colour] = (unsigned char)(255 * (level < 0 ? 0 : level > 1 ? 1 : level));
        }
        sum += plate[at];
    }
    save_png(path, pixels, side, side, PNG_FORMAT_RGB);
    printf("mean temperature %.12f, saved in %s\n", sum / (double)(side * side), path);
    free(pixels);
}

int main(int argc, char **argv)
{
    size_t sweeps = number_or(2000, argc, argv, 2);
    tutti_dsm_counters counters = {.size = sizeof counters};
    tutti_comm *world;
    tutti_dsm *dsm;
    void *plates[3]; /* two to swap, and the fixed temperatures */

    side = side_or(256, argc, argv, 1);
    check(tutti_init(&(tutti_config){.size = sizeof(tutti_config), .device = "cpu"}, &world));
    check(tutti_dsm_create(world, &dsm));
    for (int i = 0; i < 3; i++)
        check(tutti_dsm_alloc(dsm, side * side * sizeof(float), NULL, &plates[i]));

    /* Any division of the rows is right. This one is fast, since it nearly matches the pages' homes. */
    size_t rank = (size_t)tutti_comm_rank(world), size = (size_t)tutti_comm_size(world);
    size_t first_row = side * rank / size, end_row = side * (rank + 1) / size;
    float *fixed = plates[2];
    for (size_t at = first_row * side; at < end_row * side; at++)
        fixed[at] = fixed_temperature(at / side, at % side);
    for (size_t i = 0; i < sweeps; i++) {
        sweep(plates[i % 2], plates[1 - i % 2], fixed, first_row, end_row);
        check(tutti_dsm_barrier(dsm));
    }

    check(tutti_dsm_count(dsm, &counters));
    if (rank == 0) {
        printf("%zu sweeps on %zu ranks; rank 0 had %" PRIu64 " misses and fetched %" PRIu64 " bytes\n",
               sweeps, size, counters.misses, counters.bytes_fetched);
        save(plates[sweeps % 2], argc > 3 ? argv[3] : "heat.png");
    }
    check(tutti_dsm_destroy(dsm));
    check(tutti_comm_destroy(world));
    return 0;
}
