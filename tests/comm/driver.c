#include "driver.h"

#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/util.h"
#include "device/cpu/float_mode.h"

#define MOST_BATCH_BYTES (16 * MIB)

#if defined(__x86_64__)
#define HOSTILE_MODE (FLOAT_MODE_DEFAULT | 0x6000U | 0x8040U)
#elif defined(__aarch64__)
#define HOSTILE_MODE (3U << 22 | 1U << 24 | 1U << 19)
#else
#define HOSTILE_MODE FE_TOWARDZERO
#endif

/* A batch has a row of `driven` entries for each trial. */
typedef struct entry {
    part part;
    memory_kind kinds[2];
    char *homes[2]; /* where each area lies before and after the call; its memory unless there is a stream */
} entry;

/* Fresh pages for each trial's data would cost more than the trial. Under a sanitizer this is the first use
 * of glibc's allocator, whose start is not safe among threads. */
static __attribute__((constructor)) void keep_freed_pages(void)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
}

void driver_open(driver *d, tutti_comm *const *comms, int count, uint64_t seed)
{
    *d = (driver){.size = tutti_comm_size(comms[0]),
                  .driven = count,
                  .common = hash_mix(seed, 0),
                  .own = hash_mix(seed, (uint64_t)tutti_comm_rank(comms[0]) + 1),
                  .started = clock_now()};
    for (int i = 0; i < count; i++) {
        d->comms[i] = comms[i];
        d->rigs[i].device = tutti_comm_device(comms[i]);
    }
}

void driver_close(driver *d)
{
    driver_flush(d);
    for (int i = 0; i < d->driven; i++)
        rig_close(&d->rigs[i]);
    free(d->batch);
}

void driver_begin(driver *d, const char *title, manner how)
{
    driver_flush(d);
    d->manner = how;
    if (title && tutti_comm_rank(d->comms[0]) == 0) {
        printf("%6.1f s, %d ranks: %s\n", clock_now() - d->started, d->size, title);
        fflush(stdout);
    }
}

static unsigned draw_kind(driver *d, unsigned kinds)
{
    unsigned kind = 0;

    while (kinds && !(kinds >> (kind = test_random(&d->own) % 4) & 1))
        continue;
    return kind;
}

static void add_row(driver *d, trial t, tutti_comm *const *comms)
{
    if (d->batch_count + (size_t)d->driven > d->batch_capacity) {
        d->batch_capacity = 2 * d->batch_capacity + (size_t)d->driven;
        entry *batch = realloc(d->batch, d->batch_capacity * sizeof *batch);
        check(batch);
        d->batch = batch;
    }
    for (int i = 0; i < d->driven; i++) {
        entry *e = &d->batch[d->batch_count++];
        part_prepare(&e->part, t, comms[i]);
        for (int a = 0; a < e->part.area_count; a++) {
            e->kinds[a] = draw_kind(d, d->manner.memories);
            d->batch_bytes += e->part.areas[a].bytes;
        }
    }
    if (d->batch_count >= d->manner.depth * (size_t)d->driven || d->batch_bytes > MOST_BATCH_BYTES)
        driver_flush(d);
}

void driver_submit(driver *d, trial t)
{
    add_row(d, t, d->comms);
}

void driver_submit_on(driver *d, trial t, tutti_comm *comm)
{
    check(d->driven == 1);
    add_row(d, t, &comm);
}

static void load_areas(driver *d, int rank, memory_kind kind, bool on_stream)
{
    size_t total = 0;

    for (size_t i = (size_t)rank; i < d->batch_count; i += (size_t)d->driven) {
        for (int a = 0; a < d->batch[i].part.area_count; a++)
            total += d->batch[i].kinds[a] == kind ? round_up(d->batch[i].part.areas[a].bytes, CACHE_LINE) : 0;
    }
    char *next = rig_memory(&d->rigs[rank], kind, on_stream ? 2 * total : total);
    for (size_t i = (size_t)rank; i < d->batch_count; i += (size_t)d->driven) {
        entry *e = &d->batch[i];
        for (int a = 0; a < e->part.area_count; a++) {
            if (e->kinds[a] != kind)
                continue;
            e->part.areas[a].memory = next;
            e->homes[a] = on_stream ? next + total : next;
            check_ok(tutti_memcpy(e->homes[a], e->part.areas[a].before, e->part.areas[a].bytes, NULL));
            next += round_up(e->part.areas[a].bytes, CACHE_LINE);
        }
    }
}

static void copy_areas(const entry *e, bool inwards, tutti_stream *stream)
{
    for (int a = 0; a < e->part.area_count && stream; a++) {
        char *memory = e->part.areas[a].memory;
        check_ok(tutti_memcpy(inwards ? memory : e->homes[a], inwards ? e->homes[a] : memory,
                              e->part.areas[a].bytes, stream));
    }
}

/* The longest pause outlasts the peers' spinning and yielding, so that they fall asleep. */
static void dawdle(driver *d)
{
    uint64_t draw = test_random(&d->own);

    if (draw % 2048 == 0)
        clock_sleep(4e-3);
    else if (draw % 64 == 0)
        clock_sleep((double)(draw / 64 % 100) * 1e-6);
    else if (draw % 8 == 0)
        sched_yield();
}

/* Several entries make a group. */
static void call_entries(driver *d, const entry *entries, size_t count, tutti_stream *const *streams)
{
    for (size_t i = 0; i < count; i++)
        copy_areas(&entries[i], true, streams[i % (size_t)d->driven]);
    if (d->manner.dawdles)
        dawdle(d);
    if (count > 1)
        check_ok(tutti_group_begin());
    for (size_t i = 0; i < count; i++)
        part_call(&entries[i].part, streams[i % (size_t)d->driven]);
    if (count > 1)
        check_ok(tutti_group_end());
    for (size_t i = 0; i < count; i++)
        copy_areas(&entries[i], false, streams[i % (size_t)d->driven]);
}

static void run_batch(driver *d)
{
    size_t step = d->manner.groups && test_random(&d->own) % 2 ? d->batch_count : (size_t)d->driven;
    tutti_stream *streams[JOB_MAX_RANKS] = {0};

    for (int rank = 0; rank < d->driven; rank++) {
        streams[rank] = rig_stream(&d->rigs[rank], draw_kind(d, d->manner.streams));
        for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
            load_areas(d, rank, kind, streams[rank]);
    }
    for (size_t first = 0; first < d->batch_count; first += step)
        call_entries(d, &d->batch[first], step, streams);
    for (int rank = 0; rank < d->driven; rank++) {
        if (streams[rank])
            check_ok(tutti_stream_wait(streams[rank]));
    }
}

void driver_flush(driver *d)
{
    uint64_t mode = d->manner.hostile ? HOSTILE_MODE : FLOAT_MODE_DEFAULT;

    if (d->batch_count == 0)
        return;
    float_mode_set(mode);
    run_batch(d);
    check((float_mode_get() & FLOAT_MODE_CONTROLS) == mode);
    float_mode_set(FLOAT_MODE_DEFAULT);
    for (entry *e = d->batch; e < d->batch + d->batch_count; e++) {
        for (int a = 0; a < e->part.area_count; a++)
            check_ok(tutti_memcpy(e->part.areas[a].before, e->homes[a], e->part.areas[a].bytes, NULL));
        part_verify(&e->part);
    }
    d->batch_count = d->batch_bytes = 0;
    for (int rank = 0; rank < d->driven && d->manner.reallocates; rank++)
        rig_free_memory(&d->rigs[rank]);
}
