/* Saving a picture with libpng. */
#ifndef PICTURE_H
#define PICTURE_H

#include <png.h>

#include "example.h"

/* The format is PNG_FORMAT_GRAY or PNG_FORMAT_RGB. */
static inline void save_png(const char *path, const void *pixels, size_t width, size_t height,
                            unsigned format)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = (unsigned)width, .height = (unsigned)height, .format = format};

    if (!png_image_write_to_file(&image, path, 0, pixels, 0, NULL)) {
        fprintf(stderr, "can't write %s: %s\n", path, image.message);
        exit(1);
    }
}

static inline size_t side_or(size_t fallback, int argc, char **argv, int index)
{
    size_t side = number_or(fallback, argc, argv, index);

    if (side < 1 || side > 16384)
        fail("a picture's side must have from 1 to 16384 pixels");
    return side;
}

#endif
