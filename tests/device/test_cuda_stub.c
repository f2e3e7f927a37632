/* The toolkit's stub of the driver has every function, and is still no driver. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/device.h"
#include "support/test.h"

static void the_stub_counts_as_absent(void **state)
{
    tutti_device *device;
    char copy[4];
    int count;

    (void)state;
    assert_ok(tutti_memcpy(copy, "abc", sizeof copy, NULL));
    assert_string_equal(copy, "abc");
    assert_true(device_foreign_memory);
    assert_fails(device_backend_check(1, &count), TUTTI_ERR_DEVICE, "toolkit's stub");
    assert_int_equal(count, 0);
    assert_fails(tutti_device_open("cuda", &device), TUTTI_ERR_DEVICE, "toolkit's stub");
    assert_ok(device_open_for_rank("auto", 1, &device));
    assert_ptr_equal(device, device_cpu());
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_stub_counts_as_absent)};
    const char *home = getenv("CUDA_HOME");
    char path[PATH_MAX];

    /* Once it is loaded, it answers to the name libcuda.so.1. */
    snprintf(path, sizeof path, "%s/lib64/stubs/libcuda.so", home ? home : "/usr/local/cuda");
    if (!dlopen(path, RTLD_NOW)) {
        printf("skipped, for want of the CUDA toolkit: %s\n", dlerror());
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
