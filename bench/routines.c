/* The routines beside cuBLAS on the first CUDA card, in alternating batches.
 *
 *     bench_routines ROWS COLUMNS DEVICE...
 *
 * Vectors have ROWS x COLUMNS elements. Prints the device, routine, type and bytes of an operand, both rates
 * (bytes read and written), and the median of Tutti's share. Without cuBLAS it prints Tutti's rate alone. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { BATCHES = 9, CALLS = 20, PERIOD = 1000003 };
typedef enum { ADD, AXPY, SCALE, DOT, TRANSPOSE, ROUTINES } routine;

static const struct {
    const char *name;
    int passes;
} routines[ROUTINES] = {{"add", 3}, {"axpy", 3}, {"scale", 2}, {"dot", 2}, {"transpose", 2}};

typedef struct {
    tutti_device *device;
    tutti_stream *stream;
    char *x, *y, *z;
} side;

/* By type: float, then double. */
static struct {
    void *handle;
    int (*pointer_mode)(void *, int);
    int (*axpy[2])(void *, int, const void *, const void *, int, void *, int);
    int (*scale[2])(void *, int, const void *, void *, int);
    int (*dot[2])(void *, int, const void *, int, const void *, int, void *);
    int (*geam[2])(void *, int, int, int, int, const void *, const void *, int, const void *, const void *,
                   int, void *, int);
} blas;

static size_t rows, columns;

static void fail(const char *what)
{
    fprintf(stderr, "%s\n", what);
    exit(1);
}

static void find(void *library, const char *name, void *function)
{
    void *found = dlsym(library, name);

    if (!found)
        fail(dlerror());
    memcpy(function, (const void *)&found, sizeof found);
}

static bool start_blas(side *peer)
{
    void *library = dlopen("libcublas.so.13", RTLD_NOW);
    int (*create)(void **), (*set_stream)(void *, void *);

    if (!library)
        library = dlopen("libcublas.so.12", RTLD_NOW);
    if (!library || tutti_device_open("cuda", &peer->device))
        return false;
    for (int wide = 0; wide < 2; wide++) {
        find(library, wide ? "cublasDaxpy_v2" : "cublasSaxpy_v2", (void *)&blas.axpy[wide]);
        find(library, wide ? "cublasDscal_v2" : "cublasSscal_v2", (void *)&blas.scale[wide]);
        find(library, wide ? "cublasDdot_v2" : "cublasSdot_v2", (void *)&blas.dot[wide]);
        find(library, wide ? "cublasDgeam" : "cublasSgeam", (void *)&blas.geam[wide]);
    }
    find(library, "cublasSetPointerMode_v2", (void *)&blas.pointer_mode);
    find(library, "cublasCreate_v2", (void *)&create);
    find(library, "cublasSetStream_v2", (void *)&set_stream);
    require(tutti_stream_create(peer->device, &peer->stream));
    if (create(&blas.handle) || set_stream(blas.handle, tutti_stream_native(peer->stream)))
        fail("cuBLAS does not start");
    return true;
}

/* Alpha is -1, since cuBLAS may skip a product with 1. The dot product stays on the card, as Tutti's does. */
static void run_blas(const side *s, routine which, tutti_dtype dtype)
{
    static const float narrow[] = {-1, 0, 1};
    static const double wide[] = {-1, 0, 1};
    int t = dtype == TUTTI_F64, m = (int)rows, n = (int)columns;
    const void *alpha = t ? (const void *)wide : narrow, *zero = t ? (const void *)&wide[1] : &narrow[1];
    const void *one = t ? (const void *)&wide[2] : &narrow[2];
    int failed = blas.pointer_mode(blas.handle, which == DOT);

    if (which == ADD)
        failed |= blas.geam[t](blas.handle, 0, 0, n, m, one, s->x, n, one, s->y, n, s->z, n);
    else if (which == AXPY)
        failed |= blas.axpy[t](blas.handle, m * n, alpha, s->x, 1, s->y, 1);
    else if (which == SCALE)
        failed |= blas.scale[t](blas.handle, m * n, alpha, s->x, 1);
    else if (which == DOT)
        failed |= blas.dot[t](blas.handle, m * n, s->x, 1, s->y, 1, s->z);
    else
        failed |= blas.geam[t](blas.handle, 1, 0, m, n, one, s->x, n, zero, s->z, m, s->z, m);
    if (failed)
        fail("a call of cuBLAS failed");
}

static void run_tutti(const side *s, routine which, tutti_dtype dtype)
{
    size_t count = rows * columns;

    if (which == ADD)
        require(tutti_add(s->x, s->y, s->z, count, dtype, s->device, s->stream));
    else if (which == AXPY)
        require(tutti_axpy(-1, s->x, s->y, count, dtype, s->device, s->stream));
    else if (which == SCALE)
        require(tutti_scale(-1, s->x, count, dtype, s->device, s->stream));
    else if (which == DOT)
        require(tutti_dot(s->x, s->y, s->z, count, dtype, s->device, s->stream));
    else
        require(tutti_transpose(s->x, 0, s->z, 0, rows, columns, dtype, s->device, s->stream));
}

/* Random numbers with all their digits in use, which repeat after a prime number of them. */
static double number(int vector, size_t index)
{
    uint64_t word = (index % PERIOD + (size_t)vector * PERIOD + 1) * UINT64_C(0x9e3779b97f4a7c15);

    word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (double)(word >> 11) * 0x1p-53 + 0.5;
}

static void fill(const side *s, char *to, int vector, tutti_dtype dtype)
{
    static double wide[PERIOD];
    static float narrow[PERIOD];
    size_t element = tutti_dtype_size(dtype), count = rows * columns, done = count < PERIOD ? count : PERIOD;

    for (size_t i = 0; i < done; i++)
        narrow[i] = (float)(wide[i] = number(vector, i));
    require(tutti_memcpy(to, dtype == TUTTI_F64 ? (void *)wide : narrow, done * element, s->stream));
    for (; done < count; done *= 2)
        require(tutti_memcpy(to + done * element, to, (count - done < done ? count - done : done) * element,
                             s->stream));
    require(tutti_stream_wait(s->stream));
}

static double expected(routine which, size_t index)
{
    size_t count = rows * columns;
    double sum = 0;

    if (which == TRANSPOSE)
        return number(0, index % rows * columns + index / rows);
    if (which != DOT)
        return (which == ADD ? 1 : -1) * number(0, index) + (which == SCALE ? 0 : number(1, index));
    for (size_t i = 0; i < PERIOD && i < count; i++) {
        size_t repeats = (count - i - 1) / PERIOD + 1;
        sum += (double)repeats * number(0, i) * number(1, i);
    }
    return sum;
}

/* Fresh operands, one call, and a look at elements all over its result. */
static void check(const side *s, void (*run)(const side *, routine, tutti_dtype), routine which,
                  tutti_dtype dtype)
{
    const char *result = which == AXPY ? s->y : which == SCALE ? s->x : s->z;
    size_t count = which == DOT ? 1 : rows * columns, element = tutti_dtype_size(dtype);
    float narrow = 0;
    double wide = 0;

    fill(s, s->x, 0, dtype);
    fill(s, s->y, 1, dtype);
    run(s, which, dtype);
    require(tutti_stream_wait(s->stream));
    for (size_t back = 0; back < count; back += count / 101 + 1) {
        size_t index = count - 1 - back;
        require(tutti_memcpy(dtype == TUTTI_F64 ? (void *)&wide : &narrow, result + index * element, element,
                             NULL));
        double right = expected(which, index), found = dtype == TUTTI_F64 ? wide : narrow;
        if (!(fabs(found - right) <= 1e-4 * (1 + fabs(right))))
            fail("a result is wrong");
    }
}

static double rate(const side *s, void (*run)(const side *, routine, tutti_dtype), routine which,
                   tutti_dtype dtype)
{
    double start = now();

    for (int i = 0; i < CALLS; i++)
        run(s, which, dtype);
    require(tutti_stream_wait(s->stream));
    return (double)(rows * columns * tutti_dtype_size(dtype)) * CALLS * routines[which].passes /
           (now() - start);
}

static void compare(const char *name, const side *ours, const side *peer, routine which, tutti_dtype dtype)
{
    double our_rates[BATCHES], peer_rates[BATCHES], shares[BATCHES];

    check(ours, run_tutti, which, dtype);
    if (peer->device)
        check(peer, run_blas, which, dtype);
    for (int batch = 0; batch < BATCHES; batch++) {
        our_rates[batch] = rate(ours, run_tutti, which, dtype);
        peer_rates[batch] = peer->device ? rate(peer, run_blas, which, dtype) : NAN;
        shares[batch] = our_rates[batch] / peer_rates[batch];
    }
    printf("%-10s %-10s %-8s %11zu %7.1f GB/s", name, routines[which].name, tutti_dtype_name(dtype),
           rows * columns * tutti_dtype_size(dtype), median(our_rates, BATCHES) * 1e-9);
    if (peer->device)
        printf(" %7.1f GB/s %5.1f%%", median(peer_rates, BATCHES) * 1e-9, median(shares, BATCHES) * 100);
    printf("\n");
    fflush(stdout);
}

static void allocate(side *s)
{
    char **buffers[] = {&s->x, &s->y, &s->z};

    for (int i = 0; i < 3; i++)
        require(tutti_malloc(s->device, rows * columns * sizeof(double), (void **)buffers[i]));
}

int main(int argc, char **argv)
{
    side peer = {0};

    rows = argc > 3 ? strtoul(argv[1], NULL, 10) : 0;
    columns = argc > 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (!rows || !columns || rows > INT32_MAX / columns) {
        fprintf(stderr, "usage: %s ROWS COLUMNS DEVICE... (fewer than 2^31 elements)\n", argv[0]);
        return 2;
    }
    if (start_blas(&peer))
        allocate(&peer);
    for (int i = 3; i < argc; i++) {
        side ours;
        require(tutti_device_open(argv[i], &ours.device));
        require(tutti_stream_create(ours.device, &ours.stream));
        allocate(&ours);
        for (tutti_dtype dtype = TUTTI_F32; dtype <= TUTTI_F64; dtype++) {
            for (routine which = 0; which < ROUTINES; which++)
                compare(argv[i], &ours, &peer, which, dtype);
        }
        tutti_free(ours.z);
        tutti_free(ours.y);
        tutti_free(ours.x);
        tutti_stream_destroy(ours.stream);
        tutti_device_close(ours.device);
    }
    return 0;
}
