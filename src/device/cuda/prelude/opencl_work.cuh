// OpenCL C's work-items, barriers, atomics, loads and stores.
namespace tutti {

// A range may be launched in several pieces. Every function of the program is passed it.
struct tutti_range {
    size_t items[3], groups[3], first_group[3];
    uint dimensions;
};

extern __shared__ __align__(128) char tutti_local_memory[];

template <class P> __forceinline__ P tutti_local(P offset) { return (P)(tutti_local_memory + (size_t)offset); }

#define TUTTI_SIDE(sides, beyond) (d == 0 ? sides.x : d == 1 ? sides.y : d == 2 ? sides.z : beyond)
#define TUTTI_ELEMENT(array, beyond) (d == 0 ? array[0] : d == 1 ? array[1] : d == 2 ? array[2] : beyond)
__forceinline__ size_t get_local_id(uint d) { return TUTTI_SIDE(threadIdx, 0); }
__forceinline__ size_t get_local_size(uint d) { return TUTTI_SIDE(blockDim, 1); }
__forceinline__ size_t get_enqueued_local_size(uint d) { return get_local_size(d); }
__forceinline__ size_t get_local_linear_id() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__forceinline__ size_t get_global_offset(uint) { return 0; }
__forceinline__ uint get_work_dim(const tutti_range &at) { return at.dimensions; }
__forceinline__ size_t get_global_size(const tutti_range &at, uint d) { return TUTTI_ELEMENT(at.items, 1); }
__forceinline__ size_t get_num_groups(const tutti_range &at, uint d) { return TUTTI_ELEMENT(at.groups, 1); }

__forceinline__ size_t get_group_id(const tutti_range &at, uint d)
{
    return TUTTI_ELEMENT(at.first_group, 0) + TUTTI_SIDE(blockIdx, 0);
}

__forceinline__ size_t get_global_id(const tutti_range &at, uint d)
{
    return get_group_id(at, d) * get_local_size(d) + get_local_id(d);
}

__forceinline__ size_t get_global_linear_id(const tutti_range &at)
{
    return (get_global_id(at, 2) * at.items[1] + get_global_id(at, 1)) * at.items[0] + get_global_id(at, 0);
}

typedef uint cl_mem_fence_flags;

__forceinline__ void barrier(uint) { __syncthreads(); }
__forceinline__ void work_group_barrier(uint) { __syncthreads(); }
__forceinline__ void mem_fence(uint flags) { flags & 2 ? __threadfence() : __threadfence_block(); }
__forceinline__ void read_mem_fence(uint flags) { mem_fence(flags); }
__forceinline__ void write_mem_fence(uint flags) { mem_fence(flags); }

// CUDA's atomics know long long, not long, and for most operations only without a sign.
template <class T> __forceinline__ auto tutti_word(volatile T *p)
{
    static_assert(sizeof(T) >= 4 && !tutti_real<T>, "atomics need integers of 32 or 64 bits");
    if constexpr (sizeof(T) == 4)
        return (uint *)p;
    else
        return (unsigned long long *)p;
}

template <class T> __forceinline__ auto tutti_number(volatile T *p)
{
    if constexpr (!tutti_signed<T>)
        return tutti_word(p);
    else if constexpr (sizeof(T) == 4)
        return (int *)p;
    else
        return (long long *)p;
}

template <class T> __forceinline__ T tutti_exchange(volatile T *p, T value)
{
    if constexpr (tutti_same<T, float>)
        return atomicExch((float *)p, value);
    else
        return atomicExch(tutti_word(p), value);
}

#define TUTTI_ATOMIC(name, parameters, ...)                                                        \
    template <class T, class... A> __forceinline__ T atomic_##name(volatile T *p, A... arguments)  \
    { return [p] parameters { return T(__VA_ARGS__); }(arguments...); }                            \
    template <class... A> __forceinline__ auto atom_##name(A... arguments) { return atomic_##name(arguments...); }
TUTTI_ATOMIC(add, (T x), atomicAdd(tutti_word(p), x))
TUTTI_ATOMIC(sub, (T x), atomicAdd(tutti_word(p), -tutti_unsigned<T>(x)))
TUTTI_ATOMIC(inc, (), atomicAdd(tutti_word(p), 1))
TUTTI_ATOMIC(dec, (), atomicAdd(tutti_word(p), T(-1)))
TUTTI_ATOMIC(min, (T x), atomicMin(tutti_number(p), x))
TUTTI_ATOMIC(max, (T x), atomicMax(tutti_number(p), x))
TUTTI_ATOMIC(and, (T x), atomicAnd(tutti_word(p), x))
TUTTI_ATOMIC(or, (T x), atomicOr(tutti_word(p), x))
TUTTI_ATOMIC(xor, (T x), atomicXor(tutti_word(p), x))
TUTTI_ATOMIC(xchg, (T x), tutti_exchange(p, x))
TUTTI_ATOMIC(cmpxchg, (T expected, T x), atomicCAS(tutti_word(p), expected, x))

__forceinline__ float vload_half(size_t offset, const half *p)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(p[offset].bits));
    return value;
}

template <class T> __forceinline__ void vstore_half(T value, size_t offset, half *p)
{
    ushort bits;
    if constexpr (sizeof(T) == 8)
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(double(value)));
    else
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(float(value)));
    p[offset].bits = bits;
}

template <class T> __forceinline__ void vstore_half_rte(T value, size_t offset, half *p) { vstore_half(value, offset, p); }

template <class T> __forceinline__ T tutti_read(const T *p) { return *p; }
template <class T, class V> __forceinline__ void tutti_write(T *p, V value) { *p = value; }
__forceinline__ float tutti_read(const half *p) { return vload_half(0, p); }
template <class V> __forceinline__ void tutti_write(half *p, V value) { vstore_half(value, 0, p); }

// The address need only suit one lane. Where it suits the whole vector, one instruction moves 16 bytes.
template <int N, class T> __forceinline__ auto tutti_load(const T *p)
{
    tutti_vector<decltype(tutti_read(p)), N> value{0};
    if (N != 3 && !tutti_same<T, half> && (size_t)p % sizeof value == 0)
        return *(const decltype(value) *)p;
#pragma unroll
    for (int i = 0; i < N; i++)
        value.s[i] = tutti_read(p + i);
    return value;
}

template <int N, class V, class T> __forceinline__ void tutti_store(V value, T *p)
{
    static_assert(tutti_lanes<V> == N || tutti_lanes<V> == 1, "vstore of a vector of another length");
    if constexpr (N != 3 && tutti_same<V, tutti_vector<T, N>>) {
        if ((size_t)p % sizeof value == 0)
            return (void)(*(V *)p = value);
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        tutti_write(p + i, tutti_lane(value, i));
}

#define TUTTI_MOVES(load, store, N)                                                                          \
    template <class T> __forceinline__ auto load(size_t offset, const T *p) { return tutti_load<N>(p + N * offset); } \
    template <class V, class T> __forceinline__ void store(V value, size_t offset, T *p)                     \
    { tutti_store<N>(value, p + N * offset); }
#define TUTTI_WIDTH(N) TUTTI_MOVES(vload##N, vstore##N, N) TUTTI_MOVES(vload_half##N, vstore_half##N, N)
TUTTI_WIDTH(2) TUTTI_WIDTH(3) TUTTI_WIDTH(4) TUTTI_WIDTH(8) TUTTI_WIDTH(16)

// The group copies at once, and waiting is a barrier.
typedef int event_t;

template <class T>
__forceinline__ event_t async_work_group_strided_copy(T *to, const T *from, size_t count, size_t stride, event_t)
{
    size_t to_stride = __isShared(to) ? 1 : stride, from_stride = __isShared(to) ? stride : 1;
    for (size_t i = get_local_linear_id(); i < count; i += blockDim.x * blockDim.y * blockDim.z)
        to[i * to_stride] = from[i * from_stride];
    return 1;
}

template <class T> __forceinline__ event_t async_work_group_copy(T *to, const T *from, size_t count, event_t event)
{
    return async_work_group_strided_copy(to, from, count, 1, event);
}

__forceinline__ void wait_group_events(int, event_t *) { __syncthreads(); }
__forceinline__ void prefetch(const void *, size_t) {}

}
