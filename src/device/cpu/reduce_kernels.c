#include "device/cpu/reduce_kernels.h"

#include "base/util.h"

/* Holds a block of each waiting partial sum, and stays in the first-level cache. */
enum { TREE_POOL_BYTES = MAX_TREE_DEPTH * 256 };

static tutti_dtype unsigned_dtype(size_t bytes)
{
    return bytes == 1 ? TUTTI_U8 : bytes == 2 ? TUTTI_U16 : bytes == 4 ? TUTTI_U32 : TUTTI_U64;
}

static tutti_dtype partial_dtype(tutti_dtype dtype)
{
    return dtype_table[dtype].wide_bytes == dtype_table[dtype].bytes ? dtype : TUTTI_F32;
}

static bool needs_widening(const loop_shape *shape, int input)
{
    return partial_dtype(shape->dtype) != shape->dtype && !(shape->wide && shape->wide[input]);
}

/* Where the sign makes no difference, a signed type has no kernel of its own. */
static loop_fn find_kernel(const kernel_table *table, kernel_kind kind, tutti_dtype dtype, tutti_op op)
{
    if (!table->kernels[kind][dtype][op] && dtype_table[dtype].family == FAMILY_SIGNED)
        dtype = unsigned_dtype(dtype_table[dtype].bytes);
    return table->kernels[kind][dtype][op];
}

static loop_fn copy_kernel(const kernel_table *table, size_t bytes)
{
    return table->kernels[KERNEL_WIDEN][bytes == 16 ? TUTTI_COMPLEX_F64 : unsigned_dtype(bytes)][TUTTI_SUM];
}

/* The kernel that takes the partial sum of all inputs to the outputs. */
static loop_fn root_kernel(const kernel_table *table, const loop_shape *shape)
{
    if (!shape->ranks)
        return copy_kernel(table, dtype_table[shape->dtype].wide_bytes);
    return find_kernel(table, KERNEL_FINISH, shape->dtype, shape->op == TUTTI_AVG ? TUTTI_AVG : TUTTI_SUM);
}

/* A type that is its own partial sum needs no other kernels for those: without the division, a final result
 * differs only in having fixed NaNs. */
static loop_fn partial_kernel(const kernel_table *table, kernel_kind kind, const loop_shape *shape)
{
    return find_kernel(table, kind, partial_dtype(shape->dtype),
                       shape->op == TUTTI_AVG ? TUTTI_SUM : shape->op);
}

static loop_fn single_kernel(const kernel_table *table, const loop_shape *shape)
{
    kernel_kind kind = shape->inputs == 2 ? KERNEL_PAIR : KERNEL_SEVERAL;
    int widened = 0;

    for (int i = 0; i < shape->inputs; i++)
        widened += needs_widening(shape, i);
    if (shape->inputs == 1 && !widened)
        return root_kernel(table, shape);
    if (shape->inputs == 1)
        return shape->ranks ? NULL : table->kernels[KERNEL_WIDEN][shape->dtype][TUTTI_SUM];
    if (!shape->ranks)
        return widened ? NULL : partial_kernel(table, kind, shape);
    if (partial_dtype(shape->dtype) == shape->dtype || widened == shape->inputs)
        return find_kernel(table, kind, shape->dtype, shape->op);
    return NULL;
}

loop_fn kernels_select_reduce(const kernel_table *table, const loop_shape *shape)
{
    loop_fn kernel = shape->inputs <= MAX_KERNEL_INPUTS ? single_kernel(table, shape) : NULL;

    return kernel ? kernel : table->tree;
}

loop_fn kernels_select_relay(const kernel_table *table, const loop_shape *shape)
{
    bool suits =
        shape->inputs == 2 && shape->outputs == 2 && shape->ranks && !shape->wide && !shape->streaming;

    /* Only a signed sum is the unsigned one. */
    if (shape->op == TUTTI_AVG && dtype_table[shape->dtype].family == FAMILY_SIGNED)
        return NULL;
    return suits ? find_kernel(table, KERNEL_RELAY, shape->dtype, shape->op) : NULL;
}

loop_fn kernels_select_copy(const kernel_table *table, const loop_shape *shape)
{
    return copy_kernel(table, dtype_table[shape->dtype].bytes);
}

void kernels_run_tree(const kernel_table *table, const loop_shape *shape, void *const *operands, size_t first,
                      size_t count)
{
    /* Kernels read from their shape only what is not compiled in. */
    static const loop_shape inner = {.outputs = 1};
    const dtype_info *type = &dtype_table[shape->dtype];
    loop_fn widen = table->kernels[KERNEL_WIDEN][shape->dtype][TUTTI_SUM];
    loop_fn pair = partial_kernel(table, KERNEL_PAIR, shape), root = root_kernel(table, shape);
    size_t slot_bytes = TREE_POOL_BYTES >> log2_up((size_t)log2_up((size_t)shape->inputs) + 1);
    size_t block = slot_bytes >> log2_up(type->wide_bytes);
    _Alignas(CACHE_LINE) char pool[TREE_POOL_BYTES];
    char *stack[MAX_TREE_DEPTH]; /* each is its own slot of the pool, or still an input */

    stack[0] = pool;
    for (size_t at = first, end = first + count; at < end; at += block) {
        size_t elements = size_min(end - at, block), depth = 0;
        for (int i = 0; i < shape->inputs; i++, depth++) {
            char *input = operands[shape->outputs + i];
            if (needs_widening(shape, i)) {
                stack[depth] = pool + depth * slot_bytes;
                widen(&inner, (void *[]){stack[depth], input + at * type->bytes}, 0, elements);
            } else {
                stack[depth] = input + at * type->wide_bytes;
            }
            for (int merges = merges_after(i, shape->inputs); merges > 0 && depth > 0; merges--, depth--) {
                char *slot = pool + (depth - 1) * slot_bytes;
                pair(&inner, (void *[]){slot, stack[depth - 1], stack[depth]}, 0, elements);
                stack[depth - 1] = slot;
            }
        }
        void *last[] = {stack[0], stack[0], stack[0]};
        for (int i = 0; i < shape->outputs; i++)
            last[i] = (char *)operands[i] + at * (shape->ranks ? type->bytes : type->wide_bytes);
        root(shape, last, 0, elements);
    }
}

void kernels_run_unaligned(const loop_shape *shape, void *const *operands, size_t first, size_t count,
                           loop_fn kernel, size_t bytes)
{
    size_t gap = -((uintptr_t)operands[0] + first * bytes) % CACHE_LINE;
    /* Elements that straddle lines never reach a line's start. */
    size_t head = gap % bytes ? count : size_min(gap / bytes, count);
    loop_shape cached = *shape;

    cached.streaming = false;
    kernel(&cached, operands, first, head);
    kernel(shape, operands, first + head, count - head);
}
