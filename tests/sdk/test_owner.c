/* A program that uses its SDK itself, beside Tutti: its memory and queues work, and its card stays current.
 */
#include <acl/acl.h>
#include <cnrt.h>

#include "vendors.h"

enum { COUNT = 1 << 15, BYTES = COUNT * sizeof(int32_t), OTHER_CARD = 12 };

static void fill(int32_t *values, int rank)
{
    for (int i = 0; i < COUNT; i++)
        values[i] = i * (rank + 1);
}

/* Tutti's part, between the owner's copies: `memory` holds this rank's values, and then room for all ranks'.
 */
static void gather_and_sum(const job_rank *self, int32_t *memory, tutti_stream *stream)
{
    check_ok(tutti_allgather(memory, memory + COUNT, COUNT, TUTTI_I32, self->comm, stream));
    check_ok(tutti_allreduce(memory + 2 * COUNT, memory, COUNT, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    check_ok(tutti_memcpy(memory + COUNT, memory + 1, BYTES - sizeof *memory, stream));
}

static void verify(const job_rank *self, const int32_t *values)
{
    for (int i = 0; i < COUNT - 1; i++)
        check(values[i] == 2 * (i + 1) * self->size);
    check(sdk_calls(((const vendor *)self->context)->allgather) > 0);
}

/* Whatever has a device of its own behind it. */
static void use_tutti_alone(const job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    tutti_stream *stream;
    tutti_event *event;
    void *memory, *pinned;

    check_ok(tutti_malloc(device, 3 * (size_t)BYTES, &memory));
    check_ok(tutti_malloc_pinned(device, BYTES, &pinned));
    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_event_create(device, &event));
    fill(pinned, self->rank);
    check_ok(tutti_memcpy(memory, pinned, BYTES, stream));
    gather_and_sum(self, memory, stream);
    check_ok(tutti_event_record(event, stream));
    check_ok(tutti_event_wait(event));
    check_ok(tutti_memcpy(pinned, (char *)memory + BYTES, BYTES, NULL));
    verify(self, pinned);
    tutti_event_destroy(event);
    tutti_stream_destroy(stream);
    tutti_free(pinned);
    tutti_free(memory);
}

static void join(job_rank *self)
{
    check_ok(tutti_init_with_id(self->rank, self->size, &self->id, &self->config, &self->comm));
}

static void leave(job_rank *self)
{
    check_ok(tutti_comm_destroy(self->comm));
    self->comm = NULL;
}

static void own_mlu_work(job_rank *self)
{
    tutti_stream *stream;
    int32_t *memory, *pinned;
    cnrtQueue_t queue;

    check(cnrtSetDevice(self->rank + 1) == cnrtSuccess && cnrtQueueCreate(&queue) == cnrtSuccess);
    check(cnrtMalloc((void **)&memory, 3 * (size_t)BYTES) == cnrtSuccess);
    check(cnrtHostMalloc((void **)&pinned, BYTES) == cnrtSuccess);
    check_ok(tutti_stream_wrap(tutti_comm_device(self->comm), queue, &stream));
    check(tutti_stream_native(stream) == queue);
    for (int round = 0; round < 5; round++) {
        fill(pinned, self->rank);
        check(cnrtMemcpyAsync_V2(memory, pinned, BYTES, queue, cnrtMemcpyHostToDev) == cnrtSuccess);
        gather_and_sum(self, memory, stream);
        check(cnrtMemcpyAsync_V2(pinned, memory + COUNT, BYTES, queue, cnrtMemcpyDevToHost) == cnrtSuccess);
        check(cnrtQueueSync(queue) == cnrtSuccess);
        verify(self, pinned);
    }
    tutti_stream_destroy(stream);
    check(cnrtQueueDestroy(queue) == cnrtSuccess);

    /* Without a stream, a call comes after the default queue's work. */
    fill(pinned, self->rank);
    check(cnrtMemcpyAsync_V2(memory, pinned, BYTES, NULL, cnrtMemcpyHostToDev) == cnrtSuccess);
    gather_and_sum(self, memory, NULL);
    check(cnrtMemcpy(pinned, memory + COUNT, BYTES, cnrtMemcpyDevToHost) == cnrtSuccess);
    verify(self, pinned);
    check(cnrtFree(memory) == cnrtSuccess && cnrtFreeHost(pinned) == cnrtSuccess);
}

static void own_an_mlu(job_rank *self)
{
    int card;

    check(cnrtSetDevice(OTHER_CARD) == cnrtSuccess);
    join(self);
    use_tutti_alone(self);
    check(cnrtGetDevice(&card) == cnrtSuccess && card == OTHER_CARD);
    own_mlu_work(self);
    check(cnrtSetDevice(OTHER_CARD) == cnrtSuccess);
    leave(self);
    check(cnrtGetDevice(&card) == cnrtSuccess && card == OTHER_CARD);
    check(cnrtGetLastError() == cnrtSuccess);
}

static void own_ascend_work(job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    aclrtContext before, after;
    tutti_stream *stream;
    int32_t *memory, *pinned;
    aclrtStream queue;

    check(aclrtGetCurrentContext(&before) == ACL_SUCCESS && aclrtCreateStream(&queue) == ACL_SUCCESS);
    check(aclrtMalloc((void **)&memory, 3 * (size_t)BYTES, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS);
    check(aclrtMallocHost((void **)&pinned, BYTES) == ACL_SUCCESS);
    check_ok(tutti_memory_adopt(device, memory, 3 * (size_t)BYTES));
    check_ok(tutti_stream_wrap(device, queue, &stream));
    check(tutti_stream_native(stream) == queue);
    for (int round = 0; round < 5; round++) {
        fill(pinned, self->rank);
        check(aclrtMemcpyAsync(memory, BYTES, pinned, BYTES, ACL_MEMCPY_HOST_TO_DEVICE, queue) ==
              ACL_SUCCESS);
        gather_and_sum(self, memory, stream);
        check(aclrtMemcpyAsync(pinned, BYTES, memory + COUNT, BYTES, ACL_MEMCPY_DEVICE_TO_HOST, queue) ==
              ACL_SUCCESS);
        check(aclrtSynchronizeStream(queue) == ACL_SUCCESS);
        verify(self, pinned);
    }
    tutti_stream_destroy(stream);
    tutti_free(memory);
    check(aclrtGetCurrentContext(&after) == ACL_SUCCESS && after == before);
    check(aclrtDestroyStream(queue) == ACL_SUCCESS);
    check(aclrtFree(memory) == ACL_SUCCESS && aclrtFreeHost(pinned) == ACL_SUCCESS);
}

static void own_an_ascend(job_rank *self)
{
    aclrtContext elsewhere, made, now;

    check(aclInit(NULL) == ACL_SUCCESS && aclrtCreateContext(&elsewhere, OTHER_CARD) == ACL_SUCCESS);
    join(self);
    use_tutti_alone(self);
    check(aclrtGetCurrentContext(&now) == ACL_SUCCESS && now == elsewhere);
    check(aclrtSetDevice(self->rank + 1) == ACL_SUCCESS);
    own_ascend_work(self);
    check(aclrtCreateContext(&made, self->rank + 1) == ACL_SUCCESS);
    own_ascend_work(self);
    check(aclrtDestroyContext(made) == ACL_SUCCESS && aclrtSetCurrentContext(elsewhere) == ACL_SUCCESS);
    use_tutti_alone(self);
    leave(self);
    check(aclrtGetCurrentContext(&now) == ACL_SUCCESS && now == elsewhere);
    check(aclrtDestroyContext(elsewhere) == ACL_SUCCESS);
}

static void test_the_owners_memory_queues_and_card(void **state)
{
    job j = vendor_job(*state, 2);

    j.unjoined = true;
    job_run(j, *state == &mlu ? own_an_mlu : own_an_ascend);
}

static void pass_unannounced_memory(job_rank *self)
{
    int32_t *memory, value = 7;

    check(cnrtSetDevice(OTHER_CARD) == cnrtSuccess && cnrtMalloc((void **)&memory, BYTES) == cnrtSuccess);
    check_ok(tutti_memcpy(memory + 5, &value, sizeof value, NULL));
    value = 0;
    check(cnrtMemcpy(&value, memory + 5, sizeof value, cnrtMemcpyDevToHost) == cnrtSuccess && value == 7);
    join(self);
    check_fails(tutti_allreduce(memory, memory, COUNT, TUTTI_I32, TUTTI_SUM, self->comm, NULL),
                TUTTI_ERR_ARGUMENT, "mlu:12");
    check(cnrtFree(memory) == cnrtSuccess);
}

static void test_mlu_memory_is_known_before_any_device_is_open(void **state)
{
    job j = vendor_job(&mlu, 2);

    (void)state;
    j.unjoined = true;
    job_run(j, pass_unannounced_memory);
}

static void ask_for_more_than_is_left(job_rank *self)
{
    tutti_device_info info = {.size = sizeof info};
    tutti_device *device = tutti_comm_device(self->comm);
    void *some, *all;

    check_ok(tutti_device_describe(device, &info));
    check_ok(tutti_malloc(device, BYTES, &some));
    check_fails(tutti_malloc(device, info.memory_bytes, &all), TUTTI_ERR_MEMORY, "out of memory on");
    tutti_free(some);
}

static void test_a_full_card_is_not_a_broken_one(void **state)
{
    job_run(vendor_job(*state, 1), ask_for_more_than_is_left);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOR_BOTH_VENDORS(test_the_owners_memory_queues_and_card),
        FOR_BOTH_VENDORS(test_a_full_card_is_not_a_broken_one),
        cmocka_unit_test(test_mlu_memory_is_known_before_any_device_is_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
