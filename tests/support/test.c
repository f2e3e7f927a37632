#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/net.h"

#include "base/hash.h"

void test_check_status(tutti_status got, tutti_status want, const char *text, const char *file, int line)
{
    if (got == want && (!text || strstr(tutti_last_error(), text)))
        return;
    print_error("expected %s \"%s\", got %s \"%s\"\n", tutti_status_name(want), text ? text : "",
                tutti_status_name(got), got ? tutti_last_error() : "");
    _fail(file, line);
}

uint64_t test_random(uint64_t *state)
{
    return hash_mix(0, ++*state);
}

void test_require_cuda(void)
{
    tutti_device *device;

    if (tutti_device_open("cuda:0", &device)) {
        printf("skipped, for want of a CUDA card: %s\n", tutti_last_error());
        exit(77);
    }
    tutti_device_close(device);
}

bool test_has_network(void)
{
    const char *version;

    return !net_check(&version);
}

void test_require_network(void)
{
    if (!test_has_network()) {
        printf("skipped: %s\n", tutti_last_error());
        exit(77);
    }
}

bool test_open_opencl(tutti_device **device)
{
    return !tutti_device_open("opencl:gpu", device) || !tutti_device_open("opencl", device);
}
