#include "device/kernel/rig.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

tutti_device *device;
tutti_device_info device_info = {.size = sizeof device_info};

static void *copies[256];
static size_t copy_count;
static char scratch[32];

static int free_copies(void **state)
{
    (void)state;
    while (copy_count)
        tutti_free(copies[--copy_count]);
    return 0;
}

int run_on_devices(const struct CMUnitTest *tests, size_t count, tutti_language language)
{
    struct CMUnitTest freeing[64];
    int failures = 0, devices = 0;

    /* PoCL would otherwise compile again for each shape of group. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    for (size_t i = 0; i < count; i++) {
        freeing[i] = tests[i];
        freeing[i].teardown_func = tests[i].teardown_func ? tests[i].teardown_func : free_copies;
    }
    for (size_t i = 0; i < tutti_device_count(); i++) {
        assert_ok(tutti_device_list(i, &device_info));
        assert_ok(tutti_device_open(device_info.name, &device));
        if (tutti_kernel_supported(device, language) == TUTTI_OK) {
            printf("on %s, %s\n", device_info.name, device_info.model);
            failures += _cmocka_run_group_tests(device_info.name, freeing, count, NULL, free_copies);
            devices++;
        } else {
            printf("skipped on %s: %s\n", device_info.name, tutti_last_error());
        }
        tutti_device_close(device);
    }
    return devices ? failures != 0 : 77;
}

const char *source_path(const char *name)
{
    static char path[PATH_MAX];
    const char *folder = getenv("TEST_SOURCES");

    snprintf(path, sizeof path, "%s/device/kernel/%s", folder ? folder : TEST_SOURCES, name);
    return path;
}

tutti_kernel *kernel_of(const char *file, const char *name)
{
    tutti_kernel *kernel = NULL;

    assert_ok(tutti_kernel_load(device, source_path(file), name, &kernel));
    return kernel;
}

static void *duplicate(tutti_device *where, const void *data, size_t bytes)
{
    assert_true(copy_count < COUNT_OF(copies));
    assert_ok(tutti_malloc(where, bytes, &copies[copy_count]));
    assert_ok(tutti_memcpy(copies[copy_count], data, bytes, NULL));
    return copies[copy_count++];
}

void *upload(const void *data, size_t bytes)
{
    void *zeros = data ? NULL : calloc(bytes, 1), *copy = duplicate(device, data ? data : zeros, bytes);

    free(zeros);
    return copy;
}

void *download(const void *data, size_t bytes)
{
    tutti_device *cpu = NULL;

    assert_ok(tutti_device_open("cpu", &cpu));
    return duplicate(cpu, data, bytes);
}

int scratch_enter(void **state)
{
    (void)state;
    snprintf(scratch, sizeof scratch, "/tmp/tutti-kernel-XXXXXX");
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_file(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int scratch_leave(void **state)
{
    free_copies(state);
    return chdir("/") || nftw(scratch, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

void write_file(const char *path, const char *contents)
{
    FILE *file = fopen(path, "wb");

    assert_non_null(file);
    fputs(contents, file);
    assert_int_equal(fclose(file), 0);
}
