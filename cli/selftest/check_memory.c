/* The section "memory": allocations and copies, one at a time. */
#include <stdlib.h>
#include <string.h>

#include "selftest/buffer.h"

/* Without guards, so that the allocation has exactly this size. */
static void round_trip(size_t bytes)
{
    char *sent = host_memory(bytes), *back = host_memory(bytes);

    step("writing and reading an allocation of %zu bytes", bytes);
    char *memory = memory_take(self.device, MEMORY_DEVICE, bytes);
    fill_noise(sent, bytes, next_seed());
    REQUIRE(tutti_memcpy(memory, sent, bytes, NULL));
    REQUIRE(tutti_memcpy(back, memory, bytes, NULL));
    require_same("what came back", sent, back, bytes, TUTTI_DTYPE_NONE);
    tutti_free(memory);
    free(back);
    free(sent);
}

void check_memory_sizes(void)
{
    static const size_t sizes[] = {1, 2, 3, 31, 32, 33, 255, 511, 512, 513, 4095, 4096, 4097, 65537, MIB + 1};

    for (memory_kind kind = 0; kind < MEMORY_HOST; kind++) {
        step("allocating 0 bytes of %s memory", memory_name(kind));
        if (memory_take(self.device, kind, 0))
            fail("the pointer is not null");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
        round_trip(sizes[i]);
    round_trip(self.place.most_bytes);
}

void check_memory_alignment(void)
{
    enum { COUNT = 24 };
    char *memory[COUNT];
    size_t bytes[COUNT];

    for (size_t i = 0; i < COUNT; i++) {
        memory_kind kind = i % 4 ? MEMORY_DEVICE : i % 8 ? MEMORY_PINNED : MEMORY_MANAGED;
        bytes[i] = 1 + i * i * i;
        step("allocating %zu bytes of %s memory", bytes[i], memory_name(kind));
        memory[i] = memory_take(self.device, kind, bytes[i]);
        require_equal("the address modulo 64", 0, (uintptr_t)memory[i] % 64);
        for (size_t j = 0; j < i; j++) {
            if (ranges_overlap(memory[i], bytes[i], memory[j], bytes[j]))
                fail("it overlaps an earlier allocation of %zu bytes", bytes[j]);
        }
    }
    for (size_t i = 0; i < COUNT; i++)
        tutti_free(memory[i]);
}

void check_memory_interior(void)
{
    static const size_t lengths[] = {1, 3, 16, 65, 1000}, offsets[] = {0, 1, 2, 4, 7, 32, 63, 4095};
    buffer host = buffer_open((buffer){.name = "the host's buffer", .kind = MEMORY_HOST, .bytes = 16 * KIB});
    buffer own = buffer_open((buffer){.name = "the device's buffer", .bytes = 16 * KIB});

    for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
        for (size_t j = 0; j < ARRAY_LENGTH(offsets); j++) {
            size_t bytes = lengths[i], at = offsets[j], last = own.bytes - bytes;
            step("copying %zu bytes to offset %zu of the device's buffer, from there to its end, and back",
                 bytes, at);
            buffer_copy(&own, at, &host, 8 * KIB + 131 * j + i, bytes, NULL);
            buffer_copy(&own, last, &own, at, bytes, NULL);
            buffer_copy(&host, j, &own, last, bytes, NULL);
            buffer_verify(&own);
            buffer_verify(&host);
        }
    }
    buffer_free(&own);
    buffer_free(&host);
}

static void take_turns(memory_kind kind)
{
    buffer shared = buffer_open((buffer){.name = "what the CPU reads", .kind = kind, .bytes = 100003});
    buffer own = buffer_open((buffer){.name = "the device's buffer", .bytes = shared.bytes});
    tutti_stream *stream = new_stream(self.device);
    size_t half = shared.bytes / 2;

    for (int turn = 0; turn < 4; turn++) {
        step("turn %d at %s memory, %s a stream", turn, memory_name(kind), turn % 2 ? "with" : "without");
        fill_noise(shared.model, half, next_seed());
        memcpy(shared.data, shared.model, half);
        buffer_copy(&own, 1, &shared, 0, half, turn % 2 ? stream : NULL);
        REQUIRE(tutti_stream_wait(stream));
        buffer_copy(&shared, half, &own, 1, half, turn % 2 ? stream : NULL);
        REQUIRE(tutti_stream_wait(stream));
        buffer_verify(&shared);
    }
    tutti_stream_destroy(stream);
    buffer_close(&own);
    buffer_free(&shared);
}

void check_memory_pinned(void)
{
    take_turns(MEMORY_PINNED);
}

void check_memory_managed(void)
{
    take_turns(MEMORY_MANAGED);
}

static const char *name_of(const tutti_device *device, tutti_device_info *info)
{
    info->size = sizeof *info;
    REQUIRE(tutti_device_describe(device, info));
    return info->name;
}

static void copy_once(buffer to, buffer from, size_t bytes, tutti_device *streams_device)
{
    tutti_device_info infos[3];

    step("copying %zu bytes from %s memory of %s to %s memory of %s%s%s", bytes, memory_name(from.kind),
         name_of(from.device, &infos[0]), memory_name(to.kind), name_of(to.device, &infos[1]),
         streams_device ? ", on a stream of " : "", streams_device ? name_of(streams_device, &infos[2]) : "");
    tutti_stream *stream = streams_device ? new_stream(streams_device) : NULL;
    to = buffer_open((buffer){"the destination", to.kind, bytes, .skew = bytes % 5, .device = to.device});
    from = buffer_open((buffer){"the source", from.kind, bytes, .skew = bytes % 3, .device = from.device});
    buffer_copy(&to, 0, &from, 0, bytes, stream);
    if (stream)
        REQUIRE(tutti_stream_wait(stream));
    buffer_close(&to);
    buffer_close(&from);
    tutti_stream_destroy(stream);
}

void check_memory_copies(void)
{
    static const size_t sizes[] = {1, 61440, 70001};

    for (memory_kind from = 0; from < MEMORY_KINDS; from++) {
        for (memory_kind to = 0; to < MEMORY_KINDS; to++) {
            for (size_t i = 0; i < 2 * ARRAY_LENGTH(sizes); i++)
                copy_once((buffer){.kind = to, .device = self.device},
                          (buffer){.kind = from, .device = self.device}, sizes[i / 2],
                          i % 2 ? self.device : NULL);
        }
    }
}

void check_memory_peers(void)
{
    if (!*self.place.partner && !strcmp(self.info.name, "cpu")) {
        absent("the job has no other device here");
        return;
    }
    tutti_device *other = open_device(*self.place.partner ? self.place.partner : "cpu");
    tutti_device *const drivers[] = {NULL, self.device, other};
    const buffer own = {.device = self.device};

    for (memory_kind kind = MEMORY_DEVICE; kind <= MEMORY_PINNED; kind++) {
        for (size_t i = 0; i < ARRAY_LENGTH(drivers); i++) {
            copy_once(own, (buffer){.kind = kind, .device = other}, 70001, drivers[i]);
            copy_once((buffer){.kind = kind, .device = other}, own, 70001, drivers[i]);
        }
    }
    tutti_device_close(other);
}

void check_memory_refusals(void)
{
    /* The last is more than any address space, which a system that overcommits would grant. */
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX / 2 - 63, ((size_t)1 << 60) + 4096};
    char host[2048] = {0};
    void *memory;

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        step("asking for %zu bytes", sizes[i]);
        REQUIRE_REFUSAL(TUTTI_ERR_MEMORY, tutti_malloc(self.device, sizes[i], &memory));
        REQUIRE_REFUSAL(TUTTI_ERR_MEMORY, tutti_malloc_pinned(self.device, sizes[i], &memory));
        REQUIRE_REFUSAL(TUTTI_ERR_MEMORY, tutti_malloc_managed(self.device, sizes[i], &memory));
    }
    char *own = memory_take(self.device, MEMORY_DEVICE, 1000);
    step("copying past the end of an allocation");
    REQUIRE_REFUSAL(TUTTI_ERR_ARGUMENT, tutti_memcpy(own, host, 1001, NULL));
    REQUIRE_REFUSAL(TUTTI_ERR_ARGUMENT, tutti_memcpy(host, own + 999, 2, NULL));
    step("copying between ranges that overlap");
    REQUIRE_REFUSAL(TUTTI_ERR_ARGUMENT, tutti_memcpy(own + 1, own, 2, NULL));
    tutti_free(own);
    /* A driver may keep an error, and give it to the next call. */
    round_trip(1000);
}
