// This is C as well as OpenCL C: julia.c includes it, to check the picture.
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF // every device then rounds alike
#endif

// One channel of a pixel, which is the brighter the longer z = z^2 + c stays near the origin.
static int shade(int steps, int rank, int channel)
{
    const int tints[6][3] = {{255, 120, 50}, {60, 170, 255}, {110, 230, 90}, {230, 100, 240}, {250, 210, 40}, {50, 225, 210}};
    int light = 30 + 480 * steps / (steps + 70), tint = tints[rank % 6][channel];

    return light < 256 ? tint * light / 255 : tint + (255 - tint) * (light - 255) / 200;
}

static int escape_time(int column, int row, int width, int height, float pitch)
{
    float x = ((float)column - 0.5F * (float)width) * pitch, y = (0.5F * (float)height - (float)row) * pitch;
    int steps = 0;

    for (; steps < 400 && x * x + y * y < 4; steps++) {
        float next = x * x - y * y - 0.8F;
        y = 2 * x * y + 0.156F;
        x = next;
    }
    return steps;
}

#ifdef __OPENCL_VERSION__
__kernel void julia(__global uchar *band, int top, int width, int height, float pitch, int rank)
{
    int x = get_global_id(0), y = get_global_id(1), steps = escape_time(x, top + y, width, height, pitch);

    vstore3((uchar3)(shade(steps, rank, 0), shade(steps, rank, 1), shade(steps, rank, 2)), y * width + x, band);
}
#endif
