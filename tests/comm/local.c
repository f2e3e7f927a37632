#include "local.h"

#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "base/util.h"
#include "support/reference.h"

enum { CODES = 1 << 16, PARTNERS = JOB_SLOWDOWN > 1 ? 1 : 6 };

/* `data` holds the inputs one after another. They and the output get a guarded row each of one image. */
static void run(local_setup *s, const char *data, size_t inputs, size_t count, tutti_dtype dtype, tutti_op op)
{
    size_t bytes = count * tutti_dtype_size(dtype), row = round_up(bytes, CACHE_LINE) + 3 * CACHE_LINE;
    size_t total = (inputs + 1) * row, skews = test_random(&s->random) % 2 ? CACHE_LINE : 1;
    size_t output_row = size_min(inputs, test_random(&s->random) % (2 * inputs + 1)), output = 0;
    char *memory = rig_memory(&s->rig, s->memory, total), *image = malloc(2 * total);
    const void **ours = calloc(2 * (inputs + 1), sizeof *ours), **theirs = ours + inputs + 1;
    tutti_stream *stream = rig_stream(&s->rig, s->stream);

    job_note("reduce_local of %zu inputs of %zu %s, %s, into row %zu", inputs, count, tutti_dtype_name(dtype),
             tutti_op_name(op), output_row);
    check(image && ours);
    memset(image, 0xa5, total);
    for (size_t i = 0; i <= inputs; i++) {
        size_t start = i * row + CACHE_LINE + test_random(&s->random) % skews;
        if (i < inputs)
            memcpy(image + start, data + i * bytes, bytes);
        ours[i] = image + start;
        theirs[i] = memory + start;
        output = i == output_row ? start : output;
    }
    check_ok(tutti_memcpy(memory, image, total, stream));
    check_ok(tutti_reduce_local(theirs, inputs, memory + output, count, dtype, op, stream));
    memset((void *)theirs, 0, inputs * sizeof *theirs);
    check_ok(tutti_memcpy(image + total, memory, total, stream));
    if (stream)
        check_ok(tutti_stream_wait(stream));
    reference_reduce(ours, (int)inputs, image + output, count, dtype, op);
    for (size_t i = memcmp(image, image + total, total) ? 0 : total; i < total; i++)
        check_that(image[i] == image[total + i], "byte %td from the output is %#x, not %#x",
                   (ptrdiff_t)i - (ptrdiff_t)output, image[total + i] & 0xff, image[i] & 0xff);
    free((void *)ours);
    free(image);
}

void local_try(local_setup *s, size_t inputs, size_t count, tutti_dtype dtype, tutti_op op)
{
    size_t bytes = count * tutti_dtype_size(dtype);
    char *data = malloc(inputs * bytes + 1);

    check(data);
    for (size_t i = 0; i < inputs; i++)
        reference_fill(data + i * bytes, count, dtype, test_random(&s->random));
    run(s, data, inputs, count, dtype, op);
    free(data);
}

void local_try_types_and_ops(local_setup *s, size_t inputs, int share, int shares)
{
    static const size_t counts[] = {0, 1, 3, 64, 257, 2053};
    int pairs = 0;

    for (tutti_dtype dtype = TUTTI_I8; (int)dtype < DTYPE_COUNT; dtype++) {
        for (tutti_op op = TUTTI_SUM; (int)op < OP_COUNT; op++) {
            if (!op_suits(op, dtype) || pairs++ % shares != share)
                continue;
            for (size_t i = 0; i < COUNT_OF(counts); i++)
                local_try(s, inputs, counts[i], dtype, op);
        }
    }
}

static uint16_t partner_of(uint16_t code, int which, tutti_dtype dtype, uint64_t draw)
{
    unsigned mantissa_bits = dtype == TUTTI_F16 ? 10 : 7, unit = 1U << mantissa_bits;
    unsigned half_a_step = (code & ~(unit - 1)) - (mantissa_bits + 1) * unit;
    const unsigned partners[] = {half_a_step,
                                 half_a_step ^ 0x8000,
                                 half_a_step + 1,
                                 (code ^ 0x8000) + 1U,
                                 code ^ (unsigned)(draw % (4 * unit)),
                                 (unsigned)draw};

    return (uint16_t)partners[which];
}

static void try_codes(local_setup *s, uint16_t *codes, tutti_dtype dtype, tutti_op op)
{
    uint8_t *bytes = (uint8_t *)codes;

    if (tutti_dtype_size(dtype) == 1) {
        for (size_t i = 0; i < CODES; i++) {
            bytes[i] = (uint8_t)i;
            bytes[CODES + i] = (uint8_t)(i >> 8);
        }
        run(s, (char *)codes, 2, CODES, dtype, op);
        return;
    }
    for (int which = 0; which < PARTNERS; which++) {
        for (size_t i = 0; i < CODES; i++) {
            codes[i] = (uint16_t)i;
            codes[CODES + i] = partner_of(codes[i], which, dtype, test_random(&s->random));
        }
        run(s, (char *)codes, 2, CODES, dtype, op);
    }
}

void local_try_narrow_floats(local_setup *s, int share, int shares)
{
    uint16_t *codes = calloc(2 * CODES, sizeof *codes);
    int pairs = 0;

    check(codes);
    for (tutti_dtype dtype = TUTTI_F8E4M3; dtype <= TUTTI_BF16; dtype++) {
        for (tutti_op op = TUTTI_SUM; op <= TUTTI_AVG; op++) {
            if (pairs++ % shares == share)
                try_codes(s, codes, dtype, op);
        }
    }
    free(codes);
}
