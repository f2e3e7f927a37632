#include "compute/dealer.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"

/* Less work than this is not worth the latency of a piece. */
#define LEAST_PIECE_SECONDS 5e-4

/* A device that was refused asks again this often, since another may be falling behind. */
#define RETRY_SECONDS 5e-3

/* Amounts of work are elements of C. */
typedef struct {
    size_t band;
    double pending, since; /* taken and unfinished; and when it began with the oldest of that */
    double done, seconds;
    double recent_done, recent_seconds, expected_rate;
} player;

typedef struct {
    size_t taken; /* columns */
    size_t players;
} band_state;

struct dealer {
    pthread_mutex_t lock;
    _Atomic uint32_t changes;
    size_t m, n, grain, count, band_count;
    tiling tiles;
    size_t left, done;
    progress_hook progress;
    band_state *bands;
    player players[];
};

tutti_status dealer_create(const product *p, const tiling *tiles, size_t count, progress_hook progress,
                           dealer **made)
{
    size_t band_count = divide_up(p->m, tiles->height);
    dealer *deal = calloc(1, sizeof *deal + count * sizeof(player));
    band_state *bands = calloc(band_count, sizeof *bands);

    if (!deal || !bands) {
        free(bands);
        free(deal);
        return error_no_memory("a product's tiles");
    }
    *deal = (dealer){.m = p->m,
                     .n = p->n,
                     .count = count,
                     .band_count = band_count,
                     .tiles = *tiles,
                     .left = p->m * p->n,
                     .progress = progress,
                     .bands = bands};
    deal->grain = tiles->width > 1024 ? 128 : size_min(64, divide_up(tiles->width, 4));
    pthread_mutex_init(&deal->lock, NULL);
    for (size_t i = 0; i < count; i++) {
        deal->players[i].band = i % band_count;
        bands[i % band_count].players++;
    }
    *made = deal;
    return TUTTI_OK;
}

void dealer_destroy(dealer *deal)
{
    if (!deal)
        return;
    pthread_mutex_destroy(&deal->lock);
    free(deal->bands);
    free(deal);
}

void dealer_expect(dealer *deal, size_t who, double seconds)
{
    deal->players[who].expected_rate = (double)deal->left / seconds;
}

/* A device that is late can be no faster than its lateness shows. */
static double rate_of(const player *one, double now)
{
    double rate = one->recent_seconds > 0 ? one->recent_done / one->recent_seconds : one->expected_rate;

    return one->pending > 0 && now > one->since ? fmin(rate, one->pending / (now - one->since)) : rate;
}

/* Seconds from now. */
static double free_in(const player *one, double now)
{
    return one->pending > 0 ? fmax(0, one->since - now + one->pending / rate_of(one, now)) : 0;
}

/* When all is done, if the devices other than `absent` share the rest perfectly. */
static double end_without(const dealer *deal, const player *absent, double now)
{
    double work = (double)deal->left, rate = 0;

    for (const player *one = deal->players; one < deal->players + deal->count; one++) {
        if (one == absent)
            continue;
        rate += rate_of(one, now);
        work += rate_of(one, now) * free_in(one, now);
    }
    return work / rate;
}

/* True for at least the device that would finish the work first, so something always moves. */
static bool delays_nothing(const dealer *deal, const player *self, double work, double now)
{
    double soonest = INFINITY;

    for (const player *one = deal->players; one < deal->players + deal->count; one++) {
        if (one != self)
            soonest = fmin(soonest, free_in(one, now) + work / rate_of(one, now));
    }
    return work / rate_of(self, now) <= fmax(soonest, end_without(deal, self, now));
}

/* How many of `most` columns a device gets. It never holds more than half of what it is expected still to do,
 * so a wrong estimate can be put right. */
static size_t columns_for(const dealer *deal, const player *self, size_t height, size_t most)
{
    if (deal->count == 1)
        return deal->left == height * most && most > 2 * deal->tiles.thinnest
                   ? size_min(most, round_up(most / 2, deal->grain))
                   : most;
    double now = clock_now(), rate = rate_of(self, now);
    double due = rate * (end_without(deal, NULL, now) - free_in(self, now));
    double columns = fmin((due - self->pending) / 2 / (double)height, (double)most);
    size_t least = (size_t)fmin(rate * LEAST_PIECE_SECONDS / (double)height, (double)most / 2);

    least = size_min(most, round_up(least + 1, deal->grain));
    if (columns >= (double)most)
        return most;
    if (columns >= (double)least)
        return (size_t)columns / deal->grain * deal->grain;
    return self->pending == 0 && delays_nothing(deal, self, (double)(least * height), now) ? least : 0;
}

/* Moves a device whose band has ended to the band with the most columns left for each device. */
static void change_band(dealer *deal, player *self)
{
    double best = 0;

    deal->bands[self->band].players--;
    for (size_t i = 0; i < deal->band_count && best < (double)deal->n; i++) {
        double columns = (double)(deal->n - deal->bands[i].taken) / (double)(deal->bands[i].players + 1);
        if (columns > best) {
            best = columns;
            self->band = i;
        }
    }
    deal->bands[self->band].players++;
}

static bool try_take(dealer *deal, player *self, piece *taken)
{
    if (deal->bands[self->band].taken == deal->n)
        change_band(deal, self);

    /* Every other band runs backwards, so it starts with the parts of B that were used last. */
    band_state *band = &deal->bands[self->band];
    bool backwards = self->band % 2;
    size_t row = self->band * deal->tiles.height, height = size_min(deal->tiles.height, deal->m - row);
    size_t width = deal->tiles.width, rest = deal->n - band->taken;
    size_t in_tile = backwards ? (rest - 1) % width + 1 : size_min(rest, width - band->taken % width);
    size_t columns = columns_for(deal, self, height, in_tile);

    if (!columns)
        return false;
    *taken = (piece){row, backwards ? rest - columns : band->taken, height, columns};
    band->taken += columns;
    deal->left -= height * columns;
    if (self->pending == 0)
        self->since = clock_now();
    self->pending += (double)(height * columns);
    return true;
}

static void unlock_and_wake(dealer *deal)
{
    deal->changes++;
    pthread_mutex_unlock(&deal->lock);
    if (deal->count > 1)
        futex_wake_all(&deal->changes);
}

bool dealer_take(dealer *deal, size_t who, piece *taken)
{
    player *self = &deal->players[who];

    for (;;) {
        pthread_mutex_lock(&deal->lock);
        if (deal->left && try_take(deal, self, taken)) {
            unlock_and_wake(deal);
            return true;
        }
        bool waits = deal->left && self->pending == 0;
        uint32_t seen = deal->changes;
        pthread_mutex_unlock(&deal->lock);
        if (!waits)
            return false;
        futex_sleep(&deal->changes, seen, RETRY_SECONDS);
    }
}

void dealer_start_clock(dealer *deal, size_t who)
{
    pthread_mutex_lock(&deal->lock);
    deal->players[who].since = clock_now();
    pthread_mutex_unlock(&deal->lock);
}

void dealer_finish(dealer *deal, size_t who, piece finished)
{
    player *self = &deal->players[who];
    size_t work = finished.height * finished.width;

    pthread_mutex_lock(&deal->lock);
    double now = clock_now(), seconds = now - self->since;
    self->since = now;
    self->pending -= (double)work;
    self->done += (double)work;
    self->seconds += seconds;
    self->recent_done = self->recent_done * 0.75 + (double)work;
    self->recent_seconds = self->recent_seconds * 0.75 + seconds;
    deal->done += work;
    if (deal->progress.report)
        deal->progress.report((double)deal->done / (double)(deal->m * deal->n), deal->progress.context);
    unlock_and_wake(deal);
}

void dealer_stop(dealer *deal)
{
    pthread_mutex_lock(&deal->lock);
    deal->left = 0;
    unlock_and_wake(deal);
}

double dealer_tally(dealer *deal, size_t who, double *seconds)
{
    pthread_mutex_lock(&deal->lock);
    double done = deal->players[who].done;
    *seconds = deal->players[who].seconds;
    pthread_mutex_unlock(&deal->lock);
    return done;
}
