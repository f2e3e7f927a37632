#include "device/vendor.h"

#include "support/test.h"

vendor_functions vendor;

bool vendor_start(void)
{
    static const char *const symbols[] = {VENDOR_FUNCTIONS(LIBRARY_SYMBOL)};
    static library driver = LIBRARY("the driver", "install it", symbols, &vendor);
    cu_context context;

    return !driver_load() && !library_load(&driver, (const char *const[]){"libcuda.so.1", NULL}) &&
           !cuda_driver.init(0) && !cuda_driver.context_retain(&context, 0) && !vendor.context_set(context);
}

void *vendor_allocate(size_t bytes)
{
    cu_address address = 0;

    assert_int_equal(cuda_driver.allocate(&address, bytes), DRIVER_OK);
    return (void *)(uintptr_t)address;
}
