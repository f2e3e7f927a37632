/* Ranks on several hosts: what moves between them, and how little. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/ranks.h"

static const job two_hosts = {.processes = true, .hosts = "2"};

static void move_only_changes(rank_state *self)
{
    enum { PAGES = 300 };
    size_t page = (size_t)getpagesize();
    char *memory = alloc_at(self, PAGES * page, 0);

    if (self->rank == 0)
        memset(memory, 1, PAGES * page);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(count_bytes(memory, PAGES * page, 1) == PAGES * page);
    tutti_dsm_counters first = counters_of(self);
    check(first.bytes_fetched == (size_t)self->rank * PAGES * page && first.misses < 20);
    check_ok(tutti_dsm_barrier(self->dsm));
    if (self->rank == 0)
        memory[7 * page] = memory[200 * page] = 2;
    else
        memory[100 * page + 1] = 2;
    check_ok(tutti_dsm_barrier(self->dsm));
    check(count_bytes(memory, PAGES * page, 2) == 3);
    tutti_dsm_counters then = counters_of(self);
    if (self->rank == 1)
        check(then.invalidations == 2 && then.bytes_fetched == first.bytes_fetched + 2 * page &&
              then.bytes_written < 100);

    /* What nobody else has costs its home nothing. */
    char *own = alloc_at(self, PAGES * page, 0);
    for (int round = 0; round < 3; round++) {
        first = counters_of(self);
        if (self->rank == 0)
            memset(own, round, PAGES * page);
        check_ok(tutti_dsm_barrier(self->dsm));
        check(round == 0 || counters_of(self).faults == first.faults);
    }

    /* After a prefetch the pages are on their way; a transfer leaves the cache alone. */
    char got[3] = "", *fresh = alloc_at(self, PAGES * page, 1);
    check_ok(tutti_dsm_get(self->dsm, got, fresh + page - 1, sizeof got));
    first = counters_of(self);
    check_ok(tutti_dsm_prefetch(self->dsm, fresh, PAGES * page));
    while (self->rank == 0 && counters_of(self).bytes_fetched < first.bytes_fetched + PAGES * page)
        clock_sleep(1e-3);
    check(count_bytes(fresh, (PAGES - 200) * page, 0) == (PAGES - 200) * page &&
          counters_of(self).misses == first.misses);
}

static void touch_a_mebibyte_of_64_gibibytes(rank_state *self)
{
    size_t before = resident_bytes(self), half = 512 * KIB;
    char *vast = shared_alloc(self, 64 * GIB), *ends[] = {vast, vast + 64 * GIB - half};

    memset(ends[1 - self->rank], 1 + self->rank, half);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(count_bytes(ends[0], half, 2) == half && count_bytes(ends[1], half, 1) == half &&
          vast[40 * GIB] == 0);
    check(resident_bytes(self) < before + 16 * MIB);
    check_ok(tutti_dsm_free(self->dsm, vast));
    check(resident_bytes(self) < before + MIB);
}

/* Rank 0 makes no call while rank 1 uses its pages, its locks and its atomics. */
static void serve_while_computing(rank_state *self)
{
    uint64_t *words = alloc_at(self, MIB, 0), before;

    if (self->rank == 1) {
        for (uint64_t key = 0; key < 8; key++) {
            check_ok(tutti_dsm_lock(self->dsm, key));
            words[key * 1000]++;
            check_ok(tutti_dsm_unlock(self->dsm, key));
        }
        check_ok(tutti_dsm_fetch_add(self->dsm, &words[7000], 1, &before));
        check(before == 1);
        job_raise(0);
    }
    while (!job_is_raised(0))
        continue;
}

static void be_a_buffer(rank_state *self)
{
    enum { COUNT = 100000 };
    int *both = shared_alloc(self, 4 * COUNT * sizeof *both), *send = both + (1 - self->rank) * 2 * COUNT,
        *recv = send + COUNT;
    tutti_stream *stream;

    check_ok(tutti_stream_create(device_cpu(), &stream));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++)
            both[self->rank * 2 * COUNT + i] = i * (round + 1);
        check_ok(tutti_dsm_barrier(self->dsm));
        check_ok(round == 2 ? tutti_group_begin() : TUTTI_OK);
        check_ok(tutti_allreduce(send, recv, COUNT, TUTTI_I32, TUTTI_SUM, self->base->comm,
                                 round ? stream : NULL));
        check_ok(round == 2 ? tutti_group_end() : TUTTI_OK);
        check_ok(tutti_stream_wait(stream));
        check_ok(tutti_dsm_barrier(self->dsm));
        for (int i = 0; i < COUNT; i++)
            check(both[COUNT + i] == 2 * i * (round + 1) && both[3 * COUNT + i] == both[COUNT + i]);
    }
    tutti_stream_destroy(stream);
    check_ok(tutti_dsm_free(self->dsm, both));
}

/* Both views are the same pointer, and the one that is meant to stay must still be kept up to date. */
static void close_the_shorter_view(rank_state *self)
{
    size_t page = (size_t)getpagesize();
    char *memory = alloc_at(self, 2 * page, 0), got = 0;
    void *shorter, *longer;
    int ends[2];

    check_ok(tutti_dsm_view_open(self->dsm, memory, 1, TUTTI_READ, device_cpu(), NULL, &shorter));
    check_ok(tutti_dsm_view_open(self->dsm, memory, page + 1, TUTTI_READ, device_cpu(), NULL, &longer));
    check_ok(tutti_dsm_view_close(self->dsm, shorter, NULL));
    if (self->rank == 0)
        memory[page + 1] = 1;
    check_ok(tutti_dsm_barrier(self->dsm));
    check(pipe(ends) == 0 && write(ends[1], (char *)longer + page, 1) == 1 && read(ends[0], &got, 1) == 1);
    close(ends[0]);
    close(ends[1]);
    check_ok(tutti_dsm_view_close(self->dsm, longer, NULL));
}

static void use_two_hosts(rank_state *self)
{
    move_only_changes(self);
    touch_a_mebibyte_of_64_gibibytes(self);
    serve_while_computing(self);
    be_a_buffer(self);
    close_the_shorter_view(self);
    reuse_device_copies(self);
}

static void two_hosts_move_only_what_they_must(void **state)
{
    (void)state;
    run_ranks(&two_hosts, 2, use_two_hosts);
}

static size_t alternating_bytes;

/* That is more runs of rights than mprotect can have, and more notices for rank 2 than a log keeps. */
static void write_every_other_page(rank_state *self)
{
    size_t bytes = alternating_bytes, stride = 8 * KIB;
    char *memory = alloc_at(self, bytes, 0);

    check(memory[stride] == 0);
    check_ok(tutti_dsm_barrier(self->dsm));
    for (size_t at = 0; at < bytes && self->rank == 1; at += stride)
        memory[at] = (char)(1 + at / stride % 100);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(memory[stride] == 2);
    for (size_t at = 0; at < bytes && self->rank == 0; at += stride)
        check(memory[at] == (char)(1 + at / stride % 100) && memory[at + 1] == 0);
}

static void every_other_page_can_be_written(void **state)
{
    job kind = {.processes = true, .hosts = "3"};

    (void)state;
    alternating_bytes = JOB_SLOWDOWN == 1 ? 512 * MIB : 8 * MIB;
    run_ranks(&kind, 3, write_every_other_page);
    alternating_bytes = JOB_SLOWDOWN == 1 ? 264 * MIB : 136 * MIB;
    kind.settings[0] = "TUTTI_DSM_FAULTS=mprotect";
    run_ranks(&kind, 3, write_every_other_page);
}

static void exceed_the_caches(rank_state *self)
{
    size_t bytes = 24 * MIB, before = resident_bytes(self);
    char *memory = alloc_at(self, bytes, 0), *copy = malloc(bytes);
    void *view;

    if (self->rank == 1) {
        memset(memory, 3, bytes);
        check(count_bytes(memory, bytes, 3) == bytes && counters_of(self).evictions > 0);
        check(resident_bytes(self) < before + 3 * MIB);
        check_ok(tutti_dsm_view_open(self->dsm, memory, bytes, TUTTI_READ_WRITE, self->device, NULL, &view));
        check_ok(tutti_memcpy(copy, view, bytes, NULL));
        check(count_bytes(copy, bytes, 3) == bytes);
        check_ok(tutti_memcpy((char *)view + bytes - 2, "ab", 2, NULL));
        check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
        check(resident_bytes(self) < before + 3 * MIB);

        /* Views of more than the device keeps are copied again; smaller ones are not. */
        for (size_t i = 0, part = MIB; i < 6; i++) {
            uint64_t moved = view_moves(self, memory + i % 3 * part, part, TUTTI_READ);
            check(moved == part && view_moves(self, memory + i % 3 * part, part, TUTTI_READ) == 0);
        }
    }
    check_ok(tutti_dsm_barrier(self->dsm));
    check(self->rank == 1 || (count_bytes(memory, bytes, 3) == bytes - 2 && memory[bytes - 1] == 'b'));
    free(copy);
}

static void data_may_exceed_the_caches(void **state)
{
    job kind = two_hosts;

    (void)state;
    kind.settings[0] = "TUTTI_DSM_CACHE=1M";
    kind.settings[1] = "TUTTI_DSM_DEVICE_CACHE=2M";
    run_ranks(&kind, 2, exceed_the_caches);
}

static void create_in_vain(job_rank *self)
{
    tutti_dsm *dsm;

    check_fails(tutti_dsm_create(self->comm, &dsm), TUTTI_ERR_UNSUPPORTED, "threads of one process");
}

static void threads_can_not_be_on_different_hosts(void **state)
{
    (void)state;
    job_run((job){.size = 2, .hosts = "2"}, create_in_vain);
}

static int set_up(void **state)
{
    *state = (void *)&two_hosts;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(refusals_reach_every_rank),
                                       cmocka_unit_test(differing_calls_are_mismatches),
                                       cmocka_unit_test(shared_memory_outlives_its_communicator),
                                       cmocka_unit_test(free_waits_for_queued_work),
                                       cmocka_unit_test(cpu_views_copy_nothing),
                                       cmocka_unit_test(bad_views_are_refused),
                                       cmocka_unit_test(views_keep_stream_order),
                                       cmocka_unit_test(calls_keep_their_contracts),
                                       cmocka_unit_test(two_hosts_move_only_what_they_must),
                                       cmocka_unit_test(every_other_page_can_be_written),
                                       cmocka_unit_test(data_may_exceed_the_caches),
                                       cmocka_unit_test(threads_can_not_be_on_different_hosts)};

    test_require_network();
    return cmocka_run_group_tests(tests, set_up, NULL);
}
