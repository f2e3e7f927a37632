// Spheres under one sun, with shadows and reflections. raytrace.c includes this as C, to check the picture.
// Only the first three components of a vector are used.
typedef struct {
    float4 centre, colour;
    float radius, mirror;
} sphere;

// Which sphere a ray meets first, and how far along it; or -1.
static int nearest(__constant sphere *scene, int count, float4 from, float4 way, float *reach)
{
    int found = -1;

    for (int i = 0; i < count; i++) {
        float4 to_centre = scene[i].centre - from;
        float along = dot(to_centre, way);
        float inside = scene[i].radius * scene[i].radius - dot(to_centre, to_centre) + along * along;
        if (inside > 0 && along > 0 && (found < 0 || along - sqrt(inside) < *reach)) {
            *reach = along - sqrt(inside);
            found = i;
        }
    }
    return found;
}

// The colour at a point of the screen, whose height is 1.
static float4 trace(__constant sphere *scene, int count, float x, float y)
{
    const float4 up = {0, 1, 0, 0}, sun = {-0.48F, 0.8F, -0.36F, 0};
    const float4 haze = {0.85F, 0.85F, 0.9F, 0}, blue = {0.15F, 0.35F, 0.8F, 0}, screen = {x, y - 0.2F, 1.4F, 0};
    float4 from = {0, 2, -7, 0}, way = normalize(screen), colour = {0, 0, 0, 0};
    float share = 1, reach = 0;

    for (int bounce = 0, hit; bounce < 4 && (hit = nearest(scene, count, from, way, &reach)) >= 0; bounce++) {
        float4 normal = normalize(from + reach * way - scene[hit].centre);
        from += reach * way + 0.002F * normal;
        float light = nearest(scene, count, from, sun, &reach) < 0 ? fmax(dot(normal, sun), 0.0F) : 0;
        colour += share * (1 - scene[hit].mirror) * (0.12F + 0.88F * light) * scene[hit].colour;
        share *= scene[hit].mirror;
        way -= 2 * dot(way, normal) * normal;
    }
    return colour + share * (haze + sqrt(fmax(dot(way, up), 0.0F)) * (blue - haze));
}

#ifdef __OPENCL_VERSION__
__kernel void raytrace(__global uchar *image, __constant sphere *scene, int count, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    float4 colour = trace(scene, count, (x - 0.5F * width) / height, 0.5F - (float)y / height);

    vstore3(convert_uchar3_sat(255 * sqrt(colour.xyz)), y * width + x, image);
}
#endif
