#include "selftest/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/types.h"
#include "selftest/reference.h"

#define GUARD_BYTES ((size_t)256)

const char *memory_name(memory_kind kind)
{
    static const char *const names[MEMORY_KINDS] = {"device", "pinned", "managed", "host"};

    return names[kind];
}

char *memory_take(tutti_device *device, memory_kind kind, size_t bytes)
{
    void *memory = NULL;

    if (kind == MEMORY_DEVICE)
        REQUIRE(tutti_malloc(device, bytes, &memory));
    else if (kind == MEMORY_PINNED)
        REQUIRE(tutti_malloc_pinned(device, bytes, &memory));
    else if (kind == MEMORY_MANAGED)
        REQUIRE(tutti_malloc_managed(device, bytes, &memory));
    else
        memory = host_memory(bytes);
    if (bytes && !memory)
        fail("an allocation of %zu bytes of %s memory succeeded, but is null", bytes, memory_name(kind));
    return memory;
}

void memory_return(memory_kind kind, void *memory)
{
    (kind == MEMORY_HOST ? free : tutti_free)(memory);
}

void fill_noise(void *memory, size_t bytes, uint64_t seed)
{
    const uint64_t stride = 0x9e3779b97f4a7c15;
    uint64_t word = seed * stride;
    size_t whole = bytes - bytes % sizeof word;

    for (size_t at = 0; at < whole; at += sizeof word) {
        word += stride;
        uint64_t mixed = word ^ word >> 29;
        memcpy((char *)memory + at, &mixed, sizeof mixed);
    }
    word = ~word * stride;
    memcpy((char *)memory + whole, &word, bytes - whole);
}

/* The bits in hexadecimal, and for a float its value too. */
static void add_element(text *out, const unsigned char *element, tutti_dtype dtype)
{
    bool is_complex = dtype_table[dtype].family == FAMILY_COMPLEX;
    tutti_dtype real = !is_complex ? dtype : dtype == TUTTI_COMPLEX_F32 ? TUTTI_F32 : TUTTI_F64;
    size_t bytes = tutti_dtype_size(real);

    for (size_t half = 0; half <= is_complex; half++, element += bytes) {
        double value;
        text_add(out, "%s0x", half ? " and " : "");
        for (size_t i = bytes; i-- > 0;)
            text_add(out, "%02x", element[i]);
        if (dtype_table[real].family == FAMILY_FLOAT) {
            reference_convert(element, real, &value, TUTTI_F64, 1);
            text_add(out, " (%.*g)", bytes == 8 ? 17 : 9, value);
        }
    }
}

void require_same(const char *what, const void *expected, const void *actual, size_t bytes, tutti_dtype dtype)
{
    if (!bytes || !memcmp(expected, actual, bytes))
        return;

    const unsigned char *right = expected, *found = actual;
    tutti_dtype shown = dtype ? dtype : TUTTI_U8;
    size_t size = tutti_dtype_size(shown), first = 0, wrong = 0;
    for (size_t at = bytes; at > 0;) {
        at -= size;
        if (memcmp(right + at, found + at, size) != 0) {
            first = at;
            wrong++;
        }
    }
    char words[REPLY_BYTES];
    text out = text_start(words, sizeof words);
    text_add(&out, "%s is wrong at %s %zu: expected ", what, dtype ? "element" : "byte", first / size);
    add_element(&out, right + first, shown);
    text_add(&out, ", got ");
    add_element(&out, found + first, shown);
    fail("%s; %zu of %zu differ", words, wrong, bytes / size);
}

static size_t lead_bytes(const buffer *b)
{
    return GUARD_BYTES + b->skew;
}

static size_t all_bytes(const buffer *b)
{
    return lead_bytes(b) + b->bytes + GUARD_BYTES;
}

buffer buffer_reserve(buffer wanted)
{
    buffer b = wanted;
    char *model = host_memory(all_bytes(&b));

    b.device = b.device ? b.device : self.device;
    fill_noise(model, all_bytes(&b), next_seed());
    b.model = model + lead_bytes(&b);
    b.data = memory_take(b.device, b.kind, all_bytes(&b)) + lead_bytes(&b);
    return b;
}

void buffer_store(const buffer *b)
{
    if (b->kind == MEMORY_DEVICE)
        REQUIRE(tutti_memcpy(b->data - lead_bytes(b), b->model - lead_bytes(b), all_bytes(b), NULL));
    else
        memcpy(b->data - lead_bytes(b), b->model - lead_bytes(b), all_bytes(b));
}

buffer buffer_open(buffer wanted)
{
    buffer b = buffer_reserve(wanted);

    buffer_store(&b);
    return b;
}

buffer buffer_open_with(buffer wanted, const void *contents)
{
    buffer b = buffer_reserve(wanted);

    memcpy(b.model, contents, b.bytes);
    buffer_store(&b);
    return b;
}

void buffer_copy(const buffer *to, size_t to_offset, const buffer *from, size_t from_offset, size_t bytes,
                 tutti_stream *stream)
{
    memcpy(to->model + to_offset, from->model + from_offset, bytes);
    REQUIRE(tutti_memcpy(to->data + to_offset, from->data + from_offset, bytes, stream));
}

void buffer_verify(const buffer *b)
{
    char *copy = NULL, what[128];
    const char *actual = b->data;

    if (b->kind == MEMORY_DEVICE) {
        copy = host_memory(all_bytes(b));
        REQUIRE(tutti_memcpy(copy, b->data - lead_bytes(b), all_bytes(b), NULL));
        actual = copy + lead_bytes(b);
    }
    require_same(b->name, b->model, actual, b->bytes, b->dtype);
    snprintf(what, sizeof what, "the guard before %s", b->name);
    require_same(what, b->model - lead_bytes(b), actual - lead_bytes(b), lead_bytes(b), TUTTI_DTYPE_NONE);
    snprintf(what, sizeof what, "the guard after %s", b->name);
    require_same(what, b->model + b->bytes, actual + b->bytes, GUARD_BYTES, TUTTI_DTYPE_NONE);
    free(copy);
}

void buffer_free(const buffer *b)
{
    memory_return(b->kind, b->data - lead_bytes(b));
    free(b->model - lead_bytes(b));
}

void buffer_close(const buffer *b)
{
    buffer_verify(b);
    buffer_free(b);
}
