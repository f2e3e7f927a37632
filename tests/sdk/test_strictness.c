/* The doubles catch what they are meant to. Tutti takes no part. */
#include <acl/acl.h>
#include <cncl.h>
#include <hccl/hccl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "core/control.h"
#include "support/job.h"

enum { BYTES = 256 };

static char host[BYTES] = "payload";

static char *mlu_memory(void)
{
    void *memory = NULL;

    cnrtMalloc(&memory, BYTES);
    return memory;
}

static cnrtQueue_t mlu_queue(void)
{
    cnrtQueue_t queue = NULL;

    cnrtQueueCreate(&queue);
    return queue;
}

static char *ascend_memory(int card)
{
    void *memory = NULL;

    aclInit(NULL);
    aclrtSetDevice(card);
    aclrtMalloc(&memory, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
    return memory;
}

static aclrtStream ascend_stream(void)
{
    aclrtStream stream = NULL;

    aclrtCreateStream(&stream);
    return stream;
}

static void read_card_memory(void)
{
    host[0] = *(volatile char *)mlu_memory();
}

static void write_card_memory(void)
{
    *(volatile char *)ascend_memory(0) = 1;
}

static void touch_freed_pinned_memory(void)
{
    void *memory;

    cnrtHostMalloc(&memory, BYTES);
    cnrtFreeHost(memory);
    *(volatile char *)memory = 1;
}

static void copy_from_freed_memory(void)
{
    char *memory = mlu_memory();

    cnrtFree(memory);
    cnrtMemcpy(host, memory, BYTES, cnrtMemcpyDevToHost);
}

static void free_twice(void)
{
    char *memory = ascend_memory(0);

    aclrtFree(memory);
    aclrtFree(memory);
}

static void free_under_a_copy(void)
{
    char *memory = mlu_memory();

    sdk_hold_queues(true);
    cnrtMemcpyAsync_V2(memory, host, BYTES, mlu_queue(), cnrtMemcpyHostToDev);
    cnrtFree(memory);
}

static void destroy_twice(void)
{
    cnrtQueue_t queue = mlu_queue();

    cnrtQueueDestroy(queue);
    cnrtQueueDestroy(queue);
}

static void destroy_a_busy_stream(void)
{
    char *memory = ascend_memory(0);
    aclrtStream stream = ascend_stream();

    sdk_hold_queues(true);
    aclrtMemcpyAsync(memory, BYTES, host, BYTES, ACL_MEMCPY_HOST_TO_DEVICE, stream);
    aclrtDestroyStream(stream);
}

static aclrtEvent await_event(int records)
{
    aclrtEvent event;

    ascend_memory(0);
    aclrtCreateEvent(&event);
    sdk_hold_queues(true);
    for (int i = 0; i < records; i++)
        aclrtRecordEvent(event, NULL);
    aclrtStreamWaitEvent(ascend_stream(), event);
    return event;
}

static void destroy_an_awaited_event(void)
{
    aclrtDestroyEvent(await_event(1));
}

static void reuse_an_event(void)
{
    await_event(2);
}

static void leak(void)
{
    mlu_queue();
}

static void ignore_a_refusal(void)
{
    cnrtSetDevice(99);
}

/* Null words stand for a segmentation fault. */
static void expect_end(void (*misdeed)(void), const char *words)
{
    char said[1024] = "";
    int ends[2], status;

    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        dup2(ends[1], STDERR_FILENO);
        misdeed();
        exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    if (words ? WEXITSTATUS(status) != SDK_MISUSE_STATUS || !strstr(said, words)
              : WTERMSIG(status) != SIGSEGV)
        fail_msg("expected \"%s\", but got status %#x and \"%s\"", words ? words : "a fault", status, said);
}

static void test_misuse_ends_the_process(void **state)
{
    (void)state;
    expect_end(read_card_memory, NULL);
    expect_end(write_card_memory, NULL);
    expect_end(touch_freed_pinned_memory, NULL);
    expect_end(copy_from_freed_memory, "was freed");
    expect_end(free_twice, "was freed");
    expect_end(free_under_a_copy, "cnrtFree: queued work still uses");
    expect_end(destroy_twice, "a queue from cnrtQueueCreate was already destroyed");
    expect_end(destroy_a_busy_stream, "aclrtDestroyStream: the queue still has work");
    expect_end(destroy_an_awaited_event, "a queue still waits for the event");
    expect_end(reuse_an_event, "not made for reuse");
    expect_end(leak, "a queue from cnrtQueueCreate has leaked");
    expect_end(ignore_a_refusal, "cnrtSetDevice: no card 99");
}

#define check_refused(call, error) check((call) == (error) && sdk_take_refusals() == 1)

static void run(int size, bool processes, void (*body)(job_rank *self), void *context)
{
    job_run((job){.size = size, .processes = processes, .unjoined = true, .context = context}, body);
}

static void copy_wrongly(job_rank *self)
{
    char *mlu = mlu_memory(), *ascend = ascend_memory(0);

    (void)self;
    check((int)cnrtMemcpyHostToDev != ACL_MEMCPY_HOST_TO_DEVICE);
    check_refused(cnrtMemcpy(mlu, host, BYTES, cnrtMemcpyDevToHost), cnrtErrorArgsInvalid);
    check_refused(cnrtMemcpy(mlu, host, BYTES, (cnrtMemTransDir_t)ACL_MEMCPY_HOST_TO_DEVICE),
                  cnrtErrorArgsInvalid);
    check_refused(cnrtMemcpy(mlu + 1, host, BYTES, cnrtMemcpyHostToDev), cnrtErrorArgsInvalid);
    check_refused(cnrtMemcpy(mlu, mlu + 8, 16, cnrtMemcpyDevToDev), cnrtErrorArgsInvalid);
    check_refused(cnrtMemcpy(mlu, ascend, BYTES, cnrtMemcpyDevToDev), cnrtErrorArgsInvalid);
    check_refused(cnrtFreeHost(mlu), cnrtErrorArgsInvalid);
    check(cnrtGetLastError() == cnrtErrorArgsInvalid);
    check(cnrtGetLastError() == cnrtSuccess);
    check_refused(aclrtMemcpy(ascend, 8, host, 9, ACL_MEMCPY_HOST_TO_DEVICE), ACL_ERROR_INVALID_PARAM);
    check_refused(aclrtMemcpyAsync(ascend, 8, ascend + 65, 8, ACL_MEMCPY_DEVICE_TO_DEVICE, NULL),
                  ACL_ERROR_RT_ADDR_UNALIGNED);
    check(aclrtMemcpy(ascend, 8, ascend + 65, 8, ACL_MEMCPY_DEVICE_TO_DEVICE) == ACL_SUCCESS);
    check(cnrtFree(mlu) == cnrtSuccess && aclrtFree(ascend) == ACL_SUCCESS);
}

static void test_copies_are_checked(void **state)
{
    (void)state;
    run(1, true, copy_wrongly, NULL);
}

static void *come_without_a_card(void *queue)
{
    void *memory;
    int card;

    check(cnrtGetDevice(&card) == cnrtSuccess && card == 0);
    check_refused(cnrtQueueQuery(queue), cnrtErrorArgsInvalid);
    check_refused(aclrtMalloc(&memory, 1, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_CONTEXT_NULL);
    check_refused(HcclGetRootInfo(&(HcclRootInfo){{0}}), HCCL_E_RUNTIME);
    return NULL;
}

static void change_cards(job_rank *self)
{
    aclrtContext other;
    pthread_t thread;

    (void)self;
    check_refused(aclrtSetDevice(3), ACL_ERROR_UNINITIALIZE);
    check(aclInit(NULL) == ACL_SUCCESS);
    check(aclInit(NULL) == ACL_ERROR_REPEAT_INITIALIZE);
    check(aclrtSetDevice(3) == ACL_SUCCESS && cnrtSetDevice(3) == cnrtSuccess);
    cnrtQueue_t queue = mlu_queue();
    aclrtStream stream = ascend_stream();
    check(!pthread_create(&thread, NULL, come_without_a_card, queue) && !pthread_join(thread, NULL));
    check(cnrtQueueQuery(queue) == cnrtSuccess && cnrtQueueDestroy(queue) == cnrtSuccess);
    check(aclrtCreateContext(&other, 3) == ACL_SUCCESS);
    check_refused(aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CONTEXT);
    check(aclrtDestroyContext(other) == ACL_SUCCESS && aclrtSetDevice(3) == ACL_SUCCESS);
    check(aclrtDestroyStream(stream) == ACL_SUCCESS);
}

static void test_each_thread_has_its_own_card(void **state)
{
    (void)state;
    run(1, true, change_cards, NULL);
}

static void copy_later(job_rank *self)
{
    char *memory = mlu_memory(), back[BYTES] = "";
    cnrtQueue_t in = mlu_queue(), out = mlu_queue();
    cnrtNotifier_t arrived;

    (void)self;
    check(cnrtNotifierCreateWithFlags(&arrived, CNRT_NOTIFIER_DEFAULT) == cnrtSuccess);
    sdk_hold_queues(true);
    check(cnrtMemcpyAsync_V2(memory, host, BYTES, in, cnrtMemcpyHostToDev) == cnrtSuccess);
    check(cnrtPlaceNotifier(arrived, in) == cnrtSuccess &&
          cnrtQueueWaitNotifier(arrived, out, 0) == cnrtSuccess);
    check(cnrtMemcpyAsync_V2(back, memory, BYTES, out, cnrtMemcpyDevToHost) == cnrtSuccess);
    check(cnrtQueueQuery(in) == cnrtErrorNotReady && cnrtQueryNotifier(arrived) == cnrtErrorNotReady);
    strcpy(host, "rewritten");
    sdk_hold_queues(false);
    check(cnrtQueueSync(out) == cnrtSuccess && !strcmp(back, "rewritten"));

    /* Even unheld, a missing wait must show. */
    int early = 0;
    for (int i = 0; i < 100; i++) {
        check(cnrtMemcpyAsync_V2(back, memory, BYTES, out, cnrtMemcpyDevToHost) == cnrtSuccess);
        early += cnrtQueueQuery(out) == cnrtErrorNotReady;
        check(cnrtQueueSync(out) == cnrtSuccess);
    }
    check(early > 0);
    check(cnrtNotifierDestroy(arrived) == cnrtSuccess && cnrtFree(memory) == cnrtSuccess);
    check(cnrtQueueDestroy(in) == cnrtSuccess && cnrtQueueDestroy(out) == cnrtSuccess);
}

static void test_queues_run_later(void **state)
{
    (void)state;
    run(1, true, copy_later, NULL);
}

static void meet_faults(job_rank *self)
{
    char *memory = ascend_memory(2), back[BYTES] = "";
    aclrtStreamStatus status = ACL_STREAM_STATUS_NOT_READY;

    (void)self;
    sdk_plant("cnrtSetDevice", 2, 5, FAULT_NOW);
    check(cnrtSetDevice(5) == cnrtSuccess && cnrtSetDevice(4) == cnrtSuccess && !sdk_faults_struck());
    check(cnrtSetDevice(5) == cnrtErrorCndrvFuncCall);
    check(cnrtSetDevice(5) == cnrtSuccess && sdk_calls("cnrtSetDevice") == 4 && sdk_faults_struck() == 1);

    sdk_plant("aclrtMemcpyAsync", 1, ANY_CARD, FAULT_LATER);
    check(aclrtMemcpyAsync(back, BYTES, memory, BYTES, ACL_MEMCPY_DEVICE_TO_HOST, NULL) == ACL_SUCCESS);
    while (status != ACL_STREAM_STATUS_COMPLETE)
        check(aclrtStreamQuery(NULL, &status) == ACL_SUCCESS);
    check(aclrtSynchronizeStream(NULL) == ACL_ERROR_RT_SYS_DMA && !back[0]);
    check(aclrtSynchronizeStream(NULL) == ACL_SUCCESS);
}

static void test_faults_strike_where_planted(void **state)
{
    (void)state;
    run(1, true, meet_faults, NULL);
}

typedef struct {
    cnclCliqueId cncl;
    HcclRootInfo hccl;
} ids;

enum { ARRIVING };

/* The last rank comes late, and nobody may have got through before. */
static void come_last(const job_rank *self)
{
    job_barrier();
    if (self->rank == self->size - 1) {
        clock_sleep(0.02);
        job_raise(ARRIVING);
    }
}

/* From the last rank to the first, 2^24 absorbs each 1 in turn. The canonical order keeps six of them. */
static void load_terms(const job_rank *self, float terms[2])
{
    terms[0] = self->rank == self->size - 1 ? 0x1p24F : 1;
    terms[1] = self->rank == 3 ? NAN : (float)self->rank;
}

static void use_cncl(job_rank *self)
{
    cnclCliqueId *id = &((ids *)self->context)->cncl, cut = {{0}, 0};
    cnclComm_t comm;
    float terms[2];

    check(cnrtSetDevice(self->rank) == cnrtSuccess);
    check(self->rank || cnclGetCliqueId(id) == CNCL_RET_SUCCESS);
    memcpy(&cut, id, self->rank ? 0 : CNCL_CLIQUE_ID_BYTES_SIZE);
    if (self->rank == 0)
        check_refused(cnclInitComms(&comm, 1, &self->rank, &self->rank, self->size, &cut),
                      CNCL_RET_ERR_ARGUMENTS);
    come_last(self);
    check(cnclInitComms(&comm, 1, &self->rank, &self->rank, self->size, id) == CNCL_RET_SUCCESS);
    check(job_is_raised(ARRIVING));

    float *memory = (float *)mlu_memory();
    cnrtQueue_t queue = mlu_queue();
    load_terms(self, terms);
    check(cnrtMemcpy(memory, terms, sizeof terms, cnrtMemcpyHostToDev) == cnrtSuccess);
    check(cnclAllReduce(memory, memory, 1, cnclFloat32, cnclSum, comm, queue) == CNCL_RET_SUCCESS);
    check(cnclAllReduce(memory + 1, memory + 1, 1, cnclFloat32, cnclMax, comm, queue) == CNCL_RET_SUCCESS);
    check(cnrtQueueSync(queue) == cnrtSuccess && cnclGetCommAsyncError(comm) == CNCL_RET_SUCCESS);
    check(cnrtMemcpy(terms, memory, sizeof terms, cnrtMemcpyDevToHost) == cnrtSuccess);
    check(terms[0] == 0x1p24F && terms[1] == 7);

    check(cnclAllReduce(memory, memory, self->rank ? 1 : 2, cnclFloat32, cnclSum, comm, queue) ==
          CNCL_RET_SUCCESS);
    job_barrier();
    clock_sleep(0.02);
    check(cnrtQueueQuery(queue) == cnrtErrorNotReady &&
          cnclGetCommAsyncError(comm) == CNCL_RET_ASYNC_IN_PROGRESS);
    check(cnclAbortComm(comm) == CNCL_RET_SUCCESS && cnrtQueueSync(queue) == cnrtSuccess);
    check(cnrtQueueDestroy(queue) == cnrtSuccess && cnrtFree(memory) == cnrtSuccess);
}

static void use_hccl(job_rank *self)
{
    HcclRootInfo *id = &((ids *)self->context)->hccl;
    float *memory = (float *)ascend_memory(self->rank), terms[2];
    aclrtStream stream = ascend_stream();
    aclrtStreamStatus status;
    HcclComm comm;

    check(self->rank || HcclGetRootInfo(id) == HCCL_SUCCESS);
    come_last(self);
    check(HcclCommInitRootInfo((uint32_t)self->size, id, (uint32_t)self->rank, &comm) == HCCL_SUCCESS);
    check(job_is_raised(ARRIVING));
    if (self->rank == 0) {
        check_refused(HcclAllReduce(memory, memory, 1, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_SUM, comm, stream),
                      HCCL_E_PARA);
        check_refused(HcclBroadcast(host, 1, HCCL_DATA_TYPE_INT8, 0, comm, stream), HCCL_E_PARA);
    }
    load_terms(self, terms);
    check(aclrtMemcpy(memory, BYTES, terms, sizeof terms, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS);
    check(HcclAllReduce(memory, memory, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream) ==
          HCCL_SUCCESS);
    check(aclrtSynchronizeStream(stream) == ACL_SUCCESS);
    check(aclrtMemcpy(terms, sizeof terms, memory, sizeof terms, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS);
    check(terms[0] == 0x1p24F);

    /* Both of a pair send first. */
    check(HcclSend(memory, 1, HCCL_DATA_TYPE_FP32, (uint32_t)self->rank ^ 1, comm, stream) == HCCL_SUCCESS);
    check(HcclRecv(memory, 1, HCCL_DATA_TYPE_FP32, (uint32_t)self->rank ^ 1, comm, stream) == HCCL_SUCCESS);
    job_barrier();
    clock_sleep(0.02);
    check(aclrtStreamQuery(stream, &status) == ACL_SUCCESS && status == ACL_STREAM_STATUS_NOT_READY);
    check(aclrtDestroyStreamForce(stream) == ACL_SUCCESS && HcclCommDestroy(comm) == HCCL_SUCCESS);
    check(aclrtFree(memory) == ACL_SUCCESS);
}

/* Threads come last, since their process can't fork ranks afterwards. */
static void test_collectives_among_processes_and_threads(void **state)
{
    ids *shared = job_shared(sizeof *shared);

    (void)state;
    for (int processes = 1; processes >= 0; processes--) {
        run(8, processes, use_cncl, shared);
        run(8, processes, use_hccl, shared);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_misuse_ends_the_process),
        cmocka_unit_test(test_copies_are_checked),
        cmocka_unit_test(test_each_thread_has_its_own_card),
        cmocka_unit_test(test_queues_run_later),
        cmocka_unit_test(test_faults_strike_where_planted),
        cmocka_unit_test(test_collectives_among_processes_and_threads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
