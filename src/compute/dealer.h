/* Hands out pieces of C to the devices that ask, so that all of them end together.
 *
 * C is cut into bands of rows. A device stays in its band while that lasts, since it then holds the band's
 * part of A. A piece is a tile, or toward the end some of a tile's columns. Any thread may call. */
#ifndef COMPUTE_DEALER_H
#define COMPUTE_DEALER_H

#include "compute/tiling.h"

typedef struct dealer dealer;

/* Told, by one thread at a time, of the fraction of C that has been computed. */
typedef struct {
    void (*report)(double fraction, void *context);
    void *context;
} progress_hook;

tutti_status dealer_create(const product *p, const tiling *tiles, size_t count, progress_hook progress,
                           dealer **made);
void dealer_destroy(dealer *deal);

/* How long the device should take for all of C. Every device needs this before any takes a piece. */
void dealer_expect(dealer *deal, size_t who, double seconds);

/* A device with unfinished pieces may get false for now. One without waits, and gets false only when nothing
 * is left. */
bool dealer_take(dealer *deal, size_t who, piece *taken);

/* The device's first piece is queued. Until then it may have been compiling, which is no sign of its speed.
 */
void dealer_start_clock(dealer *deal, size_t who);
void dealer_finish(dealer *deal, size_t who, piece finished);

/* Hands out nothing more. */
void dealer_stop(dealer *deal);

/* The elements of C that the device finished, and how long it took for them. */
double dealer_tally(dealer *deal, size_t who, double *seconds);

#endif
