/* The data of `tutti bench`. Any rank can work out any other's, and its sums and products are exact in any
 * order, so every algorithm must give the same bits. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/types.h"
#include "base/util.h"
#include "bench.h"

enum { WINDOW = 16384, POISON = 0x7b };

int trial_blocks(const bench_trial *t, plan_buffer buffer)
{
    const collective_info *info = &collective_table[t->spec->kind];

    if (t->stated)
        return t->stated->ranks[t->rank].blocks[buffer];
    return t->spec->kind == COLLECTIVE_SEND ? 1
                                            : block_count(buffer == PLAN_INPUT ? info->input : info->output,
                                                          t->rank, t->size, t->spec->root);
}

int mantissa_bits(tutti_dtype dtype)
{
    static const int bits[DTYPE_COUNT] = {
        [TUTTI_F8E4M3] = 3, [TUTTI_F8E5M2] = 2, [TUTTI_F16] = 10,         [TUTTI_BF16] = 7,
        [TUTTI_F32] = 23,   [TUTTI_F64] = 52,   [TUTTI_COMPLEX_F32] = 23, [TUTTI_COMPLEX_F64] = 52};

    return bits[dtype];
}

/* Floats are from 1 to 3.5 in either sign; for a product they are 1 or -1, and real. */
static void generate(const bench_trial *t, int rank, int block, size_t first, size_t count, char *out)
{
    const dtype_info *type = &dtype_table[t->dtype];
    size_t parts = type->family == FAMILY_COMPLEX ? 2 : 1, bytes = type->bytes / parts;
    int mantissa = mantissa_bits(t->dtype);
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1), one = (sign / 2 - 1) >> mantissa << mantissa;
    uint64_t seed = hash_mix(hash_mix(0, (uint64_t)rank), (uint64_t)block);

    for (size_t i = 0; i < count * parts; i++) {
        uint64_t value = hash_mix(seed, first * parts + i);
        if (mantissa && t->op != TUTTI_PROD)
            value = (value & sign) | (one + (value % 8 << (mantissa - 2)));
        else if (mantissa)
            value = i % parts ? 0 : (value & sign) | one;
        if (bytes == sizeof(uint32_t))
            memcpy(out + i * bytes, &value, sizeof(uint32_t));
        else
            memcpy(out + i * bytes, &value, bytes);
    }
}

tutti_status trial_fill(const bench_trial *t)
{
    size_t element = tutti_dtype_size(t->dtype);
    char *window = malloc(WINDOW * element);
    tutti_status status = window ? TUTTI_OK : error_no_memory("test data");

    /* The output first, since the input may be part of it. */
    for (int input = 0; input < 2; input++) {
        for (int block = 0; block < trial_blocks(t, input ? PLAN_INPUT : PLAN_OUTPUT); block++) {
            char *start = (input ? t->send : t->recv) + (size_t)block * t->count * element;
            for (size_t first = 0; first < t->count && !status; first += WINDOW) {
                size_t count = size_min(WINDOW, t->count - first);
                if (input)
                    generate(t, t->rank, block, first, count, window);
                else
                    memset(window, POISON, count * element);
                status = tutti_memcpy(start + first * element, window, count * element, NULL);
            }
        }
    }
    free(window);
    return status;
}

/* Of any of this rank's output blocks. */
static size_t most_terms(const bench_trial *t)
{
    size_t most = t->stated ? 1 : (size_t)t->size;
    const shape_term *terms;

    for (int block = 0; t->stated && block < trial_blocks(t, PLAN_OUTPUT); block++)
        most = size_max(most, shape_terms(t->stated, t->rank, block, &terms));
    return most;
}

static tutti_status expect_stated(const bench_trial *t, int block, size_t first, size_t count, void **shares,
                                  char *result)
{
    const shape_term *terms;
    size_t term_count = shape_terms(t->stated, t->rank, block, &terms),
           bytes = count * tutti_dtype_size(t->dtype);

    memset(result, POISON, bytes);
    for (size_t i = 0; i < term_count; i++) {
        shares[i] = result + i * bytes;
        generate(t, terms[i].from_rank, terms[i].from_block, first, count, shares[i]);
    }
    return term_count < 2 ? TUTTI_OK
                          : tutti_reduce_local((const void *const *)shares, term_count, result, count,
                                               t->dtype, t->op, NULL);
}

/* `result` has room for every term's share, and `shares` for their addresses. */
static tutti_status expect(const bench_trial *t, int block, size_t first, size_t count, void **shares,
                           char *result)
{
    const collective_info *info = &collective_table[t->spec->kind];
    int source_block = blocks_per_rank(info->input) ? t->rank : 0;

    if (t->stated)
        return expect_stated(t, block, first, count, shares, result);
    if (info->reduces) {
        for (int rank = 0; rank < t->size; rank++) {
            shares[rank] = result + (size_t)rank * count * tutti_dtype_size(t->dtype);
            generate(t, rank, source_block, first, count, shares[rank]);
        }
        return tutti_reduce_local((const void *const *)shares, (size_t)t->size, result, count, t->dtype,
                                  t->op, NULL);
    }
    int source = t->spec->kind == COLLECTIVE_SEND ? (t->rank + t->size - 1) % t->size
                 : blocks_per_rank(info->output)  ? block
                                                  : t->spec->root;
    generate(t, source, source_block, first, count, result);
    return TUTTI_OK;
}

/* The signs of a complex product's zeros depend on the order. */
static bool same_element(const bench_trial *t, const char *a, const char *b)
{
    size_t bytes = tutti_dtype_size(t->dtype);
    bool loose = t->op == TUTTI_PROD && dtype_table[t->dtype].family == FAMILY_COMPLEX;

    return !memcmp(a, b, bytes - 1) && ((a[bytes - 1] ^ b[bytes - 1]) & (loose ? 0x7f : 0xff)) == 0;
}

tutti_status trial_count_wrong(const bench_trial *t, uint64_t *wrong)
{
    size_t element = tutti_dtype_size(t->dtype), size = most_terms(t), window = size_min(WINDOW, t->count);
    void **shares = malloc(size * sizeof *shares + (size + 1) * window * element);
    tutti_status status = TUTTI_OK;

    if (!shares)
        return error_no_memory("test data");
    char *got = (char *)(shares + size);
    for (int block = 0; block < trial_blocks(t, PLAN_OUTPUT); block++) {
        for (size_t first = 0; first < t->count && !status; first += window) {
            size_t count = size_min(window, t->count - first);
            char *expected = got + window * element;
            status = tutti_memcpy(got, t->recv + ((size_t)block * t->count + first) * element,
                                  count * element, NULL);
            if (!status)
                status = expect(t, block, first, count, shares, expected);
            if (status || !memcmp(got, expected, count * element))
                continue;
            for (size_t i = 0; i < count; i++)
                *wrong += !same_element(t, got + i * element, expected + i * element);
        }
    }
    free((void *)shares);
    return status;
}
