#include "device/fixtures.h"

#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "device/backend.h"

/* A multiple of every page size. */
#define GRAIN (64 * KIB)

atomic_bool bare_copies_fail;

/* The address that is handed out is inaccessible, and the bytes lie just beyond its range. */
static tutti_status bare_allocate(tutti_device *device, size_t bytes, void **pointer)
{
    size_t half = round_up(bytes, GRAIN);

    if (bytes > device->info.memory_bytes)
        return TUTTI_ERR_MEMORY;
    char *mapped = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED || mprotect(mapped + half, half, PROT_READ | PROT_WRITE))
        return TUTTI_ERR_MEMORY;
    *pointer = mapped;
    return TUTTI_OK;
}

static void bare_release(tutti_device *device, void *pointer, size_t bytes)
{
    (void)device;
    munmap(pointer, 2 * round_up(bytes, GRAIN));
}

static char *bytes_behind(const tutti_device *device, const void *address)
{
    address_range range;
    bool own = registry_find(address, &range) && range.device == device;

    return (char *)address + (own ? round_up(range.bytes, GRAIN) : 0);
}

static tutti_status bare_copy(tutti_device *device, void *to, const void *from, size_t bytes)
{
    if (bare_copies_fail)
        return error_set(TUTTI_ERR_DEVICE, "%s failed to copy %zu bytes", device->info.name, bytes);
    memcpy(bytes_behind(device, to), bytes_behind(device, from), bytes);
    return TUTTI_OK;
}

tutti_device *bare_device(int which)
{
    static const device_backend backends[] = {
        {.name = "bare", .allocate = bare_allocate, .release = bare_release, .copy = bare_copy},
        {.name = "plain", .allocate = bare_allocate, .release = bare_release, .copy = bare_copy}};
    static tutti_device devices[] = {{&backends[0], .info = {.name = "bare:0", .memory_bytes = GIB}},
                                     {&backends[1], .info = {.name = "plain:0", .memory_bytes = GIB}}};

    return &devices[which];
}

static tutti_status keep_gate(void *argument)
{
    stream_gate *gate = argument;

    while (sem_wait(&gate->opened))
        continue;
    if (gate->seconds > 0)
        clock_sleep(gate->seconds);
    return TUTTI_OK;
}

void gate_shut(stream_gate *gate, tutti_stream *stream)
{
    sem_init(&gate->opened, 0, 0);
    assert_ok(tutti_stream_create(device_cpu(), &gate->keeper));
    assert_ok(stream_submit(gate->keeper, keep_gate, gate));
    assert_ok(tutti_stream_after(stream, gate->keeper));
}

void gate_open(stream_gate *gate, double seconds)
{
    gate->seconds = seconds;
    sem_post(&gate->opened);
}

void gate_destroy(stream_gate *gate)
{
    tutti_stream_destroy(gate->keeper);
    sem_destroy(&gate->opened);
}

void fill_random(void *host, size_t bytes, uint64_t seed)
{
    seed <<= 32;
    for (size_t i = 0; i < bytes; i += sizeof seed) {
        uint64_t word = test_random(&seed);
        memcpy((char *)host + i, &word, size_min(sizeof word, bytes - i));
    }
}

bool stream_is_idle(tutti_stream *stream)
{
    int idle = -1;

    assert_ok(tutti_stream_query(stream, &idle));
    return idle;
}
