/* A story drawn as SVG: a lane for each rank, time from left to right, and arrows between the lanes. */
#ifndef CLI_SHOW_PICTURE_H
#define CLI_SHOW_PICTURE_H

#include <stdio.h>

#include "show/story.h"

/* Changes when the page's or the picture's ids, classes or data change their meaning. */
enum { PICTURE_FORMAT = 1 };

enum { ALL_SLICES = -1 };

typedef struct {
    const story *story;
    const char *title;
    const char *verdict; /* the checker's finding, as a sentence */
    bool proven;
    bool data_only; /* leaves out signals, waits and dependencies, unless they are at fault */
    int slice; /* leaves out the data of other input slices, and lanes that have none of it; or ALL_SLICES */
    FILE *out;
} picture;

/* A file of its own, with the title, the verdict and a key. */
tutti_status picture_write_svg(const picture *pic);

/* The lanes alone, for a page. Step N is the element #sN, value N the definition #vN, moment N's column #mN.
 */
tutti_status picture_write_lanes(const picture *pic);

/* page.c */
tutti_status picture_write_page(const picture *pic);

/* The first `length` bytes of `string` as text of an element, whatever they are. */
void markup_write(FILE *out, const char *string, size_t length);

/* chip.c: how ranks and values look. */
enum { CHIP_WIDTH = 44, CHIP_HEIGHT = 30 };
unsigned rank_colour(int rank, int size);
void rank_write_letter(FILE *out, int rank);
void chip_write_palette(FILE *out, int size); /* once, among the definitions */
void chip_write(FILE *out, const story *s, const story_value *value);

#endif
