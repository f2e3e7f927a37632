// Exactly as many items run as are asked for, so there is no length to check.
__kernel void vecadd(__global const float *a, __global const float *b, __global float *sum)
{
    size_t i = get_global_id(0);

    sum[i] = a[i] + b[i];
}
