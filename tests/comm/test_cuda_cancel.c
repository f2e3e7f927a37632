/* Calls that fail while a rank's stream has yet to get there. */
#include "card.h"
#include "comm/route.h"

enum { BYTES = 256 << 10 };
enum { FLAG_RELEASED, FLAG_CALLED };

/* A card's stream that can be held until FLAG_RELEASED. */
typedef struct {
    tutti_stream *stream, *gate;
    char *buffer;
} held;

static tutti_status await_release(void *unused)
{
    (void)unused;
    while (!job_is_raised(FLAG_RELEASED))
        clock_sleep(1e-3);
    return TUTTI_OK;
}

static held open_held(const job_rank *self, bool holds)
{
    held h;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &h.stream));
    check_ok(tutti_stream_create(device_cpu(), &h.gate));
    check_ok(tutti_malloc(tutti_comm_device(self->comm), 2 * (size_t)BYTES, (void **)&h.buffer));
    check_ok(tutti_broadcast(h.buffer, h.buffer, BYTES, TUTTI_U8, 0, self->comm, NULL));
    job_barrier();
    if (holds) {
        check_ok(stream_submit(h.gate, await_release, NULL));
        check_ok(tutti_stream_after(h.stream, h.gate));
    }
    return h;
}

static void close_held(held *h)
{
    tutti_stream_wait(h->stream);
    tutti_stream_destroy(h->stream);
    tutti_stream_destroy(h->gate);
    tutti_free(h->buffer);
}

static void abort_a_wait_for_the_stream(job_rank *self)
{
    static char host[BYTES];
    held h = open_held(self, self->rank == 0);
    int idle;

    if (self->rank == 0) {
        check_fails(tutti_broadcast(host, host, BYTES, TUTTI_U8, 0, self->comm, h.stream), TUTTI_ERR_ABORTED,
                    "rank 1");
        check_ok(tutti_stream_query(h.stream, &idle));
        check(!idle);
        job_raise(FLAG_RELEASED);
    } else {
        while (self->comm->collectives->channel.ends[0].started < 2)
            clock_sleep(1e-3);
        tutti_comm_abort(self->comm);
    }
    close_held(&h);
}

static void test_the_wait_for_a_ranks_own_stream_is_cancelled(void **state)
{
    job shared = card_job(2, 0), staged = shared, mixed = shared;

    (void)state;
    staged.settings[0] = "TUTTI_ENGINE=host";
    mixed.devices = (const char *const[]){"cuda:0", "cpu"};
    job_run(shared, abort_a_wait_for_the_stream);
    job_run(staged, abort_a_wait_for_the_stream);
    job_run(mixed, abort_a_wait_for_the_stream);
}

/* Rank 1 calls last, so it would launch; and its own flag is not up until it does. */
static void stall_a_group(job_rank *self)
{
    held h = open_held(self, self->rank == 0);

    if (self->rank == 1) {
        self->comm->team->terms.timeout = 0.3;
        job_await(FLAG_CALLED);
    }
    check_ok(tutti_group_begin());
    check_ok(tutti_send(h.buffer, BYTES, TUTTI_U8, !self->rank, self->comm, h.stream));
    check_ok(tutti_recv(h.buffer + BYTES, BYTES, TUTTI_U8, !self->rank, self->comm, h.stream));
    check_fails(tutti_group_end(), self->rank ? TUTTI_ERR_TIMEOUT : TUTTI_OK,
                self->rank ? "still waiting for rank 0" : "");
    job_raise(self->rank ? FLAG_RELEASED : FLAG_CALLED);
    close_held(&h);
}

static void test_a_stalled_group_blames_the_rank_whose_stream_is_late(void **state)
{
    (void)state;
    job_run(card_job(2, 0), stall_a_group);
}

static void *abort_during_the_launch(void *argument)
{
    tutti_comm *comm = argument;

    while (!comm->collectives->card->board->slots[2].launcher)
        clock_sleep(1e-3);
    clock_sleep(10e-3);
    tutti_comm_abort(comm);
    clock_sleep(50e-3);
    job_raise(FLAG_RELEASED);
    return NULL;
}

/* Rank 1 takes a while to queue its kernel, which it must first compile. Even cancelled, that reads rank 0's
 * buffer. */
static void free_under_a_launch(job_rank *self)
{
    const card_slot *slot = &self->comm->collectives->card->board->slots[2];
    held h = open_held(self, self->rank == 0);
    pthread_t aborter = 0;
    char byte;

    while (self->rank == 1 && slot->arrivals == 0)
        clock_sleep(1e-3);
    check(self->rank == 1 || !pthread_create(&aborter, NULL, abort_during_the_launch, self->comm));
    tutti_status status =
        tutti_allreduce(h.buffer, h.buffer, BYTES, TUTTI_I8, TUTTI_PROD, self->comm, h.stream);
    check_fails(status ? status : tutti_stream_wait(h.stream), TUTTI_ERR_ABORTED, "rank 0");
    check(slot->launched == 2 || !slot->launcher);
    if (self->rank == 0)
        close_held(&h);
    job_barrier();
    if (self->rank == 0) {
        check(!pthread_join(aborter, NULL));
        return;
    }
    cuda_context_drain(h.stream->device);
    check_ok(tutti_memcpy(&byte, h.buffer, 1, NULL));
    close_held(&h);
}

/* The last test, since it starts CUDA in this process. */
static void test_no_kernel_is_queued_on_memory_that_a_thread_has_freed(void **state)
{
    job j = card_job(2, 0);

    (void)state;
    j.processes = false;
    j.settings[0] = "TUTTI_CACHE_DIR=/dev/null";
    j.settings[1] = "DOUBLE_SLOW_LAUNCH=1";
    job_run(j, free_under_a_launch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_wait_for_a_ranks_own_stream_is_cancelled),
        cmocka_unit_test(test_a_stalled_group_blames_the_rank_whose_stream_is_late),
        cmocka_unit_test(test_no_kernel_is_queued_on_memory_that_a_thread_has_freed),
    };

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
