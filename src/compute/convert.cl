/* Between a matrix of 16-bit floats, with `stride` elements to a column, and its float32 copy without gaps. */
__kernel void convert(__global float *wide, __global ushort *narrow, ulong rows, ulong stride, int is_bfloat,
                      int narrows)
{
    ulong row = get_global_id(0), column = get_global_id(1), at = column * stride + row;

    if (row >= rows)
        return;
    wide += column * rows + row;
    if (!narrows) {
        *wide = is_bfloat ? as_float((uint)narrow[at] << 16) : vload_half(at, (__global half *)narrow);
    } else if (is_bfloat) {
        uint bits = as_uint(*wide);
        narrow[at] = isnan(*wide) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    } else {
        vstore_half_rte(*wide, at, (__global half *)narrow);
    }
}
