/* The routines, for numbers of BYTES bytes: floats if REAL is defined, else unsigned integers. */
#if BYTES == 8 && defined(REAL)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double number;
typedef double2 pack;
#elif BYTES == 8
typedef ulong number;
typedef ulong2 pack;
#elif defined(REAL)
typedef float number;
typedef float4 pack;
#else
typedef uint number;
typedef uint4 pack;
#endif

/* An item moves 16 bytes at a time. Which numbers share a pack depends only on their indices, so a sum's order
 * does not depend on where they lie; that decides only between one wide access and several narrow ones. */
#define WIDTH (16 / BYTES)
#if BYTES == 8
#define load_parts vload2
#define store_parts vstore2
#define sum_of(p) ((p).x + (p).y)
#else
#define load_parts vload4
#define store_parts vstore4
#define sum_of(p) (((p).x + (p).y) + ((p).z + (p).w))
#endif

/* An operand comes as a buffer and the bytes to skip in it. */
#define INPUT(name) __global const number *name, ulong name##_offset
#define OUTPUT(name) __global number *name, ulong name##_offset
#define SKIP(name) name += name##_offset / BYTES

bool is_aligned(__global const number *start)
{
    return (size_t)start % 16 == 0;
}

pack load(__global const number *start, size_t index, bool aligned)
{
    if (aligned)
        return ((__global const pack *)start)[index];
    return load_parts(index, start);
}

void store(__global number *start, size_t index, pack value)
{
    if (is_aligned(start))
        ((__global pack *)start)[index] = value;
    else
        store_parts(value, index, start);
}

/* In these three, an item takes one pack; the first few also take the numbers left over. */

__kernel void add(INPUT(x), INPUT(y), OUTPUT(sum), ulong count)
{
    size_t i = get_global_id(0), rest = count / WIDTH * WIDTH + i;

    SKIP(x), SKIP(y), SKIP(sum);
    if (i < count / WIDTH)
        store(sum, i, load(x, i, is_aligned(x)) + load(y, i, is_aligned(y)));
    if (rest < count)
        sum[rest] = x[rest] + y[rest];
}

#ifdef REAL

__kernel void axpy(number alpha, INPUT(x), OUTPUT(y), ulong count)
{
    size_t i = get_global_id(0), rest = count / WIDTH * WIDTH + i;

    SKIP(x), SKIP(y);
    if (i < count / WIDTH)
        store(y, i, alpha * load(x, i, is_aligned(x)) + load(y, i, is_aligned(y)));
    if (rest < count)
        y[rest] = alpha * x[rest] + y[rest];
}

__kernel void scale(number alpha, OUTPUT(x), ulong count)
{
    size_t i = get_global_id(0), rest = count / WIDTH * WIDTH + i;

    SKIP(x);
    if (i < count / WIDTH)
        store(x, i, alpha * load(x, i, is_aligned(x)));
    if (rest < count)
        x[rest] = alpha * x[rest];
}

/* Adds the items' values in a fixed tree. Only item 0 gets the sum. */
number add_up(number own, __local number *values)
{
    size_t item = get_local_id(0);

    values[item] = own;
    for (size_t reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach)
            values[item] = own = own + values[item + reach];
    }
    return own;
}

number add_products(__global const number *x, __global const number *y, size_t first, size_t end, size_t step,
                    bool aligned)
{
    number sum = 0;
    size_t i = first;

    for (; i + step < end; i += 2 * step) {
        pack a = load(x, i, aligned), b = load(y, i, aligned);
        pack c = load(x, i + step, aligned), d = load(y, i + step, aligned);
        pack products = a * b + c * d;
        sum += sum_of(products);
    }
    if (i < end) {
        pack products = load(x, i, aligned) * load(y, i, aligned);
        sum += sum_of(products);
    }
    return sum;
}

/* Each item takes `each` of its group's packs: on a GPU in turn with its neighbours, on a CPU in one run. */
__kernel void dot_parts(INPUT(x), INPUT(y), __global number *parts, ulong count, ulong each)
{
    __local number values[GROUP];
    size_t item = get_local_id(0), base = get_group_id(0) * GROUP * each;
    size_t rest = count / WIDTH * WIDTH + get_global_id(0);
#ifdef GPU
    size_t first = base + item, step = GROUP;
#else
    size_t first = base + item * each, step = 1;
#endif
    size_t end = first + each * step < count / WIDTH ? first + each * step : count / WIDTH;

    SKIP(x), SKIP(y);
    number sum = add_products(x, y, first, end, step, is_aligned(x) && is_aligned(y));
    if (rest < count)
        sum += x[rest] * y[rest];
    sum = add_up(sum, values);
    if (item == 0)
        parts[get_group_id(0)] = sum;
}

__kernel void dot_total(__global const number *parts, OUTPUT(total), ulong count)
{
    __local number values[GROUP];
    number sum = 0;

#pragma unroll 8
    for (uint i = (uint)get_local_id(0); i < (uint)count; i += GROUP)
        sum += parts[i];
    sum = add_up(sum, values);
    SKIP(total);
    if (get_local_id(0) == 0)
        *total = sum;
}

#else

#define ACROSS (GROUP < TILE ? GROUP : TILE)
#define DOWN (GROUP / ACROSS)

/* Each item's places in the tile. The bounds are constants, so that all its loads can be in flight at once. */
#define FOR_EACH_PLACE(row, column)                                     \
    _Pragma("unroll") for (uint r = 0, row = down; r < TILE; r += DOWN, row += DOWN) \
        for (uint c = 0, column = across; c < TILE; c += ACROSS, column += ACROSS)

/* A group turns one tile over in local memory, so that both its loads and its stores run along rows. The spare
 * column spreads a column's numbers over the banks. */
__kernel void transpose(INPUT(from), OUTPUT(to), ulong from_stride, ulong to_stride, ulong rows, ulong columns,
                        ulong tiles_down)
{
    __local number tile[TILE][TILE + 1];
    uint across = (uint)get_local_id(0) % ACROSS, down = (uint)get_local_id(0) / ACROSS;
    uint group = (uint)get_group_id(0);
    ulong top = (ulong)(group % (uint)tiles_down) * TILE, left = (ulong)(group / (uint)tiles_down) * TILE;
    bool whole = top + TILE <= rows && left + TILE <= columns;

    SKIP(from), SKIP(to);
    from += top * from_stride + left;
    to += left * to_stride + top;
    if (whole) {
        FOR_EACH_PLACE(row, column)
            tile[row][column] = from[row * from_stride + column];
    } else {
        FOR_EACH_PLACE(row, column)
            if (top + row < rows && left + column < columns)
                tile[row][column] = from[row * from_stride + column];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_PLACE(row, column)
        if (whole || (left + row < columns && top + column < rows))
            to[row * to_stride + column] = tile[column][row];
}

#endif
