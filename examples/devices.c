/* Lists the devices, and checks that each gives back what it is sent.
 *
 *     ./devices */
#include "example.h"

int main(void)
{
    for (size_t i = 0; i < tutti_device_count(); i++) {
        tutti_device_info info = {.size = sizeof info};
        char echo[sizeof info.model];
        tutti_device *device;
        void *memory;

        check(tutti_device_list(i, &info));
        check(tutti_device_open(info.name, &device));
        check(tutti_device_describe(device, &info));
        check(tutti_malloc(device, sizeof echo, &memory));
        check(tutti_memcpy(memory, info.model, sizeof echo, NULL));
        check(tutti_memcpy(echo, memory, sizeof echo, NULL));
        if (memcmp(echo, info.model, sizeof echo) != 0)
            fail("a device changed the bytes that it was sent");
        printf("%-10s %s: %d compute units, %.1f GiB; %s\n", info.name, info.model, info.compute_units,
               (double)info.memory_bytes / (1 << 30),
               tutti_kernel_supported(device, TUTTI_OPENCL_C) == TUTTI_OK ? "runs kernels"
                                                                          : tutti_last_error());
        tutti_free(memory);
        tutti_device_close(device);
    }
    return 0;
}
