/* OpenCL ranks, beside CPU ranks and beside CUDA ranks where there is a card. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "card.h"

static const char *best; /* a GPU if there is one */

static void mix(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    card_try_manners(&d, SCALED(2));
    driver_begin(&d, "all types and operations", (manner){ON_CARD, ANY_STREAM, .depth = 4, .hostile = true});
    try_types_and_ops(&d, COLLECTIVE_ALLREDUCE, 0, JOB_SLOWDOWN, 16 * KIB);
    driver_begin(&d, "large buffers", d.manner);
    try_large(&d, 3 * MIB / JOB_SLOWDOWN);
    driver_close(&d);
}

static void force_algorithms(job_rank *self)
{
    driver d;

    driver_open(&d, &self->comm, 1, self->seed);
    driver_begin(&d, NULL, (manner){ANYWHERE, ANY_STREAM, .depth = 4});
    try_algorithms(&d, 1, 32 * KIB);
    driver_close(&d);
}

static job mixed_job(const char *const *devices, int size, bool processes)
{
    return (job){.size = size,
                 .processes = processes,
                 .devices = devices,
                 .seed = (uint64_t)size,
                 .settings = {"TUTTI_SCRATCH=1M"}};
}

static void test_processes_of_opencl_and_cpu(void **state)
{
    (void)state;
    job_run(mixed_job((const char *const[]){best, "cpu", best}, 3, true), mix);
}

static void test_processes_of_cuda_opencl_and_cpu(void **state)
{
    (void)state;
    if (!job_has_cuda())
        skip();
    job_run(mixed_job((const char *const[]){"cuda", best, "cpu", "opencl"}, 4, true), mix);
}

static void test_every_algorithm(void **state)
{
    (void)state;
    job_run(mixed_job((const char *const[]){"cpu", best, "opencl"}, 3, false), force_algorithms);
}

/* Rank 1 calls only after rank 0's call has returned. */
static void queue_ahead(job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    int value = 3 + self->rank, idle, *memory;
    tutti_stream *stream;

    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_malloc(device, sizeof value, (void **)&memory));
    if (self->rank == 1)
        job_await(0);
    check_ok(tutti_memcpy(memory, &value, sizeof value, stream));
    check_ok(tutti_allreduce(memory, memory, 1, TUTTI_I32, TUTTI_PROD, self->comm, stream));
    check_ok(tutti_memcpy(&value, memory, sizeof value, stream));
    check_ok(tutti_stream_query(stream, &idle));
    check(self->rank == 1 || !idle);
    job_raise(0);
    check_ok(tutti_stream_wait(stream));
    check(value == 12);

    check_ok(tutti_allreduce(memory, memory, (size_t)self->rank, TUTTI_I32, TUTTI_SUM, self->comm, stream));
    check_fails(tutti_stream_wait(stream), TUTTI_ERR_MISMATCH, "count");
    tutti_stream_destroy(stream);
    tutti_free(memory);
}

static void test_a_call_on_a_stream_returns_at_once_and_reports_later(void **state)
{
    (void)state;
    job_run(mixed_job((const char *const[]){best, best}, 2, false), queue_ahead);
}

static void queue_many(job_rank *self)
{
    tutti_device *device = tutti_comm_device(self->comm);
    uint32_t value = 1, expected = 1, *memory;
    tutti_stream *stream;

    check_ok(tutti_stream_create(device, &stream));
    check_ok(tutti_malloc(device, sizeof value, (void **)&memory));
    check_ok(tutti_memcpy(memory, &value, sizeof value, stream));
    for (int call = 0; call < SCALED(1000); call++, expected *= 3)
        check_ok(tutti_allreduce(memory, memory, 1, TUTTI_U32, TUTTI_SUM, self->comm, stream));
    check_ok(tutti_memcpy(&value, memory, sizeof value, stream));
    check_ok(tutti_stream_wait(stream));
    check(value == expected);
    tutti_stream_destroy(stream);
    tutti_free(memory);
}

static void test_more_calls_than_a_stream_holds(void **state)
{
    (void)state;
    job_run(mixed_job((const char *const[]){best, "cpu", best}, 3, false), queue_many);
}

/* Asked of a child, since a process that has started OpenCL can't fork ranks that use it. */
static bool has_device(const char *name)
{
    tutti_device *device;
    int status = 1;
    pid_t child = fork();

    if (child == 0)
        _exit(tutti_device_open(name, &device) != TUTTI_OK);
    waitpid(child, &status, 0);
    return status == 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_processes_of_opencl_and_cpu),
        cmocka_unit_test(test_processes_of_cuda_opencl_and_cpu),
        cmocka_unit_test(test_every_algorithm),
        cmocka_unit_test(test_a_call_on_a_stream_returns_at_once_and_reports_later),
        cmocka_unit_test(test_more_calls_than_a_stream_holds),
    };

    best = has_device("opencl:gpu") ? "opencl:gpu" : "opencl";
    if (!has_device(best)) {
        printf("skipped, for want of an OpenCL device\n");
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
