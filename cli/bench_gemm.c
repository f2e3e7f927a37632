/* `tutti bench gemm`: times products on this process's devices, and checks a sample of each result. */
#include <complex.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/types.h"
#include "base/util.h"
#include "bench.h"
#include "command.h"
#include "device/device.h"
#include "gemm_devices.h"
#include "json.h"
#include "options.h"

enum { MEMORY_MALLOC, MEMORY_PINNED, MEMORY_DEVICE, SAMPLES = 32, WINDOW = 65536 };

static const char *const memory_names[] = {"malloc", "pinned", "device"};

typedef struct {
    gemm_devices on;
    tutti_dtype dtype;
    int memory, iterations;
    bool as_json;
    json_writer json;
} session;

typedef struct {
    tutti_gemm_args args;
    void *matrices[MATRIX_COUNT];
    double seconds, shares[GEMM_MOST_DEVICES];
    int wrong;
} row;

static size_t parts_of(tutti_dtype dtype)
{
    return dtype_table[dtype].family == FAMILY_COMPLEX ? 2 : 1;
}

/* Real number `index` of a matrix is from 1 to 2 in either sign, with every bit of its fraction random. */
static double number(tutti_dtype dtype, int which, size_t index, uint64_t *encoded)
{
    int mantissa = mantissa_bits(dtype);
    uint64_t random = hash_mix(hash_mix(0, (uint64_t)which), index), fraction = random >> (64 - mantissa);
    uint64_t sign = UINT64_C(1) << (8 * tutti_dtype_size(dtype) / parts_of(dtype) - 1);

    *encoded = (random & 1 ? sign : 0) | (sign / 2 - 1) >> mantissa << mantissa | fraction;
    return (random & 1 ? -1 : 1) * (1 + (double)fraction / (double)(UINT64_C(1) << mantissa));
}

static double complex element(tutti_dtype dtype, int which, size_t index)
{
    uint64_t unused;

    if (parts_of(dtype) == 1)
        return number(dtype, which, index, &unused);
    return number(dtype, which, 2 * index, &unused) + number(dtype, which, 2 * index + 1, &unused) * I;
}

/* C starts as NaN. */
static tutti_status fill(char *home, tutti_dtype dtype, int which, size_t elements)
{
    static char window[WINDOW * sizeof(double)];
    size_t count = elements * parts_of(dtype), bytes = tutti_dtype_size(dtype) / parts_of(dtype);

    for (size_t first = 0; first < count; first += WINDOW) {
        size_t length = size_min(WINDOW, count - first);
        for (size_t i = 0; i < length; i++) {
            uint64_t encoded = UINT64_MAX;
            if (which != MATRIX_C)
                number(dtype, which, first + i, &encoded);
            memcpy(window + i * bytes, &encoded, bytes);
        }
        TRY(tutti_memcpy(home + first * bytes, window, length * bytes, NULL));
    }
    return TUTTI_OK;
}

/* The first device that is not the CPU, if there is one. */
static tutti_device *home_device(const session *s)
{
    for (size_t i = 0; i < s->on.count; i++) {
        if (s->on.devices[i] != device_cpu())
            return s->on.devices[i];
    }
    return device_cpu();
}

static tutti_status make_matrices(const session *s, row *r)
{
    const tutti_gemm_args *args = &r->args;
    size_t counts[] = {args->m * args->k, args->k * args->n, args->m * args->n};
    const tutti_device *home = s->memory == MEMORY_DEVICE ? home_device(s) : device_cpu();
    double total = (double)(counts[0] + counts[1]) * (double)tutti_dtype_size(args->dtype) +
                   (double)counts[2] * (double)tutti_dtype_size(args->c_dtype);

    if (total > (double)home->info.memory_bytes)
        return error_set(TUTTI_ERR_MEMORY, "the matrices of %zux%zux%zu take %.3g GiB, but %s has %.3g",
                         args->m, args->n, args->k, total / GIB, home->info.name,
                         (double)home->info.memory_bytes / GIB);
    for (int i = 0; i < MATRIX_COUNT; i++) {
        tutti_dtype dtype = i == MATRIX_C ? args->c_dtype : args->dtype;
        size_t bytes = counts[i] * tutti_dtype_size(dtype);
        if (s->memory != MEMORY_MALLOC)
            TRY((s->memory == MEMORY_PINNED ? tutti_malloc_pinned : tutti_malloc)(home_device(s), bytes,
                                                                                  &r->matrices[i]));
        else if (!(r->matrices[i] = malloc(bytes)))
            return error_no_memory("a matrix");
        TRY(fill(r->matrices[i], dtype, i, counts[i]));
    }
    return TUTTI_OK;
}

/* The samples run from one corner of C to the other. Sums of random signs stay near the root of k, so their
 * rounding errors add up to about k times the precision. */
static tutti_status count_wrong(row *r)
{
    const tutti_gemm_args *args = &r->args;
    size_t bytes = tutti_dtype_size(args->c_dtype);
    bool wide = bytes / parts_of(args->c_dtype) == sizeof(double);

    for (size_t sample = 0; sample < SAMPLES; sample++) {
        size_t i = sample * (args->m - 1) / (SAMPLES - 1),
               j = sample * 7 % SAMPLES * (args->n - 1) / (SAMPLES - 1);
        double complex sum = 0;
        scalar got = {.wide = {0}};
        for (size_t l = 0; l < args->k; l++)
            sum += element(args->dtype, MATRIX_A, i * args->k + l) *
                   element(args->dtype, MATRIX_B, l * args->n + j);
        TRY(tutti_memcpy(&got, (char *)args->c + (i * args->n + j) * bytes, bytes, NULL));
        double complex value = wide ? got.wide[0] + got.wide[1] * I : got.narrow[0] + got.narrow[1] * I;
        r->wrong += !(cabs(value - sum) <= 64 * (double)args->k * (wide ? 0x1p-53 : 0x1p-24));
    }
    return TUTTI_OK;
}

static tutti_status measure(const session *s, row *r)
{
    int calls = 0;

    TRY(make_matrices(s, r));
    r->args.a = r->matrices[MATRIX_A];
    r->args.b = r->matrices[MATRIX_B];
    r->args.c = r->matrices[MATRIX_C];
    r->args.shares = r->shares;
    TRY(tutti_gemm(&r->args, s->on.devices, s->on.count, NULL));
    double start = clock_now();
    do
        TRY(tutti_gemm(&r->args, s->on.devices, s->on.count, NULL));
    while (++calls < s->iterations || (!s->iterations && clock_now() - start < 0.25));
    r->seconds = (clock_now() - start) / calls;
    return count_wrong(r);
}

static void print_head(session *s)
{
    if (!s->as_json) {
        printf("# gemm, %s, in %s memory\n", tutti_dtype_name(s->dtype), memory_names[s->memory]);
        for (size_t i = 0; i < s->on.count; i++)
            printf("#   %s  %s\n", s->on.devices[i]->info.name, s->on.devices[i]->info.model);
        printf("#%9s %9s %9s %12s %10s %6s  shares\n", "m", "n", "k", "time (ms)", "GFLOP/s", "wrong");
        return;
    }
    json_begin_object(&s->json, NULL);
    json_integer(&s->json, "format", 1);
    json_string(&s->json, "type", tutti_dtype_name(s->dtype));
    json_string(&s->json, "memory", memory_names[s->memory]);
    json_begin_array(&s->json, "devices");
    for (size_t i = 0; i < s->on.count; i++)
        json_string(&s->json, NULL, s->on.devices[i]->info.name);
    json_end_array(&s->json);
    json_begin_array(&s->json, "results");
}

static void print_row(session *s, const row *r)
{
    const tutti_gemm_args *args = &r->args;
    double rate = (parts_of(args->dtype) == 2 ? 8e-9 : 2e-9) * (double)(args->m * args->n) * (double)args->k /
                  r->seconds;

    if (!s->as_json) {
        printf("%10zu %9zu %9zu %12.3f %10.1f %6d", args->m, args->n, args->k, r->seconds * 1e3, rate,
               r->wrong);
        for (size_t i = 0; i < s->on.count; i++)
            printf("  %s %.0f%%", s->on.devices[i]->info.name, 100 * r->shares[i]);
        printf("\n");
        fflush(stdout);
        return;
    }
    json_begin_object(&s->json, NULL);
    json_integer(&s->json, "m", (int64_t)args->m);
    json_integer(&s->json, "n", (int64_t)args->n);
    json_integer(&s->json, "k", (int64_t)args->k);
    json_number(&s->json, "time_us", r->seconds * 1e6);
    json_number(&s->json, "gflops", rate);
    json_integer(&s->json, "wrong", r->wrong);
    json_begin_array(&s->json, "shares");
    for (size_t i = 0; i < s->on.count; i++)
        json_number(&s->json, NULL, r->shares[i]);
    json_end_array(&s->json);
    json_end_object(&s->json);
}

/* "4096", or "1000x20x300" for m, n and k. */
static tutti_status read_shape(const char *word, tutti_dtype dtype, tutti_gemm_args *args)
{
    size_t sides[3] = {0}, count = 0;
    char *end = (char *)word;

    do {
        const char *at = end + (count > 0);
        sides[count] = isdigit((unsigned char)*at) ? strtoul(at, &end, 10) : 0;
    } while (sides[count] - 1 < INT_MAX && ++count < 3 && tolower((unsigned char)*end) == 'x');
    if (*end || (count != 1 && count != 3))
        return error_set(TUTTI_ERR_ARGUMENT,
                         "\"%.100s\" is no size; write 4096 or 1000x20x300, with sides from 1 to %d", word,
                         INT_MAX);
    *args = (tutti_gemm_args){sizeof *args,
                              dtype,
                              tutti_dtype_size(dtype) == 2 ? TUTTI_F32 : dtype,
                              .m = sides[0],
                              .n = sides[count / 3],
                              .k = sides[count - 1]};
    return TUTTI_OK;
}

static int run_rows(session *s, const char *const *sizes)
{
    int status = EXIT_SUCCESS;

    print_head(s);
    for (; *sizes && !status; sizes++) {
        row r = {0};
        if (read_shape(*sizes, s->dtype, &r.args) || measure(s, &r))
            status = complain(EXIT_FAULT, "%s", tutti_last_error());
        else
            print_row(s, &r);
        if (r.wrong)
            status = complain(EXIT_FAULT, "%d of %d sampled elements of C are wrong", r.wrong, SAMPLES);
        for (int i = 0; i < MATRIX_COUNT; i++)
            (s->memory == MEMORY_MALLOC ? free : tutti_free)(r.matrices[i]);
    }
    if (s->as_json) {
        json_end_array(&s->json);
        json_end_object(&s->json);
    }
    return status;
}

int bench_gemm(int argc, char **argv)
{
    static const char *const usual[] = {"256", "512", "1024", "2048", "4096", NULL};
    const char *devices = "all", *type = "float32";
    session s = {.json.out = stdout};
    tutti_gemm_args unused;
    const option options[] = {
        {0, "devices", "LIST", "those that share each product, as cpu,cuda:0 (all)", .string = &devices},
        {'d', "datatype", "TYPE", "the inputs' type; 16-bit ones give float32 (float32)", .string = &type},
        {0, "memory", "malloc|pinned|device",
         "where the matrices lie; device is the first that is not the CPU (malloc)", .choice = &s.memory},
        {0, "iters", "N", "timed calls at each size (as many as take a quarter of a second)",
         .integer = &s.iterations, .least = 1, .most = INT_MAX},
        {0, "json", NULL, "print JSON instead of a table", .flag = &s.as_json},
    };
    const syntax form = {.usage = "gemm [SIZE...] [FLAG...]",
                         .description =
                             "Times matrix products after one untimed call, and prints each device's share.\n"
                             "A SIZE is one side, or MxNxK. Without any, the sides double from 256 to 4096.",
                         .options = options,
                         .option_count = ARRAY_LENGTH(options),
                         .most_operands = INT_MAX};
    int count = options_parse(&form, argc, argv);

    if (dtype_parse(type, &s.dtype) || product_check_types(s.dtype, s.dtype))
        return complain(EXIT_USAGE, "%s", tutti_last_error());
    for (int i = 1; i <= count; i++) {
        if (read_shape(argv[i], s.dtype, &unused))
            return complain(EXIT_USAGE, "%s", tutti_last_error());
    }
    tutti_status status = gemm_devices_open(devices, s.dtype, &s.on);
    if (status)
        return complain(status == TUTTI_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAULT, "%s", tutti_last_error());
    return run_rows(&s, count ? (const char *const *)argv + 1 : usual);
}
