/* Copies stand in for the kernels that would use a view. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/ranks.h"

static char *open_view(rank_state *self, const void *address, size_t bytes, tutti_access access,
                       tutti_device *device, tutti_stream *stream)
{
    void *view;

    check_ok(tutti_dsm_view_open(self->dsm, address, bytes, access, device, stream, &view));
    return view;
}

static void view_on_cpu(rank_state *self)
{
    char *memory = shared_alloc(self, 64);
    tutti_stream *stream;
    stream_gate gate;

    check_ok(tutti_stream_create(device_cpu(), &stream));
    gate_shut(&gate, stream);
    char *view = open_view(self, memory + self->rank, 1, TUTTI_WRITE, device_cpu(), stream);
    check(view == memory + self->rank);
    check_ok(tutti_memcpy(view, &"ab"[self->rank], 1, stream));
    check_ok(tutti_dsm_view_close(self->dsm, view, stream));
    gate_open(&gate, 0.05 * self->rank);
    check_ok(tutti_dsm_barrier(self->dsm));
    check(strcmp(memory, "ab") == 0);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

void cpu_views_copy_nothing(void **state)
{
    run_ranks(*state, 2, view_on_cpu);
}

static void misuse_views_on(rank_state *self, tutti_device *device)
{
    char *memory = shared_alloc(self, 100), outside = 0;
    tutti_dsm *dsm = self->dsm;
    void *view = &outside;

#define OPEN(address, bytes, access) tutti_dsm_view_open(dsm, address, bytes, access, device, NULL, &view)
    check_fails(OPEN(&outside, 1, TUTTI_READ), TUTTI_ERR_ARGUMENT, "outside every allocation");
    check_fails(OPEN(memory + 100, 1, TUTTI_READ), TUTTI_ERR_ARGUMENT, "outside every allocation");
    check_fails(OPEN(memory + 90, 11, TUTTI_READ), TUTTI_ERR_ARGUMENT, "which ends after 10");
    check_fails(OPEN(memory + 1, SIZE_MAX, TUTTI_READ), TUTTI_ERR_ARGUMENT, "which ends after 99");
    check_fails(OPEN(memory, 1, 0), TUTTI_ERR_ARGUMENT, "access is 0");
    check_fails(tutti_dsm_view_open(dsm, memory, 1, TUTTI_READ, NULL, NULL, &view), TUTTI_ERR_ARGUMENT,
                "the device is null");
    check(view == &outside);
    check(OPEN(memory + 100, 0, TUTTI_WRITE) == TUTTI_OK && !view);
    check_ok(tutti_dsm_view_close(dsm, view, NULL));

    char *views[] = {open_view(self, memory, 20, TUTTI_READ, device, NULL),
                     open_view(self, memory, 30, TUTTI_READ, device, NULL),
                     open_view(self, memory + 30, 10, TUTTI_READ_WRITE, device, NULL)};
    check_fails(OPEN(memory + 29, 1, TUTTI_WRITE), TUTTI_ERR_ARGUMENT,
                "overlap the open READ view of 30 bytes");
    check_fails(OPEN(memory + 39, 5, TUTTI_READ), TUTTI_ERR_ARGUMENT, "overlap the open READ_WRITE view");
#undef OPEN
    check_fails(tutti_dsm_view_close(dsm, views[2] + 1, NULL), TUTTI_ERR_ARGUMENT, "no open view");
    check_ok(tutti_dsm_view_close(dsm, views[0], NULL));
    check_ok(tutti_dsm_view_close(dsm, views[1], NULL));
    check_fails(tutti_dsm_view_close(dsm, views[1], NULL), TUTTI_ERR_ARGUMENT, "already closed");
    if (self->rank == 0)
        check_ok(tutti_dsm_view_close(dsm, views[2], NULL));
    check_fails(tutti_dsm_free(dsm, memory), TUTTI_ERR_ARGUMENT,
                "on rank 1, the allocation still has 1 open view");
}

/* Rank 1 leaves views open for tutti_dsm_destroy. */
static void misuse_views(rank_state *self)
{
    misuse_views_on(self, device_cpu());
    misuse_views_on(self, self->device);
}

void bad_views_are_refused(void **state)
{
    run_ranks(*state, 2, misuse_views);
}

static void publish_by_access(rank_state *self)
{
    static const char *const wanted[] = {
        [TUTTI_READ] = "abCdefgh", [TUTTI_WRITE] = "abcdXYgh", [TUTTI_READ_WRITE] = "abCdXYgh"};
    char *memory = shared_alloc(self, 9), seen[6];

    for (tutti_access access = TUTTI_READ; access <= TUTTI_READ_WRITE; access++) {
        memcpy(memory, "abcdefgh", 9);
        char *view = open_view(self, memory + 1, 6, access, self->device, NULL);
        check(view != memory + 1 && (uintptr_t)view % 64 == 1);
        check_ok(tutti_memcpy(seen, view, 6, NULL));
        check(access == TUTTI_WRITE || memcmp(seen, "bcdefg", 6) == 0);
        check_ok(tutti_memcpy(view, "bcdXYg", 6, NULL));
        memory[2] = 'C';
        check_ok(tutti_dsm_view_close(self->dsm, view, NULL));
        check(strcmp(memory, wanted[access]) == 0);
    }
}

void device_views_publish_by_their_access(void **state)
{
    run_ranks(*state, 1, publish_by_access);
}

/* Each byte is changed by one rank, or none, while every rank has a view of them all. */
static void interleave(rank_state *self, size_t bytes, tutti_stream *stream)
{
    unsigned char *memory = shared_alloc(self, bytes + 2), *start = malloc(bytes), *own = malloc(bytes);
    size_t owners = (size_t)self->size + 1;

    fill_random(start, bytes, bytes);
    if (self->rank == 0)
        memcpy(memory + 1, start, bytes);
    for (size_t i = 0; i < bytes; i++)
        own[i] = start[i] % owners == (size_t)self->rank ? ~start[i] : start[i];
    check_ok(tutti_dsm_barrier(self->dsm));
    char *view = open_view(self, memory + 1, bytes, TUTTI_READ_WRITE, self->device, stream);
    check_ok(tutti_memcpy(view, own, bytes, stream));
    check_ok(tutti_stream_wait(stream));
    check_ok(tutti_dsm_barrier(self->dsm));
    check_ok(tutti_dsm_view_close(self->dsm, view, stream));
    check_ok(tutti_dsm_barrier(self->dsm));
    for (size_t i = 0; i < bytes; i++)
        own[i] = start[i] % owners < (size_t)self->size ? ~start[i] : start[i];
    check(memory[0] == 0 && memcmp(memory + 1, own, bytes) == 0 && memory[bytes + 1] == 0);
    check_ok(tutti_dsm_free(self->dsm, memory));
    free(own);
    free(start);
}

static void write_neighbours(rank_state *self)
{
    tutti_stream *stream;

    check_ok(tutti_stream_create(self->device, &stream));
    interleave(self, 1, stream);
    interleave(self, 1001, NULL);
    interleave(self, 4 * MIB + 77, self->rank == 1 ? NULL : stream);
    tutti_stream_destroy(stream);
}

void ranks_write_neighbouring_bytes(void **state)
{
    run_ranks(*state, 3, write_neighbours);
}

/* A value is handed from cell to cell through views, all queued before the first may run. */
static void relay(rank_state *self)
{
    enum { CELLS = 8 };
    int *all = shared_alloc(self, (size_t)self->size * CELLS * sizeof *all),
        *cells = all + self->rank * CELLS;
    tutti_stream *stream;
    stream_gate gate;

    check_ok(tutti_stream_create(self->device, &stream));
    gate_shut(&gate, stream);
    for (int i = 1; i < CELLS; i++) {
        char *from = open_view(self, &cells[i - 1], sizeof *cells, TUTTI_READ, self->device, stream);
        char *to = open_view(self, &cells[i], sizeof *cells, i % 2 ? TUTTI_WRITE : TUTTI_READ_WRITE,
                             self->device, stream);
        check_ok(tutti_memcpy(to, from, sizeof *cells, stream));
        check_ok(tutti_dsm_view_close(self->dsm, from, stream));
        check_ok(tutti_dsm_view_close(self->dsm, to, stream));
    }
    cells[0] = 1000 + self->rank;
    gate_open(&gate, 0.05 * self->rank);

    /* A collective may load a kernel, which would block a thread that is still queueing behind its gate. */
    job_barrier();
    check_ok(tutti_dsm_barrier(self->dsm));
    for (int i = 0; i < self->size * CELLS; i++)
        check(all[i] == 1000 + i / CELLS);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

void views_keep_stream_order(void **state)
{
    run_ranks(*state, 2, relay);
}
