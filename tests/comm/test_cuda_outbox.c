/* Short sends on a card, which leave a copy and go on. */
#include <dlfcn.h>
#include <signal.h>
#include <string.h>

#include "card.h"
#include "comm/route.h"
#include "device/cuda/card.h"

enum { SENDER, RECEIVER };
enum { FLAG_SENT, FLAG_RECEIVING, FLAG_GONE, FLAG_INSPECTED };
enum { CELL = CARD_CELL_BYTES, ROOM = CELL + 1, BURST = 5 * CARD_CELLS };

typedef struct {
    job_rank *self;
    tutti_stream *stream, *gate;
    unsigned char *host, *card; /* BURST messages each */
    unsigned char *reused;
} end;

static unsigned char byte_of(size_t message, size_t i)
{
    return (unsigned char)(37 * message + i % 251 + 1);
}

/* The first sends all fit. */
static size_t length_of(size_t message)
{
    static const size_t lengths[] = {1, CELL, 4099, 64, CELL - 1};

    return message % 13 == 12 ? ROOM : lengths[message % ARRAY_LENGTH(lengths)];
}

static end open_end(job_rank *self)
{
    tutti_device *card = tutti_comm_device(self->comm);
    end e = {.self = self, .host = calloc(BURST, ROOM)};

    check(e.host);
    for (size_t i = 0; i < (size_t)BURST * ROOM && self->rank == SENDER; i++)
        e.host[i] = byte_of(i / ROOM, i % ROOM);
    check_ok(tutti_stream_create(card, &e.stream));
    check_ok(tutti_malloc(card, (size_t)BURST * ROOM, (void **)&e.card));
    check_ok(tutti_malloc(card, ROOM, (void **)&e.reused));
    check_ok(tutti_memcpy(e.card, e.host, (size_t)BURST * ROOM, NULL));
    return e;
}

static void close_end(end *e)
{
    tutti_stream_wait(e->stream);
    tutti_stream_destroy(e->stream);
    tutti_stream_destroy(e->gate);
    tutti_free(e->card);
    tutti_free(e->reused);
    free(e->host);
}

/* All go from one buffer. */
static void send_messages(const end *e, size_t from, size_t to)
{
    for (size_t m = from; m < to; m++) {
        check_ok(tutti_memcpy(e->reused, e->card + m * ROOM, length_of(m), e->stream));
        check_ok(tutti_send(e->reused, length_of(m), TUTTI_U8, RECEIVER, e->self->comm, e->stream));
    }
}

/* Some come with no stream, and some into host memory. */
static void receive_messages(const end *e, size_t from, size_t to)
{
    for (size_t m = from; m < to; m++) {
        unsigned char *into = (m % 7 == 3 ? e->host : e->card) + m * ROOM;
        check_ok(
            tutti_recv(into, length_of(m), TUTTI_U8, SENDER, e->self->comm, m % 7 == 5 ? NULL : e->stream));
    }
    check_ok(tutti_stream_wait(e->stream));
    for (size_t m = from; m < to; m++) {
        if (m % 7 != 3)
            check_ok(tutti_memcpy(e->host + m * ROOM, e->card + m * ROOM, ROOM, NULL));
        for (size_t i = 0; i < ROOM; i++)
            check_that(e->host[m * ROOM + i] == (i < length_of(m) ? byte_of(m, i) : 0),
                       "byte %zu of message %zu", i, m);
    }
}

static void send_ahead(job_rank *self)
{
    end e = open_end(self);
    int waiting;

    job_barrier();
    if (self->rank == SENDER) {
        send_messages(&e, 0, CARD_CELLS);
        check_ok(tutti_stream_wait(e.stream));
        check(!tutti_comm_busy(self->comm));
        job_raise(FLAG_SENT);
        send_messages(&e, CARD_CELLS, BURST);
        check_ok(tutti_stream_wait(e.stream));
    } else {
        job_await(FLAG_SENT);
        check_ok(tutti_probe(SENDER, self->comm, &waiting));
        check(waiting);
        clock_sleep(20e-3);
        receive_messages(&e, 0, BURST);
        check_ok(tutti_probe(SENDER, self->comm, &waiting));
        check(!waiting);
    }
    job_barrier();
    close_end(&e);
}

static void test_a_sender_reuses_its_buffer_and_the_cells(void **state)
{
    (void)state;
    job_run(card_job(2, 0), send_ahead);
}

static void test_a_thread_reuses_its_buffer_and_the_cells(void **state)
{
    job j = card_job(2, 0);

    (void)state;
    j.processes = false;
    job_run(j, send_ahead);
}

static void send_and_die(job_rank *self)
{
    end e = open_end(self);
    int waiting;

    job_barrier();
    if (self->rank == SENDER) {
        send_messages(&e, 0, CARD_CELLS);
        check_ok(tutti_stream_wait(e.stream));
        raise(SIGKILL);
    }
    while (!team_gone(self->comm->team, SENDER))
        clock_sleep(1e-3);
    check_ok(tutti_probe(SENDER, self->comm, &waiting));
    check(waiting);
    receive_messages(&e, 0, CARD_CELLS);
    check_fails(tutti_probe(SENDER, self->comm, &waiting), TUTTI_ERR_PEER_LOST, "died");
    check_fails(tutti_recv(e.card, 1, TUTTI_U8, SENDER, self->comm, NULL), TUTTI_ERR_PEER_LOST, "died");
    close_end(&e);
}

static void test_sends_outlive_a_killed_sender(void **state)
{
    job j = card_job(2, 0);

    (void)state;
    j.doomed = 1 << SENDER;
    job_run(j, send_and_die);
}

static void expect_more(job_rank *self)
{
    end e = open_end(self);

    if (self->rank == SENDER) {
        send_messages(&e, 0, CARD_CELLS + 1);
        job_raise(FLAG_SENT);
        check_fails(tutti_stream_wait(e.stream), TUTTI_ERR_MISMATCH, "passed count 2");
    } else {
        job_await(FLAG_SENT);
        check_fails(tutti_recv(e.card, 2, TUTTI_U8, SENDER, self->comm, e.stream), TUTTI_ERR_MISMATCH,
                    "passed count 1");
    }
    job_barrier();
    close_end(&e);
}

static void test_a_mismatch_releases_a_sender_that_waits_for_a_cell(void **state)
{
    (void)state;
    job_run(card_job(2, 0), expect_more);
}

static tutti_status await_flag(void *flag)
{
    while (!job_is_raised(*(int *)flag))
        clock_sleep(1e-3);
    return TUTTI_OK;
}

static void hold_until(end *e, int *flag)
{
    check_ok(tutti_stream_create(device_cpu(), &e->gate));
    check_ok(stream_submit(e->gate, await_flag, flag));
    check_ok(tutti_stream_after(e->stream, e->gate));
}

/* The sender's copy arrives, and the sender goes, between the two halves of the receiver's look at a stall.
 */
static void leave_during_an_inspection(job_rank *self)
{
    int flag = self->rank == SENDER ? FLAG_RECEIVING : FLAG_INSPECTED;
    end e = open_end(self);

    (self->rank == SENDER ? send_messages : receive_messages)(&e, 0, 1);
    check_ok(tutti_stream_wait(e.stream));
    job_barrier();
    hold_until(&e, &flag);
    if (self->rank == SENDER) {
        send_messages(&e, 1, 2);
        job_raise(FLAG_SENT);
        check_ok(tutti_comm_destroy(self->comm));
        self->comm = NULL;
        job_raise(FLAG_GONE);
    } else {
        job_await(FLAG_SENT);
        check_ok(tutti_recv(e.card, length_of(1), TUTTI_U8, SENDER, self->comm, e.stream));
        const route *r = self->comm->pairs[self->size + SENDER];
        blocker blocked = card_blocker(r->card, 2);
        job_raise(FLAG_RECEIVING);
        job_await(FLAG_GONE);
        double now = clock_now();
        check_ok(stall_inspect(&(stall){.since = now}, &blocked, now));
        job_raise(FLAG_INSPECTED);
        check_ok(tutti_stream_wait(e.stream));
    }
    close_end(&e);
}

static void die_before_the_copy(job_rank *self)
{
    int never = FLAG_GONE;
    end e = open_end(self);

    if (self->rank == SENDER) {
        hold_until(&e, &never);
        send_messages(&e, 0, 1);
        job_raise(FLAG_SENT);
        job_await(FLAG_RECEIVING);
        raise(SIGKILL);
    }
    job_await(FLAG_SENT);
    check_ok(tutti_recv(e.card, length_of(0), TUTTI_U8, SENDER, self->comm, e.stream));
    job_raise(FLAG_RECEIVING);
    check_fails(tutti_stream_wait(e.stream), TUTTI_ERR_PEER_LOST, "died");
    close_end(&e);
}

static void *allocate_in_pool(const end *e)
{
    int (*allocate)(void **, size_t, void *);
    void *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAllocAsync"), *memory = NULL;

    check(found);
    memcpy((void *)&allocate, (const void *)&found, sizeof found);
    check_ok(
        CARD_CALL(e->stream->device, "allocate", allocate(&memory, CELL, tutti_stream_native(e->stream))));
    return memory;
}

/* Pool memory goes through the outbox even if the recv is first, and then the kernel is the sender's. */
static void die_before_the_kernel(job_rank *self)
{
    int flag = FLAG_GONE;
    end e = open_end(self);

    if (self->rank == SENDER) {
        job_await(FLAG_RECEIVING);
        check_ok(tutti_send(allocate_in_pool(&e), CELL, TUTTI_U8, RECEIVER, self->comm, e.stream));
        while (*card_ready(self->comm->pairs[RECEIVER]->card, 1, SENDER) == 0)
            clock_sleep(1e-3);
        raise(SIGKILL);
    }
    hold_until(&e, &flag);
    check_ok(tutti_recv(e.card, CELL, TUTTI_U8, SENDER, self->comm, e.stream));
    job_raise(FLAG_RECEIVING);
    while (!team_gone(self->comm->team, SENDER))
        clock_sleep(1e-3);
    job_raise(FLAG_GONE);
    check_fails(tutti_stream_wait(e.stream), TUTTI_ERR_PEER_LOST, "died");
    close_end(&e);
}

/* A real driver's first launch of a kernel would wait for these held streams. */
static void test_a_sender_is_missed_only_if_it_is_needed(void **state)
{
    job j = card_job(2, 0);

    (void)state;
    if (!card_is_double())
        skip();
    job_run(j, leave_during_an_inspection);
    j.doomed = 1 << SENDER;
    job_run(j, die_before_the_copy);
    job_run(j, die_before_the_kernel);
}

int main(void)
{
    /* Threads come last, since a process that has started CUDA can't fork ranks. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sender_reuses_its_buffer_and_the_cells),
        cmocka_unit_test(test_sends_outlive_a_killed_sender),
        cmocka_unit_test(test_a_mismatch_releases_a_sender_that_waits_for_a_cell),
        cmocka_unit_test(test_a_sender_is_missed_only_if_it_is_needed),
        cmocka_unit_test(test_a_thread_reuses_its_buffer_and_the_cells),
    };

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
