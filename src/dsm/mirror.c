#include "dsm/mirror.h"

#include <stdlib.h>

#include "device/device.h"
#include "dsm/cache.h"
#include "dsm/device_home.h"
#include "dsm/diff.h"
#include "dsm/hold.h"
#include "dsm/pinned.h"
#include "dsm/release.h"

/* Past this many copies for one view, a gap of a few fresh pages costs less than another copy. */
enum { MOST_EXACT_RUNS = 256, BRIDGED_PAGES = 16 };

#define CHUNK_BYTES (4 * MIB)
#define HELD_BYTES (32 * MIB)
#define LONG_VIEW_BYTES (64 * MIB)

static size_t offset_in(const mirror *m, const char *address)
{
    return (size_t)(address - page_address(m->watch.region, m->watch.run.first));
}

char *mirror_data(const mirror *m, const char *address)
{
    return m->buffer->data + offset_in(m, address);
}

static void free_mirror(void *argument, bool sound)
{
    mirror *m = argument;

    (void)sound;
    free(m->watch.taken);
    free(m->twin);
    free(m);
}

tutti_status mirror_create(allocation *a, page_run run, bool twinned, tutti_device *device,
                           tutti_stream *stream, mirror **created)
{
    size_t bytes = run_bytes(run);
    pool_buffer *buffer;

    TRY(pool_take(device, bytes, stream, &buffer));
    mirror *m = malloc(sizeof *m);
    if (m) {
        *m = (mirror){.watch = {a->region, run, .taken = calloc(run.end - run.first, sizeof(uint64_t))},
                      .allocation = a,
                      .device = device,
                      .buffer = buffer,
                      .twin = twinned ? malloc(bytes + size_min(bytes, CHUNK_BYTES)) : NULL};
    }
    if (m && m->watch.taken && (m->twin || !twinned)) {
        m->chunk = twinned ? m->twin + bytes : NULL;
        *created = m;
        return TUTTI_OK;
    }
    if (m)
        free_mirror(m, true);
    pool_give(buffer, stream);
    return twinned ? error_set(TUTTI_ERR_MEMORY,
                               "out of host memory for the twin of a READ_WRITE view of %zu bytes", bytes)
                   : error_no_memory("a view");
}

/* Steps that are still queued use the mirror, so the last step frees it. */
void mirror_destroy(mirror *m, tutti_stream *stream)
{
    pool_give(m->buffer, stream);
    stream_call(stream, free_mirror, m);
}

/* Other ranks may be writing their own bytes of the pages. Were those read twice, device and twin could
 * differ there, and the bytes would be published as changed. */
static tutti_status copy_in(mirror *m, page_run run, tutti_stream *stream)
{
    const region *r = m->watch.region;
    const char *address = page_address(r, run.first);
    char *data = mirror_data(m, address);

    if (!m->twin)
        return pinned_copy(r, data, alias_of(r, address), run_bytes(run), stream);
    char *twin = m->twin + offset_in(m, address);
    TRY(pinned_copy(r, twin, alias_of(r, address), run_bytes(run), stream));
    return tutti_memcpy(data, twin, run_bytes(run), stream);
}

static tutti_status fill_from_host(tutti_dsm *dsm, mirror *m, page_run run, tutti_stream *stream)
{
    hold *h;

    TRY(hold_take(dsm, m->watch.region, run, HOLD_LOAD, &h));
    tutti_status status = watch_take(dsm, &m->watch, run);
    if (!status)
        status = copy_in(m, run, stream);
    hold_end(h, stream);
    counter_add(&dsm->counters.bytes_to_device, run_bytes(run));
    return status;
}

/* Pages that are at home on the device itself are not watched: copying them there is quick. */
static bool fills_from_device(const tutti_dsm *dsm, const mirror *m, size_t page)
{
    const device_home *home = m->allocation->home;

    return home && home->device == m->device && !m->twin && home_of(home->region, page) == dsm->rank;
}

static tutti_status fill_from_device(tutti_dsm *dsm, mirror *m, page_run run, tutti_stream *stream)
{
    const char *address = page_address(m->watch.region, run.first);

    watch_forget(dsm, &m->watch, run);
    TRY(release_if_dirty(dsm, m->watch.region, run));
    return tutti_memcpy(mirror_data(m, address), device_home_address(m->allocation->home, address),
                        run_bytes(run), stream);
}

static size_t most_held_pages(const tutti_dsm *dsm)
{
    return size_min(HELD_BYTES >> page_shift, shared_of(dsm)->capacity / 2);
}

/* What must pass through the host's cache does so bit by bit, so the range may be larger than that. Behind
 * other work on the stream it can't. */
static tutti_status fill_run(tutti_dsm *dsm, mirror *m, page_run run, tutti_stream *stream, bool idle)
{
    const region *r = m->watch.region;
    bool in_bits = idle && run.end - run.first > most_held_pages(dsm) && has_pages_away(r, run);

    for (size_t end; run.first < run.end; run.first = end) {
        end = m->allocation->home ? size_min(block_end(r, run.first), run.end) : run.end;
        if (fills_from_device(dsm, m, run.first)) {
            TRY(fill_from_device(dsm, m, (page_run){run.first, end}, stream));
            continue;
        }
        /* The device copies one piece while the next is being protected. */
        end = size_min(end, run.first + (in_bits ? most_held_pages(dsm) : LONG_VIEW_BYTES >> page_shift));
        TRY(fill_from_host(dsm, m, (page_run){run.first, end}, stream));
        if (in_bits)
            TRY(stream_drain(m->device, stream));
    }
    return TUTTI_OK;
}

static tutti_status fill_stale(tutti_dsm *dsm, mirror *m, page_run run, tutti_stream *stream, bool idle,
                               bool *moved)
{
    page_run stale;

    for (size_t runs = 0; run.first < run.end; runs++, run.first = stale.end) {
        TRY(watch_find_stale(dsm, &m->watch, run, runs < MOST_EXACT_RUNS ? 0 : BRIDGED_PAGES, &stale));
        *moved |= stale.first < stale.end;
        TRY(fill_run(dsm, m, stale, stream, idle));
    }
    return TUTTI_OK;
}

/* Scanning pages that have been written takes a third as long as copying them to a card. So a long view's
 * first sixteenth, and then the rest of its first quarter, are on their way while the next part is scanned.
 */
static tutti_status fill_start(tutti_dsm *dsm, mirror *m, page_run run, tutti_stream *stream, bool idle,
                               bool *moved)
{
    page_run part = {run.first, run.first};
    bool scanned;

    for (size_t fraction = 16; fraction > 1 && (*moved || part.end == run.first); fraction /= 4) {
        part = (page_run){part.end, run.first + (run.end - run.first) / fraction};
        TRY(watch_peek(dsm, &m->watch, part, &scanned));
        if (scanned)
            TRY(fill_stale(dsm, m, part, stream, idle, moved));
    }
    return TUTTI_OK;
}

tutti_status mirror_fill(tutti_dsm *dsm, mirror *m, page_run run, fill_kind kind, tutti_stream *stream,
                         bool idle, bool *moved)
{
    page_run stale = {0};
    uint64_t now;
    bool all_fresh;

    *moved = kind == FILL_ALL;
    if (kind == FILL_STALE && stream && run_bytes(run) >= LONG_VIEW_BYTES)
        TRY(fill_start(dsm, m, run, stream, idle, moved));
    TRY(watch_update(dsm, &m->watch, run, &now, &all_fresh));
    if (kind == FILL_NOTHING || (all_fresh && kind != FILL_ALL))
        return TUTTI_OK;
    if (kind == FILL_ALL)
        TRY(fill_run(dsm, m, run, stream, idle));
    else if (kind == FILL_STALE)
        TRY(fill_stale(dsm, m, run, stream, idle, moved));
    else
        TRY(watch_find_stale(dsm, &m->watch, run, 0, &stale));
    if (stale.first < stale.end) {
        *moved = true;
        return TUTTI_OK;
    }
    m->watch.fresh = run;
    m->watch.fresh_at = now;
    return TUTTI_OK;
}

typedef struct {
    tutti_dsm *dsm;
    mirror *mirror;
    char *address;
    size_t bytes;
    hold *hold;
    bool copied;
} publication;

static void merge_chunk(const publication *p)
{
    mirror *m = p->mirror;
    const region *r = m->watch.region;
    page_run run = pages_of(r, p->address, p->bytes);
    char *at = p->address, *end = at + p->bytes;

    for (size_t page = run.first; page < run.end; page++) {
        size_t bytes = size_min((size_t)(end - at), (size_t)(page_address(r, page + 1) - at));
        if (!diff_merge(alias_of(r, at), m->twin + offset_in(m, at), m->chunk + (at - p->address), bytes)) {
            if (run.first < page)
                watch_publish(p->dsm, &m->watch, (page_run){run.first, page});
            run.first = page + 1;
        }
        at += bytes;
    }
    if (run.first < run.end)
        watch_publish(p->dsm, &m->watch, run);
}

static void finish_publication(void *argument, bool sound)
{
    publication *p = argument;
    mirror *m = p->mirror;
    page_run run = pages_of(m->watch.region, p->address, p->bytes);

    if (!sound || !p->copied)
        watch_forget(p->dsm, &m->watch, run);
    else if (m->twin)
        merge_chunk(p);
    else
        watch_publish(p->dsm, &m->watch, run);
    hold_end_in_step(p->hold);
    free(p);
}

static tutti_status copy_out(const publication *p, tutti_stream *stream)
{
    mirror *m = p->mirror;
    const region *r = m->watch.region;
    size_t offset = (size_t)(p->address - r->start);
    page_run covered = {divide_up(offset, PAGE_BYTES),
                        offset + p->bytes == r->bytes ? r->pages : (offset + p->bytes) >> page_shift};

    counter_add(&p->dsm->counters.bytes_from_device, p->bytes);
    if (m->twin)
        return tutti_memcpy(m->chunk, mirror_data(m, p->address), p->bytes, stream);
    if (covered.first < covered.end)
        TRY(watch_take(p->dsm, &m->watch, covered));
    return pinned_copy(r, alias_of(r, p->address), mirror_data(m, p->address), p->bytes, stream);
}

static tutti_status publish_piece(tutti_dsm *dsm, mirror *m, char *address, size_t bytes,
                                  tutti_stream *stream)
{
    region *r = m->watch.region;
    publication *p = malloc(sizeof *p);

    if (!p)
        return error_no_memory("a view");
    *p = (publication){.dsm = dsm, .mirror = m, .address = address, .bytes = bytes};
    tutti_status status = hold_take(dsm, r, pages_of(r, address, bytes), HOLD_STORE, &p->hold);
    if (!status)
        status = copy_out(p, stream);
    p->copied = !status;
    tutti_status queued = stream_call(stream, finish_publication, p);
    return status ? status : queued;
}

tutti_status mirror_publish(tutti_dsm *dsm, mirror *m, char *address, size_t bytes, tutti_stream *stream)
{
    const region *r = m->watch.region;
    size_t most = m->twin ? CHUNK_BYTES : r->mapping.bytes;

    if (!stream)
        TRY(stream_drain(m->device, NULL));
    if (!stream && has_pages_away(r, pages_of(r, address, bytes)))
        most = size_min(most, most_held_pages(dsm) << page_shift);
    for (size_t done = 0, step; done < bytes; done += step) {
        step = size_min(bytes - done, most - (uintptr_t)(address + done) % PAGE_BYTES);
        TRY(publish_piece(dsm, m, address + done, step, stream));
    }
    return r->guarded ? cache_make_room(dsm, 0) : TUTTI_OK;
}
