/* The element-wise steps of train.c, written once. The same text is OpenCL C for a device, and C for the CPU,
 * which so needs no OpenCL. */
#ifndef TRAIN_STEPS_H
#define TRAIN_STEPS_H

#include <math.h>
#include <stddef.h>

/* Without fused multiply-adds, ranks on different devices make the very same update to their weights. */
#define AS_BOTH(...)                                                                        \
    static const char STEPS_SOURCE[] = "#pragma OPENCL FP_CONTRACT OFF\n"                   \
                                       "#define expf exp\n#define logf log\n" #__VA_ARGS__; \
    __VA_ARGS__

/* In C, a loop over the range calls the step for each item. */
static size_t item[2];
#define FOR_RANGE(width, height)                     \
    for (item[1] = 0; item[1] < (height); item[1]++) \
        for (item[0] = 0; item[0] < (width); item[0]++)
#define get_global_id(dimension) item[dimension]
#define __kernel static inline
#define __global
typedef unsigned long ulong;

/* clang-format off */
AS_BOTH(

/* With `least` at 0 this is also the rectifier. */
__kernel void add_bias(__global float *matrix, __global const float *bias, ulong columns, float least)
{
    size_t at = get_global_id(1) * columns + get_global_id(0);
    float sum = matrix[at] + bias[get_global_id(0)];

    matrix[at] = sum > least ? sum : least;
}

/* Gives an image's cross-entropy loss, and turns its scores into that loss's gradient. */
__kernel void softmax_loss(__global float *all_scores, __global const int *labels, __global float *losses,
                           ulong classes)
{
    size_t image = get_global_id(0);
    __global float *scores = all_scores + image * classes;
    float top = scores[0], own = scores[labels[image]], sum = 0;

    for (size_t c = 1; c < classes; c++)
        top = scores[c] > top ? scores[c] : top;
    for (size_t c = 0; c < classes; c++) {
        scores[c] = expf(scores[c] - top);
        sum += scores[c];
    }
    for (size_t c = 0; c < classes; c++)
        scores[c] /= sum;
    scores[labels[image]] -= 1;
    losses[image] = logf(sum) + (top - own);
}

/* The rectifier passes an error back only where it passed a value on. */
__kernel void gate_errors(__global float *errors, __global const float *values)
{
    float error = errors[get_global_id(0)];

    errors[get_global_id(0)] = values[get_global_id(0)] > 0 ? error : 0;
}

/* Gradient descent with momentum and weight decay. */
__kernel void descend(__global float *weights, __global float *velocity, __global const float *gradient,
                      float per_image, float rate)
{
    size_t i = get_global_id(0);

    velocity[i] = 0.9F * velocity[i] + per_image * gradient[i] + 5e-4F * weights[i];
    weights[i] -= rate * velocity[i];
}

)
/* clang-format on */

#endif
