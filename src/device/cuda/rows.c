#include "device/cuda/rows.h"

#include <limits.h>

#include "device/cuda/card.h"

static cu_result queue_rows(cu_rows_end to, cu_rows_end from, size_t bytes, size_t rows, cu_stream stream)
{
    cu_result result = DRIVER_OK;

    if (rows == 1 || (to.pitch == bytes && from.pitch == bytes))
        return cuda_driver.copy(to.address, from.address, bytes * rows, stream);

    /* That is every card's CU_DEVICE_ATTRIBUTE_MAX_PITCH. */
    if (to.pitch <= INT_MAX && from.pitch <= INT_MAX)
        return cuda_driver.copy_rows(&(cu_rows_copy){from, to, bytes, rows}, stream);
    for (size_t i = 0; i < rows && !result; i++)
        result = cuda_driver.copy(to.address + i * to.pitch, from.address + i * from.pitch, bytes, stream);
    return result;
}

tutti_status cuda_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
                            size_t rows, tutti_stream *stream)
{
    cu_rows_end target = {.memory_type = MEMORY_ANYWHERE, .address = (uintptr_t)to, .pitch = to_pitch};
    cu_rows_end source = {.memory_type = MEMORY_ANYWHERE, .address = (uintptr_t)from, .pitch = from_pitch};

    return CARD_CALL(stream->device, "queue a copy", queue_rows(target, source, bytes, rows, stream->native));
}

bool cuda_is_pinned(const void *start, size_t bytes)
{
    pointer_facts first = driver_pointer_facts((uintptr_t)start);

    if (!first.memory_type)
        return false;
    pointer_facts last = driver_pointer_facts((uintptr_t)start + bytes - 1);
    return last.memory_type && last.buffer_id == first.buffer_id;
}
