/* One rank's own kernel breaks its context after the rank has queued a call behind it. */
#include "device/cuda/cuda.h"
#include "support/job.h"

static const char source[] = "extern \"C\" __global__ void fault(long long cycles)\n"
                             "{ for (long long end = clock64() + cycles; clock64() < end;); __trap(); }\n";

typedef struct {
    bool queued;
    int broken;
} variant;

static void call_behind_a_fault(job_rank *self)
{
    const variant *how = self->context;
    tutti_device *device = tutti_comm_device(self->comm);
    tutti_stream *stream = NULL;
    long long cycles = 500000000;
    cuda_kernel *kernel;
    void *buffer;

    check_ok(tutti_malloc(device, 1024, &buffer));
    if (how->queued)
        check_ok(tutti_stream_create(device, &stream));
    check_ok(cuda_kernel_get(device, source, "fault", &kernel));
    check_ok(tutti_broadcast(buffer, buffer, 1024, TUTTI_U8, 0, self->comm, stream));
    check_ok(tutti_stream_wait(stream));
    job_barrier();
    if (self->rank == how->broken)
        check_ok(cuda_kernel_launch(kernel, 1, 1, 1, &cycles, stream));
    /* Rank 1 calls last, and so launches. */
    if (self->rank == 1 && stream)
        job_await(0);
    tutti_status status = tutti_broadcast(buffer, buffer, 1024, TUTTI_U8, 0, self->comm, stream);
    job_raise(0);
    check_fails(status ? status : tutti_stream_wait(stream), TUTTI_ERR_DEVICE, "cuda:0");
    check_fails(tutti_comm_query(self->comm), TUTTI_ERR_DEVICE, how->broken ? "rank 1 (" : "rank 0 (");
    job_barrier();
}

static void test_all_ranks_learn_of_a_broken_context(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        variant how = {.queued = i / 2, .broken = i % 2};
        job_run((job){.size = 2,
                      .processes = true,
                      .config = {.device = "cuda:0", .timeout_seconds = 8},
                      .deadline_seconds = 20,
                      .context = &how},
                call_behind_a_fault);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_all_ranks_learn_of_a_broken_context)};

    job_require_cuda();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
