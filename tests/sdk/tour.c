#include "tour.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A block is the least that the vendor engine takes unasked. */
enum { COUNT = 1 << 14, RANKS = 2, ALL = RANKS * COUNT, BYTES = ALL * sizeof(int32_t) };

typedef struct {
    job_rank *self;
    tutti_stream *streams[2];
    tutti_event *events[2];
    int32_t *send, *recv, *abroad, *pinned, *pageable;
    tutti_dsm *dsm;
    int32_t round; /* so that no step's data is an earlier one's */
} tour;

static int32_t value_of(const tour *t, int rank, int index)
{
    return t->round * 1000003 + rank * 100003 + index;
}

static void refill(tour *t, int32_t *values)
{
    t->round++;
    for (int i = 0; i < ALL; i++)
        values[i] = value_of(t, t->self->rank, i);
}

static void expect_own(const tour *t, const int32_t *values, int first)
{
    for (int i = 0; i < ALL - first; i++)
        check_that(values[i] == value_of(t, t->self->rank, first + i), "a wrong success, at element %d", i);
}

static tutti_status set_out(tour *t)
{
    job_rank *self = t->self;

    TRY(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &self->comm));
    tutti_device *device = tutti_comm_device(self->comm);
    TRY(tutti_malloc(device, BYTES, (void **)&t->send));
    TRY(tutti_malloc(device, BYTES, (void **)&t->recv));
    TRY(tutti_malloc_pinned(device, BYTES, (void **)&t->pinned));
    for (int i = 0; i < 2; i++) {
        TRY(tutti_stream_create(device, &t->streams[i]));
        TRY(tutti_event_create(device, &t->events[i]));
    }
    return TUTTI_OK;
}

static tutti_status copy_at_once(tour *t)
{
    refill(t, t->pageable);
    TRY(tutti_memcpy(t->send, t->pageable, BYTES, NULL));
    TRY(tutti_memcpy(t->recv, t->send + 1, BYTES - sizeof *t->send, NULL));
    TRY(tutti_memcpy(t->pinned, t->recv, BYTES, NULL));
    expect_own(t, t->pinned, 1);
    return TUTTI_OK;
}

static tutti_status copy_through_another_card(tour *t)
{
    const char *own = t->self->config.device;
    tutti_device *other;
    char name[32];

    snprintf(name, sizeof name, "%.*s:%d", (int)strcspn(own, ":"), own, 10 + t->self->rank);
    TRY(tutti_device_open(name, &other));
    tutti_status status = tutti_malloc(other, BYTES, (void **)&t->abroad);
    tutti_device_close(other);
    TRY(status);
    refill(t, t->pageable);
    TRY(tutti_memcpy(t->abroad, t->pageable, BYTES, NULL));
    TRY(tutti_memcpy(t->recv, t->abroad, BYTES, t->streams[0]));
    TRY(tutti_stream_wait(t->streams[0]));
    TRY(tutti_memcpy(t->pinned, t->recv, BYTES, NULL));
    expect_own(t, t->pinned, 0);
    return TUTTI_OK;
}

static tutti_status copy_and_poll(tour *t)
{
    refill(t, t->pageable);
    TRY(tutti_memcpy(t->send, t->pageable, BYTES, t->streams[0]));
    TRY(tutti_memcpy(t->recv, t->send + 1, BYTES - sizeof *t->send, t->streams[0]));
    TRY(tutti_memcpy(t->pinned, t->recv, BYTES, t->streams[0]));
    for (int idle = 0; !idle;)
        TRY(tutti_stream_query(t->streams[0], &idle));
    expect_own(t, t->pinned, 1);
    return TUTTI_OK;
}

/* A failure belongs to its own stream, so the data counts only once both have been asked. */
static tutti_status copy_across_streams(tour *t)
{
    double seconds = -1;

    refill(t, t->pinned);
    TRY(tutti_memcpy(t->send, t->pinned, BYTES, t->streams[0]));
    TRY(tutti_event_record(t->events[0], t->streams[0]));
    TRY(tutti_stream_wait_event(t->streams[1], t->events[0]));
    TRY(tutti_memcpy(t->recv, t->send + 16, BYTES - 16 * sizeof *t->send, t->streams[1]));
    TRY(tutti_memcpy(t->pinned, t->recv, BYTES, t->streams[1]));
    TRY(tutti_event_record(t->events[1], t->streams[1]));
    TRY(tutti_event_wait(t->events[1]));
    TRY(tutti_event_elapsed(t->events[0], t->events[1], &seconds));
    TRY(tutti_stream_wait(t->streams[0]));
    TRY(tutti_stream_wait(t->streams[1]));
    check(seconds >= 0);
    expect_own(t, t->pinned, 16);
    return TUTTI_OK;
}

static tutti_status call(tour *t, tutti_collective kind, tutti_stream *stream)
{
    tutti_comm *comm = t->self->comm;

    switch (kind) {
    case TUTTI_ALLREDUCE:
        return tutti_allreduce(t->send, t->recv, COUNT, TUTTI_I32, TUTTI_SUM, comm, stream);
    case TUTTI_REDUCE:
        return tutti_reduce(t->send, t->recv, COUNT, TUTTI_I32, TUTTI_SUM, 1, comm, stream);
    case TUTTI_REDUCE_SCATTER:
        return tutti_reduce_scatter(t->send, t->recv, COUNT, TUTTI_I32, TUTTI_SUM, comm, stream);
    case TUTTI_BROADCAST:
        return tutti_broadcast(t->send, t->recv, COUNT, TUTTI_I32, 0, comm, stream);
    case TUTTI_ALLGATHER:
        return tutti_allgather(t->send, t->recv, COUNT, TUTTI_I32, comm, stream);
    case TUTTI_ALLTOALL:
        return tutti_alltoall(t->send, t->recv, COUNT, TUTTI_I32, comm, stream);
    default:
        return tutti_allreduce(t->send, t->recv, COUNT, TUTTI_U32, TUTTI_SUM, comm, stream);
    }
}

static int32_t result_of(const tour *t, tutti_collective kind, int i)
{
    int own = kind == TUTTI_REDUCE_SCATTER || kind == TUTTI_ALLTOALL ? t->self->rank * COUNT : 0;

    if (kind == TUTTI_BROADCAST || kind == TUTTI_ALLGATHER || kind == TUTTI_ALLTOALL)
        return value_of(t, i / COUNT, own + i % COUNT);
    return value_of(t, 0, own + i) + value_of(t, 1, own + i);
}

static tutti_status exchange(tour *t, tutti_collective kind, tutti_stream *stream)
{
    int count = kind == TUTTI_ALLGATHER || kind == TUTTI_ALLTOALL ? ALL : COUNT;

    refill(t, t->pinned);
    TRY(tutti_memcpy(t->send, t->pinned, BYTES, stream));
    TRY(call(t, kind, stream));
    TRY(tutti_memcpy(t->pinned, t->recv, BYTES, stream));
    if (stream)
        TRY(tutti_stream_wait(stream));
    for (int i = 0; i < count && (kind != TUTTI_REDUCE || t->self->rank == 1); i++)
        check_that(t->pinned[i] == result_of(t, kind, i), "a wrong success, at element %d of call %d", i,
                   kind);
    return TUTTI_OK;
}

static tutti_status use_view(tour *t, int32_t *shared, tutti_access access, void *other, tutti_stream *stream)
{
    tutti_device *device = tutti_comm_device(t->self->comm);
    void *view;

    TRY(tutti_dsm_view_open(t->dsm, shared, BYTES / RANKS, access, device, stream, &view));
    TRY(tutti_memcpy(access == TUTTI_WRITE ? view : other, access == TUTTI_WRITE ? other : view,
                     BYTES / RANKS, stream));
    return tutti_dsm_view_close(t->dsm, view, stream);
}

/* The homes are on the cards. Each rank writes the other's part through a view, and then reads everything. */
static tutti_status share(tour *t)
{
    tutti_dsm_layout layout = {.size = sizeof layout, .on_device = 1};
    int32_t *shared;

    TRY(tutti_dsm_create(t->self->comm, &t->dsm));
    TRY(tutti_dsm_alloc(t->dsm, BYTES, &layout, (void **)&shared));
    refill(t, t->pinned);
    int32_t *theirs = shared + (t->self->rank ? 0 : COUNT);
    TRY(use_view(t, theirs, TUTTI_WRITE, t->pinned, t->streams[0]));
    TRY(use_view(t, theirs, TUTTI_READ, t->pinned + COUNT, t->streams[1]));
    TRY(use_view(t, theirs, TUTTI_READ, t->recv, t->streams[0]));
    TRY(tutti_dsm_barrier(t->dsm));
    TRY(tutti_dsm_get(t->dsm, t->pageable, shared, BYTES));
    for (int i = 0; i < ALL; i++)
        check_that(t->pageable[i] == value_of(t, 1 - i / COUNT, i % COUNT), "a wrong success, at shared %d",
                   i);
    for (int i = 0; i < 2; i++)
        TRY(tutti_stream_wait(t->streams[i]));
    check_that(!memcmp(t->pinned, t->pinned + COUNT, BYTES / RANKS), "a wrong success, in a view");
    return tutti_dsm_barrier(t->dsm);
}

static tutti_status travel(tour *t)
{
    static const tutti_collective kinds[] = {TUTTI_ALLTOALL,       TUTTI_ALLREDUCE, TUTTI_REDUCE,
                                             TUTTI_REDUCE_SCATTER, TUTTI_BROADCAST, TUTTI_ALLGATHER,
                                             TUTTI_OPERATOR /* what no library has */};

    TRY(set_out(t));
    TRY(copy_at_once(t));
    TRY(copy_through_another_card(t));
    TRY(copy_and_poll(t));
    TRY(copy_across_streams(t));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        TRY(exchange(t, kinds[i], i % 2 ? NULL : t->streams[0]));
    return share(t);
}

tutti_status tour_take(job_rank *self, char *words, size_t capacity)
{
    tour t = {.self = self, .pageable = malloc(BYTES)};

    check(t.pageable && self->size == RANKS);
    tutti_status status = travel(&t);
    snprintf(words, capacity, "%s", status ? tutti_last_error() : "");
    if (status && self->comm)
        tutti_comm_abort(self->comm);
    if (t.dsm)
        tutti_dsm_destroy(t.dsm);
    tutti_comm_destroy(self->comm);
    self->comm = NULL;
    for (int i = 0; i < 2; i++) {
        tutti_event_destroy(t.events[i]);
        tutti_stream_destroy(t.streams[i]);
    }
    tutti_free(t.send);
    tutti_free(t.recv);
    tutti_free(t.abroad);
    tutti_free(t.pinned);
    free(t.pageable);
    return status;
}
