#include "bits.h"

#include <stdlib.h>
#include <string.h>

#include "support/reference.h"

static void sum_in_place(void *values, size_t count, tutti_dtype dtype, tutti_comm *comm, rig *r,
                         memory_kind memory)
{
    size_t bytes = count * tutti_dtype_size(dtype);
    char *buffer = rig_memory(r, memory, bytes);

    check_ok(tutti_memcpy(buffer, values, bytes, NULL));
    check_ok(tutti_allreduce(buffer, buffer, count, dtype, TUTTI_SUM, comm, NULL));
    check_ok(tutti_memcpy(values, buffer, bytes, NULL));
}

void bits_bfloat16_is_rounded_once(tutti_comm *comm, rig *r, memory_kind memory)
{
    enum { ONE = 0x3f80, TWO_FIVE_SIX = 0x4380, TWO_FIVE_EIGHT = 0x4381, COUNT = 50000 };
    static const uint16_t held[] = {TWO_FIVE_SIX, ONE, ONE, 0, 0};
    uint16_t values[COUNT];

    for (size_t count = 1; count <= COUNT; count += COUNT - 1) {
        for (size_t i = 0; i < count; i++)
            values[i] = held[((size_t)tutti_comm_rank(comm) + i) % COUNT_OF(held)];
        sum_in_place(values, count, TUTTI_BF16, comm, r, memory);
        for (size_t i = 0; i < count; i++)
            check_that(values[i] == TWO_FIVE_EIGHT, "element %zu of %zu is %#x", i, count, values[i]);
    }
}

void bits_do_not_depend_on_place(tutti_comm *comm, rig *r, memory_kind memory)
{
    enum { FEW = 1000, MANY = 1000000, OFFSET = 37 };
    uint32_t few[FEW], *many = calloc(MANY, sizeof *many);

    check(many);
    reference_fill(few, FEW, TUTTI_F32, (uint64_t)tutti_comm_rank(comm));
    memcpy(many + OFFSET, few, sizeof few);
    sum_in_place(few, FEW, TUTTI_F32, comm, r, memory);
    sum_in_place(many, MANY, TUTTI_F32, comm, r, memory);
    check(!memcmp(many + OFFSET, few, sizeof few));
    free(many);
}
