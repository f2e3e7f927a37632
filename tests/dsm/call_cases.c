/* Queries, locks, atomics, transfers, and what views move. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/fixtures.h"
#include "dsm/ranks.h"
#include "dsm/wait.h"
#include "dsm/watch.h"

static void find_homes(rank_state *self)
{
    size_t page = (size_t)getpagesize(), bytes = 20 * page + 5, length, rest;
    const tutti_dsm_layout layouts[] = {{sizeof *layouts, .spread = TUTTI_BLOCKED},
                                        {sizeof *layouts, TUTTI_BLOCK_CYCLIC, .block_bytes = page + 1},
                                        {sizeof *layouts, TUTTI_ONE_HOME, .home_rank = 2}};
    const size_t blocks[] = {7 * page, 2 * page, bytes};
    void *address, *start;
    int home;

    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        size_t total = 0;
        check_ok(tutti_dsm_alloc(self->dsm, bytes, &layouts[i], &address));
        for (size_t at = 0, block = 0; at < bytes; at += blocks[i], block++) {
            int expected = i == 2 ? 2 : (int)block % 3;
            check_ok(tutti_dsm_home(self->dsm, (char *)address + at + 1, &home, &rest));
            check_ok(tutti_dsm_part(self->dsm, address, expected, block / 3, &start, &length));
            check(home == expected && start == (char *)address + at && length == rest + 1);
            total += length;
        }
        check_ok(tutti_dsm_part(self->dsm, address, 0, i == 2 ? 0 : 4, &start, &length));
        check(total == bytes && !start && !length);
        check_ok(tutti_dsm_part(self->dsm, address, 1, SIZE_MAX, &start, &length));
        check(!start && !length);
    }
    check_fails(tutti_dsm_home(self->dsm, &home, &home, NULL), TUTTI_ERR_ARGUMENT,
                "outside every allocation");
    check_fails(tutti_dsm_part(self->dsm, address, 3, 0, &start, &length), TUTTI_ERR_ARGUMENT, "rank is 3");
}

static void *unlock_in_vain(void *dsm)
{
    check_fails(tutti_dsm_unlock(dsm, 5), TUTTI_ERR_ARGUMENT, "of key 5: this thread does not hold it");
    return NULL;
}

static void misuse(rank_state *self)
{
    uint64_t *words = shared_alloc(self, 20), word = 0;
    tutti_dsm *dsm = self->dsm;
    pthread_t thread;

    if (self->rank == 0) {
        check_ok(tutti_dsm_lock(dsm, 5));
        check_fails(tutti_dsm_lock(dsm, 5), TUTTI_ERR_ARGUMENT, "holds it already");
    }
    check_ok(tutti_dsm_barrier(dsm));
    check(pthread_create(&thread, NULL, unlock_in_vain, dsm) == 0 && pthread_join(thread, NULL) == 0);
    check_ok(tutti_dsm_barrier(dsm));
    check_ok(self->rank == 0 ? tutti_dsm_unlock(dsm, 5) : TUTTI_OK);
    unlock_in_vain(dsm);

    check_fails(tutti_dsm_fetch_add(dsm, &word, 1, NULL), TUTTI_ERR_ARGUMENT, "outside every allocation");
    check_fails(tutti_dsm_swap(dsm, words + 2, 1, NULL), TUTTI_ERR_ARGUMENT, "which ends after 4");
    check_fails(tutti_dsm_swap(dsm, (uint64_t *)((uintptr_t)words + 4), 1, NULL), TUTTI_ERR_ARGUMENT,
                "multiple of 8");
    check_fails(tutti_dsm_put(dsm, words + 2, &word, 8), TUTTI_ERR_ARGUMENT, "which ends after 4");
    check_fails(tutti_dsm_get(dsm, NULL, words, 8), TUTTI_ERR_ARGUMENT, "the destination is null");
    check_fails(tutti_dsm_get(dsm, words + 1, words, 12), TUTTI_ERR_ARGUMENT, "overlap");
    check_fails(tutti_dsm_prefetch(dsm, words, 21), TUTTI_ERR_ARGUMENT, "which ends after 20");
    check_fails(tutti_dsm_accumulate(dsm, words, &word, 1, TUTTI_U64, TUTTI_AVG), TUTTI_ERR_ARGUMENT, "avg");
    check_fails(tutti_dsm_accumulate(dsm, words, &word, 1, TUTTI_F64, TUTTI_XOR), TUTTI_ERR_ARGUMENT, "xor");
    check_fails(tutti_dsm_accumulate(dsm, words, &word, SIZE_MAX, TUTTI_F64, TUTTI_SUM), TUTTI_ERR_ARGUMENT,
                "overflows");
    check_fails(tutti_dsm_accumulate(dsm, (char *)words + 2, &word, 1, TUTTI_F32, TUTTI_SUM),
                TUTTI_ERR_ARGUMENT, "multiple of 4");
    check_fails(tutti_dsm_count(dsm, &(tutti_dsm_counters){0}), TUTTI_ERR_ARGUMENT, "size is 0");
    check_fails(tutti_dsm_lock(NULL, 0), TUTTI_ERR_ARGUMENT, "the shared memory is null");
    check_ok(tutti_dsm_put(dsm, NULL, NULL, 0));
}

/* Whether the host's table has `count` claims in use; it starts with none. */
static bool claims_reach(rank_state *self, uint32_t count)
{
    node_shared *shared = shared_of(self->dsm);

    check_ok(host_lock(self->dsm, &shared->keys));
    uint32_t used = shared->used_claims;
    host_unlock(&shared->keys);
    check_ok(tutti_allreduce(&used, &used, 1, TUTTI_U32, TUTTI_MAX, self->base->comm, NULL));
    return used == count;
}

typedef struct {
    pthread_t thread;
    rank_state *rank;
    int *order, number;
} contender;

static void *contend(void *argument)
{
    contender *c = argument;

    check_ok(tutti_dsm_lock(c->rank->dsm, 9));
    c->order[1 + c->order[0]++] = c->number;
    check_ok(tutti_dsm_unlock(c->rank->dsm, 9));
    return NULL;
}

static void queue_up(rank_state *self)
{
    static const int ranks[] = {2, 1, 0, 1, 2};
    contender contenders[COUNT_OF(ranks)];
    int *order = shared_alloc(self, (1 + COUNT_OF(ranks)) * sizeof *order);

    check_ok(self->rank == 0 ? tutti_dsm_lock(self->dsm, 9) : TUTTI_OK);
    job_barrier();
    for (uint32_t i = 0; i < COUNT_OF(ranks); i++) {
        contenders[i] = (contender){.rank = self, .order = order, .number = (int)i};
        check(ranks[i] != self->rank ||
              pthread_create(&contenders[i].thread, NULL, contend, &contenders[i]) == 0);
        while (!claims_reach(self, i + 2))
            clock_sleep(200e-6);
    }
    check_ok(self->rank == 0 ? tutti_dsm_unlock(self->dsm, 9) : TUTTI_OK);
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        check(ranks[i] != self->rank || pthread_join(contenders[i].thread, NULL) == 0);
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int i = 0; i < (int)COUNT_OF(ranks); i++)
        check(order[1 + i] == i);
}

/* Through all homes, in several messages each, and from a device's memory. */
static void transfer_much(rank_state *self)
{
    enum { COUNT = 500001 };
    size_t bytes = COUNT * sizeof(double);
    double *shared = shared_alloc(self, bytes), *own = malloc(bytes);
    void *on_device;

    check_ok(tutti_malloc(self->device, bytes, &on_device));
    for (size_t i = 0; i < COUNT; i++)
        own[i] = (double)i;
    check_ok(tutti_memcpy(on_device, own, bytes, NULL));
    check_ok(self->rank == 1 ? tutti_dsm_put(self->dsm, shared, on_device, bytes) : TUTTI_OK);
    check_ok(tutti_dsm_barrier(self->dsm));
    check_ok(tutti_dsm_accumulate(self->dsm, shared, own, COUNT, TUTTI_F64, TUTTI_SUM));
    check_ok(tutti_dsm_barrier(self->dsm));
    check_ok(tutti_dsm_get(self->dsm, self->rank ? own : on_device, shared, bytes));
    check_ok(self->rank ? TUTTI_OK : tutti_memcpy(own, on_device, bytes, NULL));
    for (size_t i = 0; i < COUNT; i++)
        check(own[i] == 4.0 * (double)i);
    tutti_free(on_device);
    free(own);
}

static void use_calls(rank_state *self)
{
    queue_up(self);
    find_homes(self);
    misuse(self);
    transfer_much(self);
}

void calls_keep_their_contracts(void **state)
{
    run_ranks(*state, 3, use_calls);
}

static char byte_in_view(rank_state *self, const char *memory, size_t bytes, size_t at)
{
    void *view;
    char byte;

    check_ok(tutti_dsm_view_open(self->dsm, memory, bytes, TUTTI_READ, self->device, NULL, &view));
    check_ok(tutti_memcpy(&byte, (char *)view + at, 1, NULL));
    check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
    return byte;
}

void reuse_device_copies(rank_state *self)
{
    size_t page = (size_t)getpagesize(), bytes = 64 * page;
    char *memory = shared_alloc(self, bytes), *own = memory + (size_t)self->rank * 8 * page;
    bool watched = watch_is_possible(region_find(self->dsm->node, memory));
    void *view;

    check(view_moves(self, memory, bytes, TUTTI_READ) == bytes);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(view_moves(self, memory + page, page, TUTTI_READ) == (watched ? 0 : page));
    check_ok(tutti_dsm_barrier(self->dsm));
    own[0] = 1;
    check(byte_in_view(self, own, 1, 0) == 1);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(view_moves(self, memory, bytes, TUTTI_READ) == (watched ? page : bytes));
    check(byte_in_view(self, memory, bytes, (size_t)(1 - self->rank) * 8 * page) == 1);
    check_ok(tutti_dsm_barrier(self->dsm));

    /* What a device has written stays on it. */
    check_ok(tutti_dsm_view_open(self->dsm, own, 2 * page, TUTTI_WRITE, self->device, NULL, &view));
    check_ok(tutti_memcpy(view, "w", 1, NULL));
    check_ok(tutti_memcpy((char *)view + page, "w", 1, NULL));
    check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
    check_ok(tutti_dsm_barrier(self->dsm));
    check(view_moves(self, memory, bytes, TUTTI_READ) == (watched ? 2 * page : bytes));
    check(memory[0] == 'w' && memory[8 * page] == 'w' && counters_of(self).bytes_from_device == 2 * page);
    check(view_moves(self, memory, bytes, TUTTI_READ_WRITE) == bytes);
    check(view_moves(self, memory, bytes, TUTTI_READ_WRITE) == (watched ? 0 : bytes));
}

/* A long view is scanned in parts. */
static void reuse_a_long_copy(rank_state *self)
{
    size_t bytes = 64 * MIB, page = (size_t)getpagesize(), places[] = {0, bytes / 8, bytes - 1};
    char *memory = shared_alloc(self, bytes), seen;
    bool watched = watch_is_possible(region_find(self->dsm->node, memory));
    tutti_stream *stream;
    void *view;

    check_ok(tutti_stream_create(self->device, &stream));
    for (char round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(places) && self->rank == 1; i++)
            memory[places[i]] = round;
        check_ok(tutti_dsm_barrier(self->dsm));
        uint64_t before = counters_of(self).bytes_to_device;
        check_ok(tutti_dsm_view_open(self->dsm, memory, self->rank ? 0 : bytes, TUTTI_READ, self->device,
                                     stream, &view));
        for (size_t i = 0; i < COUNT_OF(places) && view; i++) {
            check_ok(tutti_memcpy(&seen, (char *)view + places[i], 1, stream));
            check_ok(tutti_stream_wait(stream));
            check(seen == round &&
                  counters_of(self).bytes_to_device == before + (round && watched ? 3 * page : bytes));
        }
        check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
        check_ok(tutti_dsm_barrier(self->dsm));
    }
    tutti_stream_destroy(stream);
}

/* On one host, watching for writes takes nothing from the program. */
static void reuse_and_read_a_file(rank_state *self)
{
    char *memory = shared_alloc(self, 2);
    int ends[2];

    reuse_device_copies(self);
    reuse_a_long_copy(self);
    check(byte_in_view(self, memory, 2, (size_t)self->rank) == 0);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(pipe(ends) == 0 && write(ends[1], "x", 1) == 1 && read(ends[0], memory + self->rank, 1) == 1);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(byte_in_view(self, memory, 2, (size_t)(1 - self->rank)) == 'x');
    close(ends[0]);
    close(ends[1]);
}

void views_move_only_stale_pages(void **state)
{
    run_ranks(*state, 2, reuse_and_read_a_file);
}

void use_device_homes(rank_state *self)
{
    tutti_dsm_layout layout = {.size = sizeof layout, .on_device = 1};
    tutti_stream *stream;
    void *address, *own, *view;
    size_t bytes;
    char seen[2];

    check_ok(tutti_stream_create(self->device, &stream));
    check_ok(tutti_dsm_alloc(self->dsm, 2 * MIB, &layout, &address));
    check_ok(tutti_dsm_part(self->dsm, address, self->rank, 0, &own, &bytes));
    char *other = (char *)address + (size_t)(1 - self->rank) * MIB;
    other[1] = 'b';
    check_ok(tutti_dsm_barrier(self->dsm));
    tutti_dsm_counters before = counters_of(self);
    check_ok(tutti_dsm_view_open(self->dsm, own, bytes, TUTTI_READ_WRITE, self->device, stream, &view));
    check_ok(tutti_memcpy(view, "a", 1, stream));
    check_ok(tutti_memcpy(seen, view, 2, stream));
    check_ok(tutti_dsm_view_close(self->dsm, view, stream));
    check_ok(tutti_dsm_barrier(self->dsm));
    tutti_dsm_counters after = counters_of(self);
    check(after.bytes_to_device == before.bytes_to_device &&
          after.bytes_from_device == before.bytes_from_device && after.bytes_fetched == before.bytes_fetched);
    check(memcmp(seen, "ab", 2) == 0 && strcmp(other, "ab") == 0 && strcmp(own, "ab") == 0);
    check(view_moves(self, address, 2 * MIB, TUTTI_READ) == MIB);
    tutti_stream_destroy(stream);
    keep_order_at_device_homes(self);
}
