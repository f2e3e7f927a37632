/* When calls run, and on which streams. */
#include <unistd.h>

#include "rig.h"

enum { RANKS = 3, N = 300, LONG = 300000 };
enum { FLAG_GONE };

static void dawdle(cudaStream_t stream, unsigned result, void *argument)
{
    (void)stream;
    (void)result;
    (void)argument;
    usleep(150000);
}

static void delay(cudaStream_t stream)
{
    unsigned (*add_callback)(cudaStream_t, void (*)(cudaStream_t, unsigned, void *), void *, unsigned);

    rig_driver("cuStreamAddCallback", (void *)&add_callback);
    check(!add_callback(stream, dawdle, NULL, 0));
}

/* Each call's input comes from the other call's stream, and its output is read there. */
static void try_group_on_two_streams(member *m)
{
    int32_t *source = member_ramp(m, N, 0), *a = member_ramp(m, N, -1), *b = member_ramp(m, N, 0);
    member side = {.stream = rig_stream()};

    side.native = tutti_stream_native(side.stream);
    delay(side.native);
    check_ok(tutti_memcpy(a, source, sizeof(int32_t[N]), side.stream));
    check_nccl(ncclGroupStart());
    check_nccl(ncclAllReduce(a, a, N, ncclInt32, ncclSum, m->comm, m->native));
    check_nccl(ncclAllReduce(b, b, N, ncclInt32, ncclSum, m->comm, side.native));
    check_nccl(ncclGroupEnd());
    check_steps(&side, a, N, 0, RANKS);
    check_steps(m, b, N, 0, RANKS);
    tutti_stream_destroy(side.stream);
}

static void try_streams(member *m)
{
    int32_t *a = member_ramp(m, N, 0), step = 1;
    tutti_stream *wrapper;
    tutti_device *card;

    check_ok(tutti_device_open("cuda:0", &card));
    /* The default stream, and the driver's handles for the legacy one and the thread's own. */
    for (uintptr_t handle = 0; handle < (rig_on_real_card() ? 3 : 1); handle++) {
        check_nccl(ncclAllReduce(a, a, N, ncclInt32, ncclSum, m->comm, (cudaStream_t)handle));
        check_ok(tutti_stream_wrap(card, (void *)handle, &wrapper));
        check_steps(&(member){.stream = wrapper}, a, N, 0, step *= RANKS);
        tutti_stream_destroy(wrapper);
    }
    for (int i = 0; i < 3; i++) {
        tutti_stream *brief = rig_stream();
        check_nccl(ncclAllReduce(a, a, N, ncclInt32, ncclSum, m->comm, tutti_stream_native(brief)));
        tutti_stream_destroy(brief);
        check_steps(m, a, N, 0, step *= RANKS);
    }
    tutti_device_close(card);
}

static void try_capture(member *m)
{
    unsigned (*begin)(cudaStream_t, unsigned), (*end)(cudaStream_t, void **);
    int32_t *a = member_ramp(m, RANKS * N, 0);
    void *graph;

    rig_driver("cuStreamBeginCapture_v2", (void *)&begin);
    rig_driver("cuStreamEndCapture", (void *)&end);
    check(!begin(m->native, 0));
    check_gives(ncclAllReduce(a, a, N, ncclInt32, ncclSum, m->comm, m->native), ncclInvalidUsage,
                "captured into a CUDA graph");
    check_gives(ncclAlltoAll(a, a, N, ncclInt32, m->comm, m->native), ncclInvalidUsage, "CUDA graph");
    check_nccl(ncclGroupStart());
    check_nccl(ncclSend(a, N, ncclInt32, m->next, m->comm, m->native));
    check_nccl(ncclRecv(a + N, N, ncclInt32, m->previous, m->comm, m->native));
    check_gives(ncclGroupEnd(), ncclInvalidUsage, "CUDA graph");
    check(!end(m->native, &graph));
    member_prove(m);
}

/* Each rank's recv must return before its peer has sent. */
static void try_early_recvs(member *m)
{
    int32_t *own = member_ramp(m, LONG, m->rank), *got = member_ramp(m, LONG, -1);
    ncclComm_t comms[2] = {m->comm};
    member side = {.stream = rig_stream()};

    check_nccl(ncclCommSplit(m->comm, 0, 0, &comms[1], NULL));
    check_nccl(ncclRecv(got, LONG, ncclInt32, !m->rank, comms[!m->rank], tutti_stream_native(side.stream)));
    job_barrier();
    check_nccl(ncclSend(own, LONG, ncclInt32, !m->rank, comms[m->rank], m->native));
    check_ramp(&side, got, LONG, m->previous);
    check_nccl(ncclCommDestroy(comms[1]));
    tutti_stream_destroy(side.stream);
}

static void use_streams(job_rank *self)
{
    member m = member_join(self, NULL);

    rig_enter_card();
    try_streams(&m);
    try_group_on_two_streams(&m);
    try_capture(&m);
    member_close(&m);
}

static void test_streams_of_a_card(void **state)
{
    (void)state;
    if (!rig_on_card)
        skip();
    job_run(rig_job(RANKS, true), use_streams);
}

static void receive_early(job_rank *self)
{
    member m = member_join(self, NULL);

    try_early_recvs(&m);
    member_tidy(&m);
    rig_enter_card();
    m.pooled = true;
    try_early_recvs(&m);
    member_close(&m);
}

static void test_recvs_on_a_card_return_before_their_sends(void **state)
{
    (void)state;
    if (!rig_on_card)
        skip();
    job_run(rig_job(2, true), receive_early);
}

static void send_and_go(job_rank *self)
{
    member m = member_join(self, NULL);
    int32_t *values = member_ramp(&m, N, 7 * m.rank);

    if (m.rank == 1) {
        check_nccl(ncclSend(values, N, ncclInt32, 0, m.comm, m.native));
        member_close(&m);
        job_raise(FLAG_GONE);
        return;
    }
    job_await(FLAG_GONE);
    if (rig_on_card) {
        rig_enter_card();
        delay(m.native);
    }
    check_nccl(ncclRecv(values, N, ncclInt32, 1, m.comm, m.native));
    check_ramp(&m, values, N, 7);
    check_nccl(rig_settle(ncclInProgress, m.comm));
    member_close(&m);
}

static void test_a_short_send_outlives_its_sender(void **state)
{
    (void)state;
    job_run(rig_job(2, true), send_and_go);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_streams_of_a_card),
        cmocka_unit_test(test_recvs_on_a_card_return_before_their_sends),
        cmocka_unit_test(test_a_short_send_outlives_its_sender),
    };

    rig_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
