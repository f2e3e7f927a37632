/* The example plug-in, through the public calls that differ for plug-ins. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/test.h"
#include "tutti/device_plugin.h"

enum { BYTES = 4096 };

static char file[PATH_MAX + 32];

static tutti_device *open_device(const char *name)
{
    tutti_device *device = NULL;

    assert_ok(tutti_device_open(name, &device));
    return device;
}

static void only_a_named_kind_is_loaded(void **state)
{
    tutti_device_info info = {.size = sizeof info};
    tutti_device *device;
    tutti_comm *comm;

    (void)state;
    assert_ok(tutti_init_all(1, NULL, NULL, &comm));
    assert_ok(tutti_device_describe(tutti_comm_device(comm), &info));
    assert_string_equal(info.name, "cpu");
    assert_ok(tutti_comm_destroy(comm));
    assert_fails(tutti_device_open("cuda", &device), TUTTI_ERR_DEVICE, "may have opencl or pretend devices");
    assert_null(dlopen(file, RTLD_NOW | RTLD_NOLOAD));

    assert_ok(tutti_device_describe(open_device("pretend"), &info));
    assert_string_equal(info.name, "pretend:0");
    assert_int_equal(info.kind, TUTTI_DEVICE_PLUGIN);
    assert_non_null(dlopen(file, RTLD_NOW | RTLD_NOLOAD));
}

static void a_kind_is_dealt_out(void **state)
{
    tutti_config config = {.size = sizeof config, .device = "pretend:auto"};
    tutti_comm *comms[3];

    (void)state;
    assert_ok(tutti_init_all(3, NULL, &config, comms));
    for (int rank = 0; rank < 3; rank++)
        assert_ptr_equal(tutti_comm_device(comms[rank]), open_device(rank == 1 ? "pretend:1" : "pretend:0"));
    for (int rank = 0; rank < 3; rank++)
        assert_ok(tutti_comm_destroy(comms[rank]));
}

static void the_programs_memory_is_adopted_and_stays_its_own(void **state)
{
    const tutti_device_plugin *sdk = dlsym(dlopen(file, RTLD_NOW), "tutti_plugin_device");
    tutti_device *device = open_device("pretend:1");
    char sent[BYTES], back[BYTES] = {0}, *memory;
    tutti_stream *stream;

    (void)state;
    memset(sent, 7, sizeof sent);
    assert_ok(sdk->allocate(1, BYTES, (void **)&memory));
    assert_ok(tutti_memory_adopt(device, memory, BYTES));
    assert_fails(tutti_memory_adopt(device, memory + 64, 64), TUTTI_ERR_ARGUMENT, "memory of pretend:1");
    assert_fails(tutti_memory_adopt(device, memory - 64, 128), TUTTI_ERR_ARGUMENT, "overlap");
    assert_fails(tutti_memcpy(memory + 1, sent, BYTES, NULL), TUTTI_ERR_ARGUMENT, "ends after 4095");
    assert_ok(tutti_stream_create(device, &stream));
    assert_ok(tutti_memcpy(memory, sent, BYTES, stream));
    tutti_free(memory);
    assert_ok(sdk->copy(1, back, memory, BYTES, TUTTI_COPY_TO_HOST));
    assert_memory_equal(back, sent, BYTES);
    tutti_stream_destroy(stream);

    assert_ok(tutti_memory_adopt(device, memory, BYTES));
    tutti_free(memory);
    assert_ok(sdk->release(1, memory));
}

static void what_it_lacks_is_refused(void **state)
{
    tutti_device *device = open_device("pretend");
    tutti_stream *stream;
    tutti_kernel *kernel;
    char word;

    (void)state;
    assert_fails(tutti_memory_adopt(NULL, &word, 1), TUTTI_ERR_ARGUMENT, "device is null");
    assert_fails(tutti_memory_adopt(device, NULL, 1), TUTTI_ERR_ARGUMENT, "pointer is null");
    assert_fails(tutti_memory_adopt(device, &word, 0), TUTTI_ERR_ARGUMENT, "0 bytes");
    assert_fails(tutti_memory_adopt(device, &word, SIZE_MAX), TUTTI_ERR_ARGUMENT, "no range");
    assert_fails(tutti_memory_adopt(open_device("cpu"), &word, 1), TUTTI_ERR_UNSUPPORTED, "not cpu");
    assert_fails(tutti_stream_wrap(device, NULL, &stream), TUTTI_ERR_UNSUPPORTED, "no native streams");
    assert_fails(tutti_kernel_compile(device, "kernel void k(void) {}", "k", &kernel), TUTTI_ERR_UNSUPPORTED,
                 "pretend:0 runs no kernel source");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_named_kind_is_loaded),
        cmocka_unit_test(a_kind_is_dealt_out),
        cmocka_unit_test(the_programs_memory_is_adopted_and_stays_its_own),
        cmocka_unit_test(what_it_lacks_is_refused),
    };
    char program[PATH_MAX];

    if (!realpath("/proc/self/exe", program))
        return 1;
    *strrchr(program, '/') = '\0';
    snprintf(file, sizeof file, "%s/../examples/pretend.so", program);
    setenv("TUTTI_DEVICE_PLUGINS", file, 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("TUTTI_DEVICE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
