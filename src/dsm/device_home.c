#include "dsm/device_home.h"

#include <stdlib.h>

#include "device/device.h"
#include "dsm/cache.h"
#include "dsm/diff.h"
#include "dsm/hold.h"
#include "dsm/link.h"
#include "dsm/notice.h"
#include "dsm/order.h"

static size_t part_bytes(const region *r, int rank)
{
    size_t rounds = divide_up(divide_up(r->pages, r->layout.block_pages), (size_t)r->layout.ranks);

    return ((rounds - 1) * r->layout.block_pages << page_shift) +
           run_bytes(region_block(r, rank, rounds - 1));
}

/* A back end need offer only copies, so zeros are doubled on the device. */
static tutti_status clear(const device_home *home, size_t bytes)
{
    size_t done = size_min(bytes, MESSAGE_MOST_BYTES);

    TRY(memory_copy(home->memory, home->device, home->scratch, NULL, done));
    for (; done < bytes; done *= 2)
        TRY(memory_copy(home->memory + done, home->device, home->memory, home->device,
                        size_min(done, bytes - done)));
    return TUTTI_OK;
}

tutti_status device_home_create(tutti_dsm *dsm, region *r, device_home **created)
{
    size_t bytes = home_is_device(r, dsm->rank) ? part_bytes(r, dsm->rank) : 0;
    void *memory = NULL;

    *created = NULL;
    if (!bytes)
        return TUTTI_OK;
    TRY(link_serve_mailbox(dsm));
    device_home *home = calloc(1, sizeof *home);
    if (!home)
        return error_no_memory("an allocation");
    *home = (device_home){.region = r, .device = dsm->device, .scratch = calloc(1, MESSAGE_MOST_BYTES)};
    pthread_mutex_init(&home->lock, NULL);
    tutti_status status =
        home->scratch ? tutti_malloc(dsm->device, bytes, &memory) : error_no_memory("an allocation");
    home->memory = memory;
    if (!status)
        status = clear(home, bytes);
    if (status) {
        device_home_destroy(dsm, home);
        return status;
    }
    r->homes[dsm->node->places[dsm->rank].seat] = *created = home;
    return TUTTI_OK;
}

void device_home_destroy(tutti_dsm *dsm, device_home *home)
{
    if (!home)
        return;
    home->region->homes[dsm->node->places[dsm->rank].seat] = NULL;
    tutti_free(home->memory);
    pthread_mutex_destroy(&home->lock);
    free(home->scratch);
    free(home);
}

char *device_home_address(const device_home *home, const char *address)
{
    const region *r = home->region;
    size_t offset = (size_t)(address - r->start), block = r->layout.block_pages << page_shift;

    return home->memory + offset / block / (size_t)r->layout.ranks * block + offset % block;
}

tutti_status device_home_read(const device_home *home, const char *address, size_t bytes, void *to)
{
    return memory_copy(to, NULL, device_home_address(home, address), home->device, bytes);
}

tutti_status device_home_write(const device_home *home, const char *address, size_t bytes, const void *from)
{
    return memory_copy(device_home_address(home, address), home->device, from, NULL, bytes);
}

static tutti_status write_changed_runs(const device_home *home, const char *address, const char *sheet,
                                       const uint64_t *changed)
{
    for (size_t i = 0, first = 0; i <= SHEET_BYTES; i++) {
        if (i < SHEET_BYTES && (changed[i / 64] >> i % 64 & 1))
            continue;
        TRY(device_home_write(home, address + first, i - first, sheet + first));
        first = i + 1;
    }
    return TUTTI_OK;
}

/* Whole sheets take far fewer copies, but would undo what a kernel writes to their other bytes meanwhile. */
tutti_status device_home_patch(device_home *home, const char *address, size_t bytes, const char *records)
{
    page_run run = pages_of(home->region, address, bytes);
    bool exact = home->writers && run.first < home->written.end && home->written.first < run.end;
    uint64_t changed[SHEET_LINES];

    if (!exact)
        TRY(device_home_read(home, address, bytes, home->scratch));
    for (size_t done = 0; done < bytes; done += SHEET_BYTES) {
        records = diff_apply(records, home->scratch + done, changed);
        if (exact)
            TRY(write_changed_runs(home, address + done, home->scratch + done, changed));
    }
    return exact ? TUTTI_OK : device_home_write(home, address, bytes, home->scratch);
}

void device_home_begin_writes(device_home *home, page_run run)
{
    pthread_mutex_lock(&home->lock);
    if (home->writers++)
        run = (page_run){size_min(run.first, home->written.first), size_max(run.end, home->written.end)};
    home->written = run;
    pthread_mutex_unlock(&home->lock);
}

typedef struct {
    tutti_dsm *dsm;
    device_home *home;
    page_run run;
} ending;

/* It does without the home's lock, whose holder may be waiting for the driver that runs this step. */
static void end_writes(void *argument, bool sound)
{
    ending *e = argument;

    (void)sound;
    announce_writes(e->dsm, e->home->region, e->run, NO_WRITER);
    holds_step_aside(e->dsm, e->home->region, e->run);
    e->home->writers--;
    free(e);
}

tutti_status device_home_end_writes(tutti_dsm *dsm, device_home *home, page_run run, tutti_stream *stream)
{
    bool waits = !stream;

    /* A held page stays readable until it is refreshed, which no stream can do. */
    if (stream)
        TRY(hold_find(dsm, home->region, run, false, &waits));
    if (waits) {
        TRY(stream_drain(stream ? stream->device : home->device, stream));
        stream = NULL;
    }
    ending *e = malloc(sizeof *e);
    if (!e)
        return error_no_memory("a view");
    *e = (ending){dsm, home, run};
    TRY(stream_call(stream, end_writes, e));
    return stream ? TUTTI_OK : cache_refresh(dsm);
}
