// The kernels that the suite runs on every device.
#include "suite_types.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

__kernel void add(__global const float *restrict a, __global const float *const b, __global float *sum)
{
    size_t i = get_global_id(0);

    sum[i] = a[i] + b[i];
}

// Each item adds to the counter at its own place, so one that ran twice or not at all shows.
kernel void visit(global uchar *counters, ulong width, ulong height)
{
    counters[(get_global_id(2) * height + get_global_id(1)) * width + get_global_id(0)] += get_work_dim();
}

static int indices_agree(uint d)
{
    return get_global_id(d) == get_group_id(d) * get_local_size(d) + get_local_id(d) &&
           get_global_size(d) == get_num_groups(d) * get_local_size(d) && get_global_offset(d) == 0 &&
           get_local_id(d) < get_local_size(d) && get_group_id(d) < get_num_groups(d);
}

// The same for a kernel that knows its place in a group. It writes the group's size.
kernel void visit_in_groups(global ushort *counters)
{
    size_t at = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);

    if (indices_agree(0) && indices_agree(1) && indices_agree(2))
        counters[at] += get_local_size(0) * get_local_size(1) * get_local_size(2);
}

// Reverses each group's bytes through a local array, then sums them through a local argument.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void reverse_and_sum(global const uchar *in, global uchar *reversed,
                                                                               local char *pad, local int *scratch, global int *sums)
{
    __local uchar bytes[GROUP];
    local int offset;
    const int item = get_local_id(0);

    if (item == 0)
        offset = pad[0] = 7;
    scratch[item] = bytes[item] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    local const uchar *last = bytes + GROUP - 1;
    reversed[get_global_id(0)] = last[-item];
    for (int step = GROUP / 2; step; step /= 2) {
        if (item < step)
            scratch[item] += scratch[item + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0)
        sums[get_group_id(0)] = scratch[0] + offset + pad[0];
}

constant int primes[] = {2, 3, 5, 7};

kernel void take_values(char tiny, record whole, ushort small, float4 vector, constant record *table, global int *absent,
                        long wide, global long *out)
{
    out[0] = tiny + small + wide;
    out[1] = whole.tag + whole.values[99] + whole.count;
    out[2] = vector.x + 10 * vector.w;
    out[3] = table[1].count * primes[table[0].tag];
    out[4] = absent == 0;
}

kernel void count_atomically(global const uint *values, volatile global int *totals, global ulong *wide)
{
    local uint odd;
    uint value = values[get_global_id(0)];

    if (get_local_id(0) == 0)
        odd = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (value & 1)
        atomic_inc(&odd);
    atomic_min(totals + 1, (int)value);
    atomic_max((volatile global uint *)totals + 2, value);
    atomic_xor(totals + 3, (int)value);
    atomic_or(totals + 4, 1 << value % 20);
    atomic_and(totals + 5, ~(1 << value % 20));
    atomic_sub(totals + 6, 3);
    atomic_dec(totals + 7);
    if (atomic_cmpxchg(totals + 8, 0, 5) == 0)
        atomic_add(totals + 9, 1);
    atomic_xchg(totals + 10, 42);
    atom_add(wide, (ulong)value);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        atomic_add(totals, odd);
}

kernel void spin(global uint *state, uint rounds)
{
    uint x = *state;

    for (uint i = 0; i < rounds; i++)
        x = x * x + i;
    *state = x;
}

kernel void add_twice(global float *a, global const float *b)
{
    a[get_global_id(0)] += 2 * b[get_global_id(0)];
}

kernel void call_a_kernel(global float *a, global const float *b)
{
    add_twice(a, b);
}
