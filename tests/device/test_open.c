/* Naming and opening devices, and calls with bad arguments. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/fixtures.h"

static long thread_count(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long count = 0;

    assert_non_null(status);
    while (fgets(line, sizeof line, status)) {
        if (!strncmp(line, "Threads:", strlen("Threads:")))
            count = strtol(line + strlen("Threads:"), NULL, 10);
    }
    fclose(status);
    return count;
}

/* This comes first: nothing has looked for cards yet. */
static void the_cpu_starts_no_driver_and_no_thread(void **state)
{
    tutti_device_info info = {.size = sizeof info};
    long threads = thread_count();
    tutti_device *device;
    char word[8] = "";
    void *memory;

    (void)state;
    assert_ok(device_open_for_rank("cpu", 3, &device));
    assert_ok(tutti_device_list(0, &info));
    assert_ok(tutti_malloc(device, sizeof word, &memory));
    assert_ok(tutti_memcpy(memory, word, sizeof word, NULL));
    tutti_free(memory);
    tutti_device_close(device);
    assert_int_equal(thread_count(), threads);
    assert_null(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    assert_null(dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD));
    assert_false(device_foreign_memory);
}

static int card_count(void)
{
    int count = 0;

    device_backend_check(1, &count);
    return count;
}

static void only_asking_for_opencl_starts_it(void **state)
{
    tutti_device *device;

    (void)state;
    assert_ok(device_open_for_rank("auto", 0, &device));
    if (!card_count())
        assert_fails(tutti_device_open("cuda", &device), TUTTI_ERR_DEVICE,
                     "cpu, and may have opencl devices");
    assert_null(dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

static void every_listed_device_opens_by_its_name(void **state)
{
    tutti_device_info listed = {.size = sizeof listed}, described = {.size = sizeof described};
    size_t count = tutti_device_count();
    tutti_device *device;

    (void)state;
    for (size_t i = 0; i < count; i++) {
        assert_ok(tutti_device_list(i, &listed));
        assert_ok(tutti_device_open(listed.name, &device));
        assert_ok(tutti_device_describe(device, &described));
        assert_string_equal(described.name, listed.name);
        assert_int_equal(listed.kind, !i                          ? TUTTI_DEVICE_CPU
                                      : i <= (size_t)card_count() ? TUTTI_DEVICE_CUDA
                                                                  : TUTTI_DEVICE_OPENCL);
        assert_true(listed.model[0] && listed.compute_units > 0 && listed.memory_bytes > 0);
        tutti_device_close(device);
    }
    assert_fails(tutti_device_list(count, &listed), TUTTI_ERR_ARGUMENT, "no device number");
    listed.size = 0;
    assert_fails(tutti_device_list(0, &listed), TUTTI_ERR_ARGUMENT, "sizeof(tutti_device_info)");
    assert_ok(tutti_device_open("CPU:0", &device));
    assert_ptr_equal(device, device_cpu());
}

static void auto_deals_out_the_cards(void **state)
{
    int cards = card_count();
    tutti_device *device;

    (void)state;
    for (int turn = 0; turn < 5; turn++) {
        assert_ok(device_open_for_rank("auto", turn, &device));
        assert_int_equal(device->info.kind, cards ? TUTTI_DEVICE_CUDA : TUTTI_DEVICE_CPU);
        assert_int_equal(device->index, cards ? turn % cards : 0);
    }
}

static void a_back_end_has_devices_or_a_reason(void **state)
{
    size_t total = 0;

    (void)state;
    for (size_t i = 0; i < device_backend_count(); i++) {
        int count = -1;
        error_describe("nothing");
        tutti_status status = device_backend_check(i, &count);
        assert_int_equal(status == TUTTI_OK, count > 0);
        assert_int_equal(status == TUTTI_OK, !strcmp(tutti_last_error(), "nothing"));
        total += (size_t)count;
    }
    assert_int_equal(total, tutti_device_count());
    assert_string_equal(device_backend_name(1), "cuda");
}

static void an_unknown_name_lists_what_there_is(void **state)
{
    static const char *const malformed[] = {"",         "gpu",         "cuda:",    "cuda:-1",
                                            "cuda: 0",  "cuda:0x",     "cpu,cuda", "%s%n",
                                            "cuda:gpu", "opencl:fast", "opencl:"};
    tutti_device *device = NULL;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(tutti_device_open(malformed[i], &device), TUTTI_ERR_ARGUMENT,
                     "\": this machine has cpu");
    assert_fails(tutti_device_open("cuda:99", &device), TUTTI_ERR_DEVICE,
                 "no device \"cuda:99\": this machine has cpu");
    assert_fails(tutti_device_open("cuda:99999999999999999999999", &device), TUTTI_ERR_DEVICE,
                 "`tutti info`");
    assert_fails(tutti_device_open("cpu:1", &device), TUTTI_ERR_DEVICE, "no device \"cpu:1\"");
    assert_null(device);
}

static void null_arguments_are_refused(void **state)
{
    tutti_device_info info = {.size = sizeof info};
    tutti_device *cpu = device_cpu();
    tutti_stream *stream;
    tutti_event *event;
    double seconds;
    void *memory;

    (void)state;
    assert_fails(tutti_device_open(NULL, &cpu), TUTTI_ERR_ARGUMENT, "name is null");
    assert_fails(tutti_device_open("cpu", NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_device_describe(NULL, &info), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_device_describe(cpu, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_malloc(NULL, 1, &memory), TUTTI_ERR_ARGUMENT, "device is null");
    assert_fails(tutti_malloc(cpu, 1, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_memcpy(NULL, &info, 1, NULL), TUTTI_ERR_ARGUMENT, "destination is null");
    assert_fails(tutti_memcpy(&info, NULL, 1, NULL), TUTTI_ERR_ARGUMENT, "source is null");
    assert_fails(tutti_stream_create(NULL, &stream), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_stream_create(cpu, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_stream_query(NULL, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_event_create(NULL, &event), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_event_record(NULL, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_event_wait(NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_stream_wait_event(NULL, NULL), TUTTI_ERR_ARGUMENT, "null");
    assert_fails(tutti_event_elapsed(NULL, NULL, &seconds), TUTTI_ERR_ARGUMENT, "null");

    assert_ok(tutti_memcpy(NULL, NULL, 0, NULL));
    assert_ok(tutti_stream_wait(NULL));
    assert_true(stream_is_idle(NULL));
    assert_null(tutti_stream_native(NULL));
    tutti_stream_destroy(NULL);
    tutti_event_destroy(NULL);
    tutti_device_close(NULL);
}

static void devices_are_not_mixed_up(void **state)
{
    tutti_stream *stream;
    tutti_event *events[2];
    double seconds;

    (void)state;
    assert_fails(tutti_stream_wrap(device_cpu(), NULL, &stream), TUTTI_ERR_UNSUPPORTED, "no native streams");
    assert_ok(tutti_stream_create(device_cpu(), &stream));
    assert_null(tutti_stream_native(stream));
    assert_ok(tutti_event_create(device_cpu(), &events[0]));
    assert_ok(tutti_event_create(bare_device(0), &events[1]));
    assert_fails(tutti_event_record(events[1], stream), TUTTI_ERR_ARGUMENT,
                 "bare:0 can't be recorded on a stream of cpu");
    assert_fails(tutti_event_elapsed(events[0], events[1], &seconds), TUTTI_ERR_ARGUMENT, "different clocks");
    tutti_event_destroy(events[1]);
    tutti_event_destroy(events[0]);
    tutti_stream_destroy(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_starts_no_driver_and_no_thread),
        cmocka_unit_test(only_asking_for_opencl_starts_it),
        cmocka_unit_test(every_listed_device_opens_by_its_name),
        cmocka_unit_test(auto_deals_out_the_cards),
        cmocka_unit_test(a_back_end_has_devices_or_a_reason),
        cmocka_unit_test(an_unknown_name_lists_what_there_is),
        cmocka_unit_test(null_arguments_are_refused),
        cmocka_unit_test(devices_are_not_mixed_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
