/* Halves the ranks and C together, again and again, each time in the direction that moves less data.
 *
 * Homes follow addresses, so cuts between columns leave C with its owners, but both halves need the same rows
 * of A. Cuts between rows share B instead, and take half of C from its owners. A few hosts therefore compute
 * the columns that they own, and many form a grid in which each fetches about 1 / sqrt(hosts) of A and B, as
 * in SUMMA. */
#include "compute/division.h"

#include <stdlib.h>

#include "base/util.h"

/* Where there are rows to spare, neighbouring pieces of an aligned column share no cache line. */
enum { ROW_UNIT = 32 };

/* The boundary between hosts that is nearest to the middle, or on one host the middle. */
static int halve_ranks(const worker *workers, int first, int end)
{
    int best = -1;

    for (int rank = first + 1; rank < end; rank++) {
        if (workers[rank].host != workers[rank - 1].host &&
            (best < 0 || abs(2 * rank - first - end) < abs(2 * best - first - end)))
            best = rank;
    }
    return best < 0 ? (first + end) / 2 : best;
}

static double total_speed(const worker *workers, int first, int end)
{
    double sum = 0;

    for (int rank = first; rank < end; rank++)
        sum += workers[rank].speed;
    return sum;
}

static bool cuts_rows(piece part, size_t k)
{
    double height = (double)part.height, width = (double)part.width;

    return part.width == 1 || width * ((double)k + height) < height * (double)k;
}

static void keep_side(size_t *start, size_t *length, double fraction, size_t unit, bool lower)
{
    size_t cut = (size_t)(fraction * (double)*length / (double)unit + 0.5) * unit;

    cut = fraction < 1 ? size_min(cut, *length) : *length;
    *start += lower ? 0 : cut;
    *length = lower ? cut : *length - cut;
}

piece division_piece(const product *p, const worker *workers, int count, int rank)
{
    piece part = {0, 0, p->m, p->n};

    for (int first = 0, end = count; end - first > 1 && part.height && part.width;) {
        int middle = halve_ranks(workers, first, end);
        double fraction = total_speed(workers, first, middle) / total_speed(workers, first, end);
        bool lower = rank < middle, spare = part.height / (size_t)(end - first) / ROW_UNIT >= ROW_UNIT;
        if (cuts_rows(part, p->k))
            keep_side(&part.row, &part.height, fraction, spare ? ROW_UNIT : 1, lower);
        else
            keep_side(&part.column, &part.width, fraction, 1, lower);
        *(lower ? &end : &first) = middle;
    }
    return part;
}
