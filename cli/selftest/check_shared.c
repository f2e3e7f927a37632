/* The section "shared": memory that all ranks share, at home on the hosts or on the devices. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "selftest/delay.h"

/* A rank's share is no whole number of pages, so neighbours write the same page. */
#define SHARE_BYTES ((size_t)20011)

typedef struct {
    tutti_dsm *dsm;
    bool on_device;
    char *memory, *model;
    size_t bytes;
} region;

static const char *homes_of(const region *r)
{
    return r->on_device ? "homes on the devices" : "homes on the hosts";
}

static void region_open(region *r, tutti_spread spread)
{
    const tutti_dsm_layout layout = {.size = sizeof layout,
                                     .spread = spread,
                                     .block_bytes = spread == TUTTI_BLOCK_CYCLIC ? 8 * KIB : 0,
                                     .home_rank = spread == TUTTI_ONE_HOME ? self.place.size - 1 : 0,
                                     .on_device = r->on_device};
    void *memory;

    r->bytes = SHARE_BYTES * (size_t)self.place.size;
    step("allocating %zu bytes with %s", r->bytes, homes_of(r));
    REQUIRE(tutti_dsm_alloc(r->dsm, r->bytes, &layout, &memory));
    r->memory = memory;
    r->model = host_memory(r->bytes);
}

static void meet(const region *r)
{
    REQUIRE(tutti_dsm_barrier(r->dsm));
}

/* Collective. Every rank loads all of it, between barriers. */
static void region_verify(const region *r)
{
    meet(r);
    require_same("the shared memory", r->model, r->memory, r->bytes, TUTTI_DTYPE_NONE);
    meet(r);
}

static void region_close(region *r)
{
    REQUIRE(tutti_dsm_free(r->dsm, r->memory));
    free(r->model);
}

/* In each round a rank has another share. */
static size_t share_of(int rank, int round)
{
    return (size_t)((rank + round) % self.place.size) * SHARE_BYTES;
}

/* What the ranks are about to write. */
static void expect_round(const region *r, int round)
{
    for (int rank = 0; rank < self.place.size; rank++)
        fill_noise(r->model + share_of(rank, round), SHARE_BYTES,
                   hash_mix((uint64_t)round + 1, (uint64_t)rank));
}

static void store_round(const region *r, int round)
{
    size_t own = share_of(self.place.rank, round);

    expect_round(r, round);
    memcpy(r->memory + own, r->model + own, SHARE_BYTES);
}

static tutti_dsm *create(void)
{
    tutti_comm *comm = world();
    tutti_dsm *dsm;

    step("creating a shared memory");
    REQUIRE(tutti_dsm_create(comm, &dsm));
    return dsm;
}

static void destroy(tutti_dsm *dsm)
{
    step("destroying the shared memory");
    REQUIRE(tutti_dsm_destroy(dsm));
}

/* Stores and loads alone could be served by the host's cache, and never show what the homes hold. */
static void pass_the_cache(const region *r, int round)
{
    size_t own = share_of(self.place.rank, round);
    char *at_home = host_memory(r->bytes);

    REQUIRE(tutti_dsm_get(r->dsm, at_home, r->memory, r->bytes));
    require_same("the homes' memory", r->model, at_home, r->bytes, TUTTI_DTYPE_NONE);
    free(at_home);
    meet(r);
    expect_round(r, round);
    REQUIRE(tutti_dsm_put(r->dsm, r->memory + own, r->model + own, SHARE_BYTES));
    region_verify(r);
}

static void plain_accesses(bool on_device)
{
    static const char *const names[] = {"equal blocks", "cyclic blocks", "one home"};
    region r = {.dsm = create(), .on_device = on_device};

    for (tutti_spread spread = TUTTI_BLOCKED; spread <= TUTTI_ONE_HOME; spread++) {
        region_open(&r, spread);
        step("loading new memory, in %s, with %s", names[spread], homes_of(&r));
        region_verify(&r);
        for (int round = 0; round < 2; round++) {
            step("round %d of stores and loads, in %s, with %s", round, names[spread], homes_of(&r));
            store_round(&r, round);
            region_verify(&r);
        }
        step("reading the stores at their homes, and loading what was put there, in %s, with %s",
             names[spread], homes_of(&r));
        pass_the_cache(&r, 2);
        region_close(&r);
    }
    destroy(r.dsm);
}

void check_shared_host_homes(void)
{
    plain_accesses(false);
}

void check_shared_device_homes(void)
{
    plain_accesses(true);
}

static void with_both_homes(void (*attempt)(region *))
{
    region r = {.dsm = create()};

    for (int on_device = 0; on_device < 2; on_device++) {
        r.on_device = on_device;
        region_open(&r, TUTTI_BLOCKED);
        attempt(&r);
        region_close(&r);
    }
    destroy(r.dsm);
}

static char *open_view(const region *r, size_t offset, size_t bytes, tutti_access access,
                       tutti_stream *stream)
{
    void *view;

    REQUIRE(tutti_dsm_view_open(r->dsm, r->memory + offset, bytes, access, self.device, stream, &view));
    return view;
}

static void read_by_view(const region *r, tutti_stream *stream)
{
    buffer seen = buffer_open((buffer){"what the view held", MEMORY_PINNED, .bytes = r->bytes});

    meet(r);
    char *view = open_view(r, 0, r->bytes, TUTTI_READ, stream);
    REQUIRE(tutti_memcpy(seen.data, view, r->bytes, stream));
    REQUIRE(tutti_dsm_view_close(r->dsm, view, stream));
    if (stream)
        REQUIRE(tutti_stream_wait(stream));
    memcpy(seen.model, r->model, r->bytes);
    buffer_close(&seen);
    meet(r);
}

/* Only the barrier waits for the stream. A view for reading and writing covers the neighbours' shares too,
 * and must publish none of their bytes. */
static void write_by_view(const region *r, int round, tutti_access access, tutti_stream *stream, delay *d)
{
    size_t own = share_of(self.place.rank, round), start = access == TUTTI_WRITE ? own : 0;

    expect_round(r, round);
    buffer source = buffer_open_with((buffer){"the source", .bytes = SHARE_BYTES}, r->model + own);
    char *view = open_view(r, start, access == TUTTI_WRITE ? SHARE_BYTES : r->bytes, access, stream);
    if (stream && self.place.rank == round % self.place.size)
        delay_queue(d, stream);
    REQUIRE(tutti_memcpy(view + own - start, source.data, SHARE_BYTES, stream));
    REQUIRE(tutti_dsm_view_close(r->dsm, view, stream));
    region_verify(r);
    buffer_close(&source);
}

static void views(region *r)
{
    tutti_stream *stream = new_stream(self.device);
    delay d;

    delay_open(&d, DELAY_HOST, self.device);
    for (int queued = 0; queued < 2; queued++) {
        tutti_stream *on = queued ? stream : NULL;
        const char *how = queued ? ", on a stream" : "";
        step("a view that reads what the CPUs stored, with %s%s", homes_of(r), how);
        store_round(r, 3 * queued);
        read_by_view(r, on);
        step("views that write, with %s%s", homes_of(r), how);
        write_by_view(r, 3 * queued + 1, TUTTI_WRITE, on, &d);
        step("views that read and write, with %s%s", homes_of(r), how);
        write_by_view(r, 3 * queued + 2, TUTTI_READ_WRITE, on, &d);
        step("a view that reads what views wrote, with %s%s", homes_of(r), how);
        read_by_view(r, on);
    }
    REQUIRE(tutti_stream_wait(stream));
    tutti_stream_destroy(stream);
    delay_close(&d);
}

void check_shared_views(void)
{
    with_both_homes(views);
}

enum { TURNS = 6 };

static uint64_t *first_word(const region *r)
{
    return (void *)r->memory;
}

static uint64_t *last_word(const region *r)
{
    return first_word(r) + r->bytes / sizeof(uint64_t) - 1;
}

static void locks(region *r)
{
    volatile uint64_t *first = first_word(r), *last = last_word(r);

    for (int turn = 0; turn < TURNS; turn++) {
        step("counting in two words under a lock, with %s", homes_of(r));
        REQUIRE(tutti_dsm_lock(r->dsm, 11));
        uint64_t count = *first;
        *first = count + 1;
        sched_yield();
        require_equal("the second word", count, *last);
        *last = count + 1;
        REQUIRE(tutti_dsm_unlock(r->dsm, 11));
    }
    meet(r);
    require_equal("the count", TURNS * (uint64_t)self.place.size, *last);
}

void check_shared_locks(void)
{
    with_both_homes(locks);
}

/* What the ranks took out of a word and what is left in it add up to what they put in. */
static void atomics(region *r)
{
    uint64_t *tickets = first_word(r), *swapped = last_word(r), *counter = tickets + 1;
    uint64_t ranks = (uint64_t)self.place.size, all = TURNS * ranks, taken[2] = {0, 0}, before;

    for (uint64_t turn = 0; turn < TURNS; turn++) {
        step("atomics of all ranks on three words, with %s", homes_of(r));
        REQUIRE(tutti_dsm_fetch_add(r->dsm, tickets, 1, &before));
        taken[0] += before;
        REQUIRE(tutti_dsm_swap(r->dsm, swapped, 1 + turn * ranks + (uint64_t)self.place.rank, &before));
        taken[1] += before;
        for (uint64_t expected = 0;; expected = before) {
            REQUIRE(tutti_dsm_compare_swap(r->dsm, counter, expected, expected + 1, &before));
            if (before == expected)
                break;
        }
    }
    meet(r);
    REQUIRE(tutti_allreduce(taken, taken, 2, TUTTI_U64, TUTTI_SUM, world(), NULL));
    require_equal("the word after the fetch-adds", all, *tickets);
    require_equal("the sum of what they fetched", all * (all - 1) / 2, taken[0]);
    require_equal("the sum of what the swaps took and left", all * (all + 1) / 2, taken[1] + *swapped);
    require_equal("the word after the compare-swaps", all, *counter);
}

void check_shared_atomics(void)
{
    with_both_homes(atomics);
}

static void put_and_get(const region *r, int round, memory_kind kind)
{
    size_t own = share_of(self.place.rank, round);

    step("a put and a get with %s memory, with %s", memory_name(kind), homes_of(r));
    buffer got = buffer_open((buffer){"what the get brought", kind, r->bytes - 1, .skew = 3});
    expect_round(r, round);
    buffer source = buffer_open_with((buffer){"the source", kind, SHARE_BYTES, .skew = 1}, r->model + own);
    REQUIRE(tutti_dsm_put(r->dsm, r->memory + own, source.data, SHARE_BYTES));
    meet(r);
    REQUIRE(tutti_dsm_get(r->dsm, got.data, r->memory + 1, got.bytes));
    memcpy(got.model, r->model + 1, got.bytes);
    buffer_close(&got);
    buffer_close(&source);
    region_verify(r);
}

static void transfers(region *r)
{
    size_t count = r->bytes / sizeof(uint32_t);

    put_and_get(r, 1, MEMORY_DEVICE);
    put_and_get(r, 2, MEMORY_HOST);
    step("every rank accumulates %zu uint32 from device memory, with %s", count, homes_of(r));
    buffer terms = buffer_reserve((buffer){"the terms", .bytes = count * sizeof(uint32_t)});
    uint32_t *own = (void *)terms.model, *sums = (void *)r->model, ranks = (uint32_t)self.place.size;
    for (uint32_t i = 0; i < count; i++) {
        own[i] = i + (uint32_t)self.place.rank;
        sums[i] += i * ranks + ranks * (ranks - 1) / 2;
    }
    buffer_store(&terms);
    REQUIRE(tutti_dsm_accumulate(r->dsm, r->memory, terms.data, count, TUTTI_U32, TUTTI_SUM));
    region_verify(r);
    buffer_close(&terms);
}

void check_shared_transfers(void)
{
    with_both_homes(transfers);
}
