/* A chip shows what a slice holds: a name such as "abc2" for the sum of slice 2 of ranks a, b and c, over a
 * bar with a place for each rank. */
#include <math.h>

#include "base/util.h"
#include "show/picture.h"

enum { LETTERS = 26, MOST_LETTERS_SHOWN = 4, BAR_MARGIN = 4 };

unsigned rank_colour(int rank, int size)
{
    static const unsigned few[] = {0x2f6fde, 0xe8890c, 0x1a9e74, 0xc2489d,
                                   0x7a5cdb, 0x14a3c7, 0x9a7b1c, 0x5b6b82};
    unsigned colour = 0;

    if ((size_t)size <= ARRAY_LENGTH(few))
        return few[rank];
    for (int channel = 0; channel < 3; channel++) {
        double turn = 0.6 + 0.9 * rank / size - channel / 3.0;
        colour = colour << 8 | (unsigned)((rank % 2 ? 140 : 110) + 95 * cos(2 * M_PI * turn));
    }
    return colour;
}

/* a to z, then aa, ab and so on. */
void rank_write_letter(FILE *out, int rank)
{
    if (rank >= LETTERS)
        fputc('a' + rank / LETTERS - 1, out);
    fputc('a' + rank % LETTERS, out);
}

static void write_name(FILE *out, const story *s, const story_value *value)
{
    int size = s->plan->call.size, count = __builtin_popcountll(value->ranks);

    if (value->garbage) {
        fputs("?", out);
        return;
    }
    if (count == size && size > 1) {
        fputs("&#931;", out);
    } else if (count == 1 || (count <= MOST_LETTERS_SHOWN && size <= LETTERS)) {
        for (uint64_t left = value->ranks; left; left &= left - 1)
            rank_write_letter(out, __builtin_ctzll(left));
    } else {
        fprintf(out, "%d&#931;", count);
    }
    if (value->repeated)
        fputs("!", out);
    if (value->mixed)
        fputs("<tspan class=\"sub\" dy=\"3\">*</tspan>", out);
    else if (s->numbered)
        fprintf(out, "<tspan class=\"sub\" dy=\"3\">%u</tspan>", value->index);
}

void chip_write_palette(FILE *out, int size)
{
    fprintf(out, "<linearGradient id=\"ranks\" gradientUnits=\"userSpaceOnUse\" x1=\"%d\" x2=\"%d\">",
            BAR_MARGIN, CHIP_WIDTH - BAR_MARGIN);
    for (int edge = 1; edge <= 2 * size; edge++) {
        int before = edge / 2;
        fprintf(out, "<stop offset=\"%.4f\" stop-color=\"#%06x\"/>", (double)before / size,
                rank_colour((edge - 1) / 2, size));
    }
    fputs("</linearGradient>\n", out);
}

/* One stroke for each run of ranks; the palette gives each place its colour. */
static void write_bar(FILE *out, const char *style, uint64_t ranks, int size)
{
    double place = (double)(CHIP_WIDTH - 2 * BAR_MARGIN) / size;

    if (!ranks)
        return;
    fprintf(out, "<path class=\"%s\" d=\"", style);
    for (int first = 0, end; first < size; first = end + 1) {
        for (end = first; end < size && ranks >> end & 1;)
            end++;
        if (end > first)
            fprintf(out, "M%.1f 24h%.1f", BAR_MARGIN + first * place, fmax((end - first) * place, 1));
    }
    fputs("\"/>", out);
}

void chip_write(FILE *out, const story *s, const story_value *value)
{
    int size = s->plan->call.size;
    bool wrong = value->garbage || (!s->plan->shape && (value->mixed || value->repeated));

    fprintf(out, "<rect class=\"%s\" width=\"%d\" height=\"%d\" rx=\"6\"/>", wrong ? "chip wrong" : "chip",
            CHIP_WIDTH, CHIP_HEIGHT);
    if (!wrong && __builtin_popcountll(value->ranks) == 1)
        fprintf(out, "<rect width=\"%d\" height=\"%d\" rx=\"6\" fill=\"#%06x\" opacity=\".14\"/>", CHIP_WIDTH,
                CHIP_HEIGHT, rank_colour(__builtin_ctzll(value->ranks), size));
    fprintf(out, "<path class=\"bar\" d=\"M%d 24h%d\"/>", BAR_MARGIN, CHIP_WIDTH - 2 * BAR_MARGIN);
    write_bar(out, "held", value->ranks, size);
    write_bar(out, "held twice", value->repeated, size);
    fprintf(out, "<text class=\"name\" x=\"%d\" y=\"15\">", CHIP_WIDTH / 2);
    write_name(out, s, value);
    fputs("</text>", out);
}
