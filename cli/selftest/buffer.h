/* Memory under test, with guard bytes on both sides, and a model in host memory of what it should hold. */
#ifndef CLI_SELFTEST_BUFFER_H
#define CLI_SELFTEST_BUFFER_H

#include "selftest/check.h"

typedef enum { MEMORY_DEVICE, MEMORY_PINNED, MEMORY_MANAGED, MEMORY_HOST, MEMORY_KINDS } memory_kind;

typedef struct {
    const char *name; /* "the output" */
    memory_kind kind;
    size_t bytes;
    size_t skew;          /* from an aligned address */
    tutti_device *device; /* null for the rank's */
    tutti_dtype dtype;    /* in which to report a difference; bytes by default */
    char *data, *model;
} buffer;

/* "device", "pinned", "managed" or "host". */
const char *memory_name(memory_kind kind);

/* Without guards or a model. */
char *memory_take(tutti_device *device, memory_kind kind, size_t bytes);
void memory_return(memory_kind kind, void *memory);

void fill_noise(void *memory, size_t bytes, uint64_t seed);

/* Fails at the first difference, and gives its index and both values. */
void require_same(const char *what, const void *expected, const void *actual, size_t bytes,
                  tutti_dtype dtype);

/* Allocates what the fields before `data` describe. Only the model is filled, with noise. */
buffer buffer_reserve(buffer wanted);

/* Makes the memory equal to the model, guards included. */
void buffer_store(const buffer *b);

/* Both of those. */
buffer buffer_open(buffer wanted);

/* The same, with these contents in place of noise. */
buffer buffer_open_with(buffer wanted, const void *contents);

/* Copies in the memory and in the model. */
void buffer_copy(const buffer *to, size_t to_offset, const buffer *from, size_t from_offset, size_t bytes,
                 tutti_stream *stream);

/* Memory that the CPU can load is read at once, without a call that might wait for work. */
void buffer_verify(const buffer *b);

void buffer_free(const buffer *b);

/* Verifies, then frees. */
void buffer_close(const buffer *b);

#endif
