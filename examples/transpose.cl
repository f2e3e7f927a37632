// Each group turns one tile over in local memory, so that it both reads and writes along rows. TILE is an option.
__kernel void transpose(__global const float *in, __global float *out, ulong rows, ulong columns)
{
    __local float tile[TILE][TILE + 1]; // the spare column puts a column's elements in different banks
    size_t x = get_local_id(0), y = get_local_id(1);
    size_t left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;

    if (top + y < rows && left + x < columns)
        tile[y][x] = in[(top + y) * columns + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left + y < columns && top + x < rows)
        out[(left + y) * rows + top + x] = tile[x][y];
}
