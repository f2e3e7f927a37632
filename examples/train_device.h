/* Where train.c keeps its network, and how it runs the steps of train_steps.h there: as kernels on a device,
 * or as loops on the CPU. A device without a compiler still multiplies, from host memory. */
#ifndef TRAIN_DEVICE_H
#define TRAIN_DEVICE_H

#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

#include "train_steps.h"

#define LAUNCH(kernel, width, height, ...)                                                   \
    do {                                                                                     \
        tutti_arg args[] = {__VA_ARGS__};                                                    \
        tutti_range range = {.items = {(height) ? (width) : 0, (height)}};                   \
        check(tutti_kernel_launch(kernel, range, args, sizeof args / sizeof *args, stream)); \
    } while (0)

static size_t rank;
static tutti_device *device, *home; /* the rank's, and that of the network's memory */
static tutti_stream *stream;        /* null where the steps are loops */
static struct {
    tutti_kernel *add_bias, *softmax_loss, *gate_errors, *descend;
} kernels;

static inline void check(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "train: rank %zu: %s\n", rank, tutti_last_error());
        exit(1);
    }
}

static inline void device_start(tutti_device *chosen)
{
    device = chosen;
    check(tutti_device_open("cpu", &home));
    if (device == home || tutti_kernel_supported(device, TUTTI_OPENCL_C) != TUTTI_OK)
        return;
    home = device;
    check(tutti_stream_create(device, &stream));
    check(tutti_kernel_compile(device, STEPS_SOURCE, "add_bias", &kernels.add_bias));
    check(tutti_kernel_compile(device, STEPS_SOURCE, "softmax_loss", &kernels.softmax_loss));
    check(tutti_kernel_compile(device, STEPS_SOURCE, "gate_errors", &kernels.gate_errors));
    check(tutti_kernel_compile(device, STEPS_SOURCE, "descend", &kernels.descend));
}

static inline void *zeros(size_t count, size_t bytes_each)
{
    void *memory = calloc(count, bytes_each);

    if (!memory) {
        fprintf(stderr, "train: rank %zu: out of memory for %zu bytes\n", rank, count * bytes_each);
        exit(1);
    }
    return memory;
}

/* After the work queued so far. */
static inline void copy(float *to, const float *from, size_t count)
{
    check(tutti_memcpy(to, from, count * sizeof *to, stream));
    check(tutti_stream_wait(stream));
}

/* Zeros in the network's memory. */
static inline float *floats(size_t count)
{
    float *nothing = zeros(count, sizeof *nothing);
    void *memory;

    check(tutti_malloc(home, count * sizeof *nothing, &memory));
    copy(memory, nothing, count);
    free(nothing);
    return memory;
}

static inline void run_add_bias(float *matrix, const float *bias, size_t rows, size_t columns, float least)
{
    if (stream)
        LAUNCH(kernels.add_bias, columns, rows, TUTTI_ARG_POINTER(matrix), TUTTI_ARG_POINTER(bias),
               TUTTI_ARG_VALUE(columns), TUTTI_ARG_VALUE(least));
    else
        FOR_RANGE(columns, rows) add_bias(matrix, bias, columns, least);
}

static inline void run_softmax_loss(float *scores, const int *labels, float *losses, size_t images,
                                    size_t classes)
{
    if (stream)
        LAUNCH(kernels.softmax_loss, images, 1, TUTTI_ARG_POINTER(scores), TUTTI_ARG_POINTER(labels),
               TUTTI_ARG_POINTER(losses), TUTTI_ARG_VALUE(classes));
    else
        FOR_RANGE(images, 1) softmax_loss(scores, labels, losses, classes);
}

static inline void run_gate_errors(float *errors, const float *values, size_t count)
{
    if (stream)
        LAUNCH(kernels.gate_errors, count, 1, TUTTI_ARG_POINTER(errors), TUTTI_ARG_POINTER(values));
    else
        FOR_RANGE(count, 1) gate_errors(errors, values);
}

static inline void run_descend(float *weights, float *velocity, const float *gradient, size_t count,
                               float per_image, float rate)
{
    if (stream)
        LAUNCH(kernels.descend, count, 1, TUTTI_ARG_POINTER(weights), TUTTI_ARG_POINTER(velocity),
               TUTTI_ARG_POINTER(gradient), TUTTI_ARG_VALUE(per_image), TUTTI_ARG_VALUE(rate));
    else
        FOR_RANGE(count, 1) descend(weights, velocity, gradient, per_image, rate);
}

#endif
