/* One suite, run on every device that is present and on one with a bare back end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "device/fixtures.h"

static tutti_device *device;

static tutti_stream *new_stream(tutti_device *owner)
{
    tutti_stream *stream = NULL;

    assert_ok(tutti_stream_create(owner, &stream));
    return stream;
}

static tutti_event *new_event(void)
{
    tutti_event *event = NULL;

    assert_ok(tutti_event_create(device, &event));
    return event;
}

static void memory_is_aligned_and_keeps_its_bytes(void **state)
{
    static const size_t sizes[] = {1, 63, 4097, 2 * MIB - 1, 2 * MIB, 5 * MIB + 3};
    void *memory = state;

    assert_ok(tutti_malloc(device, 0, &memory));
    assert_null(memory);
    tutti_free(NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *sent = malloc(sizes[i]), *back = calloc(sizes[i], 1);
        fill_random(sent, sizes[i], i);
        assert_ok(tutti_malloc(device, sizes[i], &memory));
        assert_int_equal((uintptr_t)memory % 64, 0);
        assert_ok(tutti_memcpy(memory, sent, sizes[i], NULL));
        assert_ok(tutti_memcpy(back, memory, sizes[i], NULL));
        assert_int_equal(memcmp(sent, back, sizes[i]), 0);
        tutti_free(memory);
        free(back);
        free(sent);
    }
}

static void too_much_memory_is_refused_with_its_size(void **state)
{
    void *memory = state;

    assert_fails(tutti_malloc(device, (size_t)1 << 60, &memory), TUTTI_ERR_MEMORY,
                 "1152921504606846976 bytes (1 EiB)");
    assert_fails(tutti_malloc(device, SIZE_MAX, &memory), TUTTI_ERR_MEMORY, device->info.name);
    assert_ptr_equal(memory, state);
}

static void pinned_and_managed_memory_is_the_hosts_too(void **state)
{
    tutti_status (*const allocators[])(tutti_device *, size_t, void **) = {tutti_malloc_pinned,
                                                                           tutti_malloc_managed};
    tutti_stream *stream = new_stream(device);
    char *shared, *own, sent[5000], back[sizeof sent];
    tutti_device *home;
    stream_gate gate;

    (void)state;
    assert_ok(tutti_malloc(device, sizeof sent, (void **)&own));
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        assert_ok(allocators[i](device, 0, (void **)&shared));
        assert_null(shared);
        assert_fails(allocators[i](device, SIZE_MAX, (void **)&shared), TUTTI_ERR_MEMORY, "16 EiB");
        assert_ok(allocators[i](device, sizeof sent, (void **)&shared));
        assert_ok(memory_locate("it", shared, sizeof sent, &home));
        assert_null(home);
        assert_fails(tutti_memcpy(shared + 1, sent, sizeof sent, NULL), TUTTI_ERR_ARGUMENT,
                     "ends after 4999");
        fill_random(sent, sizeof sent, i);
        memcpy(shared, sent, sizeof sent);
        gate_shut(&gate, stream);
        assert_ok(tutti_memcpy(own, shared, sizeof sent, stream));
        assert_ok(tutti_memcpy(back, own, sizeof sent, stream));
        gate_open(&gate, 0.02);
        tutti_free(shared);
        assert_ok(tutti_stream_wait(stream));
        assert_memory_equal(back, sent, sizeof sent);
        gate_destroy(&gate);
    }
    tutti_free(own);
    tutti_stream_destroy(stream);
}

static void buffers_are_located_and_bounded(void **state)
{
    tutti_device *owner;
    char *memory, host[128];

    (void)state;
    assert_ok(tutti_malloc(device, 100, (void **)&memory));
    assert_ok(memory_locate("send", memory + 40, 60, &owner));
    assert_ptr_equal(owner, device == device_cpu() ? NULL : device);
    assert_ok(memory_locate("send", host, sizeof host, &owner));
    assert_null(owner);
    assert_fails(memory_locate("send", memory + 40, 61, &owner), TUTTI_ERR_ARGUMENT, "send needs 61 bytes");
    assert_fails(tutti_memcpy(memory, host, 101, NULL), TUTTI_ERR_ARGUMENT, "ends after 100");
    assert_fails(tutti_memcpy(host, memory + 99, 2, NULL), TUTTI_ERR_ARGUMENT, "the source needs 2 bytes");
    assert_fails(tutti_memcpy(memory + 9, memory, 10, NULL), TUTTI_ERR_ARGUMENT, "overlap");
    assert_ok(tutti_memcpy(memory + 10, memory, 10, NULL));

    tutti_free(memory + 1);
    tutti_free(host);
    assert_ok(tutti_memcpy(host, memory, 100, NULL));
    tutti_free(memory);
}

static void a_query_tells_busy_from_idle(void **state)
{
    tutti_stream *stream = new_stream(device);
    stream_gate gate;

    (void)state;
    assert_true(stream_is_idle(stream));
    gate_shut(&gate, stream);
    assert_false(stream_is_idle(stream));
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(stream));
    assert_true(stream_is_idle(stream));
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

/* One value goes back and forth between streams of this device and of another, each step to a new place. */
static void pass_a_value_round(tutti_device *other)
{
    enum { STEPS = 90 };
    tutti_stream *streams[] = {new_stream(device), new_stream(other), new_stream(device)};
    int values[STEPS + 1] = {0}, *memory;
    stream_gate gate;

    assert_ok(tutti_malloc(device, sizeof values, (void **)&memory));
    gate_shut(&gate, streams[0]);
    values[0] = 41;
    gate_open(&gate, 0.02);
    for (int i = 0; i < STEPS; i++) {
        assert_ok(tutti_memcpy(&memory[i], &values[i], sizeof(int), streams[i % 3]));
        assert_ok(tutti_memcpy(&values[i + 1], &memory[i], sizeof(int), streams[i % 3]));
        assert_ok(tutti_stream_after(streams[(i + 1) % 3], streams[i % 3]));
    }
    assert_ok(tutti_stream_after(NULL, streams[STEPS % 3]));
    assert_int_equal(values[STEPS], 41);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        tutti_stream_destroy(streams[i]);
    gate_destroy(&gate);
    tutti_free(memory);
}

static void streams_follow_one_another(void **state)
{
    (void)state;
    for (size_t i = 0; device_at(i); i++) {
        tutti_device *other;
        assert_ok(tutti_device_open(device_at(i)->info.name, &other));
        pass_a_value_round(other);
    }
}

static void a_stream_waits_for_the_mark_that_it_saw(void **state)
{
    tutti_stream *held = new_stream(device), *free_running = new_stream(device);
    tutti_stream *waiters[] = {new_stream(device), new_stream(device_cpu())};
    tutti_event *event = new_event();
    stream_gate gate;

    (void)state;
    assert_ok(tutti_event_wait(event));
    assert_ok(tutti_stream_wait_event(waiters[0], event));
    assert_ok(tutti_stream_wait(waiters[0]));

    gate_shut(&gate, held);
    assert_ok(tutti_event_record(event, held));
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_ok(tutti_stream_wait_event(waiters[i], event));
    assert_ok(tutti_event_record(event, free_running));
    assert_ok(tutti_event_wait(event));
    tutti_event_destroy(event);
    clock_sleep(0.02);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_false(stream_is_idle(waiters[i]));
    gate_open(&gate, 0);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        tutti_stream_destroy(waiters[i]);
    gate_destroy(&gate);
    tutti_stream_destroy(free_running);
    tutti_stream_destroy(held);
}

static void events_time_the_work_between_them(void **state)
{
    tutti_stream *stream = new_stream(device);
    tutti_event *start = new_event(), *end = new_event();
    double seconds, before = clock_now();
    stream_gate gate;

    (void)state;
    assert_ok(tutti_event_record(start, NULL));
    assert_fails(tutti_event_elapsed(start, end, &seconds), TUTTI_ERR_ARGUMENT, "second event was never");
    gate_shut(&gate, stream);
    assert_ok(tutti_event_record(end, stream));
    gate_open(&gate, 0.05);
    assert_ok(tutti_event_elapsed(start, end, &seconds));
    assert_true(seconds > 0.049 && seconds < clock_now() - before + 0.001);
    gate_destroy(&gate);
    tutti_event_destroy(end);
    tutti_event_destroy(start);
    tutti_stream_destroy(stream);
}

static void free_waits_for_work_that_uses_the_memory(void **state)
{
    tutti_device *owners[] = {device, device_cpu()};
    int sent = 7, back;
    stream_gate gate;
    void *memory;

    (void)state;
    for (int i = 0; i < 4; i++) {
        tutti_stream *stream = new_stream(owners[i / 2]);
        back = 0;
        assert_ok(tutti_malloc(owners[i % 2], 2 * MIB, &memory));
        gate_shut(&gate, stream);
        assert_ok(tutti_memcpy(memory, &sent, sizeof sent, stream));
        assert_ok(tutti_memcpy(&back, memory, sizeof back, stream));
        gate_open(&gate, 0.02);
        tutti_free(memory);
        assert_ok(tutti_stream_wait(stream));
        assert_int_equal(back, sent);
        gate_destroy(&gate);
        tutti_stream_destroy(stream);
    }
}

static void free_does_not_wait_for_other_work(void **state)
{
    tutti_stream *stream = new_stream(device);
    stream_gate gate;
    void *memory;

    (void)state;
    assert_ok(tutti_malloc(device, 4 * MIB, &memory));
    gate_shut(&gate, stream);
    tutti_free(memory);
    assert_false(stream_is_idle(stream));
    gate_open(&gate, 0);
    gate_destroy(&gate);
    tutti_stream_destroy(stream);
}

/* NVIDIA's OpenCL has threads of its own that poll, even when it is idle. */
static double processor_seconds(void)
{
    struct timespec used;

    bool own_thread = device->info.kind == TUTTI_DEVICE_OPENCL && device->info.is_gpu;
    clock_gettime(own_thread ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static void long_waits_sleep(void **state)
{
    tutti_stream *stream = new_stream(device), *idle = new_stream(device_cpu());
    tutti_event *event = new_event();
    stream_gate gate;

    (void)state;
    for (int by_event = 0; by_event < 2; by_event++) {
        gate_shut(&gate, stream);
        assert_ok(tutti_event_record(event, stream));
        double before = processor_seconds();
        gate_open(&gate, 0.3);
        assert_ok(by_event ? tutti_event_wait(event) : tutti_stream_wait(stream));
        assert_true(processor_seconds() - before < 0.1);
        gate_destroy(&gate);
    }
    tutti_event_destroy(event);
    tutti_stream_destroy(idle);
    tutti_stream_destroy(stream);
}

static void a_failure_is_reported_once(void **state)
{
    tutti_stream *stream = new_stream(device);
    int idle;

    (void)state;
    stream_fail(stream, error_set(TUTTI_ERR_PEER_LOST, "the first"));
    stream_fail(stream, error_set(TUTTI_ERR_TIMEOUT, "the second"));
    assert_ok(stream_drain(device, stream));
    assert_fails(tutti_stream_wait(stream), TUTTI_ERR_PEER_LOST, "the first");
    assert_ok(tutti_stream_wait(stream));
    stream_fail(stream, error_set(TUTTI_ERR_TIMEOUT, "the third"));
    assert_fails(tutti_stream_query(stream, &idle), TUTTI_ERR_TIMEOUT, "the third");
    assert_true(stream_is_idle(stream));
    tutti_stream_destroy(stream);
}

enum { THREADS = 4, ROUNDS = 100 };

typedef struct {
    tutti_stream *shared;
    int first, right;
} worker;

static void *copy_in_rounds(void *argument)
{
    worker *self = argument;

    for (int sent = self->first; sent < self->first + ROUNDS; sent++) {
        int back = -1;
        void *memory = NULL;
        if (!tutti_malloc(device, sizeof sent, &memory) &&
            !tutti_memcpy(memory, &sent, sizeof sent, self->shared) &&
            !tutti_memcpy(&back, memory, sizeof back, self->shared) && !tutti_stream_wait(self->shared))
            self->right += back == sent;
        tutti_free(memory);
    }
    return NULL;
}

static void threads_share_a_stream(void **state)
{
    tutti_stream *stream = new_stream(device);
    pthread_t threads[THREADS];
    worker workers[THREADS];

    (void)state;
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){stream, i * ROUNDS, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, copy_in_rounds, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(workers[i].right, ROUNDS);
    tutti_stream_destroy(stream);
}

static int run_suite(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_aligned_and_keeps_its_bytes),
        cmocka_unit_test(too_much_memory_is_refused_with_its_size),
        cmocka_unit_test(pinned_and_managed_memory_is_the_hosts_too),
        cmocka_unit_test(buffers_are_located_and_bounded),
        cmocka_unit_test(a_query_tells_busy_from_idle),
        cmocka_unit_test(streams_follow_one_another),
        cmocka_unit_test(a_stream_waits_for_the_mark_that_it_saw),
        cmocka_unit_test(events_time_the_work_between_them),
        cmocka_unit_test(free_waits_for_work_that_uses_the_memory),
        cmocka_unit_test(free_does_not_wait_for_other_work),
        cmocka_unit_test(long_waits_sleep),
        cmocka_unit_test(a_failure_is_reported_once),
        cmocka_unit_test(threads_share_a_stream),
    };

    print_message("on %s\n", device->info.name);
    return cmocka_run_group_tests_name(device->info.name, tests, NULL, NULL);
}

int main(void)
{
    tutti_device_info info = {.size = sizeof info};

    setenv("POCL_DEVICES", "pthread pthread", 1);
    device = bare_device(0);
    int failures = run_suite();
    for (size_t i = 0; i < tutti_device_count(); i++) {
        assert_ok(tutti_device_list(i, &info));
        assert_ok(tutti_device_open(info.name, &device));
        failures += run_suite();
        tutti_device_close(device);
    }
    return failures != 0;
}
