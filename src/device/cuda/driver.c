#include "device/cuda/driver.h"

driver_functions cuda_driver;

tutti_status driver_load(void)
{
    static const char *const symbols[] = {DRIVER_FUNCTIONS(LIBRARY_SYMBOL)};
    static const char *const files[] = {"libcuda.so.1", NULL};
    static library driver =
        LIBRARY("NVIDIA's driver", "a CUDA card needs version 525 or later of it", symbols, &cuda_driver);

    return library_load(&driver, files);
}

void driver_describe(cu_result result, const char *who, const char *action)
{
    const char *name = NULL, *words = NULL;

    if (cuda_driver.error_name(result, &name) || cuda_driver.error_text(result, &words))
        error_describe("%s: can't %s: CUDA error %u", who, action, result);
    else
        error_describe("%s: can't %s: %s (%s)", who, action, words, name);
}

pointer_facts driver_pointer_facts(cu_address address)
{
    pointer_facts facts = {0};
    unsigned questions[] = {POINTER_MEMORY_TYPE, POINTER_IS_MANAGED, POINTER_CAN_EXPORT, POINTER_CARD,
                            POINTER_RANGE_START, POINTER_RANGE_SIZE, POINTER_BUFFER_ID};
    void *answers[] = {&facts.memory_type, &facts.managed, &facts.can_export, &facts.card,
                       &facts.start,       &facts.bytes,   &facts.buffer_id};

    if (cuda_driver.pointer_attributes(ARRAY_LENGTH(questions), questions, answers, address))
        return (pointer_facts){0};
    return facts;
}
