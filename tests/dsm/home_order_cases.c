/* A home on a device, used in turn through its addresses and through views, in the order of one stream. */
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "device/fixtures.h"
#include "dsm/ranks.h"

enum { BYTES = 256 };

#define GATE_SECONDS 0.05

static void fill_through_view(rank_state *self, char *address, const char *from, tutti_stream *stream)
{
    void *view;

    check_ok(tutti_dsm_view_open(self->dsm, address, BYTES, TUTTI_WRITE, self->device, stream, &view));
    check_ok(tutti_memcpy(view, from, BYTES, stream));
    check_ok(tutti_dsm_view_close(self->dsm, view, stream));
}

static void copy_after_a_view(rank_state *self, char *own, const char *given, tutti_stream *stream)
{
    char seen[BYTES];

    fill_through_view(self, own, given, stream);
    check_ok(tutti_memcpy(seen, own, BYTES, stream));
    check_ok(tutti_stream_wait(stream));
    check(memcmp(seen, given, BYTES) == 0);
}

static void view_after_a_copy(rank_state *self, char *own, const char *given, tutti_stream *stream)
{
    char seen[BYTES];
    void *view;

    /* As if it were behind a kernel, not behind the gate's CPU stream. */
    stream->follows_host = false;
    check_ok(tutti_memcpy(own, given, BYTES, stream));
    check_ok(tutti_dsm_view_open(self->dsm, own, BYTES, TUTTI_READ, self->device, stream, &view));
    check_ok(tutti_memcpy(seen, view, BYTES, stream));
    check_ok(tutti_dsm_view_close(self->dsm, view, stream));
    check_ok(tutti_stream_wait(stream));
    check(memcmp(seen, given, BYTES) == 0);
}

static void load_beside_a_cpu_view(rank_state *self, char *own, const char *given, tutti_stream *stream)
{
    void *beside;

    stream->follows_host = false;
    check_ok(tutti_dsm_view_open(self->dsm, own + BYTES, 1, TUTTI_READ, device_cpu(), NULL, &beside));
    fill_through_view(self, own, given, stream);
    check_ok(tutti_stream_wait(stream));
    check(memcmp(own, given, BYTES) == 0);
    check_ok(tutti_dsm_view_close(self->dsm, beside, NULL));
}

static void load_beside_a_later_cpu_view(rank_state *self, char *own, const char *given, tutti_stream *stream)
{
    void *beside;

    stream->follows_host = false;
    fill_through_view(self, own, given, stream);
    check_ok(tutti_dsm_view_open(self->dsm, own + BYTES, 1, TUTTI_READ, device_cpu(), NULL, &beside));
    check_ok(tutti_stream_wait(stream));
    check(memcmp(own, given, BYTES) == 0);
    check_ok(tutti_dsm_view_close(self->dsm, beside, NULL));
}

/* Rank 1 can't wait for rank 0's stream, which here waits for rank 1. Where they are threads of one process,
 * the page must stay mapped for the view, and only the barrier is promised to bring the new bytes. */
static void load_beside_another_ranks_cpu_view(rank_state *self, char *start, tutti_stream *stream)
{
    char given[BYTES];
    stream_gate gate;
    void *beside = NULL;
    int32_t viewer = getpid();

    check_ok(tutti_broadcast(&viewer, &viewer, 1, TUTTI_I32, 1, self->base->comm, NULL));
    fill_random(given, BYTES, 99);
    if (self->rank == 0) {
        check(memcmp(start, given, BYTES) != 0);
        gate_shut(&gate, stream);
        stream->follows_host = false;
        fill_through_view(self, start, given, stream);
    }
    check_ok(tutti_barrier(self->base->comm, NULL));
    if (self->rank == 1)
        check_ok(tutti_dsm_view_open(self->dsm, start + BYTES, 1, TUTTI_READ, device_cpu(), NULL, &beside));
    check_ok(tutti_barrier(self->base->comm, NULL));
    if (self->rank == 0) {
        gate_open(&gate, 0);
        check_ok(tutti_stream_wait(stream));
        check(viewer == getpid() || memcmp(start, given, BYTES) == 0);
        gate_destroy(&gate);
    }
    check_ok(tutti_dsm_barrier(self->dsm));
    check(memcmp(start, given, BYTES) == 0);
    check_ok(tutti_dsm_view_close(self->dsm, beside, NULL));
}

void keep_order_at_device_homes(rank_state *self)
{
    static void (*const cases[])(rank_state *, char *, const char *, tutti_stream *) = {
        copy_after_a_view, view_after_a_copy, load_beside_a_cpu_view, load_beside_a_later_cpu_view};
    tutti_dsm_layout layout = {.size = sizeof layout, .on_device = 1};
    char given[BYTES];
    tutti_stream *stream;
    stream_gate gate;
    void *address, *own;
    size_t bytes;

    check_ok(tutti_stream_create(self->device, &stream));
    check_ok(tutti_dsm_alloc(self->dsm, MIB, &layout, &address));
    check_ok(tutti_dsm_part(self->dsm, address, self->rank, 0, &own, &bytes));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fill_random(given, BYTES, 1 + i);
        gate_shut(&gate, stream);
        gate_open(&gate, GATE_SECONDS);
        cases[i](self, own, given, stream);
        gate_destroy(&gate);
        check_ok(tutti_dsm_barrier(self->dsm));
    }
    load_beside_another_ranks_cpu_view(self, address, stream);
    tutti_stream_destroy(stream);
}
