// Convolves a grey image with 5 by 5 weights. Beyond an edge, the edge's pixels repeat.
__kernel void filter(__global const uchar *in, __global uchar *out, __constant int *weights, int total, int width,
                     int height)
{
    int x = get_global_id(0), y = get_global_id(1), sum = 0;

    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++)
            sum += weights[5 * dy + dx + 12] * in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    }
    out[y * width + x] = convert_uchar_sat((sum + total / 2) / total);
}
