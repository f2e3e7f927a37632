/* A rank walks through A in panels of whole stored columns, since those are contiguous, and asks for the next
 * step's blocks before it multiplies the present ones. Each host starts at the part of A that equal blocks
 * would give it: its first step need not wait, and no two hosts draw on the same home at once. */
#include "compute/panels.h"

#include "compute/engine.h"
#include "compute/spread.h"
#include "compute/tiling.h"
#include "compute/transfer.h"
#include "compute/whole.h"
#include "compute/window.h"
#include "device/device.h"
#include "dsm/wait.h"

/* A panel is thick enough for a BLAS to reach its speed, and long enough for a network to. */
enum { PANEL_COLUMNS = 1024, LEAST_SIDE = 16 };
#define PANEL_BYTES (4 * MIB)

/* The innermost loop comes first. */
typedef enum { DEPTH, HEIGHT, WIDTH, AXES } axis_name;

static const axis_name axes_of[MATRIX_COUNT][2] = {{HEIGHT, DEPTH}, {DEPTH, WIDTH}, {HEIGHT, WIDTH}};

/* It is walked from `start` to its end, and then from 0 to `start`. */
typedef struct {
    size_t length, start, most;
    size_t done, size; /* before the present step, and in it */
} axis;

typedef struct {
    tutti_dsm *dsm;
    const product *own; /* the rank's part, as a product by itself */
    axis axes[AXES];
    product step;
} walk;

/* The tile of C whose sums are under way. */
typedef struct {
    window home;
    pool_buffer *buffer; /* keeps them on the device between steps */
    matrix sums;
} open_tile;

static axis_name column_axis(const product *p, int which)
{
    return axes_of[which][p->matrices[which].trans == TUTTI_NO_TRANS];
}

static size_t position(const axis *x)
{
    return x->length ? (x->start + x->done) % x->length : 0;
}

static void describe_step(walk *w)
{
    const axis *x = w->axes;
    piece tile = {position(&x[HEIGHT]), position(&x[WIDTH]), x[HEIGHT].size, x[WIDTH].size};

    w->step = product_step(w->own, tile, position(&x[DEPTH]), x[DEPTH].size);
}

/* Sizes the steps along the innermost `count` axes. */
static void size_step(walk *w, int count)
{
    for (int i = 0; i < count; i++) {
        axis *x = &w->axes[i];
        x->size = size_min(x->most, x->length - size_max(x->done, position(x)));
    }
    describe_step(w);
    for (int i = 0; i < MATRIX_COUNT && w->step.k; i++) {
        axis_name name = column_axis(w->own, i);
        if ((int)name < count && (name != DEPTH || tutti_dtype_size(w->own->matrices[MATRIX_C].dtype) > 2))
            w->axes[name].size = size_min(w->axes[name].size, window_columns(w->dsm, &w->step.matrices[i]));
    }
    describe_step(w);
}

static bool advance(walk *w)
{
    for (int i = 0; i < AXES; i++) {
        axis *x = &w->axes[i];
        x->done += x->size;
        if (x->done < x->length) {
            size_step(w, i + 1);
            return true;
        }
        x->done = 0;
    }
    return false;
}

/* Halves the longer side of a matrix's blocks until they take at most `bytes`. */
static void fit_blocks(walk *w, int which, size_t bytes, bool cuts_depth)
{
    size_t *first = &w->axes[axes_of[which][0]].most, *second = &w->axes[axes_of[which][1]].most;
    size_t elements = bytes / tutti_dtype_size(w->own->matrices[which].dtype);

    while (*first * *second > elements) {
        size_t *longer = *first > *second ? first : second;
        if (!cuts_depth && longer == &w->axes[DEPTH].most)
            longer = longer == first ? second : first;
        if (*longer <= LEAST_SIDE)
            return;
        *longer = divide_up(*longer, 2);
    }
}

static tutti_status plan_walk(walk *w)
{
    const tutti_dsm *dsm = w->dsm;
    const product *p = w->own;
    const matrix *a = &p->matrices[MATRIX_A];
    /* A 16-bit C is rounded once, so its sums are made in one step. */
    bool cuts_depth = tutti_dtype_size(p->matrices[MATRIX_C].dtype) > 2, on_cpu = dsm->device == device_cpu();
    /* The blocks in use and the next ones, of all the host's ranks, fit in its cache together. */
    size_t room = shared_of(dsm)->capacity * PAGE_BYTES / 2 / MATRIX_COUNT / (size_t)dsm->node->seat_count;
    size_t lengths[AXES] = {p->k, p->m, p->n}, budget;
    bool far[MATRIX_COUNT];

    for (int i = 0; i < AXES; i++)
        w->axes[i] = (axis){.length = lengths[i], .most = lengths[i]};
    for (int i = 0; i < MATRIX_COUNT; i++)
        far[i] = window_is_far(dsm, &p->matrices[i]);

    /* Panels cost a CPU nothing, and between them it learns of a death. */
    if (p->k && (far[MATRIX_A] || far[MATRIX_B] || (on_cpu && cuts_depth))) {
        bool by_rows = !cuts_depth || (far[MATRIX_A] && a->trans != TUTTI_NO_TRANS);
        axis *x = &w->axes[by_rows ? HEIGHT : DEPTH];
        size_t across = (by_rows ? p->k : p->m + p->n) * tutti_dtype_size(a->dtype);
        x->most = size_min(x->length, size_max(PANEL_COLUMNS, PANEL_BYTES / across));
        x->start = x->length * (size_t)dsm->node->leaders[dsm->node->host] / (size_t)dsm->size;
    }
    for (int i = 0; i < MATRIX_COUNT; i++) {
        if (far[i])
            fit_blocks(w, i, room, cuts_depth);
    }
    if (!on_cpu && w->axes[DEPTH].most < p->k) {
        TRY(tiling_budget(dsm->device, &budget));
        fit_blocks(w, MATRIX_C, budget / 4, cuts_depth);
    }
    size_step(w, AXES);
    return TUTTI_OK;
}

static tutti_status prefetch_step(const walk *w)
{
    for (int i = 0; i < (w->axes[DEPTH].done ? MATRIX_C : MATRIX_COUNT); i++)
        TRY(window_prefetch(w->dsm, &w->step.matrices[i]));
    return TUTTI_OK;
}

static tutti_status begin_tile(const walk *w, open_tile *tile)
{
    tutti_device *device = w->dsm->device;
    const matrix *c = &tile->home.block;

    TRY(window_open(w->dsm, &w->step.matrices[MATRIX_C], true, &tile->home));
    tile->sums = *c;
    /* Without room on the device, the tile passes through it at every step. */
    if (device == device_cpu() || c->memory || w->step.k == w->own->k ||
        pool_take(device, matrix_bytes(c), NULL, &tile->buffer))
        return TUTTI_OK;
    tile->sums = matrix_moved(c, tile->buffer->data, device);
    return w->own->reads_c ? matrix_copy(&tile->sums, c, NULL) : TUTTI_OK;
}

static tutti_status end_tile(tutti_dsm *dsm, open_tile *tile, tutti_status status)
{
    if (!status && tile->buffer)
        status = matrix_copy(&tile->home.block, &tile->sums, NULL);
    engine_give(tile->buffer, NULL);
    status = window_close(dsm, &tile->home, status);
    *tile = (open_tile){0};
    return status;
}

static tutti_status multiply(const walk *w, const matrix *a, const matrix *b, const matrix *c)
{
    static const scalar narrow_one = {.narrow = {1}}, wide_one = {.wide = {1}};
    const scalar *one = c->dtype == TUTTI_F64 || c->dtype == TUTTI_COMPLEX_F64 ? &wide_one : &narrow_one;
    tutti_device *device = w->dsm->device;
    bool adds = w->axes[DEPTH].done, done;
    product step = {.m = w->step.m,
                    .n = w->step.n,
                    .k = w->step.k,
                    .alpha = w->own->alpha,
                    .beta = adds ? *one : w->own->beta,
                    .reads_c = adds || w->own->reads_c,
                    .matrices = {*a, *b, *c}};

    TRY(whole_try(&step, device, NULL, &done));
    return done ? TUTTI_OK
                : spread_run(&step, &(spread_member){device, 1, NULL}, 1, &(gemm_options){0}, NULL);
}

/* `next` is null at the last step. */
static tutti_status take_step(const walk *w, const walk *next, open_tile *tile)
{
    tutti_dsm *dsm = w->dsm;
    window a = {0}, b = {0};

    TRY(check_health(dsm));
    if (!w->axes[DEPTH].done)
        TRY(begin_tile(w, tile));
    tutti_status status = window_open(dsm, &w->step.matrices[MATRIX_A], false, &a);
    if (!status)
        status = window_open(dsm, &w->step.matrices[MATRIX_B], false, &b);
    if (!status && next)
        status = prefetch_step(next);
    if (!status)
        status = multiply(w, &a.block, &b.block, &tile->sums);
    return window_close(dsm, &a, window_close(dsm, &b, status));
}

tutti_status panels_run(tutti_dsm *dsm, const product *p, piece part)
{
    product own = product_step(p, part, 0, p->k);
    walk next = {.dsm = dsm, .own = &own};
    open_tile tile = {0};

    /* The default stream may still be writing through a view that was closed without one. */
    TRY(stream_drain(dsm->device, NULL));
    TRY(plan_walk(&next));
    tutti_status status = prefetch_step(&next);
    for (bool more = true; more && !status;) {
        walk present = next;
        more = advance(&next);
        status = take_step(&present, more ? &next : NULL, &tile);
        if (status || !next.axes[DEPTH].done)
            status = end_tile(dsm, &tile, status);
    }
    return status;
}
