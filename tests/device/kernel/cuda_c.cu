// Ordinary CUDA C, with no extern "C".
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "suite_types.h"

__constant__ float weights[4];
__managed__ int launches = 5;

namespace tally {
__device__ uint64_t total;

__global__ void add(record whole, uint8_t small)
{
    atomicAdd((unsigned long long *)&total, whole.count + small);
}
}

__global__ void weigh(const float *__restrict__ in, float *out, size_t count)
{
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;

    if (i < count)
        out[i] = in[i] * weights[i % 4] + __half2float(__float2half(floorf(M_PI)));
    if (i == 0)
        launches++;
}

// Reverses `count` numbers through as much shared memory as the launch gives.
extern "C" __global__ void reverse(int *values, int count)
{
    extern __shared__ int copy[];

    for (int i = threadIdx.x; i < count; i += blockDim.x)
        copy[i] = values[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        values[i] = copy[count - 1 - i];
}

template <class T, int Factor> __global__ void scale(T *values)
{
    values[threadIdx.x] *= Factor;
}

__global__ void twin(int *) {}
__global__ void twin(float *) {}
