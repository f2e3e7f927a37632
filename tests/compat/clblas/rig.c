#include "rig.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_SIDE = 12, ELEMENTS = 3 * (MOST_SIDE * (MOST_SIDE + 3) + 4) };

typedef struct {
    clblasTranspose trans;
    size_t offset, stride, row_step, column_step; /* the steps are those of op(X) */
} operand;

typedef struct {
    uint64_t state;
    bool wide, has_imaginary;
    clblasOrder order;
    size_t m, n, k, used;
    double complex alpha, beta, values[ELEMENTS];
    operand a, b, c;
} trial;

bool rig_open(rig *r, cl_command_queue_properties properties)
{
    cl_device_fp_config doubles = 0;
    cl_device_id devices[QUEUES];
    cl_platform_id platform;
    cl_uint count;

    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, QUEUES, devices, &count))
        return false;
    count = count < QUEUES ? count : QUEUES;
    clGetDeviceInfo(devices[0], CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
    r->has_doubles = doubles;
    r->context = clCreateContext(NULL, count, devices, NULL, NULL, NULL);
    for (cl_uint i = 0; i < QUEUES; i++) {
        r->queues[i] = clCreateCommandQueue(r->context, devices[i % count], properties, NULL);
        if (!r->queues[i])
            return false;
    }
    return true;
}

void rig_close(rig *r)
{
    for (size_t i = 0; i < QUEUES; i++) {
        clFinish(r->queues[i]);
        clReleaseCommandQueue(r->queues[i]);
    }
    clReleaseContext(r->context);
}

cl_mem rig_buffer(const rig *r, const void *contents, size_t bytes)
{
    return clCreateBuffer(r->context, CL_MEM_COPY_HOST_PTR, bytes, (void *)contents, NULL);
}

static size_t below(trial *t, size_t bound)
{
    t->state = t->state * 6364136223846793005 + 1442695040888963407;
    return (t->state >> 33) % bound;
}

static double complex small_number(trial *t, size_t most)
{
    double real = (double)below(t, 2 * most + 1) - (double)most;

    return real + (t->has_imaginary && real != 0 ? (double)below(t, 3) - 1 : 0) * I;
}

static double complex *element(trial *t, const operand *x, size_t row, size_t column)
{
    return &t->values[x->offset + row * x->row_step + column * x->column_step];
}

static double complex value_of(trial *t, const operand *x, size_t row, size_t column)
{
    return x->trans == clblasConjTrans ? conj(*element(t, x, row, column)) : *element(t, x, row, column);
}

static operand add_matrix(trial *t, size_t height, size_t width, clblasTranspose trans, bool read)
{
    bool by_rows = (t->order == clblasRowMajor) == (trans == clblasNoTrans);
    size_t stride = (by_rows ? width : height) + below(t, 4);
    operand x = {trans, (t->used + 1) | 1, stride, by_rows ? stride : 1, by_rows ? 1 : stride};

    t->used =
        height && width ? x.offset + (height - 1) * x.row_step + (width - 1) * x.column_step + 1 : x.offset;
    for (size_t i = 0; read && i < height * width; i++)
        *element(t, &x, i / width, i % width) = small_number(t, 4);
    return x;
}

static void make_trial(trial *t, const rig *r, uint64_t seed)
{
    *t = (trial){.state = seed, .wide = seed % 2 && r->has_doubles, .has_imaginary = seed / 2 % 2};
    for (size_t i = 0; i < ELEMENTS; i++)
        t->values[i] = NAN;
    t->order = (clblasOrder)below(t, 2);
    t->m = 1 + below(t, MOST_SIDE);
    t->n = 1 + below(t, MOST_SIDE);
    t->k = below(t, MOST_SIDE + 1);
    t->alpha = small_number(t, 2);
    t->beta = small_number(t, 1);
    t->a = add_matrix(t, t->m, t->k, (clblasTranspose)below(t, 3), t->alpha != 0);
    t->b = add_matrix(t, t->k, t->n, (clblasTranspose)below(t, 3), t->alpha != 0);
    t->c = add_matrix(t, t->m, t->n, clblasNoTrans, t->beta != 0);
}

static void multiply_plainly(trial *t)
{
    for (size_t i = 0; i < t->m * t->n; i++) {
        double complex sum = 0, *c = element(t, &t->c, i / t->n, i % t->n);
        for (size_t l = 0; t->alpha != 0 && l < t->k; l++)
            sum += value_of(t, &t->a, i / t->n, l) * value_of(t, &t->b, l, i % t->n);
        *c = t->alpha * sum + (t->beta != 0 ? t->beta * *c : 0);
    }
}

static clblasStatus multiply(const trial *t, cl_mem all, cl_uint count, cl_command_queue *queues,
                             cl_event *events)
{
    DoubleComplex alpha = doubleComplex(creal(t->alpha), cimag(t->alpha)),
                  beta = doubleComplex(creal(t->beta), cimag(t->beta));

#define ARGUMENTS(alpha, beta)                                                                     \
    t->order, t->a.trans, t->b.trans, t->m, t->n, t->k, alpha, all, t->a.offset, t->a.stride, all, \
        t->b.offset, t->b.stride, beta, all, t->c.offset, t->c.stride, count, queues, 0, NULL, events
#define NARROW(number) floatComplex((float)CREAL(number), (float)CIMAG(number))
    if (t->has_imaginary)
        return t->wide ? clblasZgemm(ARGUMENTS(alpha, beta))
                       : clblasCgemm(ARGUMENTS(NARROW(alpha), NARROW(beta)));
    return t->wide ? clblasDgemm(ARGUMENTS(CREAL(alpha), CREAL(beta)))
                   : clblasSgemm(ARGUMENTS((float)CREAL(alpha), (float)CREAL(beta)));
}

/* Real number `index` of the buffer. */
static double part_of(const trial *t, size_t index)
{
    if (!t->has_imaginary)
        return creal(t->values[index]);
    return index % 2 ? cimag(t->values[index / 2]) : creal(t->values[index / 2]);
}

bool rig_trial(const rig *r, uint64_t seed)
{
    union {
        float narrow[2 * ELEMENTS];
        double wide[2 * ELEMENTS];
    } data;
    cl_command_queue queues[QUEUES];
    cl_event events[QUEUES];
    trial t;

    make_trial(&t, r, seed);
    cl_uint count = 1 + (cl_uint)below(&t, QUEUES);
    for (size_t i = 0; i < count; i++)
        queues[i] = r->queues[below(&t, 8) ? i : 0];
    size_t parts = t.used << t.has_imaginary, bytes = parts * (t.wide ? sizeof(double) : sizeof(float));
    for (size_t i = 0; i < parts; i++) {
        if (t.wide)
            data.wide[i] = part_of(&t, i);
        else
            data.narrow[i] = (float)part_of(&t, i);
    }
    cl_mem all = rig_buffer(r, &data, bytes);
    cl_int status = multiply(&t, all, count, queues, events);
    bool queued = !status;
    if (queued)
        status = clEnqueueReadBuffer(queues[0], all, CL_TRUE, 0, bytes, &data, 1, &events[count - 1], NULL);
    for (size_t i = 0; queued && i < count; i++)
        clReleaseEvent(events[i]);
    clReleaseMemObject(all);

    multiply_plainly(&t);
    for (size_t i = 0; i < parts; i++) {
        double got = t.wide ? data.wide[i] : data.narrow[i], want = part_of(&t, i);
        if (status || (got != want && !(isnan(got) && isnan(want)))) {
            print_error("seed %llu: status %d, and number %zu is %g, not %g\n", (unsigned long long)seed,
                        status, i, got, want);
            return false;
        }
    }
    return true;
}
