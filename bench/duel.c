#include "duel.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROUNDS = 64, SAMPLES = 24 };

static void fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static float *floats(size_t count)
{
    float *values = malloc(count * sizeof *values);

    if (!values)
        fail("malloc", "out of memory");
    return values;
}

/* From -1 to 1, with all bits random: a card is faster on tidy numbers. */
static float element(uint64_t matrix, size_t index)
{
    uint64_t bits = (index + (matrix << 40)) * 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return (float)(int32_t)(bits >> 32) * 0x1p-31F;
}

/* The first column is large enough that no earlier round's result passes for this one's. */
static float element_of_a(size_t side, size_t index, uint64_t round)
{
    return index < side ? 100 * element(2 + round, index) : element(0, index);
}

operands operands_make(size_t side, tutti_status (*allocate)(tutti_device *, size_t, void **),
                       tutti_device *device)
{
    size_t count = side * side;
    float *matrices[3];

    for (uint64_t which = 0; which < 3; which++) {
        float *host = floats(count);
        void *home = host;
        for (size_t i = 0; i < count; i++)
            host[i] = which < 2 ? element(which, i) : NAN;
        if (allocate) {
            require(allocate(device, count * sizeof *host, &home));
            require(tutti_memcpy(home, host, count * sizeof *host, NULL));
            free(host);
        }
        matrices[which] = home;
    }
    return (operands){side, matrices[0], matrices[1], matrices[2]};
}

void (*peer_function(const char *file, const char *name))(void)
{
    void *handle = dlopen(file, RTLD_NOW), *symbol = handle ? dlsym(handle, name) : NULL;
    void (*function)(void);

    if (!symbol)
        fail(file, dlerror());
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

static void check(const contender *one, uint64_t round)
{
    size_t side = one->x.side;

    for (size_t sample = 0; sample < SAMPLES; sample++) {
        size_t i = sample * 7 % SAMPLES * (side - 1) / (SAMPLES - 1), j = sample * (side - 1) / (SAMPLES - 1);
        double sum = 0, size = 0;
        float got;
        for (size_t l = 0; l < side; l++) {
            double term = (double)element_of_a(side, l * side + i, round) * element(1, j * side + l);
            sum += term;
            size += fabs(term);
        }
        require(tutti_memcpy(&got, &one->x.c[j * side + i], sizeof got, NULL));
        if (!(fabs(got - sum) < 2e-6 * size))
            fail(one->name, "a wrong result");
    }
}

static double time_once(const contender *one, double *share)
{
    static uint64_t round;
    size_t side = one->x.side;
    float *column = floats(side);
    double shares[2] = {1};
    tutti_gemm_args args = {sizeof args,     TUTTI_F32,     .order = TUTTI_COLUMN_MAJOR,
                            .m = side,       .n = side,     .k = side,
                            .a = one->x.a,   .b = one->x.b, .c = one->x.c,
                            .shares = shares};

    round++;
    for (size_t i = 0; i < side; i++)
        column[i] = element_of_a(side, i, round);
    require(tutti_memcpy(one->x.a, column, side * sizeof *column, NULL));
    free(column);
    setenv("TUTTI_GEMM_MEMORY", one->memory_limit ? one->memory_limit : "", 1);
    double start = now();
    if (one->multiply)
        one->multiply(one);
    else
        require(tutti_gemm(&args, one->devices, one->devices[1] ? 2 : 1, NULL));
    double seconds = now() - start;
    check(one, round);
    *share = shares[0];
    return seconds;
}

void duel(const contender *ours, const contender *peer, int rounds)
{
    static bool headed;
    double times[2][MOST_ROUNDS], ratios[MOST_ROUNDS], share, unused;
    double work = 2e-9 * pow((double)ours->x.side, 3);
    size_t count = rounds < MOST_ROUNDS ? (size_t)rounds : MOST_ROUNDS;

    time_once(ours, &share);
    time_once(peer, &unused);
    for (size_t i = 0; i < count; i++) {
        times[1][i] = time_once(peer, &unused);
        times[0][i] = time_once(ours, &share);
        ratios[i] = times[1][i] / times[0][i];
    }
    if (!headed)
        printf("%-34s %6s %10s %10s %6s %6s  %s\n", "case", "side", "GFLOP/s", "peer's", "ratio", "share",
               "peer");
    headed = true;
    printf("%-34s %6zu %10.1f %10.1f %6.3f %6.2f  %s\n", ours->name, ours->x.side,
           work / median(times[0], count), work / median(times[1], count), median(ratios, count), share,
           peer->name);
    fflush(stdout);
}
