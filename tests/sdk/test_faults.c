/* A rank that dies, stalls or disagrees while the others are in the vendor's library is named. */
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "comm/comm.h"
#include "device/plugin/plugin.h"
#include "vendors.h"

enum { COUNT = 1 << 15, RANKS = 4, CULPRIT = 2 };

typedef struct {
    const vendor *vendor;
    const char *call; /* the culprit's */
    sdk_fault fault;
    const char *others_call; /* fails on the other ranks */
    tutti_status status;
    const char *words;
} scene;

static tutti_status sum_ones(tutti_comm *comm, int32_t *buffer, size_t count)
{
    int32_t value = 1;

    check_ok(tutti_memcpy(buffer + count - 1, &value, sizeof value, NULL));
    TRY(tutti_allreduce(buffer, buffer, count, TUTTI_I32, TUTTI_SUM, comm, NULL));
    check_ok(tutti_memcpy(&value, buffer + count - 1, sizeof value, NULL));
    check(value == tutti_comm_size(comm));
    return TUTTI_OK;
}

static int32_t *card_buffer(const job_rank *self)
{
    void *buffer;

    check_ok(tutti_malloc(tutti_comm_device(self->comm), 2 * sizeof(int32_t) * RANKS * COUNT, &buffer));
    return buffer;
}

static const char *abort_call(const vendor *v)
{
    return v == &mlu ? "cnclAbortComm" : "aclrtDestroyStreamForce";
}

static bool is_killed(const scene *s)
{
    return s->fault == FAULT_STALL && s->status == TUTTI_ERR_PEER_LOST;
}

static long calls_before;

/* The culprit's kernel stalls, so every rank stays in the library once it has entered. */
static void *kill_when_all_are_inside(void *argument)
{
    const job_rank *self = argument;

    while (sdk_calls(((const scene *)self->context)->call) == calls_before)
        clock_sleep(1e-3);
    job_raise(self->rank);
    for (int rank = 0; rank < RANKS; rank++)
        job_await(rank);
    if (self->rank == CULPRIT)
        raise(SIGKILL);
    return NULL;
}

/* The survivors must then be able to use the library again. */
static void meet_fault(job_rank *self)
{
    const scene *s = self->context;
    const vendor *v = s->vendor;
    int32_t *buffer = card_buffer(self);
    tutti_comm *survivors;
    pthread_t killer = 0;

    if (s->call == v->join)
        sdk_excuse_leaks();
    else
        check_ok(sum_ones(self->comm, buffer, COUNT));
    job_barrier();
    if (s->status == TUTTI_ERR_TIMEOUT)
        self->comm->team->terms.timeout = 0.7;
    calls_before = sdk_calls(s->call);
    check(!is_killed(s) || !pthread_create(&killer, NULL, kill_when_all_are_inside, self));
    if (self->rank == CULPRIT)
        sdk_plant(s->call, 1, ANY_CARD, s->fault);
    else if (s->others_call)
        sdk_plant(s->others_call, EVERY_TIME, ANY_CARD, FAULT_NOW);
    check_fails(s->call == v->transfer
                    ? tutti_alltoall(buffer, buffer + RANKS * COUNT, COUNT, TUTTI_I32, self->comm, NULL)
                    : sum_ones(self->comm, buffer, COUNT),
                s->status, s->words);
    check(!is_killed(s) || (!pthread_join(killer, NULL) && sdk_calls(abort_call(v)) > 0));
    if (s->others_call) {
        check_ok(tutti_comm_destroy(self->comm));
        self->comm = NULL;
        return;
    }
    self->comm->team->terms.timeout = 30;
    long before = sdk_calls(v->allreduce);
    check_ok(tutti_comm_shrink(self->comm, &survivors));
    check_ok(sum_ones(survivors, buffer, COUNT));
    check(sdk_calls(v->allreduce) == before + 1);
    check_ok(tutti_comm_destroy(survivors));
    tutti_free(buffer);
}

static void play(scene s)
{
    job j = vendor_job(s.vendor, RANKS);

    j.context = &s;
    j.doomed = s.status == TUTTI_ERR_PEER_LOST ? 1U << CULPRIT : 0;
    j.settings[0] = ANY_ORDER;
    job_run(j, meet_fault);
}

static void test_a_death(void **state)
{
    const vendor *v = *state;
    const char *calls[] = {v->join, v->allreduce, v->transfer};

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        play((scene){v, calls[i], i ? FAULT_STALL : FAULT_DEATH, .status = TUTTI_ERR_PEER_LOST,
                     .words = "rank 2 ("});
}

static void test_a_death_and_no_way_to_abort(void **state)
{
    const vendor *v = *state;

    play((scene){v, v->allreduce, FAULT_STALL, abort_call(v), TUTTI_ERR_PEER_LOST, "rank 2 ("});
}

static void test_a_kernel_that_fails(void **state)
{
    const vendor *v = *state;

    play((scene){v, v->allreduce, FAULT_LATER, .status = TUTTI_ERR_DEVICE, .words = v->devices[CULPRIT]});
}

static void test_a_kernel_that_stalls(void **state)
{
    const vendor *v = *state;

    play((scene){v, v->allreduce, FAULT_STALL, .status = TUTTI_ERR_TIMEOUT, .words = v->library});
}

static void test_a_call_that_blocks_is_aborted(void **state)
{
    (void)state;
    play((scene){&mlu, mlu.allreduce, FAULT_BLOCK, .status = TUTTI_ERR_TIMEOUT, .words = mlu.library});
}

static void differ_in_count(job_rank *self)
{
    const vendor *v = self->context;
    int32_t *buffer = card_buffer(self);

    check_ok(sum_ones(self->comm, buffer, COUNT));
    job_barrier();
    check_fails(sum_ones(self->comm, buffer, COUNT + (self->rank == CULPRIT)), TUTTI_ERR_MISMATCH,
                "passed count 32769");
    check(strstr(tutti_last_error(), "rank 2 (") && sdk_calls(v->allreduce) == 1);
    tutti_free(buffer);
}

static void test_a_mismatch_never_reaches_the_library(void **state)
{
    job j = vendor_job(*state, RANKS);

    j.settings[0] = ANY_ORDER;
    job_run(j, differ_in_count);
}

/* The copy from pageable memory runs on the caller, who may only ever wait for the queue itself. */
static void fail_on_a_known_queue(job_rank *self)
{
    const vendor *v = self->context;
    tutti_device *device = tutti_comm_device(self->comm);
    int32_t *buffer = card_buffer(self), value = 1;
    tutti_stream *stream, *follower;

    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_stream_create(device, &follower));
    check(tutti_stream_native(stream));
    if (self->rank == CULPRIT)
        sdk_plant(v == &mlu ? "cnrtMemcpy" : "aclrtMemcpy", 1, ANY_CARD, FAULT_NOW);
    check(tutti_memcpy(buffer, &value, sizeof value, stream) ==
          (self->rank == CULPRIT ? TUTTI_ERR_DEVICE : TUTTI_OK));
    check_ok(tutti_stream_after(follower, stream));
    check_fails(tutti_allreduce(buffer, buffer, 1, TUTTI_I32, TUTTI_SUM, self->comm, stream),
                TUTTI_ERR_DEVICE, v->devices[CULPRIT]);
    check(tutti_stream_wait(follower) == (self->rank == CULPRIT ? TUTTI_ERR_DEVICE : TUTTI_OK));
    check(tutti_stream_wait(stream) == (self->rank == CULPRIT ? TUTTI_ERR_DEVICE : TUTTI_OK));
    check_ok(tutti_stream_wait(stream));
    tutti_stream_destroy(follower);
    tutti_stream_destroy(stream);
    tutti_free(buffer);
}

/* The culprit queues a copy that fails in its turn. */
static void queue_a_copy(const job_rank *self, void *to, const void *from, tutti_stream *stream)
{
    if (self->rank == CULPRIT)
        sdk_plant(self->context == &mlu ? "cnrtMemcpyAsync_V2" : "aclrtMemcpyAsync", 1, ANY_CARD,
                  FAULT_LATER);
    check_ok(tutti_memcpy(to, from, COUNT, stream));
}

static void sum_after_a_failed_copy(job_rank *self)
{
    int32_t *buffer = card_buffer(self);
    tutti_stream *stream;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &stream));
    queue_a_copy(self, buffer, buffer + COUNT, stream);
    tutti_status status = tutti_allreduce(buffer, buffer, COUNT, TUTTI_I32, TUTTI_SUM, self->comm, stream);
    check_fails(status ? status : tutti_stream_wait(stream), TUTTI_ERR_DEVICE, "a planted fault");
    tutti_stream_destroy(stream);
    tutti_free(buffer);
}

/* Nothing has heard of the failure when the second stream's queue is told to follow the first. */
static void sum_after_another_streams_failed_copy(job_rank *self)
{
    int32_t *buffer = card_buffer(self);
    tutti_stream *first, *second;

    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &first));
    check_ok(tutti_stream_create(tutti_comm_device(self->comm), &second));
    queue_a_copy(self, buffer, buffer + COUNT, first);
    check_ok(tutti_stream_after(second, first));
    tutti_status status = tutti_allreduce(buffer, buffer, COUNT, TUTTI_I32, TUTTI_SUM, self->comm, second);
    check_fails(status ? status : tutti_stream_wait(second), TUTTI_ERR_DEVICE, "a planted fault");
    check(tutti_stream_wait(first) == (self->rank == CULPRIT ? TUTTI_ERR_DEVICE : TUTTI_OK));
    tutti_stream_destroy(second);
    tutti_stream_destroy(first);
    tutti_free(buffer);
}

static tutti_status (*sound_copy)(int, void *, const void *, size_t, tutti_copy_way);

/* As an SDK that stages pageable memory may. */
static tutti_status lack_memory_for_a_byte(int device, void *to, const void *from, size_t bytes,
                                           tutti_copy_way way)
{
    return bytes == 1 ? TUTTI_ERR_MEMORY : sound_copy(device, to, from, bytes, way);
}

static void sum_after_a_copy_that_lacked_memory(job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    int32_t *buffer = card_buffer(self);
    tutti_stream *stream;

    sound_copy = plugin_of(device)->calls.copy;
    if (self->rank == CULPRIT)
        plugin_of(device)->calls.copy = lack_memory_for_a_byte;
    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_memcpy(buffer, "x", 1, stream));
    tutti_status status = tutti_allreduce(buffer, buffer, COUNT, TUTTI_I32, TUTTI_SUM, self->comm, stream);
    check(status || tutti_stream_wait(stream));
    check(strstr(tutti_last_error(), "can't copy"));
    tutti_stream_destroy(stream);
    tutti_free(buffer);
}

static void publish_after_a_failed_copy(job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    int32_t *buffer = card_buffer(self), on_host;
    tutti_stream *stream;
    tutti_dsm *dsm;
    void *shared, *view;

    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_dsm_create(self->comm, &dsm));
    check_ok(tutti_dsm_alloc(dsm, (size_t)RANKS * COUNT, NULL, &shared));
    check_ok(tutti_dsm_view_open(dsm, (char *)shared + self->rank * COUNT, COUNT, TUTTI_WRITE, device, stream,
                                 &view));
    check_ok(tutti_stream_wait(stream));
    job_barrier();
    queue_a_copy(self, view, buffer, stream);

    /* Pageable memory makes a task, whose wait for the queue takes the failure from the SDK. */
    check_ok(tutti_memcpy(&on_host, buffer, sizeof on_host, stream));
    tutti_status status = tutti_dsm_view_close(dsm, view, stream);
    check(status || tutti_dsm_barrier(dsm));
    check(strstr(tutti_last_error(), "a planted fault"));
    tutti_dsm_destroy(dsm);
    tutti_stream_destroy(stream);
    tutti_free(buffer);
}

static void test_a_failed_copy_reaches_no_peer(void **state)
{
    job_run(vendor_job(*state, RANKS), fail_on_a_known_queue);
    job_run(vendor_job(*state, RANKS), sum_after_a_failed_copy);
    job_run(vendor_job(*state, RANKS), publish_after_a_failed_copy);
}

static void test_nor_does_that_of_a_stream_that_is_followed(void **state)
{
    job_run(vendor_job(*state, RANKS), sum_after_another_streams_failed_copy);
}

static void test_nor_does_one_that_lacked_memory(void **state)
{
    (void)state;
    job_run(vendor_job(&mlu, RANKS), sum_after_a_copy_that_lacked_memory);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FOR_BOTH_VENDORS(test_a_death),
        FOR_BOTH_VENDORS(test_a_kernel_that_fails),
        FOR_BOTH_VENDORS(test_a_kernel_that_stalls),
        cmocka_unit_test(test_a_call_that_blocks_is_aborted),
        FOR_BOTH_VENDORS(test_a_mismatch_never_reaches_the_library),
        FOR_BOTH_VENDORS(test_a_failed_copy_reaches_no_peer),
        FOR_BOTH_VENDORS(test_nor_does_that_of_a_stream_that_is_followed),
        cmocka_unit_test(test_nor_does_one_that_lacked_memory),
        FOR_BOTH_VENDORS(test_a_death_and_no_way_to_abort),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
