/* What is particular to OpenCL: names, and a program's own contexts, queues and buffers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/fixtures.h"
#include "device/opencl/opencl.h"

#define EXTRA_FUNCTIONS(X)                       \
    X(partition, clCreateSubDevices, ocl_result, \
      (ocl_device, const intptr_t *, unsigned, ocl_device *, unsigned *))

enum { PARTITION_EQUALLY = 0x1086, BYTES = 4096 };

static struct {
    EXTRA_FUNCTIONS(LIBRARY_MEMBER)
} extra;

static tutti_device *first;

static ocl_context new_context(const ocl_device *ids, unsigned count)
{
    ocl_context context = opencl_driver.context_create(NULL, count, ids, NULL, NULL, NULL);

    assert_non_null(context);
    return context;
}

static ocl_mem new_buffer(ocl_context context)
{
    ocl_mem buffer = opencl_driver.buffer_create(context, OCL_MEM_READ_WRITE, BYTES, NULL, NULL);

    assert_non_null(buffer);
    return buffer;
}

static void devices_go_by_their_kind(void **state)
{
    tutti_device *device;

    (void)state;
    for (int gpu = 0; gpu < 2; gpu++) {
        const char *name = gpu ? "OpenCL:GPU" : "opencl:cpu";
        tutti_device *expected;
        for (size_t i = 0; (expected = device_at(i)); i++) {
            if (expected->info.kind == TUTTI_DEVICE_OPENCL &&
                opencl_of(expected)->type & (gpu ? OCL_DEVICE_TYPE_GPU : OCL_DEVICE_TYPE_CPU))
                break;
        }
        if (expected) {
            assert_ok(tutti_device_open(name, &device));
            assert_ptr_equal(device, expected);
        } else {
            assert_fails(tutti_device_open(name, &device), TUTTI_ERR_DEVICE, "opencl:0");
        }
    }
    assert_fails(tutti_device_open("opencl:99", &device), TUTTI_ERR_DEVICE, "no device \"opencl:99\"");
}

static void a_pointer_stands_for_a_buffer_and_an_offset(void **state)
{
    char *memory, word[4] = "";
    size_t offset;
    void *buffer;

    (void)state;
    assert_ok(tutti_malloc(first, BYTES, (void **)&memory));
    assert_ok(tutti_memcpy(memory + 1001, "abc", sizeof word, NULL));
    assert_ok(tutti_memory_native(memory + 1001, &buffer, &offset));
    assert_int_equal(offset, 1001);
    assert_int_equal(
        opencl_driver.read(opencl_of(first)->queue, buffer, true, offset, sizeof word, word, 0, NULL, NULL),
        0);
    assert_string_equal(word, "abc");
    assert_fails(tutti_memory_native(memory + BYTES, &buffer, &offset), TUTTI_ERR_ARGUMENT,
                 "not memory of an OpenCL");
    tutti_free(memory);
    assert_fails(tutti_memory_native(memory, &buffer, &offset), TUTTI_ERR_ARGUMENT,
                 "not memory of an OpenCL");
}

/* The program writes through its own queue; one device's stream moves the data, and the other's reads it. */
static void use_context_of(const ocl_device *ids, unsigned count)
{
    ocl_context context = new_context(ids, count);
    ocl_queue queue = opencl_driver.queue_create(context, ids[0], 0, NULL);
    ocl_mem buffer = new_buffer(context);
    tutti_device *devices[2];
    tutti_stream *streams[2];
    char *wrapped, *own, sent[BYTES], back[BYTES - 7] = "";
    stream_gate gate;

    fill_random(sent, BYTES, count);
    assert_ok(tutti_device_wrap_opencl(context, ids[0], &devices[0]));
    assert_ok(tutti_device_wrap_opencl(context, ids[count - 1], &devices[1]));
    assert_int_equal(devices[0] == devices[1], count == 1);
    assert_ok(tutti_stream_wrap(devices[0], queue, &streams[0]));
    assert_ptr_equal(tutti_stream_native(streams[0]), queue);
    assert_ok(tutti_stream_create(devices[1], &streams[1]));
    assert_ok(tutti_memory_wrap(devices[1], buffer, (void **)&wrapped));
    assert_ok(tutti_malloc(devices[0], BYTES, (void **)&own));
    tutti_device_close(devices[0]);
    tutti_device_close(devices[1]);
    opencl_driver.context_release(context);

    gate_shut(&gate, streams[0]);
    assert_int_equal(opencl_driver.write(queue, buffer, false, 0, BYTES, sent, 0, NULL, NULL), 0);
    assert_ok(tutti_memcpy(own, wrapped + 7, sizeof back, streams[0]));
    assert_ok(tutti_stream_after(streams[1], streams[0]));
    assert_ok(tutti_memcpy(back, own, sizeof back, streams[1]));
    tutti_stream_destroy(streams[0]);
    assert_false(stream_is_idle(streams[1]));
    gate_open(&gate, 0);
    assert_ok(tutti_stream_wait(streams[1]));
    assert_memory_equal(back, sent + 7, sizeof back);
    gate_destroy(&gate);
    tutti_stream_destroy(streams[1]);
    tutti_free(own);

    assert_non_null(opencl_of(devices[1])->context);
    tutti_free(wrapped);
    assert_null(opencl_of(devices[0])->context);
    assert_null(opencl_of(devices[1])->context);
    assert_int_equal(opencl_driver.read(queue, buffer, true, 0, sizeof back, back, 0, NULL, NULL), 0);
    assert_memory_equal(back, sent, sizeof back);
    opencl_driver.buffer_release(buffer);
    opencl_driver.queue_release(queue);
}

static void a_context_of_one_device(void **state)
{
    (void)state;
    use_context_of(&opencl_of(first)->id, 1);
}

static void a_context_of_two_devices(void **state)
{
    ocl_device ids[2];
    unsigned count = 0;

    (void)state;
    opencl_driver.devices(opencl_of(first)->platform, opencl_of(first)->type, 2, ids, &count);
    if (count < 2)
        skip();
    use_context_of(ids, 2);
}

static void a_context_of_sub_devices(void **state)
{
    static const char *const symbols[] = {EXTRA_FUNCTIONS(LIBRARY_SYMBOL)};
    static library loader = LIBRARY("OpenCL", "install it", symbols, &extra);
    const intptr_t halves[] = {PARTITION_EQUALLY, first->info.compute_units / 2, 0};
    static ocl_device parts[3];
    tutti_device *part;

    (void)state;
    if (library_load(&loader, (const char *const[]){"libOpenCL.so.1", NULL}) ||
        extra.partition(opencl_of(first)->id, halves, 3, parts, NULL))
        skip();
    ocl_context context = new_context(parts, 1);
    assert_ok(tutti_device_wrap_opencl(context, parts[0], &part));
    assert_int_equal(part->info.compute_units, halves[1]);
    tutti_device_close(part);
    opencl_driver.context_release(context);
    use_context_of(parts, 2);
}

static void routines_run_on_a_programs_sub_buffer(void **state)
{
    const opencl_unit *unit = opencl_of(first);
    const size_t region[] = {unit->alignment, 4 * sizeof(float)};
    ocl_context context = new_context(&unit->id, 1);
    ocl_queue queue = opencl_driver.queue_create(context, unit->id, 0, NULL);
    ocl_mem whole = new_buffer(context);
    ocl_mem part = opencl_driver.sub_buffer_create(whole, 0, OCL_BUFFER_CREATE_TYPE_REGION, region, NULL);
    float numbers[] = {1, 2, 3, 4}, dot = 0, *x;
    tutti_device *device;
    tutti_stream *stream;

    (void)state;
    assert_int_equal(opencl_driver.write(queue, part, true, 0, sizeof numbers, numbers, 0, NULL, NULL), 0);
    assert_ok(tutti_device_wrap_opencl(context, unit->id, &device));
    assert_ok(tutti_stream_wrap(device, queue, &stream));
    assert_ok(tutti_memory_wrap(device, part, (void **)&x));
    assert_ok(tutti_scale(2, x + 1, 3, TUTTI_F32, device, stream));
    assert_ok(tutti_dot(x, x + 2, &dot, 2, TUTTI_F32, device, stream));
    assert_fails(tutti_scale(2, x + 1, 4, TUTTI_F32, device, stream), TUTTI_ERR_ARGUMENT, "ends after 12");
    tutti_free(x);
    tutti_stream_destroy(stream);
    tutti_device_close(device);
    assert_null(opencl_of(device)->context);
    assert_int_equal(
        opencl_driver.read(queue, whole, true, region[0], sizeof numbers, numbers, 0, NULL, NULL), 0);
    assert_memory_equal(numbers, ((float[]){1, 4, 6, 8}), sizeof numbers);
    assert_true(dot == 1 * 6 + 4 * 8);
    opencl_driver.buffer_release(part);
    opencl_driver.buffer_release(whole);
    opencl_driver.queue_release(queue);
    opencl_driver.context_release(context);
}

static void tuttis_own_context_is_its_own_device(void **state)
{
    tutti_device *device;

    (void)state;
    assert_ok(tutti_device_wrap_opencl(opencl_of(first)->context, opencl_of(first)->id, &device));
    assert_ptr_equal(device, first);
    tutti_device_close(device);
}

static void a_wrapped_device_can_be_a_ranks(void **state)
{
    ocl_context context = new_context(&opencl_of(first)->id, 1);
    ocl_mem buffer = new_buffer(context);
    tutti_device_info info = {.size = sizeof info};
    tutti_config config = {.size = sizeof config, .device = info.name};
    tutti_device *device;
    tutti_comm *comm;
    int sent = 5, back = 0, *memory;

    (void)state;
    assert_ok(tutti_device_wrap_opencl(context, opencl_of(first)->id, &device));
    assert_ok(tutti_device_describe(device, &info));
    assert_ok(tutti_init(&config, &comm));
    assert_ptr_equal(tutti_comm_device(comm), device);
    tutti_device_close(device);
    assert_ok(tutti_memory_wrap(tutti_comm_device(comm), buffer, (void **)&memory));
    assert_ok(tutti_allreduce(&sent, memory + 3, 1, TUTTI_I32, TUTTI_SUM, comm, NULL));
    assert_ok(tutti_memcpy(&back, memory + 3, sizeof back, NULL));
    assert_int_equal(back, sent);
    tutti_free(memory);
    assert_ok(tutti_comm_destroy(comm));
    opencl_driver.buffer_release(buffer);
    opencl_driver.context_release(context);
}

static void what_does_not_belong_is_refused(void **state)
{
    const opencl_unit *unit = opencl_of(first);
    ocl_context other = new_context(&unit->id, 1);
    ocl_queue foreign = opencl_driver.queue_create(other, unit->id, 0, NULL);
    ocl_mem buffer = new_buffer(other);
    tutti_device *device;
    tutti_stream *stream;
    void *memory;

    (void)state;
    assert_fails(tutti_device_wrap_opencl(NULL, unit->id, &device), TUTTI_ERR_ARGUMENT, "context is null");
    assert_fails(tutti_device_wrap_opencl(other, NULL, &device), TUTTI_ERR_ARGUMENT, "device id is null");
    if (tutti_device_open(first->index ? "opencl:0" : "opencl:1", &device) == TUTTI_OK)
        assert_fails(tutti_device_wrap_opencl(other, opencl_of(device)->id, &device), TUTTI_ERR_ARGUMENT,
                     "is no device of the context");
    assert_fails(tutti_stream_wrap(first, NULL, &stream), TUTTI_ERR_ARGUMENT, "is no cl_command_queue");
    assert_fails(tutti_stream_wrap(first, foreign, &stream), TUTTI_ERR_ARGUMENT,
                 "another context than opencl:");
    assert_fails(tutti_memory_wrap(first, buffer, &memory), TUTTI_ERR_ARGUMENT,
                 "does not belong to the context");
    assert_fails(tutti_memory_wrap(first, NULL, &memory), TUTTI_ERR_ARGUMENT, "buffer is null");
    assert_fails(tutti_memory_wrap(device_cpu(), buffer, &memory), TUTTI_ERR_UNSUPPORTED, "work as they are");
    opencl_driver.buffer_release(buffer);
    opencl_driver.queue_release(foreign);
    opencl_driver.context_release(other);

    ocl_queue unordered =
        opencl_driver.queue_create(unit->context, unit->id, OCL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (unordered) {
        assert_fails(tutti_stream_wrap(first, unordered, &stream), TUTTI_ERR_UNSUPPORTED,
                     "runs out of order");
        opencl_driver.queue_release(unordered);
    }
}

static void a_queue_without_profiling_orders_but_does_not_time(void **state)
{
    ocl_queue queue = opencl_driver.queue_create(opencl_of(first)->context, opencl_of(first)->id, 0, NULL);
    tutti_stream *stream;
    tutti_event *event;
    double seconds;

    (void)state;
    assert_ok(tutti_stream_wrap(first, queue, &stream));
    assert_ok(tutti_event_create(first, &event));
    assert_ok(tutti_event_record(event, stream));
    assert_ok(tutti_event_wait(event));
    assert_fails(tutti_event_elapsed(event, event, &seconds), TUTTI_ERR_UNSUPPORTED,
                 "CL_QUEUE_PROFILING_ENABLE");
    tutti_event_destroy(event);
    tutti_stream_destroy(stream);
    opencl_driver.queue_release(queue);
}

static void too_large_a_buffer_names_the_limit(void **state)
{
    void *memory;

    (void)state;
    if (first->info.is_gpu || first->info.allocation_bytes == first->info.memory_bytes)
        skip();
    assert_fails(tutti_malloc(first, first->info.allocation_bytes + 1, &memory), TUTTI_ERR_MEMORY,
                 "gives at most");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_go_by_their_kind),
        cmocka_unit_test(a_pointer_stands_for_a_buffer_and_an_offset),
        cmocka_unit_test(a_context_of_one_device),
        cmocka_unit_test(a_context_of_two_devices),
        cmocka_unit_test(a_context_of_sub_devices),
        cmocka_unit_test(routines_run_on_a_programs_sub_buffer),
        cmocka_unit_test(tuttis_own_context_is_its_own_device),
        cmocka_unit_test(a_wrapped_device_can_be_a_ranks),
        cmocka_unit_test(what_does_not_belong_is_refused),
        cmocka_unit_test(a_queue_without_profiling_orders_but_does_not_time),
        cmocka_unit_test(too_large_a_buffer_names_the_limit),
    };

    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    setenv("POCL_DEVICES", "pthread pthread", 1);
    if (!test_open_opencl(&first)) {
        printf("skipped, for want of an OpenCL device: %s\n", tutti_last_error());
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
